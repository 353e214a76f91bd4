"""Three cubes and a target on the table: the commands that name them, and the state of a pick."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from footwork.tasks.end_effector import EndEffector
from footwork.tasks.objects import Objects
from footwork.tasks.tabletop import Arm, items
from footwork.tasks.tabletop.terms import LET_GO_M
from footwork.tasks.vision.renderer import Mount
from footwork.tasks.world import World

COLOURS = {"red": items.RED, "green": items.GREEN, "blue": items.BLUE}
HALF_SIDE_M = 0.0125
CUBE_KG = 0.015
TARGET_RADIUS_M = 0.03
ITEMS = (
    *(items.cube(f"{name}_cube", 2 * HALF_SIDE_M, rgb, CUBE_KG) for name, rgb in COLOURS.items()),
    items.mat("target", 2 * TARGET_RADIUS_M),
)
CAMERAS = {
    "scene": Mount("world", (0.46, 0.0, 0.33), (0.215, 0.0, 0.02), (0, 0, 1), 46.0),
    "wrist": Mount("gripper", (0.008, 0.05, -0.035), (0.008, 0.0, -0.14), (0, 1, 0), 75.0),
}
OBJECTS = Objects(tuple(f"{x}_cube" for x in COLOURS), ("target",), symmetry=4, interchangeable=True)


class Progress(NamedTuple):
    """The state of a pick: where the named cube is, and which stages are done."""

    end_effector: EndEffector
    cube: Tensor
    yaw: Tensor
    target: Tensor
    held: Tensor
    """It is between the fingers, and they squeeze."""
    placed: Tensor
    """It lies on the mat, and no other cube does; or on the cube that the command names second."""
    solved: Tensor
    """It is placed, and the fingers have left it."""
    seat_m: float = 0.0
    """The height at which the target bears it."""


def progress(world: World, arm: Arm) -> Progress:
    """The state of the pick in each environment, computed once a step."""

    def compute() -> Progress:
        tip, objects, named = arm.tip(world), OBJECTS.pos(world), world.command[:, :3]
        cube, target = (named[..., None] * objects[:, :3]).sum(1), objects[:, 3]
        gap = (cube - tip.pos).norm(dim=1)
        blocked = (world.joint_vel[:, -1].abs() < 0.5) & ((world.joint_pos[:, -1] - 0.175).abs() < 0.125)
        squeezing = blocked & (world.joint_torque[:, -1] < -0.25)
        if seat_m := 2 * HALF_SIDE_M * (world.command.shape[1] > 3):
            target = (world.command[:, 3:, None] * objects[:, :3]).sum(1)
            is_level = (cube[:, 2] - HALF_SIDE_M - seat_m).abs() < 0.003
            placed = ((cube - target)[:, :2].norm(dim=1) < HALF_SIDE_M) & is_level
        else:
            on_target = (objects[:, :3, :2] - target[:, None, :2]).norm(dim=2) < TARGET_RADIUS_M
            placed = (on_target == named.bool()).all(1) & (cube[:, 2] < HALF_SIDE_M + 0.003)
        yaw, held = (named * OBJECTS.yaw(world)).sum(1), squeezing & (gap < 0.018)
        return Progress(tip, cube, yaw, target, held, placed, placed & (gap > LET_GO_M), seat_m)

    return world.derived("progress", compute)


@dataclass(frozen=True)
class NamedCube:
    """A one-hot command generator: 1 for the cube to move, and 0 for the others."""

    arm: Arm
    always: str | None = None

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """Each command's range, by its cube's colour."""
        return dict.fromkeys(COLOURS, (0.0, 1.0))

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw a cube, and one of the instructions for it."""
        drawn, world.buffer("wording")[ids] = world.uniform(0, 1, len(ids), 2).unbind(1)
        chosen = (3 * drawn).long() if self.always is None else list(COLOURS).index(self.always)
        world.command[ids] = torch.eye(3, device=world.device)[chosen]

    def step(self, world: World) -> None:
        """The command holds for the whole episode."""

    def achieved(self, world: World) -> Tensor:
        """The command where the pick is solved, and otherwise 0."""
        return world.command * progress(world, self.arm).solved[:, None]


@dataclass(frozen=True)
class NamedPair(NamedCube):
    """Two one-hot commands: the cube to move, and another to put it on."""

    onto: str | None = None

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return dict.fromkeys([*COLOURS, *(f"on_{x}" for x in COLOURS)], (0.0, 1.0))

    def reset(self, world: World, ids: Tensor) -> None:
        first, second, world.buffer("wording")[ids] = world.uniform(0, 1, len(ids), 3).unbind(1)
        names, one_hot = list(COLOURS), torch.eye(3, device=world.device)
        moved, step = (3 * first).long(), 1 + (2 * second).long()
        if self.always:
            moved = 0 * moved + names.index(self.always)
        onto = 0 * moved + names.index(self.onto) if self.onto else (moved + step) % 3
        moved = moved if self.always or not self.onto else (onto + step) % 3
        world.command[ids] = torch.cat([one_hot[moved], one_hot[onto]], 1)
