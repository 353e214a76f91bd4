"""The stages of grasping a thing and taking it somewhere, and the shaped reward that leads through them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from footwork.tasks.objects import near_and_far
from footwork.tasks.tabletop.items import Item
from footwork.tasks.tabletop.terms import LET_GO_M, ItemTerms
from footwork.tasks.task import Privileged, Reward
from footwork.tasks.world import World


class Stages(NamedTuple):
    """How far a task has come. Distances are divided by the arm's `size`, and each field is (N,)."""

    to_item: Tensor
    """The distance from the end effector to where it grasps; once placed, how far it has left."""
    pointing_down: Tensor
    held: Tensor
    to_goal: Tensor
    """The distance that the item has yet to be carried."""
    placed: Tensor
    """The item is where it belongs."""
    solved: Tensor
    """It is placed and, if the task asks for that, let go."""
    released: Tensor | None = None
    """How far the gripper has been told to open, from 0 to 1. By default, 1 where it holds nothing."""


Progress = Callable[[World], Stages]


def lifting(table: ItemTerms, item: Item, height_m: float) -> Progress:
    """The stages of holding an item at least this far above the table."""
    arm = table.arm

    def stages(world: World) -> Stages:
        held, rise_m = table.grasped(world, item), table.height(world, item)
        # It aims a little higher, so that the best place is not on the edge of failing.
        to_goal = (1.3 * height_m - rise_m).abs() / arm.size
        # It never counts as placed, so a grasp at the middle goes on earning more than one that may slip.
        solved, down = held & (rise_m > height_m), arm.pointing_down(arm.tip(world))
        return Stages(
            table.distance(world, item) / arm.size, down, held, to_goal, torch.zeros_like(held), solved
        )

    return lambda world: world.derived(stages, lambda: stages(world))


def placing(table: ItemTerms, item: Item, onto: Item) -> Progress:
    """The stages of putting an item on another, or into a container, and letting go of it."""
    arm = table.arm
    seat_m = onto.support_m
    shut, wide = arm.gripper.closed_pos, arm.opening_for(item.width_m + 0.015 * arm.size)[0]
    over_m = onto.size_m[2] - seat_m + 0.015 * arm.size * onto.is_solid

    def stages(world: World) -> Stages:
        aside_m = (table.pos(world, item) - table.pos(world, onto))[:, :2].norm(dim=1)
        # The way leads over the goal's rim, and comes down only above it.
        wanted_m = seat_m + (1.5 * (aside_m - 0.5 * table.tolerance_m(item, onto))).clamp(0, over_m)
        to_goal = (aside_m + (table.height(world, item) - wanted_m).abs()) / arm.size
        placed, down = table.rests_on(world, item, onto), arm.pointing_down(arm.tip(world))
        to_item = torch.where(placed, table.clearance(world, item), table.distance(world, item)) / arm.size
        # Fingers that squeeze do not move until their target has come far, so the target is rewarded.
        released = ((world.memory.target[:, arm.gripper_index] - shut) / (wide - shut)).clamp(0, 1)
        held, solved = table.grasped(world, item), placed & table.let_go(world, item)
        return Stages(to_item, down, held, to_goal, placed, solved, released)

    return lambda world: world.derived(stages, lambda: stages(world))


def closeness(distance_m: Tensor) -> Tensor:
    """1 at no distance. It falls quickly within 3 cm, and slowly to 0 beyond."""
    return 1 - ((distance_m / 0.15).tanh() + (distance_m / 0.03).tanh()) / 2


def _place(now: Stages) -> Tensor:
    released = ~now.held if now.released is None else now.released
    return now.placed * (1 + released * (0.5 + 1.5 * (now.to_item / LET_GO_M).clamp(max=1)))


def staged_rewards(progress: Progress) -> dict[str, Reward]:
    """The shaped reward. Each stage keeps the rewards of those before it, so that moving on never costs."""
    stages: dict[str, tuple[float, Callable[[Stages], Tensor]]] = {
        "approach": (
            0.5,
            lambda now: torch.where(now.placed, 1.0, now.pointing_down.clamp(min=0) * closeness(now.to_item)),
        ),
        "grasp": (0.5, lambda now: (now.held | now.placed).float()),
        "carry": (1.0, lambda now: torch.where(now.placed, 1.0, now.held * closeness(now.to_goal))),
        "place": (0.5, _place),
    }

    def reward(weight: float, measure: Callable[[Stages], Tensor]) -> Reward:
        return Reward(weight, lambda world: measure(progress(world)))

    return {name: reward(*x) for name, x in stages.items()}


def privileged(table: ItemTerms, progress: Progress | None) -> dict[str, Privileged]:
    """What the critic sees: the true offsets of the items from the end effector, and the stages."""

    def offsets(world: World) -> Tensor:
        away = table.arm.tip(world).offset_to(table.objects.pos(world))
        between = [away[:, 1:] - away[:, :1]] if away.shape[1] > 1 else []
        return near_and_far(torch.cat([away, *between], 1)).flatten(1)

    terms = {"offsets": Privileged(offsets), "joint_vel": Privileged(lambda world: world.joint_vel)}
    if progress:
        terms["stages"] = Privileged(lambda world: torch.stack([x.float() for x in progress(world)[:-1]], 1))
    return terms
