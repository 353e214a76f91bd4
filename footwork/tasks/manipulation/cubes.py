"""Three cubes and a target on the table: the scene, its layouts, and the truth about it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.manipulation import table
from footwork.tasks.manipulation.arm import Arm, Hand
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
_OBJECTS = slice(-4, None)  # among the bodies
_LAYOUT_TRIES = 256


def scene(robot: Robot) -> mujoco.MjModel:
    return add_objects(table.on_table(robot)).compile()


def add_objects(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """The target is a flat mat on two slides, so that each environment has its own."""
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


def object_pos(world: World) -> Tensor:
    """(N, 4, 3): the cubes and the target."""
    return world.sim.body_pos_w[:, _OBJECTS]


def cube_yaw(world: World) -> Tensor:
    """(N, 3): of one of each cube's upright faces, whichever face it lies on."""
    w, x, y, z = world.sim.body_quat_w[:, _OBJECTS][:, :3].unbind(2)
    of_x = torch.atan2(x * y + w * z, 0.5 - y * y - z * z)
    of_y = torch.atan2(0.5 - x * x - z * z, x * y - w * z)
    return torch.where((x * z - w * y).abs() < 0.35, of_x, of_y)


class Progress(NamedTuple):
    """Of the named cube."""

    hand: Hand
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
    def work_out() -> Progress:
        hand, objects, named = arm.hand(world.joint_pos), object_pos(world), world.command
        cube, target = (named[..., None] * objects[:, :3]).sum(1), objects[:, 3]
        gap = (cube - hand.pos).norm(dim=1)
        blocked = (world.joint_vel[:, -1].abs() < 0.5) & ((world.joint_pos[:, -1] - 0.175).abs() < 0.125)
        squeezing = blocked & (world.joint_torque[:, -1] < -0.25)
        on_target = (objects[:, :3, :2] - target[:, None, :2]).norm(dim=2) < TARGET_RADIUS_M
        placed = (on_target == named.bool()).all(1) & (cube[:, 2] < HALF_SIDE_M + 0.003)
        yaw = (named * cube_yaw(world)).sum(1)
        return Progress(hand, cube, yaw, target, squeezing & (gap < 0.018), placed, placed & (gap > LET_GO_M))

    return world.derived("progress", work_out)


@dataclass(frozen=True)
class NamedCube:
    """The command is 1 for the cube to move, and 0 for the others."""

    arm: Arm
    always: str | None = None

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return dict.fromkeys(COLOURS, (0.0, 1.0))

    def reset(self, world: World, ids: Tensor) -> None:
        drawn, world.buffer("wording")[ids] = world.uniform(0, 1, 2, len(ids))
        chosen = (3 * drawn).long() if self.always is None else list(COLOURS).index(self.always)
        world.command[ids] = torch.eye(3, device=world.device)[chosen]

    def step(self, world: World) -> None:
        pass

    def achieved(self, world: World) -> Tensor:
        return world.command * progress(world, self.arm).solved[:, None]
