"""Small vectors and matrices of traced scalars. Spatial vectors are (angular, linear)."""

from collections.abc import Iterable, Sequence

from footwork.physics.lanes.tracer import Scalar, Truth, maximum, sqrt, where

Vector = list[Scalar]
Matrix = list[Vector]
"""By rows."""


def add(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    return [x + y for x, y in zip(a, b, strict=True)]


def sub(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    return [x - y for x, y in zip(a, b, strict=True)]


def scale(a: Sequence[Scalar], factor: Scalar) -> Vector:
    return [x * factor for x in a]


def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Scalar:
    return sum(x * y for x, y in zip(a, b, strict=True))


def cross(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def choose(mask: Truth, a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    return [where(mask, x, y) for x, y in zip(a, b, strict=True)]


def unit(a: Sequence[Scalar], fallback: Sequence[Scalar], least: float = 1e-10) -> tuple[Vector, Scalar]:
    """The direction and the length of `a`; `fallback` where it is too short to have a direction."""
    length = sqrt(dot(a, a))
    return choose(length < least, fallback, scale(a, 1 / maximum(length, least))), length


def apply(matrix: Sequence[Sequence[Scalar]], v: Sequence[Scalar]) -> Vector:
    return [dot(row, v) for row in matrix]


def transpose(matrix: Sequence[Sequence[Scalar]]) -> Matrix:
    return [list(column) for column in zip(*matrix)]


def matmul(a: Matrix, b: Matrix) -> Matrix:
    columns = transpose(b)
    return [apply(columns, row) for row in a]


def rotation_matrix(quat: Sequence[Scalar]) -> Matrix:
    w, x, y, z = quat
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]


def quat_product(a: Vector, b: Vector) -> Vector:
    return [
        a[0] * b[0] - dot(a[1:], b[1:]),
        *add(add(scale(b[1:], a[0]), scale(a[1:], b[0])), cross(a[1:], b[1:])),
    ]


def unit_quat(quat: Vector) -> Vector:
    return unit(quat, [1.0, 0.0, 0.0, 0.0])[0]


def cross_motion(velocity: Vector, motion: Vector) -> Vector:
    turn = velocity[:3]
    return cross(turn, motion[:3]) + add(cross(turn, motion[3:]), cross(velocity[3:], motion[:3]))


def cross_force(velocity: Vector, force: Vector) -> Vector:
    turn = velocity[:3]
    return add(cross(turn, force[:3]), cross(velocity[3:], force[3:])) + cross(turn, force[3:])


def point_velocity(velocity: Vector, point: Vector) -> Vector:
    return add(velocity[3:], cross(velocity[:3], point))


def force_at(point: Vector, force: Vector) -> Vector:
    return cross(point, force) + force


LOWER_6 = [(i, j) for i in range(6) for j in range(i + 1)]
"""The order in which a symmetric 6 by 6 matrix is packed."""


def packed_times(packed: Vector, v: Vector) -> Vector:
    entry = dict(zip(LOWER_6, packed))
    return [dot((entry[max(i, j), min(i, j)] for j in range(6)), v) for i in range(6)]
