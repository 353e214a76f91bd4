"""Scripted experts: the hand goes through a list of waypoints, and starts again if it drops what it holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks.tabletop.items import Item
from footwork.tasks.task import Term
from footwork.tasks.world import World

if TYPE_CHECKING:
    from footwork.tasks.tabletop.tabletop import Tabletop

GAIN = 0.6
"""The fraction of its error that the hand makes up in a step. A servo lags, and more would overshoot."""
PATIENCE_S = 2.0
"""After this long, a waypoint counts as reached."""
_LOST_STEPS = 3


@dataclass(frozen=True)
class Waypoint:
    """A place for the end effector, and what the fingers do on the way there."""

    pos: Callable[[World], Tensor]
    """(N, 3), in the base's frame. It is read at every step, so it may follow an item."""
    gripper_pos: float
    """The target of the gripper's joint."""
    square_to: Item | None = None
    """Turn the hand so that its fingers close across this item's narrow side."""
    holding: Item | None = None
    """Start again from the first waypoint if this item is not in the grip."""
    within_m: float = 0.005
    """It is reached at this distance, times the arm's `size`."""
    least_s: float = 0.0
    """Stay at least this long, as for the fingers to close."""
    speed: float = 0.8
    """The highest speed, as a fraction of the action space's."""


def pick_up(table: "Tabletop", item: Item, height_m: float | None = None) -> list[Waypoint]:
    """Waypoints that grasp an item from above and lift it: by default, clear of everything on the table."""
    arm, size = table.arm, table.arm.size
    if item.width_m + 0.004 > arm.widest_m:
        raise UserError(
            f"{item.name} is {1000 * item.width_m:.0f} mm wide, and the gripper of {arm.robot.name} opens to "
            f"{1000 * arm.widest_m:.0f}; use a smaller item, or waypoints of your own"
        )
    open_pos, open_middle_m = arm.opening_for(item.width_m + 0.02 * size)
    shut, lifted_m = arm.gripper.closed_pos, height_m or table.tallest_m + 0.02 * size

    def at(rise_m: float) -> Callable[[World], Tensor]:
        def pos(world: World) -> Tensor:
            point = table.grasp_point(world, item) - open_middle_m * arm.across(arm.tip(world))
            return point + world.tensor([0, 0, rise_m])

        return pos

    def raised(world: World) -> Tensor:
        return arm.tip(world).pos + (lifted_m - table.height(world, item))[:, None] * world.tensor([0, 0, 1])

    above_m = item.rest_m - item.grasp_m[2] + arm.fingertip_m + 0.012 * size
    return [
        Waypoint(at(above_m), open_pos, square_to=item, within_m=0.007, least_s=0.3),
        Waypoint(at(0), open_pos, square_to=item, within_m=0.004, speed=0.55),
        Waypoint(lambda world: table.grasp_pos(world, item), shut, within_m=1.0, least_s=0.4, speed=0.2),
        Waypoint(raised, shut, holding=item, within_m=0.012),
    ]


def put_down(table: "Tabletop", item: Item, onto: Item) -> list[Waypoint]:
    """Waypoints that carry a held item over another, lower it on or into that, let go, and rise."""
    arm, size = table.arm, table.arm.size
    seat_m = onto.support_m
    (open_pos, open_middle_m), shut = arm.opening_for(item.width_m + 0.016 * size), arm.gripper.closed_pos
    shift_m = open_middle_m - arm.opening_for(item.width_m)[1]

    def carried(height_m: float) -> Callable[[World], Tensor]:
        def pos(world: World) -> Tensor:
            goal = table.pos(world, onto) * world.tensor([1, 1, 0]) + world.tensor(
                [0, 0, height_m + item.rest_m]
            )
            return arm.tip(world).pos + goal - table.pos(world, item)

        return pos

    def beside(rise_m: float) -> Callable[[World], Tensor]:
        # A fixed finger backs off as the other opens, or it would drag the item up.
        away = lambda world: 0.6 * shift_m * arm.across(arm.tip(world))  # noqa: E731
        return lambda world: table.grasp_pos(world, item) - away(world) + world.tensor([0, 0, rise_m])

    return [
        Waypoint(carried(table.tallest_m + 0.015 * size), shut, holding=item, within_m=0.006),
        Waypoint(carried(seat_m + 0.001), shut, holding=item, within_m=0.003, speed=0.5),
        Waypoint(beside(0), open_pos, within_m=1.0, least_s=0.3, speed=0.2),
        Waypoint(beside(item.size_m[2] + 0.03 * size), open_pos),
    ]


def follow(table: "Tabletop", waypoints: Sequence[Waypoint]) -> Term:
    """A task's `expert` that follows these waypoints with the hand pointing down, and stays at the last."""
    if not waypoints:
        raise UserError("an expert needs at least one waypoint")
    arm, space = table.arm, table.hand_actions()
    facts = [(x.gripper_pos, x.within_m * arm.size, x.least_s, x.speed) for x in waypoints]

    def expert(world: World) -> Tensor:
        state, tip = world.buffer("waypoint", 3, episodic=True), arm.tip(world)
        number, steps, lost = state.unbind(1)
        everyone, at = torch.arange(world.num_envs, device=world.device), number.long()
        errors = torch.stack([_errors(table, world, x) for x in waypoints], 1)[everyone, at]
        move, turn, dropped = errors[:, :3], errors[:, 3], errors[:, 4]
        gripper_pos, within_m, least_s, speed = world.tensor(facts)[at].unbind(1)

        last = torch.where(world.memory.begun > 0.5, world.memory.target, world.joint_pos)
        # What the last targets have yet to bring about is not asked for again.
        pending = (arm.end_effector(last).pos - tip.pos).clamp(-table.step_m, table.step_m)
        reach = (GAIN * move - 0.2 * pending) / table.step_m
        reach = reach * (speed / reach.abs().amax(1).clamp(min=1e-9)).clamp(max=1)[:, None]
        close = (gripper_pos - last[:, arm.gripper_index]) / float(arm.robot.action_scale[arm.gripper_index])
        action = torch.column_stack([reach, GAIN * turn / table.turn_rad, close]).clamp(-1, 1)

        waited_s = (steps + 1.001) * world.control_dt
        reached = (move.norm(dim=1) < within_m) & (turn.abs() < 0.12) & (waited_s >= least_s)
        goes_on = (reached | (waited_s > PATIENCE_S + least_s)) & (number < len(waypoints) - 1)
        lost = (lost + 1) * dropped
        state[:] = (
            torch.stack([number + goes_on, (steps + 1) * ~goes_on, lost], 1) * (lost < _LOST_STEPS)[:, None]
        )
        return space.targets(action, world.memory._replace(target=last))

    return expert


def _errors(table: "Tabletop", world: World, waypoint: Waypoint) -> Tensor:
    """The way to a waypoint, the turn about z, and whether its item is lost: (N, 5)."""
    tip = table.arm.tip(world)
    turn = dropped = torch.zeros_like(tip.pos[:, 0])
    if item := waypoint.square_to:
        period = math.pi / 2 if item.symmetry == 4 else math.pi
        wanted = table.yaw(world, item) + (math.pi / 2) * (item.size_m[1] < item.size_m[0])
        # Of the yaws that fit, the one nearest to that of an unturned wrist stays clear of its limits.
        unturned = torch.atan2(tip.outward[:, 1], tip.outward[:, 0]) + table.unturned_rad
        wanted = unturned + (wanted - unturned + period / 2) % period - period / 2
        x, y, _ = table.arm.across(tip).unbind(1)
        turn = (wanted - torch.atan2(y, x) + math.pi) % (2 * math.pi) - math.pi
    if waypoint.holding:
        dropped = (~table.grasped(world, waypoint.holding)).float()
    return torch.column_stack([waypoint.pos(world) - tip.pos, turn, dropped])
