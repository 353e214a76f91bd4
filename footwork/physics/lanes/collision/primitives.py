"""Primitives on a plane, and spheres and capsules on each other: MuJoCo's contacts, point for point."""

import math
from itertools import product
from typing import NamedTuple

from footwork.physics.lanes.collision.touches import Report, Touch
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, Frame, Vector
from footwork.physics.lanes.tracing.control import when_any
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, maximum, where

APART = 1e6
"""The distance of a touch that a lane does not have."""


class Geom(NamedTuple):
    frame: Frame
    size: Vector

    @property
    def axis(self) -> Vector:
        return [row[2] for row in self.frame.mat]


def ball_on_surface(center: Vector, radius: Scalar, normal: Vector, distance: Scalar) -> Touch:
    return Touch(distance, la.sub(center, la.scale(normal, radius + distance * 0.5)), normal)


def ball_on_plane(plane: Geom, center: Vector, radius: Scalar, allowed: Truth = True) -> Touch:
    distance = la.dot(plane.axis, la.sub(center, plane.frame.pos)) - radius
    return ball_on_surface(center, radius, plane.axis, where(allowed, distance, APART))


def plane_sphere(plane: Geom, sphere: Geom, report: Report) -> None:
    report(ball_on_plane(plane, sphere.frame.pos, sphere.size[0]))


def plane_capsule(plane: Geom, capsule: Geom, report: Report) -> None:
    radius, half = capsule.size[:2]
    for end in (half, -half):
        report(
            ball_on_plane(plane, capsule.frame.point([0.0, 0.0, end]), radius)._replace(tangent=capsule.axis)
        )


def plane_ellipsoid(plane: Geom, ellipsoid: Geom, report: Report) -> None:
    """Squeezed into a ball, its lowest point is plain to see."""
    up, size = ellipsoid.frame.local_direction(plane.axis), ellipsoid.size
    on_ball, _ = la.unit([-x * s for x, s in zip(up, size)], AXES[0])
    report(ball_on_plane(plane, ellipsoid.frame.point([x * s for x, s in zip(on_ball, size)]), 0.0))


def plane_box(plane: Geom, box: Geom, report: Report) -> None:
    """Of each two opposite corners, the lower."""
    x, y, z = box.size
    for corner in product((x, -x), (y, -y), (z,)):
        offset = la.apply(box.frame.mat, corner)
        offset = la.scale(offset, where(la.dot(offset, plane.axis) > 0, -1.0, 1.0))
        report(ball_on_plane(plane, la.add(box.frame.pos, offset), 0.0))


def plane_cylinder(plane: Geom, cylinder: Geom, report: Report) -> None:
    """The lowest point of each rim, and two more on the lower rim that make a triangle."""
    radius, half = cylinder.size[:2]
    # In the cylinder's own axes, where float32 keeps the direction of a slight tilt.
    x, y, z = la.apply(la.transpose(cylinder.frame.mat), plane.axis)
    (x, y), _ = la.unit([-x, -y], [1.0, 0.0])
    down, sideways = where(z > 0, -half, half), math.sqrt(3) / 2
    rim = [(x, y, down), (x, y, -down)]
    rim += [(side * y - x / 2, -side * x - y / 2, down) for side in (sideways, -sideways)]
    for u, v, along in rim:
        report(ball_on_plane(plane, cylinder.frame.point([radius * u, radius * v, along]), 0.0))


def _balls(a: Vector, a_radius: Scalar, b: Vector, b_radius: Scalar, allowed: Truth = True) -> Touch:
    normal, apart = la.unit(la.sub(b, a), AXES[0])
    return ball_on_surface(b, b_radius, normal, where(allowed, apart - a_radius - b_radius, APART))


def _nearest_on_axis(capsule: Geom, point: Vector) -> Vector:
    along = clip(la.dot(capsule.axis, la.sub(point, capsule.frame.pos)), -capsule.size[1], capsule.size[1])
    return capsule.frame.point([0.0, 0.0, along])


def sphere_sphere(a: Geom, b: Geom, report: Report) -> None:
    report(_balls(a.frame.pos, a.size[0], b.frame.pos, b.size[0]))


def sphere_capsule(a: Geom, b: Geom, report: Report) -> None:
    report(_balls(a.frame.pos, a.size[0], _nearest_on_axis(b, a.frame.pos), b.size[0]))


def capsule_capsule(a: Geom, b: Geom, report: Report) -> None:
    """The nearest points; for parallel capsules, both ends of the stretch that they share."""
    across, gap = la.cross(a.axis, b.axis), la.sub(b.frame.pos, a.frame.pos)
    sine_squared, half = la.dot(across, across), a.size[1]
    parallel = sine_squared < 1e-12
    along = clip(la.dot(la.cross(gap, b.axis), across) / maximum(sine_squared, 1e-12), -half, half)

    def nearest(start: Scalar) -> tuple[Vector, Vector]:
        on_b = _nearest_on_axis(b, a.frame.point([0.0, 0.0, start]))
        return _nearest_on_axis(a, on_b), on_b

    on_a, on_b = nearest(where(parallel, half, along))
    report(_balls(on_a, a.size[0], on_b, b.size[0]))
    with when_any(parallel):
        on_a, on_b = nearest(-half)
        report(_balls(on_a, a.size[0], on_b, b.size[0], parallel))
