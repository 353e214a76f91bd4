"""A scripted expert that pushes a flat block to a pose, each time from the best place around it."""

import math

import numpy as np
import torch
from torch import Tensor

from footwork.tasks.constant import Constant
from footwork.tasks.controller import ActionSpace
from footwork.tasks.tabletop import Item, Tabletop
from footwork.tasks.tabletop.expert import last_targets
from footwork.tasks.task import Term
from footwork.tasks.world import World

PLACES = 72
"""The places on a loop around the block from which it may push."""
CLEARANCE_M, FINGER_M = 0.019, 0.008
"""The loop's distance from the block, and the radius of closed fingers, for a small arm."""
TRAVEL_COST = 0.45
"""Going half way around counts as much as this much less of a push that goes the right way."""


def turned(vectors: Tensor, by: Tensor) -> Tensor:
    """Turn (B, 2) vectors by the angles whose cosines and sines are (B, 2)."""
    (x, y), (cos, sin) = vectors.unbind(1), by.unbind(1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], 1)


def pusher(
    table: Tabletop,
    item: Item,
    moves: ActionSpace,
    goal: tuple[float, float, float],
    near: tuple[float, float],
) -> Term:
    """The expert for a block of boxes. `moves` are deltas in the plane, and `goal` is x, y and yaw.

    A push is predicted by the ellipsoidal limit surface: the block moves along the force, and turns with its
    moment over the squared radius of gyration.
    """
    size, arm = table.arm.size, table.arm
    loop_m, inward, centre_m, gyration_m = _outline(item, CLEARANCE_M * size)
    lever_m = loop_m - centre_m
    spin = (lever_m[:, 0] * inward[:, 1] - lever_m[:, 1] * inward[:, 0]) / gyration_m
    effects = np.column_stack([inward, spin]) / np.hypot(1, spin)[:, None]
    # A finger slips off a corner, so it pushes only where the side runs straight on.
    effects *= np.all([(np.roll(inward, x, 0) * inward).sum(1) > 0.97 for x in (-1, 1)], 0)[:, None]
    loop, normals, twists = Constant(loop_m), Constant(inward), Constant(effects)

    def expert(world: World) -> Tensor:
        yaw, block = table.yaw(world, item), table.pos(world, item)[:, :2]
        facing, back = (torch.stack([yaw.cos(), sign * yaw.sin()], 1) for sign in (1, -1))
        to_turn = (goal[2] - yaw + math.pi) % (2 * math.pi) - math.pi
        to_move = turned(world.tensor(goal[:2]) - block, back)
        centre = world.tensor(centre_m).expand_as(block)
        of_centre = to_move + turned(centre, torch.stack([to_turn.cos(), to_turn.sin()], 1)) - centre
        error = torch.column_stack([of_centre, gyration_m * to_turn])
        last = last_targets(world)
        aimed, reached = (arm.between_fingers(arm.end_effector(x))[:, :2] for x in (last, world.joint_pos))
        tip = turned(aimed.lerp(reached, 0.4) - block, back)

        places, state = loop.like(tip), world.buffer("pushing_from", 1, episodic=True)[:, 0]
        here, chosen = (tip[:, None] - places).norm(dim=2).argmin(1), state.long() - 1
        gains = torch.nn.functional.normalize(error) @ twists.like(tip).T
        ways = (torch.arange(PLACES, device=tip.device) - here[:, None] + PLACES // 2) % PLACES - PLACES // 2
        best = (gains - TRAVEL_COST * ways.abs() / (PLACES / 2)).argmax(1)
        holds = (chosen >= 0) & (gains.gather(1, chosen.clamp(min=0)[:, None])[:, 0] > 0.3)
        state[:] = 1 + (chosen := torch.where(holds, chosen, best))

        normal, offset = normals.like(tip)[chosen], tip - places[chosen]
        depth_m = (offset * normal).sum(1)
        aside = offset - depth_m[:, None] * normal
        left_m = gains.gather(1, chosen[:, None])[:, 0] * error.norm(dim=1)
        gap_m = ((CLEARANCE_M - FINGER_M) * size - depth_m).clamp(min=0)
        pushing = (
            normal * (0.7 * gap_m + 0.4 * left_m).clamp(0.001 * size, 0.009 * size)[:, None] - 0.6 * aside
        )
        way = ways.gather(1, chosen[:, None])[:, 0]
        is_lined_up = (aside.norm(dim=1) < 0.006 * size) & (way.abs() < 6)
        # It backs out to the loop before it goes along it.
        is_out = ((tip - places[here]) * normals.like(tip)[here]).sum(1) < 0.006 * size
        ahead = (here + way.clamp(-3, 3) * is_out) % PLACES
        is_done = (to_move.norm(dim=1) < 0.6 * near[0]) & (to_turn.abs() < 0.6 * near[1])
        move = torch.where(
            (is_lined_up & ~is_done)[:, None], pushing, places[torch.where(is_done, here, ahead)] - tip
        )
        action = turned(move, facing) / (0.7 * table.step_m)
        return moves.targets(
            action / action.abs().amax(1, keepdim=True).clamp(min=1), world.memory._replace(target=last)
        )

    return expert


def _outline(item: Item, clearance_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Even places around a block and the way in from each; its centre of mass and radius of gyration."""
    halves, centres = (np.array([geom[key][:2] for geom in item.geoms]) for key in ("size", "pos"))

    def away(points: np.ndarray) -> np.ndarray:
        """The vectors from the nearest points of the block."""
        each = points[..., None, :] - points[..., None, :].clip(centres - halves, centres + halves)
        return np.take_along_axis(each, np.linalg.norm(each, axis=-1).argmin(-1)[..., None, None], -2)[
            ..., 0, :
        ]

    # All of the outline can be seen from the middle of the first box.
    angles, radii = np.linspace(0, 2 * np.pi, 361), np.linspace(0, 2 * item.radius_m + clearance_m, 500)
    rays = centres[0] + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None]
    fine = rays[np.arange(len(angles)), (np.linalg.norm(away(rays), axis=2) >= clearance_m).argmax(1)]
    along_m = np.cumsum([0, *np.linalg.norm(np.diff(fine, axis=0), axis=1)])
    even_m = np.linspace(0, along_m[-1], PLACES, endpoint=False)
    loop = np.column_stack([np.interp(even_m, along_m, x) for x in fine.T])
    shares = halves.prod(1) / halves.prod(1).sum()
    centre = shares @ centres
    gyration_m = math.sqrt(shares @ ((halves**2).sum(1) / 3 + ((centres - centre) ** 2).sum(1)))
    return loop, -away(loop) / np.linalg.norm(away(loop), axis=1, keepdims=True), centre, gyration_m
