"""Where a ray enters each kind of primitive, and the normal and texture there, in its unit cube.

A ray is `origin + t * direction`. A miss gives NaN, which fails every comparison.
"""

import math
from collections.abc import Callable

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.tracer import Scalar, atan2, clip, maximum, minimum, sqrt, where
from footwork.tasks.vision.casting.records import Record
from footwork.tasks.vision.scenery import FAR_M, Kind

Span = tuple[Scalar, Scalar]


def _slab(low: Scalar, high: Scalar, origin: Scalar, inverse: Scalar) -> Span:
    a, b = (low - origin) * inverse, (high - origin) * inverse
    return minimum(a, b), maximum(a, b)


def box_span(origin: Vector, inverse: Vector, low: Vector | None = None, high: Vector | None = None) -> Span:
    """Where a ray enters and leaves a box, by default the unit cube. `inverse` is 1 over its direction."""
    x, y, z = map(_slab, low or [-1.0] * 3, high or [1.0] * 3, origin, inverse)
    return maximum(maximum(x[0], y[0]), z[0]), minimum(minimum(x[1], y[1]), z[1])


def _round_span(origin: Vector, direction: Vector) -> Span:
    """For the unit ball or circle. It starts from the closest approach, which keeps float32's precision."""
    inverse = 1 / maximum(la.dot(direction, direction), 1e-20)
    middle = -la.dot(origin, direction) * inverse
    closest = la.add(origin, la.scale(direction, middle))
    half = sqrt((1 - la.dot(closest, closest)) * inverse)
    return middle - half, middle + half


def _box(origin: Vector, direction: Vector, _: Record) -> Scalar:
    enters, leaves = box_span(origin, [1 / x for x in direction])
    return where(enters <= leaves, enters, math.nan)


def _ellipsoid(origin: Vector, direction: Vector, _: Record) -> Scalar:
    return _round_span(origin, direction)[0]


def _cylinder(origin: Vector, direction: Vector, _: Record) -> Scalar:
    side, ends = _round_span(origin[:2], direction[:2]), _slab(-1.0, 1.0, origin[2], 1 / direction[2])
    enters = maximum(side[0], ends[0])
    return where(enters <= minimum(side[1], ends[1]), enters, math.nan)


def _capsule(origin: Vector, direction: Vector, placed: Record) -> Scalar:
    """It is where the ray meets the ball that is nearest to where it meets the endless cylinder."""
    length = placed.length
    z, rise = origin[2] * length, direction[2] * length
    centre = clip(z + rise * _round_span(origin[:2], direction[:2])[0], 1 - length, length - 1)
    return _round_span([*origin[:2], z - centre], [*direction[:2], rise])[0]


def _plane(origin: Vector, direction: Vector, _: Record) -> Scalar:
    t = -origin[2] / direction[2]
    x, y = (abs(origin[i] + t * direction[i]) for i in range(2))
    return where((maximum(x, y) <= 1) & (origin[2] > 0), t, math.nan)


ENTRIES: dict[Kind, Callable[[Vector, Vector, Record], Scalar]] = {
    Kind.BOX: _box,
    Kind.PLANE: _plane,
    Kind.CYLINDER: _cylinder,
    Kind.CAPSULE: _capsule,
    Kind.ELLIPSOID: _ellipsoid,
    Kind.SKY: lambda *_: FAR_M,
}


def _box_normal(point: Vector, _: Record) -> Vector:
    x, y, z = map(abs, point)
    furthest = maximum(maximum(x, y), z)
    return [where(size >= furthest, value, 0.0) for size, value in zip((x, y, z), point)]


def _cylinder_normal(point: Vector, _: Record) -> Vector:
    x, y, z = point
    return la.choose(z * z > x * x + y * y, [0.0, 0.0, z], [x, y, 0.0])


def _capsule_normal(point: Vector, placed: Record) -> Vector:
    length = placed.length
    z = point[2] * length
    return [*point[:2], (z - clip(z, 1 - length, length - 1)) * length]


NORMALS: dict[Kind, Callable[[Vector, Record], Vector]] = {
    Kind.BOX: _box_normal,
    Kind.CYLINDER: _cylinder_normal,
    Kind.CAPSULE: _capsule_normal,
    Kind.ELLIPSOID: lambda point, _: point,
}
"""Of any length. A plane's is its z axis."""


def _box_uv(point: Vector, _: Record) -> Vector:
    x, y, z = map(abs, point)
    u, v = where(x > maximum(y, z), point[1], point[0]), where(z > maximum(x, y), point[1], point[2])
    return [0.5 + 0.5 * u, 0.5 - 0.5 * v]


def _longitude(point: Vector) -> Scalar:
    turns = atan2(point[1], point[0]) / math.tau
    return where(turns < 0, turns + 1, turns)


def _from_pole(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    return atan2(sqrt(x * x + y * y), z) / math.pi


def _cylinder_uv(point: Vector, _: Record) -> Vector:
    x, y, z = point
    return la.choose(
        z * z > x * x + y * y, [0.5 + 0.5 * x, 0.5 + 0.5 * y], [_longitude(point), 0.5 - 0.5 * z]
    )


def _capsule_uv(point: Vector, placed: Record) -> Vector:
    z, straight = point[2] * placed.length, placed.length - 1
    on_end = 2 * _from_pole(point[0], point[1], z - clip(z, -straight, straight)) - where(z < 0, 1.0, 0.0)
    return [_longitude(point), where(abs(z) < straight, 0.5 - 0.5 * z / straight, on_end)]


SURFACES: dict[Kind, Callable[[Vector, Record], Vector]] = {
    Kind.BOX: _box_uv,
    Kind.CYLINDER: _cylinder_uv,
    Kind.CAPSULE: _capsule_uv,
    Kind.ELLIPSOID: lambda point, _: [_longitude(point), _from_pole(*point)],
}
"""The texture coordinates that MuJoCo gives a point, each from 0 to 1 over a face."""
