"""Velocity commands, in the heading frame."""

import math
from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from footwork.formats.policy_file import Axis
from footwork.formats.settings import Amounts, Formerly, Settings
from footwork.tasks.interface import Mirror
from footwork.tasks.task import redraw
from footwork.tasks.world import World

MIRROR = Mirror.signs(1, -1, -1)
_USED = (0.8, 0.5, 0.6)  # how often each element is not zero, so that pure moves are common
_Ends = Annotated[Amounts | None, Formerly(None)]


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

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw new commands for these environments."""
        rows = [(*x, p if x[0] <= 0 <= x[1] else 1.0) for x, p in zip(self._moving.values(), _USED)]
        low, high, often = world.constant(self, lambda: world.tensor(rows).unbind(1))
        size, used, moving = world.uniform(0, 1, len(ids), 7).split(3, 1)
        moves = moving >= self.standing_fraction
        world.command[ids] = low.lerp(high, size) * ((used < often) & moves)
        if self.heading_fraction:
            chance, turn = world.uniform(0, 1, len(ids), 2).split(1, 1)
            chosen = (chance < self.heading_fraction) & moves
            _heading(world)[ids] = torch.cat([chosen.float(), 2 * math.pi * turn], 1)

    def step(self, world: World) -> None:
        """Resample commands at random times, and steer those that have a heading."""
        due, before = (
            world.happens(self.mean_interval_s),
            _heading(world).clone() if self.heading_fraction else None,
        )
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


def _heading(world: World) -> Tensor:
    """Whether each command has a heading, and its yaw, (N, 2)."""
    return world.buffer("heading_command", 2)
