"""The clip as the simulator sees it: where it is in the world, and how far the robot is from it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from footwork.formats.clip import CLIP_COMMAND
from footwork.tasks.constant import Constant
from footwork.tasks.tracking.player import (
    ASKED,
    FRAME,
    HEADING,
    Player,
    between,
    heading_quat,
    look_up,
    rotation_error_b,
)
from footwork.tasks.world import World, selection

FORGIVE_S = 1.5
"""The robot cannot sense where it is, so rewards forget over this time how far it has strayed."""
_CONJUGATE = Constant([1.0, -1, -1, -1])


class Errors(NamedTuple):
    """The robot less the reference, in the axes of the reference's heading unless they are the base's."""

    bodies_m2: Tensor
    """(N, bodies): the squared distance of each, with both roots brought together. The feet are the last."""
    feet: Tensor
    """(N, feet, 3): the same, but heights count from the floor."""
    position: Tensor
    """(N, 3), of the root; what is forgiven is left out."""
    strayed_w: Tensor
    """(N, 2, 2): its x and y in the world, as forgiven and with nothing forgiven."""
    rotation_b: Tensor
    velocity: Tensor
    """(N, 6), as in qvel."""
    joint_pos: Tensor


class Reference:
    """The task's `Commands`. It follows the controller's clock, so it is where the policy takes it to be."""

    def __init__(self, player: Player, bodies: Sequence[str]) -> None:
        self.player, self._names, tables = player, bodies, player.tables
        self.qpos, self.qvel = Constant(tables.qpos), Constant(tables.qvel)
        self._bodies_h = Constant(tables.bodies_h)
        self._swinging = Constant(tables.swinging)
        numbers = np.repeat(np.arange(len(player.clips) + 1), [1, *(clip.steps for clip in player.clips)])
        self.numbers = Constant(numbers)
        """Of the clip that each frame is in."""

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        count = len(self.player.clips)
        return {CLIP_COMMAND: (0, count)} if count > 1 else {}

    def reset(self, world: World, ids: Tensor) -> None:
        if not self.ranges:
            return
        clock, count = world.memory.phase[ids], len(self.player.clips)
        drawn = world.uniform(1, count + 1, len(ids)).floor().clamp(max=count)
        world.command[ids, 0] = torch.where(clock[:, ASKED] > 0, clock[:, ASKED], drawn)

    def step(self, world: World) -> None:
        """While the robot stands, the reference stays under it."""
        standing, origins_w = world.memory.phase[:, :1] == 0, self.origins_w(world)
        origins_w[:, 0] += self.errors(world).strayed_w[:, 0] * (world.control_dt / FORGIVE_S)
        origins_w.copy_(torch.where(standing[:, None], world.base_pos_w[:, None, :2], origins_w))
        self.standing_steps(world).add_(1).mul_(standing[:, 0])

    def achieved(self, world: World) -> Tensor:
        return look_up(self.numbers, world.memory.phase)[:, None][:, : len(self.ranges)]

    def origins_w(self, world: World) -> Tensor:
        """(N, 2, 2): the x and y of the clip's origin as forgiven, and as it was when the clip began."""
        return world.buffer("clip_origins", 2, 2, episodic=True)

    def standing_steps(self, world: World) -> Tensor:
        return world.buffer("standing_steps", episodic=True)

    def swinging(self, world: World) -> Tensor:
        return look_up(self._swinging, world.memory.phase)

    def ghost(self, world: World) -> Tensor:
        """The reference's qpos in the world."""
        clock = self._clock(world)
        qpos = look_up(self.qpos, clock)
        qpos[:, :2] = to_world(qpos[:, :2], clock) + self._origins_now_w(world)[:, 1]
        qpos[:, 3:7] = quat_to_world(qpos[:, 3:7], clock)
        return qpos

    def errors(self, world: World) -> Errors:
        return world.derived(self, lambda: self._errors(world))

    def _clock(self, world: World) -> Tensor:
        """Standing has no heading of its own, so it takes the robot's."""
        clock = world.memory.phase
        own = torch.cat([clock[:, : HEADING.start], heading_quat(world.base_quat_w)], 1)
        return torch.where(clock[:, :1] > 0, clock, own)

    def _origins_now_w(self, world: World) -> Tensor:
        playing = world.memory.phase[:, FRAME, None, None] > 0
        return torch.where(playing, self.origins_w(world), world.base_pos_w[:, None, :2])

    def _errors(self, world: World) -> Errors:
        sim, clock, feet = world.sim, self._clock(world), len(world.robot.feet)
        names = (*self._names, *world.robot.feet)
        ids = world.constant(self, lambda: selection([sim.model.body(x).id for x in names], world.device))
        qpos, qvel = look_up(self.qpos, clock), look_up(self.qvel, clock)
        cos, sin = (x[:, None] for x in _cos_sin(heading_quat(quat_to_world(qpos[:, 3:7], clock))))

        x, y, z = (sim.body_pos_w[:, ids] - world.base_pos_w[:, None]).unbind(2)
        off = torch.stack([cos * x + sin * y, cos * y - sin * x, z], 1) - look_up(self._bodies_h, clock)
        height = sim.qpos[:, 2:3] - qpos[:, 2:3]
        feet_off = off[:, :, -feet:].transpose(1, 2).clone()
        feet_off[..., 2] += height

        off_w = (sim.qpos[:, :2] - to_world(qpos[:, :2], clock))[:, None] - self._origins_now_w(world)
        x, y = torch.cat([off_w, (sim.qvel[:, :2] - to_world(qvel[:, :2], clock))[:, None]], 1).unbind(2)
        planar = torch.stack([cos * x + sin * y, cos * y - sin * x], 2)
        return Errors(
            bodies_m2=off.square().sum(1),
            feet=feet_off,
            position=torch.cat([planar[:, 0], height], 1),
            strayed_w=off_w,
            rotation_b=rotation_error_b(world.base_quat_w, clock, qpos[:, 3:7]),
            velocity=torch.cat([planar[:, 2], sim.qvel[:, 2:6] - qvel[:, 2:6]], 1),
            joint_pos=sim.qpos[:, 7:] - qpos[:, 7:],
        )


def _cos_sin(heading: Tensor) -> tuple[Tensor, Tensor]:
    w, _, _, z = heading.unbind(1)
    return w * w - z * z, 2 * w * z


def to_world(xy_c: Tensor, clock: Tensor) -> Tensor:
    (cos, sin), (x, y) = _cos_sin(clock[:, HEADING]), xy_c.unbind(1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], 1)


def quat_to_world(quat_c: Tensor, clock: Tensor) -> Tensor:
    return between(clock[:, HEADING] * _CONJUGATE.like(clock), quat_c)
