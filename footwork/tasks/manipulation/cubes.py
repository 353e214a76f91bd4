"""Three cubes and a target on the table: the scene, its initial states, and the state of a pick."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import torch
from torch import Tensor

from footwork.tasks import rotations
from footwork.tasks.end_effector import EndEffector
from footwork.tasks.manipulation import table
from footwork.tasks.manipulation.table import Arm
from footwork.tasks.objects import Objects
from footwork.tasks.vision.renderer import Mount
from footwork.tasks.world import World

COLOURS = {"red": (0.85, 0.1, 0.1), "green": (0.1, 0.7, 0.15), "blue": (0.1, 0.2, 0.9)}
HALF_SIDE_M = 0.0125
CUBE_KG = 0.015
TARGET_RADIUS_M = 0.03
AREA_M = ((0.155, -0.12), (0.275, 0.12))
"""The corners of the rectangle that the cubes and the target start in."""
APART_M = 0.065
"""The open gripper fits between any two."""
LET_GO_M = 0.03
CAMERAS = {
    "scene": Mount("world", (0.46, 0.0, 0.33), (0.215, 0.0, 0.02), (0, 0, 1), 46.0),
    "wrist": Mount("gripper", (0.008, 0.05, -0.035), (0.008, 0.0, -0.14), (0, 1, 0), 75.0),
}
OBJECTS = Objects(tuple(f"{x}_cube" for x in COLOURS), ("target",), symmetry=4, interchangeable=True)
_LAYOUT_TRIES = 256


def add_scene(spec: mujoco.MjSpec) -> None:
    """The scene of the pick task: the table, the cubes and the target."""
    add_objects(table.add_table(spec))


def add_objects(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Add the cubes, and the target: a flat mat on two slides, so that each environment has its own place."""
    for i, (colour, rgb) in enumerate(COLOURS.items()):
        cube = spec.worldbody.add_body(name=f"{colour}_cube", pos=[0.22, APART_M * (i - 1), HALF_SIDE_M])
        cube.add_freejoint()
        shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [HALF_SIDE_M] * 3, "mass": CUBE_KG}
        geom = cube.add_geom(name=cube.name, rgba=[*rgb, 1], **shape, **table.HARD_CONTACT)
        geom.friction[0] = table.FRICTION
    mat = spec.worldbody.add_body(name="target")
    for axis in ([1, 0, 0], [0, 1, 0]):
        mat.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    shape = {"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": [TARGET_RADIUS_M, 0.0005, 0]}
    mat.add_geom(name="target", rgba=[0.95, 0.8, 0.1, 1], contype=0, conaffinity=0, **shape)
    return spec


def scattered(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The initial state: the cubes and the target at random places, `APART_M` from each other."""
    qpos, qvel = table.near_default(world, ids)
    count, (low, high) = len(ids), world.tensor(AREA_M)
    qpos[:, 0] += world.uniform(-0.3, 0.3, count)
    qpos[:, len(world.robot.joints) - 1] = world.uniform(-0.15, 0.65, count)  # from shut to open
    tries = low.lerp(high, world.uniform(0, 1, count, _LAYOUT_TRIES, 4, 2))
    gaps = (
        (tries[..., None, :] - tries[..., None, :, :]).norm(dim=4) + torch.eye(4, device=world.device)
    ).amin((2, 3))
    first = gaps.clamp(max=APART_M).argmax(1)  # that is far enough
    places = tries[torch.arange(count, device=world.device), first]
    cubes = qpos[:, len(world.robot.joints) : -2].view(count, 3, 7)
    cubes[..., :2], qpos[:, -2:] = places[:, :3], places[:, 3]
    cubes[..., 3:] = rotations.from_yaw(world.uniform(-math.pi, math.pi, 3 * count)).view(count, 3, 4)
    return qpos, qvel


class Progress(NamedTuple):
    """The state of a pick: where the named cube is, and which stages are done."""

    end_effector: EndEffector
    cube: Tensor
    yaw: Tensor
    target: Tensor
    held: Tensor
    """It is between the fingers, and they squeeze."""
    placed: Tensor
    """It lies on the target, and no other cube does."""
    solved: Tensor
    """It is placed, and the fingers have left it."""


def progress(world: World, arm: Arm) -> Progress:
    """The state of the pick in each environment, computed once a step."""

    def compute() -> Progress:
        tip, objects, named = arm.end_effector(world.joint_pos), OBJECTS.pos(world), world.command
        cube, target = (named[..., None] * objects[:, :3]).sum(1), objects[:, 3]
        gap = (cube - tip.pos).norm(dim=1)
        blocked = (world.joint_vel[:, -1].abs() < 0.5) & ((world.joint_pos[:, -1] - 0.175).abs() < 0.125)
        squeezing = blocked & (world.joint_torque[:, -1] < -0.25)
        on_target = (objects[:, :3, :2] - target[:, None, :2]).norm(dim=2) < TARGET_RADIUS_M
        placed = (on_target == named.bool()).all(1) & (cube[:, 2] < HALF_SIDE_M + 0.003)
        yaw = (named * OBJECTS.yaw(world)).sum(1)
        return Progress(tip, cube, yaw, target, squeezing & (gap < 0.018), placed, placed & (gap > LET_GO_M))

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
