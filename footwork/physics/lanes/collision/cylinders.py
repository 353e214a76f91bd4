"""Spheres and capsules against a cylinder. Each is worked out in the cylinder's own axes."""

import math

from footwork.physics.lanes.collision.primitives import APART, Geom, ball_on_surface
from footwork.physics.lanes.collision.touches import Report, Touch
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cells, each, when_any
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, maximum, minimum, sign, sqrt, where

HALVINGS = 20
"""Of a capsule's axis, in search of its nearest point: to a millionth of its length."""
FLAT = 0.996
"""The cosine of the tilt, about 5 degrees, up to which MuJoCo has a capsule lie on an end face."""
SIDES = 16
"""Of the polygon that it takes that face for."""


def sphere_cylinder(sphere: Geom, cylinder: Geom, report: Report) -> None:
    center = cylinder.frame.local_point(sphere.frame.pos)
    report(_ball(cylinder, center, sphere.size[0], *_way_out(center, cylinder.size)))


def capsule_cylinder(capsule: Geom, cylinder: Geom, report: Report) -> None:
    """A ball at the axis's nearest point; or, lying on an end face, one at each end of the part over it."""
    middle, axis = cylinder.frame.local_point(capsule.frame.pos), cylinder.frame.local_direction(capsule.axis)
    (radius, half, _), (rim, top, _) = capsule.size, cylinder.size

    def at(t: Scalar) -> Vector:
        return la.add(middle, la.scale(axis, t))

    level = maximum(la.dot(axis[:2], axis[:2]), 1e-12)
    passing = -la.dot(middle[:2], axis[:2]) / level  # where it is nearest to the cylinder's endless axis
    beside = at(clip(passing, -half, half))[:2]
    clearance = maximum(sqrt(la.dot(beside, beside)) - rim, abs(middle[2]) - half * abs(axis[2]) - top)
    near = clearance < radius + report.margin
    with when_any(near):
        # The distance from a convex shape has one minimum along a line, so its slope tells the way there.
        ends = Cells([-half, half])
        for _ in each(HALVINGS):
            low, high = ends.get()
            t = (low + high) * 0.5
            slope = la.dot(axis, _way_out(at(t), cylinder.size)[0])
            ends.set([where(slope <= 0, t, low), where(slope >= 0, t, high)])
        nearest = at(sum(ends.get()) * 0.5)
        outward, gap = _way_out(nearest, cylinder.size)

        flat = near & (report.most > 1) & (abs(outward[2]) > FLAT) & (level > FLAT**2)
        stretch = Cells([-half, half])
        with when_any(flat):
            _cut_to_end_face(stretch, middle[:2], axis[:2], rim)
        first, last = stretch.get()
        lies = flat & (first < last)
        report(_ball(cylinder, nearest, radius, outward, gap, near & ~lies))
        with when_any(lies):
            side = sign(outward[2])
            for point in (at(first), at(last)):
                report(_ball(cylinder, point, radius, [0.0, 0.0, side], side * point[2] - top, lies))


def _cut_to_end_face(stretch: Cells, middle: Vector, axis: Vector, rim: Scalar) -> None:
    """By each two opposite sides of the polygon."""
    inner = rim * math.cos(math.pi / SIDES)
    angles = [(i + 0.5) * math.tau / SIDES for i in range(SIDES // 2)]
    for across in rolled([(math.cos(angle), math.sin(angle)) for angle in angles]):
        rate, (first, last) = la.dot(across, axis), stretch.get()
        ahead, per_rate = -la.dot(across, middle) * sign(rate), 1 / maximum(abs(rate), 1e-12)
        stretch.set([maximum(first, (ahead - inner) * per_rate), minimum(last, (ahead + inner) * per_rate)])


def _way_out(point: Vector, size: Vector) -> tuple[Vector, Scalar]:
    """The outward normal at the nearest point of the surface, and the distance, which is negative inside."""
    (x, y), from_axis = la.unit(point[:2], [1.0, 0.0])
    past_side, past_end = from_axis - size[0], abs(point[2]) - size[1]
    nearer = la.choose(past_end > past_side, [0.0, 1.0], [1.0, 0.0])
    (sideways, endways), gap = la.unit([maximum(past_side, 0.0), maximum(past_end, 0.0)], nearer)
    outward = [x * sideways, y * sideways, sign(point[2]) * endways]
    return outward, where(gap > 0, gap, maximum(past_side, past_end))


def _ball(
    cylinder: Geom, center: Vector, radius: Scalar, outward: Vector, gap: Scalar, allowed: Truth = True
) -> Touch:
    distance, pos, *_ = ball_on_surface(center, radius, outward, gap - radius)
    inward = la.apply(cylinder.frame.mat, la.scale(outward, -1))
    return Touch(where(allowed, distance, APART), cylinder.frame.point(pos), inward)
