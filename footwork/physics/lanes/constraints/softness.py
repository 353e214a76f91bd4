"""MuJoCo's soft constraints: solref and solimp turned into a reference acceleration and a stiffness."""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.parameters import enabled
from footwork.physics.lanes.tracing.tracer import Scalar, maximum, minimum, power, where

MAX_HARDNESS = 2e4
"""The most that a constraint's stiffness may be, over the mass that it acts on. MuJoCo's grows without bound
as friction nears zero, which float32 cannot factor. The cap changes accelerations by 1 part in this many."""


class Softness(NamedTuple):
    spring: float
    damper: float
    low: float
    high: float
    per_width: float
    middle: float
    exponent: float

    @staticmethod
    def of(model: mujoco.MjModel, solref: np.ndarray, solimp: np.ndarray) -> "Softness":
        first, second = solref.tolist()
        if first > 0 and enabled(model, "REFSAFE"):
            first = max(first, 2 * model.opt.timestep)
        low, high, middle = solimp[[0, 1, 3]].clip(mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
        spring = 1 / max((high * first * second) ** 2, mujoco.mjMINVAL) if first > 0 else -first / high**2
        damper = 2 / (high * first) if first > 0 else -second / high
        if solimp[2] <= mujoco.mjMINVAL:
            return Softness(spring, damper, (low + high) / 2, (low + high) / 2, 0.0, 0.5, 2.0)
        return Softness(spring, damper, low, high, 1 / float(solimp[2]), middle, max(float(solimp[4]), 1.0))

    def row(
        self, distance: Scalar, inverse_weight: Scalar, regularity: Scalar = 1.0
    ) -> tuple[Scalar, Scalar]:
        """MuJoCo's -aref at rest, to which `damper` times the speed adds; and D = 1/R, with R scaled by
        `regularity`."""
        impedance = self._impedance(distance)
        give = maximum((1 - impedance) * regularity, impedance / MAX_HARDNESS)
        return self.spring * impedance * distance, impedance / (give * maximum(inverse_weight, 1e-9))

    def _impedance(self, distance: Scalar) -> Scalar:
        x = minimum(abs(distance) * self.per_width, 1.0)
        rising = x <= self.middle
        from_end, stretch = where(rising, x, 1 - x), where(rising, 1 / self.middle, 1 / (1 - self.middle))
        y = from_end * power(from_end * stretch, self.exponent - 1)
        return self.low + (self.high - self.low) * where(rising, y, 1 - y)
