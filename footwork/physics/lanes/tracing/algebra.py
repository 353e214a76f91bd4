"""Small vectors and matrices of traced scalars. Spatial vectors are (angular, linear)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from footwork.physics.lanes.tracing.tracer import Scalar, Truth, atan2, maximum, sign, sqrt, where

Vector = list[Scalar]
Matrix = list[Vector]
"""By rows."""

ZERO, AXES = [0.0, 0.0, 0.0], [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
UNTURNED = [1.0, 0.0, 0.0, 0.0]


class Frame(NamedTuple):
    """A coordinate frame: a position and a rotation matrix."""

    pos: Vector
    mat: Matrix

    def point(self, local: Vector) -> Vector:
        """Transform a point from this frame to its parent."""
        return add(self.pos, apply(self.mat, local))

    def local_point(self, point: Vector) -> Vector:
        """Transform a point from the parent into this frame."""
        return self.local_direction(sub(point, self.pos))

    def local_direction(self, direction: Vector) -> Vector:
        """Rotate a direction from the parent into this frame."""
        return apply(transpose(self.mat), direction)


def add(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    """Add two vectors."""
    return [x + y for x, y in zip(a, b, strict=True)]


def sub(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    """Subtract b from a."""
    return [x - y for x, y in zip(a, b, strict=True)]


def scale(a: Sequence[Scalar], factor: Scalar) -> Vector:
    """Multiply a vector by a scalar."""
    return [x * factor for x in a]


def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Scalar:
    """Return the dot product."""
    return sum(x * y for x, y in zip(a, b, strict=True))


def paired_dot(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """Return the dot product of spatial vectors, in two halves that the CPU can work on at once."""
    return dot(a[:3], b[:3]) + dot(a[3:], b[3:])


def cross(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    """Return the cross product."""
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def choose(mask: Truth, a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    """Select a in the lanes where the mask is set, else b."""
    return [where(mask, x, y) for x, y in zip(a, b, strict=True)]


def unit(a: Sequence[Scalar], fallback: Sequence[Scalar], least: float = 1e-10) -> tuple[Vector, Scalar]:
    """Return the direction and the length of `a`, with `fallback` where it is too short for a direction."""
    length = sqrt(dot(a, a))
    return choose(length < least, fallback, scale(a, 1 / maximum(length, least))), length


def apply(matrix: Sequence[Sequence[Scalar]], v: Sequence[Scalar]) -> Vector:
    """Multiply a matrix by a vector."""
    return [dot(row, v) for row in matrix]


def transpose(matrix: Sequence[Sequence[Scalar]]) -> Matrix:
    """Transpose a matrix."""
    return [list(column) for column in zip(*matrix)]


def matmul(a: Matrix, b: Matrix) -> Matrix:
    """Multiply two matrices."""
    columns = transpose(b)
    return [apply(columns, row) for row in a]


def rotation_matrix(quat: Sequence[Scalar]) -> Matrix:
    """Convert a unit quaternion, w first, to a rotation matrix."""
    w, x, y, z = quat
    x2, y2, z2 = x + x, y + y, z + z
    return [
        [1 - y2 * y - z2 * z, x2 * y - z2 * w, x2 * z + y2 * w],
        [x2 * y + z2 * w, 1 - x2 * x - z2 * z, y2 * z - x2 * w],
        [x2 * z - y2 * w, y2 * z + x2 * w, 1 - x2 * x - y2 * y],
    ]


def quat_product(a: Vector, b: Vector) -> Vector:
    """Multiply two quaternions."""
    w = a[0] * b[0] - dot(a[1:], b[1:])
    return [w, *add(add(scale(b[1:], a[0]), scale(a[1:], b[0])), cross(a[1:], b[1:]))]


def unit_quat(quat: Vector) -> Vector:
    """Normalize a quaternion. Zero becomes the identity."""
    return unit(quat, UNTURNED)[0]


def axis_angle(quat: Vector) -> tuple[Vector, Scalar]:
    """Convert a quaternion to an axis and an angle of at most pi."""
    axis, sine = unit(scale(quat[1:], sign(quat[0])), AXES[0])
    return axis, 2 * atan2(sine, abs(quat[0]))


def cross_motion(velocity: Vector, motion: Vector) -> Vector:
    """Return the spatial cross product of a velocity and a motion, as mju_crossMotion does."""
    turn = velocity[:3]
    return cross(turn, motion[:3]) + add(cross(turn, motion[3:]), cross(velocity[3:], motion[:3]))


def cross_force(velocity: Vector, force: Vector) -> Vector:
    """Return the spatial cross product of a velocity and a force, as mju_crossForce does."""
    turn = velocity[:3]
    return add(cross(turn, force[:3]), cross(velocity[3:], force[3:])) + cross(turn, force[3:])


def point_velocity(velocity: Vector, point: Vector) -> Vector:
    """Return the linear velocity of a point on a body that has this spatial velocity."""
    return add(velocity[3:], cross(velocity[:3], point))


def motion_about(motion: Vector, point: Vector) -> Vector:
    """Express a spatial motion about another point."""
    return motion[:3] + point_velocity(motion, point)


def force_at(point: Vector, force: Vector) -> Vector:
    """Return the wrench of a force that acts at a point."""
    return cross(point, force) + force


LOWER_6 = [(i, j) for i in range(6) for j in range(i + 1)]
"""The order in which a symmetric 6 by 6 matrix is packed."""


def packed_times(packed: Vector, v: Vector) -> Vector:
    """Multiply a packed symmetric 6 by 6 matrix by a vector."""
    entry = dict(zip(LOWER_6, packed))
    return [dot((entry[max(i, j), min(i, j)] for j in range(6)), v) for i in range(6)]
