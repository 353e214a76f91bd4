"""The gait: which feet swing together, how often and how high."""

from collections.abc import Sequence
from typing import Annotated, Literal

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from footwork.formats.settings import Formerly, Settings
from footwork.robots import Robot

Pattern = Literal["trot", "pace", "bound", "pronk"]
MAX_SWING_FRACTION = 0.75


class Gait(Settings):
    """The gait clock, which times each foot's swing."""

    pattern: Annotated[Pattern, Formerly("trot")] = "trot"
    """Which feet swing together: diagonal ones in a trot (a biped's walk), each side's in a pace, each row's
    in a bound, and all in a pronk."""
    hz: float = Field(default=1.8, gt=0, le=25)
    """Strides per second, when stepping on the spot."""
    hz_per_speed: Annotated[NonNegativeFloat, Formerly(0.0)] = 0.3
    """Further strides per second for each m/s of the command."""
    lift_m: NonNegativeFloat = 0.058
    """How high a foot swings, when stepping on the spot."""
    lift_per_speed: Annotated[NonNegativeFloat, Formerly(0.0)] = 0.012
    """Further metres of lift for each m/s of the command."""
    swing_fraction: float = Field(default=0.42, gt=0, le=MAX_SWING_FRACTION)
    """The fraction of a stride that a foot is in the air. Above 0.5 there is a flight phase."""
    swing_per_speed: Annotated[NonNegativeFloat, Formerly(0.0)] = 0.0
    """What that fraction grows by for each m/s of the command."""
    soft_landing: Annotated[bool, Formerly(False)] = True
    """A foot's arc meets the ground with no vertical speed. Otherwise it is half a sine wave."""
    touchdown_spread_s: Annotated[NonNegativeFloat, Formerly(0.0)] = 0.0
    """The time over which a landing's cost is charged. At 0, it is at most one step's reward."""
    peak_fraction: Annotated[float, Formerly(0.5)] = Field(default=0.38, gt=0, lt=1)
    """How far into its swing a foot is highest. An early peak leaves it longer to come down."""
    recovery_speed: NonNegativeFloat = 0.33
    """After a push faster than this, in m/s, a standing robot steps to catch itself. At 0 it does not."""
    recovery: Annotated[Literal["reflex", "learned", "clock"], Formerly("clock")] = "reflex"
    """How it comes to step: by a reflex that starts the clock when leg odometry senses the push, which is
    quick to train; by what it learns, with no clock; or to a clock that also runs at rest, and sways it."""

    @property
    def runs_at_rest(self) -> bool:
        """Whether the actor sees the clock while it is told to stand."""
        return self.recovery == "clock" and self.recovery_speed > 0

    def tempo(self, command: Tensor) -> Tensor:
        """The factor on `hz` under a velocity command, (B, 1)."""
        return 1 + commanded_speed(command) * (self.hz_per_speed / self.hz)


def commanded_speed(command: Tensor) -> Tensor:
    """The horizontal speed that a velocity command asks for, (B, 1), in m/s."""
    return command[:, :2].square().sum(1, keepdim=True).sqrt()


def _standing(robot: Robot) -> mujoco.MjData:
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(robot.model, data)
    mujoco.mj_comPos(robot.model, data)
    return data


def com_b(robot: Robot) -> np.ndarray:
    """The centre of mass from the base in the default pose, (3,)."""
    base = _standing(robot).body(robot.base)
    return np.array(base.subtree_com - base.xpos)


def bodies_b(robot: Robot, names: Sequence[str]) -> np.ndarray:
    """Positions of bodies from the base in the default pose, (bodies, 3)."""
    data = _standing(robot)
    return np.reshape([data.body(name).xpos - data.body(robot.base).xpos for name in names], (-1, 3))


def feet_b(robot: Robot) -> np.ndarray:
    """Positions of the feet from the base in the default pose, (feet, 3)."""
    return bodies_b(robot, robot.feet)


def has_wheels(robot: Robot) -> bool:
    """Whether every foot is a wheel: a body that a joint with speed targets turns."""
    model = robot.model
    wheels = model.jnt_bodyid[robot.joint_ids[robot.is_velocity]]
    return bool(robot.feet) and all(model.body(foot).weldid[0] in wheels for foot in robot.feet)


def gait_offsets(robot: Robot, pattern: Pattern = "trot") -> list[float]:
    """Each foot's phase offset, in strides. A trot on two legs is a walk, and on six a tripod gait."""
    x, y, _ = feet_b(robot).T
    by_side, by_row = pattern in ("trot", "pace"), pattern in ("trot", "bound")
    rows = [int(((x > x[i]) & (y * y[i] > 0)).sum()) for i in range(len(x))]
    return [0.5 * (by_side * int(side < 0) + by_row * row) % 1 for side, row in zip(y, rows)]
