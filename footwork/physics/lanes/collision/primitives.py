"""The list of contact points, and the narrow phase for planes, spheres, capsules and cylinders."""

import math
from itertools import product
from typing import NamedTuple

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Counter, Index, each, in_lanes, when, when_any
from footwork.physics.lanes.tracing.memory import Indices, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, maximum, minimum, sign, sqrt, where

APART = 1e6
"""The distance of a touch that a lane does not have."""
HALVINGS = 20
"""Of a capsule's axis, in search of its nearest point: to a millionth of its length."""
FLAT = 0.996
"""The cosine of the tilt, about 5 degrees, up to which MuJoCo has a capsule lie on an end face."""
SIDES = 16
"""Of the polygon that it takes that face for."""


class Touch(NamedTuple):
    """A contact point between two geoms."""

    distance: Scalar
    """Negative where the geoms overlap."""
    pos: Vector
    """Midway between the surfaces."""
    normal: Vector
    tangent: Vector = ZERO
    """What the friction pyramid lines up with, if anything."""

    def frame(self) -> la.Matrix:
        """Return the contact frame, with the normal first, as mju_makeFrame does."""
        normal = self.normal
        usual = la.choose(abs(normal[1]) < 0.5, AXES[1], AXES[2])
        asked = la.cross(la.cross(normal, self.tangent), normal)
        none_asked = la.dot(asked, asked) < 1e-12
        first = la.choose(none_asked, la.sub(usual, la.scale(normal, la.dot(normal, usual))), asked)
        first, _ = la.unit(first, AXES[0])
        return [normal, first, la.cross(normal, first)]


class Touches:
    """The contact points that some lane of the block has. Distances are stored less the pair's margin."""

    def __init__(self, capacity: int, pooled: bool = False) -> None:
        self.capacity, self.count, self.entries = capacity, Counter(), Indices(capacity)
        self._values = Table(capacity + pooled, 10)
        self.owners = Table(capacity + 1, 1) if pooled else None
        """Each lane's own entry in a slot, if pairs share slots. `entries` then has one that is like it."""
        self._pool, self._marks = Counter(), Cells([0.0, 0.0])

    def __getitem__(self, slot: Index) -> Touch:
        values = self._values[slot]
        return Touch(values[0], values[1:4], values[4:7], values[7:])

    def clear(self) -> None:
        """Remove all contact points."""
        self.count.set(0)
        self._pool.set(-1)

    def open(self, entry: Index, margin: Scalar, most: Scalar, pool: Index | None = None) -> "Report":
        """Start collecting the contact points of one pair. Successive pairs of one `pool` share slots."""
        if pool is None or not self.owners:
            return Report(self, self._values, entry, margin, most)
        with when(self._pool.get() - pool):
            self._pool.set(pool)
            self._marks.set([in_lanes(self.count.get())] * 2)
        return _PooledReport(self, self._values, entry, margin, most, self._marks)


class Report:
    """Collects one pair's contact points. Each lane fills its slots from the first, so few are needed."""

    def __init__(self, touches: Touches, values: Table, entry: Index, margin: Scalar, most: Scalar) -> None:
        self._touches, self._values, self._entry = touches, values, entry
        self.margin, self.most = margin, most
        self._first, self._opened, self._filled = touches.count.get(), Cell(0.0), Cell(0.0)

    def __call__(self, touch: Touch) -> None:
        distance, filled = touch.distance - self.margin, self._filled.get()
        touching = (distance < 0) & (filled < self.most)
        with when_any(touching):
            with when_any(touching & (filled >= self._opened.get())):
                self._add_slot()
                self._opened.add(1.0)
            ahead = Cell(where(touching, filled, -1.0))
            for slot in each(self._touches.count.get(), self._first):
                new = [distance, *touch.pos, *touch.normal, *touch.tangent]
                self._values[slot] = la.choose(abs(ahead.get()) < 0.5, new, self._values[slot])
                ahead.add(-1.0)
            self._filled.set(where(touching, filled + 1, filled))

    def _add_slot(self) -> None:
        slot = self._touches.count.take()
        self._touches.entries[slot], self._values[slot] = self._entry, [1.0, *ZERO, *AXES[2], *ZERO]
        if self._touches.owners:
            self._touches.owners[slot] = [in_lanes(self._entry)]


class _PooledReport(Report):
    """Lanes touch different parts of an object. With slots for each part, every lane would pay for all."""

    def __init__(
        self, touches: Touches, values: Table, entry: Index, margin: Scalar, most: Scalar, marks: Cells
    ) -> None:
        super().__init__(touches, values, entry, margin, most)
        self._marks = marks  # each lane's next slot, and the first that is not yet there

    def __call__(self, touch: Touch) -> None:
        assert self._touches.owners
        distance, (slot, stop) = touch.distance - self.margin, self._marks.get()
        touching = (distance < 0) & (self._filled.get() < self.most)
        with when_any(touching):
            with when_any(touching & (slot >= stop)):
                self._add_slot()
            row, step = where(touching, slot, float(self._touches.capacity)), where(touching, 1.0, 0.0)
            self._values.scatter(row, [distance, *touch.pos, *touch.normal, *touch.tangent])
            self._touches.owners.scatter(row, [in_lanes(self._entry)])
            self._marks.set([slot + step, in_lanes(self._touches.count.get())])
            self._filled.add(step)


class Geom(NamedTuple):
    """A geom's frame and size, in traced code."""

    frame: Frame
    size: Vector

    @property
    def axis(self) -> Vector:
        """The geom's z axis."""
        return [row[2] for row in self.frame.mat]


def ball_on_surface(center: Vector, radius: Scalar, normal: Vector, distance: Scalar) -> Touch:
    """Return the contact of a sphere with a surface that has this normal and distance."""
    return Touch(distance, la.sub(center, la.scale(normal, radius + distance * 0.5)), normal)


def ball_on_plane(plane: Geom, center: Vector, radius: Scalar, allowed: Truth = True) -> Touch:
    """Return the contact of a sphere with a plane, in the lanes that are `allowed`."""
    distance = la.dot(plane.axis, la.sub(center, plane.frame.pos)) - radius
    return ball_on_surface(center, radius, plane.axis, where(allowed, distance, APART))


def plane_sphere(plane: Geom, sphere: Geom, report: Report) -> None:
    """Collide a plane with a sphere."""
    report(ball_on_plane(plane, sphere.frame.pos, sphere.size[0]))


def plane_capsule(plane: Geom, capsule: Geom, report: Report) -> None:
    """Collide a plane with both ends of a capsule."""
    radius, half = capsule.size[:2]
    for end in (half, -half):
        touch = ball_on_plane(plane, capsule.frame.point([0.0, 0.0, end]), radius)
        report(touch._replace(tangent=capsule.axis))


def plane_ellipsoid(plane: Geom, ellipsoid: Geom, report: Report) -> None:
    """Collide a plane with an ellipsoid's lowest point, found by scaling it into a sphere."""
    up, size = ellipsoid.frame.local_direction(plane.axis), ellipsoid.size
    on_ball, _ = la.unit([-x * s for x, s in zip(up, size)], AXES[0])
    report(ball_on_plane(plane, ellipsoid.frame.point([x * s for x, s in zip(on_ball, size)]), 0.0))


def plane_box(plane: Geom, box: Geom, report: Report) -> None:
    """Collide a plane with a box: the lower of each two opposite corners."""
    x, y, z = box.size
    for corner in product((x, -x), (y, -y), (z,)):
        offset = la.apply(box.frame.mat, corner)
        offset = la.scale(offset, where(la.dot(offset, plane.axis) > 0, -1.0, 1.0))
        report(ball_on_plane(plane, la.add(box.frame.pos, offset), 0.0))


def plane_cylinder(plane: Geom, cylinder: Geom, report: Report) -> None:
    """Collide a plane with a cylinder: each rim's lowest point, and two more on the lower rim."""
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
    """Collide two spheres."""
    report(_balls(a.frame.pos, a.size[0], b.frame.pos, b.size[0]))


def sphere_capsule(a: Geom, b: Geom, report: Report) -> None:
    """Collide a sphere with a capsule."""
    report(_balls(a.frame.pos, a.size[0], _nearest_on_axis(b, a.frame.pos), b.size[0]))


def capsule_capsule(a: Geom, b: Geom, report: Report) -> None:
    """Collide two capsules at their nearest points or, if parallel, at both ends of their overlap."""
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


def sphere_cylinder(sphere: Geom, cylinder: Geom, report: Report) -> None:
    """Collide a sphere with a cylinder, in the cylinder's axes."""
    center = cylinder.frame.local_point(sphere.frame.pos)
    report(_ball(cylinder, center, sphere.size[0], *_way_out(center, cylinder.size)))


def capsule_cylinder(capsule: Geom, cylinder: Geom, report: Report) -> None:
    """Collide a capsule with a cylinder at the nearest point or, lying on an end face, at two points."""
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
