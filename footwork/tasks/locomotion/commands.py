"""Velocity commands, in the heading frame."""

from collections.abc import Mapping

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from footwork.formats.policy_file import Axis
from footwork.formats.settings import Settings
from footwork.tasks.constant import Constant
from footwork.tasks.interface import Mirror
from footwork.tasks.task import redraw
from footwork.tasks.world import World

MIRROR = Mirror.signs(1, -1, -1)
_USED = Constant([0.8, 0.5, 0.6])  # how often each element is not zero, so that pure moves are common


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

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The lowest and highest value of each command."""
        return {
            "vx": (-self.backward, self.forward),
            "vy": (-self.sideways, self.sideways),
            "yaw_rate": (-self.turn, self.turn),
        }

    @property
    def on_timeout(self) -> Mapping[str, float]:
        """The robot stands still when the source of its commands goes quiet."""
        return dict.fromkeys(self.ranges, 0.0)

    @property
    def axes(self) -> Mapping[str, Axis]:
        """The stick that steers each command."""
        return {"vx": "forward", "vy": "left", "yaw_rate": "turn"}

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw new commands for these environments."""
        low, high = world.constant(self, lambda: world.tensor(list(self.ranges.values())).unbind(1))
        size, used, moving = world.uniform(0, 1, len(ids), 7).split(3, 1)
        nonzero = (used < _USED.like(used)) & (moving >= self.standing_fraction)
        world.command[ids] = low.lerp(high, size) * nonzero

    def step(self, world: World) -> None:
        """Resample commands at random times."""
        redraw(self, world, world.happens(self.mean_interval_s))

    def achieved(self, world: World) -> Tensor:
        """The base's actual vx, vy and yaw rate."""
        return world.base_twist_h
