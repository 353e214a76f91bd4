"""MuJoCo's soft constraints: solref and solimp turned into a reference acceleration and a stiffness."""

from dataclasses import dataclass

import mujoco
import numpy as np

from footwork.physics.lanes.parameters import enabled
from footwork.physics.lanes.tracer import Scalar, maximum, minimum, where

MAX_HARDNESS = 2e4
"""The most that a constraint's stiffness may be, over the mass that it acts on. MuJoCo's grows without bound
as friction nears zero, which float32 cannot factor. The cap changes accelerations by 1 part in this many."""


@dataclass(frozen=True)
class Softness:
    solref: tuple[float, ...]
    solimp: tuple[float, ...]

    @staticmethod
    def of(model: mujoco.MjModel, solref: np.ndarray, solimp: np.ndarray) -> "Softness":
        first, second = solref.tolist()
        if first > 0 and enabled(model, "REFSAFE"):
            first = max(first, 2 * model.opt.timestep)
        low, high, middle = solimp[[0, 1, 3]].clip(mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
        return Softness(
            (first, second), (low, high, max(float(solimp[2]), 0.0), middle, max(float(solimp[4]), 1))
        )

    @property
    def problem(self) -> str | None:
        if (self.solref[0] > 0) != (self.solref[1] > 0):
            return "a solref with mixed signs"
        return None if self.solimp[4] in range(1, 9) else "a solimp power that is not a whole number up to 8"

    @property
    def spring(self) -> float:
        (first, second), high = self.solref, self.solimp[1]
        return 1 / (high * first * second) ** 2 if first > 0 else -first / high**2

    @property
    def damper(self) -> float:
        (first, second), high = self.solref, self.solimp[1]
        return 2 / (high * first) if first > 0 else -second / high

    def row(
        self, distance: Scalar, speed: Scalar, inverse_weight: Scalar, regularity: Scalar = 1.0
    ) -> tuple[Scalar, Scalar]:
        """MuJoCo's aref and D = 1/R, where R is scaled by `regularity`."""
        impedance = self._impedance(distance)
        give = maximum((1 - impedance) / impedance * regularity, 1 / MAX_HARDNESS)
        reference = -self.damper * speed - self.spring * impedance * distance
        return reference, 1 / (give * maximum(inverse_weight, 1e-9))

    def _impedance(self, distance: Scalar) -> Scalar:
        low, high, width, middle, power = self.solimp
        if low == high or width <= mujoco.mjMINVAL:
            return (low + high) / 2
        x = minimum(abs(distance) / width, 1.0)
        rising, falling = x, 1 - x
        for _ in range(int(power) - 1):
            rising, falling = rising * (x / middle), falling * ((1 - x) / (1 - middle))
        return low + (high - low) * where(x <= middle, rising, 1 - falling)
