"""Scripted experts: the hand goes through a list of waypoints, and starts again if it drops what it holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
    when: Term | None = None
    """(N,) booleans: the scene calls for this waypoint, whoever drove there. The supervisor takes the last
    one that is called for. One without `when` follows on the one before it, as for the expert."""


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

    def lined_up(world: World) -> Tensor:
        way = at(0)(world) - arm.tip(world).pos
        funnel_m = 0.009 * size - 0.2 * way[:, 2].clamp(max=0)
        is_open = _openness(table, world, open_pos)[0] > 0.8
        return is_open & (way[:, :2].norm(dim=1) < funnel_m) & (_turn(table, world, item).abs() < 0.3)

    def grasping(world: World) -> Tensor:
        now, target = _openness(table, world, open_pos)
        arrived = lined_up(world) & ((at(0)(world) - arm.tip(world).pos).norm(dim=1) < 0.004 * size)
        return arrived | ((target < now - 0.1) & (table.distance(world, item) < 0.75 * max(item.size_m)))

    def squeezed(world: World) -> Tensor:
        is_still = world.joint_vel[:, arm.gripper_index].abs() < 0.2 * abs(open_pos - shut)
        is_firm = (_openness(table, world, open_pos)[1] < 0.1) & is_still
        return table.grasped(world, item) & (is_firm | (table.height(world, item) > 0.003 * size))

    above_m = item.rest_m - item.grasp_m[2] + arm.fingertip_m + 0.012 * size
    return [
        Waypoint(at(above_m), open_pos, square_to=item, within_m=0.007, least_s=0.3),
        Waypoint(at(0), open_pos, square_to=item, within_m=0.004, speed=0.55, when=lined_up),
        Waypoint(
            partial(table.grasp_pos, item=item), shut, within_m=1.0, least_s=0.4, speed=0.2, when=grasping
        ),
        Waypoint(raised, shut, holding=item, within_m=0.012, when=squeezed),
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

    def is_clear(world: World) -> Tensor:
        return table.grasped(world, item) & (table.height(world, item) > table.tallest_m + 0.004 * size)

    def is_over(world: World) -> Tensor:
        aside_m = (table.pos(world, item) - table.pos(world, onto))[:, :2].norm(dim=1)
        return table.grasped(world, item) & (aside_m < max(0.006 * size, 0.4 * table.tolerance_m(item, onto)))

    def is_released(world: World) -> Tensor:
        is_open = (_openness(table, world, open_pos)[0] > 0.9) & ~table.grasped(world, item)
        return is_down(world) & (is_open | table.let_go(world, item))

    is_down = partial(table.rests_on, item=item, onto=onto)
    return [
        Waypoint(carried(table.tallest_m + 0.015 * size), shut, holding=item, within_m=0.006, when=is_clear),
        Waypoint(carried(seat_m + 0.001), shut, holding=item, within_m=0.003, speed=0.5, when=is_over),
        Waypoint(beside(0), open_pos, within_m=1.0, least_s=0.3, speed=0.2, when=is_down),
        Waypoint(beside(item.size_m[2] + 0.03 * size), open_pos, when=is_released),
    ]


def follow(table: "Tabletop", waypoints: Sequence[Waypoint]) -> "Follower":
    """A task's `expert` that follows these waypoints with the hand pointing down, and stays at the last."""
    if not waypoints:
        raise UserError("an expert needs at least one waypoint")
    return Follower(table, tuple(waypoints))


class Follower:
    """The expert that `follow` makes. `Tabletop.task` takes the task's `supervisor` from it too."""

    def __init__(self, table: "Tabletop", waypoints: Sequence[Waypoint]) -> None:
        self._table, self._waypoints, self._space = table, waypoints, table.hand_actions()

    def __call__(self, world: World) -> Tensor:
        """The joint targets of an expert that drives all the way itself, and so can count its waypoints."""
        state = world.buffer("waypoint", 3, episodic=True)
        return self._drive(world, state, [True] * len(self._waypoints))

    def supervisor(self, world: World) -> Tensor:
        """The joint targets from any state. A count would fall out of step while a policy drives."""
        state, called = world.buffer("supervised_waypoint", 3, episodic=True), 0 * world.episode_steps
        for number, waypoint in enumerate(self._waypoints):
            called = called.masked_fill(waypoint.when(world), number) if waypoint.when else called
        counted = [x.when is None for x in self._waypoints]
        is_ahead = (world.tensor(counted)[state[:, 0].long()] > 0) & (state[:, 0] > called)
        state[:, 1:] *= (is_ahead | (state[:, 0] == called))[:, None]
        state[:, 0] = state[:, 0].where(is_ahead, called)
        return self._drive(world, state, counted)

    def _drive(self, world: World, state: Tensor, counted: Sequence[bool]) -> Tensor:
        """Head for the state's waypoint, and once it is reached go on to the next, if that is `counted`."""
        table, arm, (number, steps, lost) = self._table, self._table.arm, state.unbind(1)
        everyone, at = torch.arange(world.num_envs, device=world.device), number.long()
        errors = torch.stack([_errors(table, world, x) for x in self._waypoints], 1)[everyone, at]
        move, turn, dropped = errors[:, :3], errors[:, 3], errors[:, 4]
        facts = [
            (x.gripper_pos, x.within_m * arm.size, x.least_s, x.speed, leads_on)
            for x, leads_on in zip(self._waypoints, [*counted[1:], False])
        ]
        gripper_pos, within_m, least_s, speed, leads_on = world.tensor(facts)[at].unbind(1)

        last = last_targets(world)
        # What the last targets have yet to bring about is not asked for again.
        pending = (arm.end_effector(last).pos - arm.tip(world).pos).clamp(-table.step_m, table.step_m)
        reach = (GAIN * move - 0.2 * pending) / table.step_m
        reach = reach * (speed / reach.abs().amax(1).clamp(min=1e-9)).clamp(max=1)[:, None]
        close = (gripper_pos - last[:, arm.gripper_index]) / float(arm.robot.action_scale[arm.gripper_index])
        action = torch.column_stack([reach, GAIN * turn / table.turn_rad, close]).clamp(-1, 1)

        waited_s = (steps + 1.001) * world.control_dt
        reached = (move.norm(dim=1) < within_m) & (turn.abs() < 0.12) & (waited_s >= least_s)
        goes_on = (reached | (waited_s > PATIENCE_S + least_s)) & (leads_on > 0)
        lost = (lost + 1) * dropped
        state[:] = (
            torch.stack([number + goes_on, (steps + 1) * ~goes_on, lost], 1) * (lost < _LOST_STEPS)[:, None]
        )
        return self._space.targets(action, world.memory._replace(target=last))


def last_targets(world: World) -> Tensor:
    """The targets that an expert goes on from. Before an episode's first, they are the joints' positions."""
    return torch.where(world.memory.begun > 0.5, world.memory.target, world.joint_pos)


def _openness(table: "Tabletop", world: World, open_pos: float) -> tuple[Tensor, Tensor]:
    """The gripper's position and its last target, from 0 when closed to 1 at `open_pos`."""
    index, shut = table.arm.gripper_index, table.arm.gripper.closed_pos
    now, target = ((x[:, index] - shut) / (open_pos - shut) for x in (world.joint_pos, last_targets(world)))
    return now, target


def _turn(table: "Tabletop", world: World, item: Item) -> Tensor:
    """The turn about z after which the fingers close across an item's narrow side."""
    tip, period = table.arm.tip(world), math.pi / 2 if item.symmetry == 4 else math.pi
    wanted = table.yaw(world, item) + (math.pi / 2) * (item.size_m[1] < item.size_m[0])
    # Of the yaws that fit, the one nearest to that of an unturned wrist stays clear of its limits.
    unturned = torch.atan2(tip.outward[:, 1], tip.outward[:, 0]) + table.unturned_rad
    x, y, _ = table.arm.across(tip).unbind(1)
    turned = (torch.atan2(y, x) - unturned + math.pi) % (2 * math.pi) - math.pi
    # A wrist that has begun to turn one way keeps to it, or it would dither between two that fit.
    near = 0.3 * turned
    return near + (wanted - unturned - near + period / 2) % period - period / 2 - turned


def _errors(table: "Tabletop", world: World, waypoint: Waypoint) -> Tensor:
    """The way to a waypoint, the turn about z, and whether its item is lost: (N, 5)."""
    tip = table.arm.tip(world)
    turn = dropped = torch.zeros_like(tip.pos[:, 0])
    if waypoint.square_to:
        turn = _turn(table, world, waypoint.square_to)
    if waypoint.holding:
        dropped = (~table.grasped(world, waypoint.holding)).float()
    return torch.column_stack([waypoint.pos(world) - tip.pos, turn, dropped])
