"""Spheres, capsules and boxes against a box. Each is worked out in the box's own axes."""

from collections.abc import Sequence
from itertools import product

from footwork.physics.lanes.collision.primitives import APART, Geom, Report, Touch, ball_on_surface
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Matrix, Vector
from footwork.physics.lanes.tracing.control import Cells, when_any
from footwork.physics.lanes.tracing.tracer import (
    UNBOUNDED,
    Scalar,
    Truth,
    clip,
    maximum,
    minimum,
    sign,
    sqrt,
    where,
)

OVERHANG = 1e-5
"""The fraction by which a face is enlarged, so that a corner on its rim gives one contact, not three."""


def sphere_box(sphere: Geom, box: Geom, report: Report) -> None:
    """Collide a sphere with a box."""
    _ball_on_box(box, box.frame.local_point(sphere.frame.pos), sphere.size[0], report)


def _ball_on_box(
    box: Geom,
    center: Vector,
    radius: Scalar,
    report: Report,
    allowed: Truth = True,
    lift: Sequence[Scalar] = (0.0,) * 4,
) -> None:
    """`lift` is how far the ball was moved from where it is, and that as a vector."""
    beyond, reach = _beyond(center, box.size), radius + report.margin + lift[0]
    with when_any(allowed & (la.dot(beyond, beyond) < reach * reach)):
        faces = [[abs(x) - s, *la.scale(a, sign(x))] for x, s, a in zip(center, box.size, AXES)]
        sunk, *face = _greatest(faces)
        outward, gap = la.unit(beyond, face)
        distance = where(allowed, where(sunk < 0, sunk, gap) - radius, APART)
        pos = la.sub(ball_on_surface(center, radius, outward, distance).pos, la.scale(lift[1:], 0.5))
        report(
            Touch(distance - lift[0], box.frame.point(pos), la.apply(box.frame.mat, la.scale(outward, -1)))
        )


def capsule_box(capsule: Geom, box: Geom, report: Report) -> None:
    """Collide a capsule with a box: at the axis's nearest point, and where it leaves that face or edge."""
    middle, axis = box.frame.local_point(capsule.frame.pos), box.frame.local_direction(capsule.axis)
    (radius, half, _), size = capsule.size, box.size
    clearance = _greatest([[abs(x) - half * abs(a) - s] for x, a, s in zip(middle, axis, size)])[0]
    with when_any(clearance < radius + report.margin):
        # As MuJoCo does, an axis that is in the box is lifted out, and the lift added to the depths.
        lift = Cells([0.0] * 4)
        with when_any(clearance < 0):
            depth, *way_out = _way_out(middle, axis, half, size)
            lift.set(la.scale([1.0, *way_out], where((clearance < 0) & (depth > 0), depth + radius, 0.0)))
        middle = la.add(middle, lift.get()[1:])

        def at(t: Scalar) -> Vector:
            return la.add(middle, la.scale(axis, t))

        per_axis = [sign(a) / maximum(abs(a), 1e-12) for a in axis]
        crossings = [
            [(side * s * sign(p) - x) * p for x, s, p in zip(middle, size, per_axis)] for side in (-1, 1)
        ]
        # The squared distance's slope rises in straight pieces, which join at the faces' planes.
        low, high = ([t, la.dot(axis, _beyond(at(t), size))] for t in (-half, half))
        for t in (clip(t, -half, half) for ts in crossings for t in ts):
            slope = la.dot(axis, _beyond(at(t), size))
            low = la.choose((slope < 0) & (t > low[0]), [t, slope], low)
            high = la.choose((slope >= 0) & (t < high[0]), [t, slope], high)
        nearest = low[0] + (high[0] - low[0]) * clip(-low[1] / maximum(high[1] - low[1], 1e-30), 0.0, 1.0)
        nearest = where(low[1] >= 0, -half, where(high[1] < 0, half, nearest))

        _ball_on_box(box, at(nearest), radius, report, True, lift.get())
        onward, exists = _along_the_surface(at(nearest), axis, size, (half + nearest, half - nearest))
        _ball_on_box(box, at(nearest + onward), radius, report, exists, lift.get())


def _way_out(middle: Vector, axis: Vector, half: Scalar, size: Vector) -> Vector:
    """How deep a line is in a box, by the separating-axis test, and the direction in which it is least so."""
    found = []
    for normal in AXES + [la.cross(side, axis) for side in AXES]:
        normal, length = la.unit(normal, ZERO, 1e-6)
        offset = la.dot(normal, middle)
        gap = abs(offset) - la.dot(map(abs, normal), size) - half * abs(la.dot(normal, axis))
        found.append([where(length < 1e-6, -UNBOUNDED, gap), *la.scale(normal, sign(offset))])
    gap, *normal = _greatest(found)
    return [-gap, *normal]


def _along_the_surface(
    point: Vector, axis: Vector, size: Vector, room: tuple[Scalar, Scalar]
) -> tuple[Scalar, Truth]:
    """How far the second ball is from the first, given the room behind and ahead; and if there is one."""
    beyond = _beyond(point, size)
    sides = [where(abs(b) > 0, sign(b), 0.0) for b in beyond]
    over_face = la.dot(sides, sides) < 1.5
    # By an edge, MuJoCo goes by the corner if the endless axis would pass nearest beyond it.
    closing = [a * abs(side) for a, side in zip(axis, sides)]
    passing = la.sub(point, la.scale(axis, la.dot(beyond, axis) / maximum(la.dot(closing, closing), 1e-20)))
    sides = [
        where(~over_face & (abs(side) < 1) & (abs(x) > s), sign(x), side)
        for side, x, s in zip(sides, passing, size)
    ]
    inward, reaches = [-side * a for side, a in zip(sides, axis)], []
    for way, reach in zip((-1.0, 1.0), room):
        for x, side, a, s in zip(point, sides, axis, size):
            outside = where(way * side * a < 0, 2 * s, UNBOUNDED)
            to_far_side = where(abs(side) > 0, outside, s - way * sign(a) * x)
            reach = minimum(reach, to_far_side / maximum(abs(a), 1e-7))
        reaches.append(reach)
    ahead = where(over_face, reaches[1] - reaches[0], sum(x * abs(x) for x in inward)) > 0
    # An end that points at an edge or a corner has nothing to lie along.
    passes = sum(abs(x) for x in inward) > abs(sum(inward))
    return where(ahead, reaches[1], -reaches[0]), over_face | passes | (minimum(*room) > 0)


def box_box(a: Geom, b: Geom, report: Report) -> None:
    """Collide two boxes by the separating-axis test: one face clipped by another, or two crossing edges."""
    b_in_a = Frame(a.frame.local_point(b.frame.pos), la.matmul(la.transpose(a.frame.mat), b.frame.mat))
    a_in_b = Frame(b_in_a.local_point(ZERO), la.transpose(b_in_a.mat))
    faces = [
        [abs(other.pos[i]) - size[i] - la.dot(map(abs, other.mat[i]), their_size), is_a, *AXES[i]]
        for other, size, their_size, is_a in ((b_in_a, a.size, b.size, 1.0), (a_in_b, b.size, a.size, 0.0))
        for i in range(3)
    ]
    face_gap, first_is_base, *face = _greatest(faces)
    with when_any(face_gap < report.margin):
        edges = [_edge_axis(b_in_a, a.size, b.size, i, j) for i, j in product(range(3), repeat=2)]
        edge_gap, *found = _greatest(edges)
        across, on_a, on_b = found[:3], found[3:6], found[6:]
        first = first_is_base > 0
        # Several contacts hold a stack stiller than one, so a face wins unless the edges are clearly better.
        alike = abs(la.dot(across, la.choose(first, face, la.apply(b_in_a.mat, face)))) > 0.99
        by_edges = edge_gap > face_gap + where(alike, 0.05, 1e-6) * abs(face_gap)
        near = maximum(face_gap, edge_gap) < report.margin
        with when_any(near & by_edges):
            distance, pos, normal, _ = _crossed_edges(b_in_a, a.size, b.size, across, on_a, on_b)
            distance = where(near & by_edges, distance, APART)
            report(Touch(distance, a.frame.point(pos), la.apply(a.frame.mat, normal)))
        with when_any(near & ~by_edges):
            base, other = _either(first, a.frame, b.frame), _either(first, b_in_a, a_in_b)
            sizes = la.choose(first, a.size, b.size), la.choose(first, b.size, a.size)
            _clip_faces(base, other, *sizes, face, where(first, 1.0, -1.0), near & ~by_edges, report)


def _edge_axis(b_in_a: Frame, a_size: Vector, b_size: Vector, i: int, j: int) -> Vector:
    """The gap across edge `i` of a and edge `j` of b, that direction, and the two edges as unit vectors."""
    across = la.cross(AXES[i], [row[j] for row in b_in_a.mat])
    square = la.dot(across, across)
    across = la.scale(across, 1 / sqrt(maximum(square, 1e-12)))
    in_b = [0.0 if k == j else x for k, x in enumerate(b_in_a.local_direction(across))]
    gap = abs(la.dot(across, b_in_a.pos)) - la.dot(map(abs, across), a_size) - la.dot(map(abs, in_b), b_size)
    return [where(square < 1e-12, -UNBOUNDED, gap), *across, *AXES[i], *AXES[j]]


def _crossed_edges(
    b_in_a: Frame, a_size: Vector, b_size: Vector, across: Vector, on_a: Vector, on_b: Vector
) -> Touch:
    normal, along_b = la.scale(across, sign(la.dot(across, b_in_a.pos))), la.apply(b_in_a.mat, on_b)
    a_middle = [sign(n) * s * (1 - own) for n, s, own in zip(normal, a_size, on_a)]
    normal_b = b_in_a.local_direction(normal)
    b_middle = b_in_a.point([-sign(n) * s * (1 - own) for n, s, own in zip(normal_b, b_size, on_b)])
    gap = la.sub(b_middle, a_middle)
    cosine = la.dot(on_a, along_b)
    a_half, b_half = la.dot(on_a, a_size), la.dot(on_b, b_size)
    square = la.cross(on_a, along_b)
    s = clip(la.dot(la.cross(gap, along_b), square) / maximum(la.dot(square, square), 1e-12), -a_half, a_half)
    t = clip(cosine * s - la.dot(along_b, gap), -b_half, b_half)
    s = clip(cosine * t + la.dot(on_a, gap), -a_half, a_half)
    p, q = la.add(a_middle, la.scale(on_a, s)), la.add(b_middle, la.scale(along_b, t))
    return Touch(la.dot(la.sub(q, p), normal), la.scale(la.add(p, q), 0.5), normal)


def _clip_faces(
    base: Frame,
    other: Frame,
    size: Vector,
    other_size: Vector,
    face: Vector,
    way: Scalar,
    wanted: Truth,
    report: Report,
) -> None:
    """The corners of what the base's `face` shares with the face of the other that looks at it."""
    # Axes in which the base's face is the top one.
    across, side = _cycled(face), sign(la.dot(face, other.pos))
    turn, (half_x, half_y, top) = [*across[:2], la.scale(face, side)], la.apply(across, size)
    mat = la.matmul(turn, other.mat)
    _, *facing = _greatest([[abs(mat[2][k]), *AXES[k]] for k in range(3)])
    u, v, w = (la.scale(la.apply(mat, axis), la.dot(axis, other_size)) for axis in _cycled(facing))
    middle = la.sub(la.sub(la.apply(turn, other.pos), la.scale(w, sign(w[2]))), [0.0, 0.0, top])
    back = Frame(base.pos, la.matmul(base.mat, la.transpose(turn)))
    normal, halves = [way * row[2] for row in back.mat], la.scale([half_x, half_y], 1 + OVERHANG)

    def offer(point: Vector, valid: Truth) -> None:
        x, y, height = point
        report(Touch(where(wanted & valid, height, APART), back.point([x, y, top + 0.5 * height]), normal))

    for side_u, side_v in (
        (u, v),
        (v, la.scale(u, -1)),
        (la.scale(u, -1), la.scale(v, -1)),
        (la.scale(v, -1), u),
    ):
        start, edge = la.add(middle, la.add(side_u, side_v)), la.scale(side_u, -2.0)
        enters, leaves = 0.0, 1.0
        for x, step, half in zip(start, edge, halves):
            per_step, ahead = 1 / maximum(abs(step), 1e-20), -x * sign(step)
            enters = maximum((ahead - half) * per_step, enters)
            leaves = minimum((ahead + half) * per_step, leaves)
        offer(la.add(start, la.scale(edge, enters)), enters < leaves)
        offer(la.add(start, la.scale(edge, leaves)), (enters < leaves) & (leaves < 1))
    per_area = 1 / (u[0] * v[1] - u[1] * v[0])
    for x, y in product((halves[0], -halves[0]), (halves[1], -halves[1])):
        dx, dy = x - middle[0], y - middle[1]
        along_u, along_v = (dx * v[1] - dy * v[0]) * per_area, (dy * u[0] - dx * u[1]) * per_area
        offer([x, y, middle[2] + along_u * u[2] + along_v * v[2]], maximum(abs(along_u), abs(along_v)) < 1)


def _beyond(point: Vector, size: Vector) -> Vector:
    """From the nearest point of the box."""
    return [x - clip(x, -s, s) for x, s in zip(point, size)]


def _greatest(candidates: list[Vector]) -> Vector:
    """By the first number of each; of equals, the earliest."""
    best = candidates[0]
    for candidate in candidates[1:]:
        best = la.choose(candidate[0] > best[0], candidate, best)
    return best


def _cycled(axis: Vector) -> Matrix:
    """The two coordinate axes after this one, and itself."""
    x, y, z = axis
    return [[z, x, y], [y, z, x], axis]


def _either(mask: Truth, a: Frame, b: Frame) -> Frame:
    return Frame(la.choose(mask, a.pos, b.pos), [la.choose(mask, *rows) for rows in zip(a.mat, b.mat)])
