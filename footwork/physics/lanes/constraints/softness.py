"""MuJoCo's soft constraint model: solref and solimp, and the pyramidal and elliptic friction cones."""

from typing import NamedTuple, Protocol

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.tree import enabled
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Matrix, Vector
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, maximum, minimum, power, sqrt, where

MAX_HARDNESS = 2e4
"""The most that a constraint's stiffness may be, over the mass that it acts on. MuJoCo's grows without bound
as friction nears zero, which float32 cannot factor. The cap changes accelerations by 1 part in this many."""


class Softness(NamedTuple):
    """A constraint's solver parameters: stiffness and damping from solref, and impedance from solimp."""

    spring: float
    damper: float
    low: float
    high: float
    per_width: float
    middle: float
    exponent: float

    @staticmethod
    def of(model: mujoco.MjModel, solref: np.ndarray, solimp: np.ndarray) -> "Softness":
        """Convert a solref and a solimp, with MuJoCo's clamps."""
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
        """Return -aref at rest, to which `damper` times the speed adds, and D = 1 / (R * regularity)."""
        impedance = self.impedance(distance)
        give = maximum((1 - impedance) * regularity, impedance / MAX_HARDNESS)
        return self.spring * impedance * distance, impedance / (give * maximum(inverse_weight, 1e-9))

    def impedance(self, distance: Scalar) -> Scalar:
        """Return how firmly the constraint holds at this distance, from 0 to 1."""
        x = minimum(abs(distance) * self.per_width, 1.0)
        rising = x <= self.middle
        from_end, stretch = where(rising, x, 1 - x), where(rising, 1 / self.middle, 1 / (1 - self.middle))
        y = from_end * power(from_end * stretch, self.exponent - 1)
        return self.low + (self.high - self.low) * where(rising, y, 1 - y)


class Cone(Protocol):
    """A friction cone: the cost of one contact, whose axes are already scaled by its friction coefficients.

    An error is an acceleration less its reference.
    """

    rows: int
    """How many errors it keeps."""
    weights: int

    def regularity(self, sliding: Scalar) -> Scalar:
        """Return the factor on the regularizer R of a contact with friction."""

    def weigh(self, stiffness: Scalar, sliding: Scalar, used: Vector) -> Vector:
        """Return the contact's weights. `used` is 1 for each friction axis that it has, else 0."""

    def spread(self, along_axes: Vector) -> Vector:
        """Map a vector from the contact's axes to the cone's rows."""

    def forces(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Vector:
        """Return the force along each axis. With `below` unbounded, the contact always sticks."""

    def stiffness(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Matrix:
        """Return the cost's Hessian in the contact's axes."""

    def derivatives(self, errors: Vector, rates: Vector, weights: Vector) -> tuple[Scalar, Scalar]:
        """Return the cost's first and second derivatives, as the errors change at these rates."""


def cone_of(model: mujoco.MjModel, axes: int) -> Cone:
    """Return the model's friction cone, for contacts with this many axes."""
    kind = Pyramid if model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL else Ellipse
    return kind(axes, model.opt.impratio)


class Pyramid(Cone):
    """The pyramidal cone: two edges for each friction axis, each of which pushes while its error is negative.

    A contact without friction has its one row in two halves.
    """

    def __init__(self, axes: int, impratio: float) -> None:
        self.rows, self.weights, self._impratio = 2 * (axes - 1), axes - 1, impratio

    def regularity(self, sliding: Scalar) -> Scalar:
        return (1 + sliding * sliding) * (2 / self._impratio) * sliding * sliding

    def weigh(self, stiffness: Scalar, sliding: Scalar, used: Vector) -> Vector:
        return la.scale([0.5 + 0.5 * used[0], *used[1:]], stiffness)

    def spread(self, along_axes: Vector) -> Vector:
        normal, *others = along_axes
        return [edge for x in others for edge in (normal + x, normal - x)]

    def forces(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Vector:
        active = [where(error < below, error, 0.0) for error in errors]
        total, sideways = self._gathered(active, la.scale(weights, -1))
        return [sum(total), *sideways]

    def stiffness(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Matrix:
        total, sideways = self._gathered([where(error < below, 1.0, 0.0) for error in errors], weights)
        others = [
            [x, *(own * (i == k) for k in range(self.weights))]
            for i, (x, own) in enumerate(zip(sideways, total))
        ]
        return [[sum(total), *sideways], *others]

    def derivatives(self, errors: Vector, rates: Vector, weights: Vector) -> tuple[Scalar, Scalar]:
        pushes = [where(error < 0, rates[i] * weights[i // 2], 0.0) for i, error in enumerate(errors)]
        return la.dot(pushes, errors), la.dot(pushes, rates)

    def _gathered(self, edges: Vector, weights: Vector) -> tuple[Vector, Vector]:
        both = list(zip(edges[::2], edges[1::2], weights))
        return [(a + b) * weight for a, b, weight in both], [(a - b) * weight for a, b, weight in both]


class Ellipse(Cone):
    """The elliptic cone: a contact is open, stuck with a spring on each axis, or slipping with one spring.

    Its weights are the normal's stiffness, and the square of MuJoCo's regularized friction.
    """

    def __init__(self, axes: int, impratio: float) -> None:
        self.rows, self.weights, self._impratio = axes, 2, impratio

    def regularity(self, sliding: Scalar) -> Scalar:
        return 1.0

    def weigh(self, stiffness: Scalar, sliding: Scalar, used: Vector) -> Vector:
        return [stiffness, where(used[0] > 0, sliding * sliding / self._impratio, 1.0)]

    def spread(self, along_axes: Vector) -> Vector:
        return along_axes

    def forces(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Vector:
        stuck, spring, depth, _, sideways = self._zone(errors, weights, below)
        normal = where(stuck, weights[0] * errors[0], spring * depth)
        return la.scale([normal, *la.scale(errors[1:], sideways)], -1)

    def stiffness(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Matrix:
        stuck, spring, _, way, sideways = self._zone(errors, weights, below)
        along = where(stuck, 0.0, spring - sideways)
        others = [
            [-spring * a, *(along * a * b + sideways * (i == k) for k, b in enumerate(way))]
            for i, a in enumerate(way)
        ]
        return [[where(stuck, weights[0], spring), *(row[0] for row in others)], *others]

    def derivatives(self, errors: Vector, rates: Vector, weights: Vector) -> tuple[Scalar, Scalar]:
        second = la.dot(rates, la.apply(self.stiffness(errors, weights), rates))
        return -la.dot(self.forces(errors, weights), rates), second

    def _zone(
        self, errors: Vector, weights: Vector, below: Scalar
    ) -> tuple[Truth, Scalar, Scalar, Vector, Scalar]:
        """Whether it is stuck; the slipping spring, zero unless it slips, with its error; the direction of
        slip; and the force on a friction axis over its error."""
        (stiffness, square), slip = weights, sqrt(la.dot(errors[1:], errors[1:]))
        per_slip, depth, stuck = 1 / maximum(slip, 1e-20), errors[0] - slip, square * errors[0] + slip < below
        spring = where(~stuck & (depth < 0), stiffness / (1 + square), 0.0)
        sideways = where(stuck, stiffness / square, -spring * depth * per_slip)
        return stuck, spring, depth, la.scale(errors[1:], per_slip), sideways
