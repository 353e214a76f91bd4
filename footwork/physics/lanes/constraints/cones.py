"""The cost of one contact, under each of MuJoCo's two friction cones.

Both take a contact's axes with the friction coefficients already multiplied in. An error is an acceleration
less its reference.
"""

from typing import Protocol

import mujoco

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Matrix, Vector
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, maximum, sqrt, where


class Cone(Protocol):
    rows: int
    """How many errors it keeps."""
    weights: int

    def regularity(self, sliding: Scalar) -> Scalar:
        """The factor on R, where there is friction."""

    def weigh(self, stiffness: Scalar, sliding: Scalar, used: Vector) -> Vector:
        """`used` is 1 for each friction axis that the contact has, else 0."""

    def spread(self, along_axes: Vector) -> Vector:
        """From the axes to the rows."""

    def forces(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Vector:
        """Along the axes. With `below` unbounded, as if the contact stuck whatever its errors."""

    def stiffness(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Matrix:
        """Between the axes."""

    def derivatives(self, errors: Vector, rates: Vector, weights: Vector) -> tuple[Scalar, Scalar]:
        """The first and second of the cost, as the errors change at these rates."""


def cone_of(model: mujoco.MjModel, axes: int) -> Cone:
    kind = Pyramid if model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL else Ellipse
    return kind(axes, model.opt.impratio)


class Pyramid:
    """Two edges for each friction axis, each of which pushes while its error is negative. A contact without
    friction has its one row in two halves."""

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
        total, sideways = self._gathered(
            [where(error < below, error, 0.0) for error in errors], la.scale(weights, -1)
        )
        return [sum(total), *sideways]

    def stiffness(self, errors: Vector, weights: Vector, below: Scalar = 0.0) -> Matrix:
        total, sideways = self._gathered([where(error < below, 1.0, 0.0) for error in errors], weights)
        others = [
            [x, *(own * (i == k) for k in range(self.weights))]
            for i, (x, own) in enumerate(zip(sideways, total))
        ]
        return [[sum(total), *sideways], *others]

    def derivatives(self, errors: Vector, rates: Vector, weights: Vector) -> tuple[Scalar, Scalar]:
        pushes = [
            where(error < 0, rate * weights[i // 2], 0.0)
            for i, (error, rate) in enumerate(zip(errors, rates))
        ]
        return la.dot(pushes, errors), la.dot(pushes, rates)

    def _gathered(self, edges: Vector, weights: Vector) -> tuple[Vector, Vector]:
        both = list(zip(edges[::2], edges[1::2], weights))
        return [(a + b) * weight for a, b, weight in both], [(a - b) * weight for a, b, weight in both]


class Ellipse:
    """A contact is open, or stuck with a spring on each axis, or slipping with one spring to the cone.
    Its weights are the normal's stiffness, and the square of MuJoCo's regularized friction."""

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
        return la.scale(
            [where(stuck, weights[0] * errors[0], spring * depth), *la.scale(errors[1:], sideways)], -1
        )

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
