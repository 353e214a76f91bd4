"""The reference motion in the simulator: its place in the world, tracking errors, and initial states."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from footwork.formats.motion.clip import CLIP_COMMAND
from footwork.tasks import rotations
from footwork.tasks.constant import Constant
from footwork.tasks.task import Term
from footwork.tasks.tracking.player import (
    ASKED,
    CONJUGATE,
    FRAME,
    HEADING,
    Player,
    between,
    heading_quat,
    look_up,
    rotation_error_b,
)
from footwork.tasks.tracking.settings import Sampling
from footwork.tasks.world import World, selection

FORGIVE_S = 2.5
"""The robot cannot sense where it is, so rewards forget over this time how far it has strayed."""
FORGIVE_PUSH_S = 0.15
POOL_STEPS = 16
"""Control steps between updates of the adaptive sampling."""
BIN_S = 0.5
FOCUS = 1.5
"""A place gets starts by this power of its failure rate, since falls from pushes blur the rates."""
LEAD_S = 1.5
"""A failure's cause lies up to this long before it."""
REMEMBERED = 2000
"""About how many of the latest failures count."""
QUANTILES = 1024
"""Starts are drawn from this many quantiles of the failures, since a look-up can be compiled."""
_FRACTIONS = Constant((np.arange(QUANTILES) + 0.5) / QUANTILES)


class Errors(NamedTuple):
    """Tracking errors: the robot minus the reference, in the reference's heading frame unless suffixed."""

    bodies_m2: Tensor
    """(N, bodies): the squared distance of each, with both roots brought together. The feet are the last."""
    feet: Tensor
    """(N, feet, 3): the same, but heights count from the floor."""
    strayed_w: Tensor
    """(N, 2): the root's x and y."""
    height: Tensor
    heading: tuple[Tensor, Tensor]
    """Cosine and sine of the reference's own, (N, 1) each."""
    rotation_b: Tensor
    velocity: Tensor
    """(N, 6), as in qvel."""
    joint_pos: Tensor


class Reference:
    """The reference motion, and the task's `Commands`. It follows the policy's own clock."""

    def __init__(self, player: Player, bodies: Sequence[str], upset: Term | None = None) -> None:
        """While `upset`, (N, 1), is 1, the robot is catching itself, and its drift is forgiven quickly."""
        self.player, self._names, self._upset, tables = player, bodies, upset, player.tables
        self.qpos, self.qvel = Constant(tables.qpos), Constant(tables.qvel)
        self._clip_qpos = Constant(tables.clip_qpos)
        self._bodies_h = Constant(tables.bodies_h)
        self._swinging = Constant(tables.swinging)
        numbers = np.repeat(np.arange(len(player.clips) + 1), [1, *(clip.steps for clip in player.clips)])
        self.numbers = Constant(numbers)
        """The number of the clip that each frame is in."""

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The range of the command that chooses a clip. A lone clip needs none."""
        count = len(self.player.clips)
        return {CLIP_COMMAND: (0, count)} if count > 1 else {}

    @property
    def on_timeout(self) -> Mapping[str, float]:
        """No clip is asked for when the source of commands goes quiet."""
        return dict.fromkeys(self.ranges, 0.0)

    def reset(self, world: World, ids: Tensor) -> None:
        """Place the reference under the robot, and draw a clip to ask for."""
        clock, count = world.memory.phase[ids], len(self.player.clips)
        self._last_w(world)[ids] = world.base_pos_w[ids, :2]
        self._last_c(world)[ids] = look_up(self.qpos, clock)[:, :2]
        if self.ranges:
            drawn = world.uniform(1, count + 1, len(ids)).floor().clamp(max=count)
            world.command[ids, 0] = torch.where(clock[:, ASKED] > 0, clock[:, ASKED], drawn)

    def step(self, world: World) -> None:
        """Let old drift fade and, while the robot stands, keep the reference under it."""
        playing = world.memory.phase[:, :1] > 0
        upset = self._upset(world) if self._upset else 0.0
        rate = world.control_dt * (1 / FORGIVE_S + upset / FORGIVE_PUSH_S)
        self._forgiven_w(world).lerp_(self.errors(world).strayed_w, rate).mul_(playing)
        root_c = look_up(self.qpos, world.memory.phase)[:, :2]
        self._last_w(world).copy_(self._root_w(world, root_c, self._clock(world)))
        self._last_c(world).copy_(root_c)
        self.standing_steps(world).add_(1).mul_(~playing[:, 0])

    def achieved(self, world: World) -> Tensor:
        """The number of the clip that is playing."""
        return look_up(self.numbers, world.memory.phase)[:, None][:, : len(self.ranges)]

    def position_error(self, world: World) -> Tensor:
        """The root's position error in the reference's heading frame, (N, 3), less the drift that faded."""
        off = self.errors(world)
        recent_w = (off.strayed_w - self._forgiven_w(world)) * (world.memory.phase[:, :1] > 0)
        return torch.cat([unturned(recent_w, *off.heading), off.height], 1)

    def standing_steps(self, world: World) -> Tensor:
        """For how many steps no clip has been playing, (N,)."""
        return world.buffer("standing_steps", episodic=True)

    def swinging(self, world: World) -> Tensor:
        """How much each foot should be in the air, (N, feet), from 0 to 1."""
        return look_up(self._swinging, world.memory.phase)

    def ghost(self, world: World) -> Tensor:
        """The clip's own qpos, in the world."""
        clock = self._clock(world)
        qpos = look_up(self._clip_qpos, clock)
        qpos[:, :2] = self._root_w(world, qpos[:, :2], clock)
        qpos[:, 3:7] = quat_to_world(qpos[:, 3:7], clock)
        return qpos

    def errors(self, world: World) -> Errors:
        """The tracking errors, computed once for each state."""
        return world.derived(self, lambda: self._errors(world))

    def _clock(self, world: World) -> Tensor:
        """Standing has no heading of its own, so it takes the robot's."""
        clock = world.memory.phase
        own = torch.cat([clock[:, : HEADING.start], heading_quat(world.base_quat_w)], 1)
        return torch.where(clock[:, :1] > 0, clock, own)

    def _last_w(self, world: World) -> Tensor:
        """Where the reference's root last was. The clip turns about it when the robot takes it round."""
        return world.buffer("clip_origin", 2)

    def _last_c(self, world: World) -> Tensor:
        return world.buffer("clip_pivot", 2)

    def _forgiven_w(self, world: World) -> Tensor:
        return world.buffer("forgiven", 2, episodic=True)

    def _root_w(self, world: World, root_c: Tensor, clock: Tensor) -> Tensor:
        playing = self._last_w(world) + to_world(root_c - self._last_c(world), clock)
        return torch.where(clock[:, :1] > 0, playing, world.base_pos_w[:, :2])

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

        speed_off = unturned(sim.qvel[:, :2] - to_world(qvel[:, :2], clock), cos, sin)
        return Errors(
            bodies_m2=off.square().sum(1),
            feet=feet_off,
            strayed_w=sim.qpos[:, :2] - self._root_w(world, qpos[:, :2], clock),
            height=height,
            heading=(cos, sin),
            rotation_b=rotation_error_b(world.base_quat_w, clock, qpos[:, 3:7]),
            velocity=torch.cat([speed_off, sim.qvel[:, 2:6] - qvel[:, 2:6]], 1),
            joint_pos=sim.qpos[:, 7:] - qpos[:, 7:],
        )


def unturned(xy_w: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn x and y from the world's frame into that of a heading."""
    x, y = xy_w[:, :1], xy_w[:, 1:]
    return torch.cat([cos * x + sin * y, cos * y - sin * x], 1)


def _cos_sin(heading: Tensor) -> tuple[Tensor, Tensor]:
    w, _, _, z = heading.unbind(1)
    return w * w - z * z, 2 * w * z


def to_world(xy_c: Tensor, clock: Tensor) -> Tensor:
    """Turn x and y from the clip's frame into the world's."""
    (cos, sin), (x, y) = _cos_sin(clock[:, HEADING]), xy_c.unbind(1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], 1)


def quat_to_world(quat_c: Tensor, clock: Tensor) -> Tensor:
    """Turn an orientation from the clip's frame into the world's."""
    return between(clock[:, HEADING] * CONJUGATE.like(clock), quat_c)


class Starts:
    """Reference state initialization with adaptive sampling, which favours the time before failures."""

    def __init__(self, reference: Reference, settings: Sampling, failed: Term, dt: float) -> None:
        self._reference, self._settings, self._failed = reference, settings, failed
        tables = reference.player.tables
        self._frames, self._bin_steps, self._lead_steps = len(tables.qpos), round(BIN_S / dt), LEAD_S / dt
        self._bins = -(-self._frames // self._bin_steps)
        self._sunk_m = Constant((-tables.clearance.min(1)).clip(min=0))

    def __call__(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Draw initial states. Outside training the clock stays at zero, where the policy file's starts."""
        count, reference = len(ids), self._reference
        clock = world.memory.phase[ids]
        clock[:, HEADING] = rotations.from_yaw(world.uniform(-math.pi, math.pi, count))
        if world.training:
            self._noted(world)
            clock[:, FRAME] = self._draw(world, count)
            clock[:, ASKED] = look_up(reference.numbers, clock)
            world.memory.phase[ids] = clock
        qpos, qvel = look_up(reference.qpos, clock), look_up(reference.qvel, clock)
        size = torch.where(clock[:, :1] > 0, self._settings.noise, 0.5)
        noise = size * world.uniform(-1, 1, count, qvel.shape[1])
        qpos[:, :2], qvel[:, :2] = to_world(qpos[:, :2], clock), to_world(qvel[:, :2], clock)
        qpos[:, 2] += look_up(self._sunk_m, clock) + world.uniform(0, 0.015, count)
        turn_b = noise[:, 3:6] * world.tensor([0.04, 0.04, 0.15])
        qpos[:, 3:7] = rotations.nudged(quat_to_world(qpos[:, 3:7], clock), turn_b)
        qpos[:, 7:] += 0.05 * noise[:, 6:]
        return qpos, qvel + 0.15 * size * world.uniform(-1, 1, *qvel.shape)

    def failures(self, world: World) -> Tensor:
        """A decaying count of failures for each bin of the clips, in a buffer that checkpoints keep."""
        return world.buffer("failures", -(-self._bins // world.num_envs)).view(-1)[: self._bins]

    def count_failures(self, world: World, ids: Tensor) -> Tensor:
        """The curriculum: note failures, and return the fraction of them that is in the worst bin."""
        noted, failed = self._noted(world), self._failed(world)[ids] > 0
        noted[ids] = torch.where(failed, world.previous.phase[ids, FRAME] + 1, noted[ids])
        return world.buffer("worst_bin")[ids]

    def _noted(self, world: World) -> Tensor:
        """The frame of each environment's latest failure, from 1. It waits there, so that no step pools."""
        world.every("failures", POOL_STEPS, self._pool)
        return world.buffer("failed_frame")

    def _pool(self, world: World) -> None:
        failures, noted = self.failures(world), self._noted(world)
        failed = (noted > 0).float()
        visits, kept = world.table("bin_visits", self._bins), torch.pow(1 - 1 / REMEMBERED, failed.sum())
        failures.mul_(kept).index_add_(0, (noted - failed).long() // self._bin_steps, failed)
        frames = world.memory.phase[:, FRAME]
        visits.mul_(kept).index_add_(0, frames.long() // self._bin_steps, torch.ones_like(frames))
        noted.zero_()
        # By the rate, since a place that is tried more often also fails more often, and would take them all.
        totals = ((failures + 0.01) / (visits + failures + 10)).pow(FOCUS).cumsum(0)
        self._quantiles(world).copy_(torch.searchsorted(totals, _FRACTIONS.like(totals) * totals[-1]) + 1)
        world.buffer("worst_bin").copy_(failures.max() / failures.sum().clamp(min=1))

    def _quantiles(self, world: World) -> Tensor:
        """The bin at each quantile of the failures, counted from 1. It is 0 until an episode has ended."""
        return world.table("failure_quantiles", QUANTILES)

    def _draw(self, world: World, count: int) -> Tensor:
        kind, place, lead, quantile = world.uniform(0, 1, count, 4).unbind(1)
        found = self._quantiles(world)[(quantile * QUANTILES).long().clamp(max=QUANTILES - 1)]
        bins = torch.where(found > 0, found - 1, (quantile * self._bins).floor())
        failing = ((bins + place) * self._bin_steps).clamp(max=self._frames - 1).floor()[:, None]
        number = look_up(self._reference.numbers, failing).long()
        first = self._reference.player.first_frames.like(place)[number]
        hard = (failing[:, 0] - lead * self._lead_steps).maximum(first)
        frames = torch.where(kind < self._settings.failure_fraction, hard, place * (self._frames - 1) + 1)
        return frames.floor().clamp(max=self._frames - 1) * (kind < 1 - self._settings.standing_fraction)
