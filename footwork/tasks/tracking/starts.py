"""Where episodes begin: standing or, in training, along a clip, and most often shortly before failures."""

import math

import torch
from torch import Tensor

from footwork.tasks import rotations
from footwork.tasks.constant import Constant
from footwork.tasks.task import Term
from footwork.tasks.tracking.player import ASKED, FRAME, HEADING, look_up
from footwork.tasks.tracking.reference import Reference, quat_to_world, to_world
from footwork.tasks.tracking.settings import Sampling
from footwork.tasks.world import World

BIN_S = 0.5
LEAD_S = 1.2
"""A failure's cause lies up to this long before it."""
REMEMBERED = 2000
"""About how many of the latest failures count."""


class Starts:
    def __init__(self, reference: Reference, settings: Sampling, failed: Term, dt: float) -> None:
        self._reference, self._settings, self._failed = reference, settings, failed
        tables = reference.player.tables
        self._frames, self._bin_steps, self._lead_steps = len(tables.qpos), round(BIN_S / dt), LEAD_S / dt
        self._sunk_m = Constant((-tables.clearance.min(1)).clip(min=0))

    def __call__(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Outside training the clock is left at zero, where the policy file's starts too."""
        count, reference = len(ids), self._reference
        clock = world.memory.phase[ids]
        clock[:, HEADING] = rotations.from_yaw(world.uniform(-math.pi, math.pi, count))
        if world.training:
            clock[:, FRAME] = self._draw(world, count)
            clock[:, ASKED] = look_up(reference.numbers, clock)
            world.memory.phase[ids] = clock
        qpos, qvel = look_up(reference.qpos, clock), look_up(reference.qvel, clock)
        size = torch.where(clock[:, :1] > 0, self._settings.noise, 0.5)
        noise = size * world.uniform(-1, 1, count, qvel.shape[1])
        qpos[:, :2], qvel[:, :2] = to_world(qpos[:, :2], clock), to_world(qvel[:, :2], clock)
        qpos[:, 2] += look_up(self._sunk_m, clock) + world.uniform(0, 0.015, count)
        qpos[:, 3:7] = rotations.nudged(
            quat_to_world(qpos[:, 3:7], clock), noise[:, 3:6] * world.tensor([0.04, 0.04, 0.15])
        )
        qpos[:, 7:] += 0.05 * noise[:, 6:]
        return qpos, qvel + 0.15 * size * world.uniform(-1, 1, *qvel.shape)

    def failures(self, world: World) -> Tensor:
        """A fading count for each stretch of the clips. It is laid over a buffer, which checkpoints keep."""
        bins = -(-self._frames // self._bin_steps)
        return world.buffer("failures", -(-bins // world.num_envs)).view(-1)[:bins]

    def count_failures(self, world: World, ids: Tensor) -> Tensor:
        """A curriculum. Its level is the share of the failures that fall in the worst stretch."""
        failures, frames = self.failures(world), world.previous.phase[ids, FRAME][self._failed(world)[ids]]
        failures.mul_((1 - 1 / REMEMBERED) ** len(frames))
        failures += torch.bincount(frames.long() // self._bin_steps, minlength=len(failures))
        return failures.max() / failures.sum().clamp(min=1)

    def _draw(self, world: World, count: int) -> Tensor:
        kind, place, lead = world.uniform(0, 1, 3, count)
        bins = torch.multinomial(self.failures(world) + 0.01, count, True, generator=world.generator)
        failing = ((bins + place) * self._bin_steps).clamp(max=self._frames - 1).floor()[:, None]
        number = look_up(self._reference.numbers, failing).long()
        first = self._reference.player.first_frames.like(place)[number]
        hard = (failing[:, 0] - lead * self._lead_steps).maximum(first)
        frames = torch.where(kind < self._settings.failures, hard, place * (self._frames - 1) + 1)
        return frames.floor().clamp(max=self._frames - 1) * (kind < 1 - self._settings.standing)
