"""Velocity commands, in the heading frame."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from footwork.formats.policy_file import Axis
from footwork.formats.settings import Amounts, Formerly, Settings
from footwork.tasks.interface import Mirror
from footwork.tasks.task import redraw
from footwork.tasks.teacher import Teacher
from footwork.tasks.world import World

MIRROR = Mirror.signs(1, -1, -1)
_USED = (0.8, 0.5, 0.6)  # how often each element is not zero, so that pure moves are common
_Ends = Annotated[Amounts | None, Formerly(None)]
_Bins = tuple[PositiveInt, PositiveInt, PositiveInt]
_SETTLING_S, _WHOLE_SCORE_S = 1.0, 2.0
"""The curriculum scores a command from this age on, and in full after this much more."""
_SCORE_WIDTH = 1 / 8
"""The error at which that score is 1/e, as a fraction of the range of speeds or of yaw rates."""


class VelocityCommands(Settings):
    """Random velocity commands: vx, vy and yaw_rate."""

    forward: NonNegativeFloat = 1.2
    """The fastest forward command, in m/s."""
    backward: NonNegativeFloat = 1.0
    """The fastest backward command, in m/s."""
    sideways: NonNegativeFloat = 0.6
    """The fastest sideways command, in m/s."""
    turn: NonNegativeFloat = 1.3
    """The fastest yaw rate, in rad/s."""
    standing_fraction: float = Field(default=0.1, ge=0, le=1)
    """The fraction of commands that ask to stand."""
    mean_interval_s: PositiveFloat = 4.0
    """The mean time between commands."""
    vx: _Ends = None
    """Both ends of the forward command, in m/s, in place of forward and backward."""
    vy: _Ends = None
    """Both ends of the leftward command, in m/s, in place of sideways."""
    yaw_rate: _Ends = None
    """Both ends of the yaw rate, in rad/s, in place of turn."""
    heading_fraction: Annotated[float, Formerly(0.0)] = Field(default=0.0, ge=0, le=1)
    """The fraction of moving commands that turn to a random heading and hold it. The policy still gets a yaw
    rate, since a real IMU's heading drifts."""
    heading_gain: Annotated[PositiveFloat, Formerly(0.5)] = 0.5
    """The yaw rate for each radian of heading error, in 1/s."""
    curriculum: Annotated[bool, Formerly(False)] = False
    """In training, draw commands most often where tracking changes most, for ranges partly out of reach."""
    curriculum_bins: Annotated[_Bins, Formerly((8, 1, 5))] = (8, 1, 5)
    """The number of the curriculum's bins along vx, vy and the yaw rate."""

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The lowest and highest value of each command. They reach to 0 if the robot learns to stand."""
        stands = (0.0,) if self.standing_fraction else ()
        return {name: (min(*ends, *stands), max(*ends, *stands)) for name, ends in self._moving.items()}

    @property
    def _moving(self) -> dict[str, tuple[float, float]]:
        return {
            "vx": self.vx or (-self.backward, self.forward),
            "vy": self.vy or (-self.sideways, self.sideways),
            "yaw_rate": self.yaw_rate or (-self.turn, self.turn),
        }

    @property
    def on_timeout(self) -> Mapping[str, float]:
        """The robot stands still, or comes as near to that as it learned, when its commands go quiet."""
        return {name: min(max(0.0, low), high) for name, (low, high) in self.ranges.items()}

    @property
    def axes(self) -> Mapping[str, Axis]:
        """The stick that steers each command."""
        return {"vx": "forward", "vy": "left", "yaw_rate": "turn"}

    @property
    def teacher(self) -> Teacher:
        """What draws the commands with `curriculum`, and knows how well each bin of them is tracked."""
        return Teacher("commands", list(self._moving.values()), self.curriculum_bins)

    @property
    def curricula(self) -> Mapping[str, Callable[[World, Tensor], Tensor]]:
        """For `Task.curricula`: with `curriculum`, it scores an episode's last command and logs its speed."""
        return {"command_speed": self._score_last} if self.curriculum else {}

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw new commands for these environments."""
        rows = [(*x, p if x[0] <= 0 <= x[1] else 1.0) for x, p in zip(self._moving.values(), _USED)]
        low, high, often = world.constant(self, lambda: world.tensor(rows).unbind(1))
        size, used, moving = world.uniform(0, 1, len(ids), 7).split(3, 1)
        moves = moving >= self.standing_fraction
        drawn = self.teacher.draw(world, ids) if self.curriculum and world.training else low.lerp(high, size)
        world.command[ids] = drawn * ((used < often) & moves)
        if self.heading_fraction:
            chance, turn = world.uniform(0, 1, len(ids), 2).split(1, 1)
            chosen = (chance < self.heading_fraction) & moves
            _heading(world)[ids] = torch.cat([chosen.float(), 2 * math.pi * turn], 1)

    def step(self, world: World) -> None:
        """Resample commands at random times, and steer those that have a heading."""
        due = world.happens(self.mean_interval_s)
        before = _heading(world).clone() if self.heading_fraction else None
        if self.curriculum and world.training:
            self._score_step(world, due)
        redraw(self, world, due)
        if before is not None:
            heading = _heading(world).copy_(_heading(world).where(due[:, None], before))  # a GPU redraws all
            (cos, sin), (chosen, yaw) = world.heading, heading.unbind(1)
            error = torch.atan2(yaw.sin() * cos - yaw.cos() * sin, yaw.cos() * cos + yaw.sin() * sin)
            rate = (self.heading_gain * error).clamp(*self._moving["yaw_rate"])
            world.command[:, 2] = rate.where(chosen > 0, world.command[:, 2])

    def achieved(self, world: World) -> Tensor:
        """The base's actual vx, vy and yaw rate."""
        return world.base_twist_h

    def _score_step(self, world: World, due: Tensor) -> None:
        *linear, angular = (high - low for low, high in self._moving.values())
        scales = [1 / (_SCORE_WIDTH * x) if x else 0.0 for x in (max(linear), max(linear), angular)]
        error = (self.achieved(world) - world.command) * world.tensor(scales)
        score, tally = (-error.square().sum(1)).exp(), _tally(world)
        counts = (tally[:, 0] >= round(_SETTLING_S / world.control_dt)).float()
        tally += torch.stack([torch.ones_like(score), counts, counts * score], 1)
        ids, chosen = world.select_or_all(due)
        self._observe(world, ids, chosen[:, 0], torch.zeros_like(chosen[:, 0]))
        tally[ids] = tally[ids].masked_fill(chosen, 0)

    def _score_last(self, world: World, ids: Tensor) -> Tensor:
        fell = world.terminated[ids] > 0
        self._observe(world, ids, torch.ones_like(fell), fell)
        return world.command[ids, :2].norm(dim=1)

    def _observe(self, world: World, ids: Tensor, is_over: Tensor, fell: Tensor) -> None:
        """A fall is a whole score of 0. Standing is no part of any bin."""
        (_, counted, total), command = _tally(world)[ids].unbind(1), world.command[ids]
        score = (total / counted.clamp(min=1)).masked_fill(fell, 0)
        weight = (counted * (world.control_dt / _WHOLE_SCORE_S)).clamp(max=1).masked_fill(fell, 1)
        self.teacher.observe(world, ids, command, score, weight * (is_over & (command != 0).any(1)))


def _tally(world: World) -> Tensor:
    """The present command's age in steps, those of them that count, and the sum of their scores, (N, 3)."""
    return world.buffer("command_tally", 3, episodic=True)


def _heading(world: World) -> Tensor:
    """Whether each command has a heading, and its yaw, (N, 2)."""
    return world.buffer("heading_command", 2)
