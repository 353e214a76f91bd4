"""The contact points of a geom with a mesh, once the normal is known: MuJoCo's multi-contact, on lanes.

If the two meet face to face, or edge to face, within 5 degrees, one is clipped by the other, and the widest
four corners of what is left are kept. Otherwise there is one point.
"""

import math
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.collision import meshes
from footwork.physics.lanes.collision.primitives import APART, FLAT, Report, Touch
from footwork.physics.lanes.collision.separation import Shape
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, count_while, everywhere, loop, when_any
from footwork.physics.lanes.tracing.memory import Constants, Table
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, maximum, minimum, where

MOST_CONTACTS = 4
FIRST_MUJOCO = (4, 2)
"""Earlier releases choose other faces and points."""
SLOPE = 0.0888
"""The sine of the angle whose cosine is `FLAT`, as MuJoCo rounds it."""
OVERHANG = 1e-7
"""In metres: how far beyond a face's rim a corner may be, so that one on the rim is not made into two."""
_BOX_FACES = {
    (0, 1): (7, 3, 1, 5),
    (0, -1): (2, 6, 4, 0),
    (1, 1): (2, 3, 7, 6),
    (1, -1): (4, 5, 1, 0),
    (2, 1): (6, 7, 5, 4),
    (2, -1): (3, 2, 0, 1),
}
"""By axis and side: the corners, with a bit for each axis. Their order decides which contacts are kept."""
_LINE = 27.0
"""The feature that a capsule's axis is. Before it are a box's, by the signs of their normals."""


class Closest(NamedTuple):
    """Where two cores are nearest, or least deep in each other."""

    gap: Scalar
    normal: Vector
    """From the first to the second."""
    first: Scalar
    """The feature of the first, if that is a mesh."""
    second: Scalar
    point: Vector
    """On the second."""


class Features:
    """The vertices, edges and faces that may touch, each with the polygons and edges that it is on."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._polygons = model, dict[tuple[int, int], float]()
        self.spans: list[Vector] = []
        """For each feature, its first and its last row in `sides`."""
        self.sides: list[Vector] = []
        """A polygon's normal and outline, and an edge's direction and outline. Those lacking are zeros."""
        self.outlines: list[Vector] = []
        """Points, clockwise from outside, each with the number of them in its outline."""
        corners = np.array([[1.0 if i >> axis & 1 else -1.0 for axis in range(3)] for i in range(8)])
        faces = {
            (k, way): [*la.scale(AXES[k], way), self._outline(corners[list(x)])]
            for (k, way), x in _BOX_FACES.items()
        }
        for signs in product((-1, 0, 1), repeat=3):
            fixed, free = np.flatnonzero(signs).tolist(), np.array(signs) == 0
            edges: list[np.ndarray | None]
            if len(fixed) == 3:
                edges = [np.array([signs, signs * (1 - 2 * np.eye(3)[k])]) for k in fixed]
            else:
                edges = [
                    np.array([signs + free, signs - free.astype(int)]) if len(fixed) == 2 else None
                ] * len(fixed)
            self._add([faces[k, signs[k]] for k in fixed], edges)
        self._add([], [np.array([[0.0, 0.0, -1.0], AXES[2]])])

    def add(self, mesh: int, vertices: list[int]) -> float:
        """Add the feature of a mesh that has these one, two or three vertices, and return its number."""
        model, points = self._model, meshes.points(self._model, mesh)
        own, *others = (meshes.polygons_at(model, mesh, vertex) for vertex in vertices)
        shared = [polygon for polygon in own if all(polygon in x for x in others)]
        outlines = [meshes.outline(model, mesh, polygon) for polygon in shared]
        faces = []
        for polygon, outline in zip(shared, outlines):
            if (mesh, polygon) not in self._polygons:
                self._polygons[mesh, polygon] = self._outline(points[outline[::-1]])
            faces.append(
                [*model.mesh_polynormal[model.mesh_polyadr[mesh] + polygon], self._polygons[mesh, polygon]]
            )
        if len(vertices) == 1:
            ends = [x[x.index(vertices[0]) - 1] if vertices[0] in x else None for x in outlines]
            return self._add(faces, [None if end is None else points[[*vertices, end]] for end in ends])
        return self._add(faces, [points[vertices] if len(vertices) == 2 else None] * max(len(faces), 1))

    def _add(self, faces: list[Vector], edges: list[np.ndarray | None]) -> float:
        first = len(self.sides)
        for face, edge in zip(faces or [[*ZERO, 0.0]], edges or [None]):
            if edge is None:
                self.sides.append([*face, *ZERO, 0.0])
            else:
                along = edge[1] - edge[0]
                self.sides.append([*face, *(along / math.hypot(*along)), self._outline(edge)])
        self.spans.append([first, len(self.sides) - 1])
        return len(self.spans) - 1.0

    def _outline(self, points: np.ndarray) -> float:
        self.outlines += [[*point, len(points)] for point in points.tolist()]
        return float(len(self.outlines) - len(points))


class _Side(NamedTuple):
    """What one geom turns to the other. Each is a direction and an outline."""

    faces: tuple[Vector, Vector]
    """The two polygons that look most squarely at the other."""
    edge: Vector


class _Clipping(NamedTuple):
    """A reference face, and the face or the edge of the other geom that it clips."""

    exists: Truth
    base_is_first: Truth
    base: Scalar
    other: Scalar
    """Their outlines."""
    up: Vector
    """The base's normal."""
    down: Vector
    """The other's, or for an edge the opposite of `up`."""


class Manifolds:
    """The tables of `Features` in compiled code, and the contact points that follow from them."""

    def __init__(self, features: Features) -> None:
        tables = features.spans, features.sides, features.outlines
        self._spans, self._sides, self._outlines = map(Constants, tables)
        self._room = 2 * int(max(row[3] for row in features.outlines)) + 1

    def report(
        self, a: Shape, frames: tuple[Frame, Frame], closest: Closest, wanted: Truth, report: Report
    ) -> None:
        """Report the contacts in the `wanted` lanes, given the first's frame and the second's in that."""
        frame, b_in_a = frames
        points, count = Table(self._room, 3), Cell(0.0)
        for i in range(MOST_CONTACTS):
            points.clear_row(i)
        planes = Cells([*ZERO, *ZERO, 0.0, 0.0])
        with when_any(several := wanted & (report.most > 1)):
            clipping = self._match(a, b_in_a, closest, several)
            with when_any(clipping.exists):
                level = self._clip(a, b_in_a, clipping, report.margin, points, count)
                planes.set([*clipping.up, *clipping.down, level, where(clipping.base_is_first, -1.0, 1.0)])
                with when_any(count.get() > MOST_CONTACTS):
                    _keep_widest(points, count)
        x, single = planes.get(), wanted & (count.get() < 1)
        up, down, level, way = x[:3], x[3:6], x[6], x[7]
        depth = closest.gap - a.radius
        alone = [depth, *la.sub(closest.point, la.scale(closest.normal, depth / 2)), *closest.normal]
        for i, wants in count_while(where(single, 1.0, count.get())):
            height = la.dot(points[i], up) - level
            distance = -height * la.dot(up, down)
            pos = la.sub(points[i], la.add(la.scale(up, height), la.scale(down, distance / 2)))
            x = la.choose(single, alone, [distance, *pos, *la.scale(down, way)])
            report(Touch(where(wants, x[0], APART), frame.point(x[1:4]), la.apply(frame.mat, x[4:])))

    def _side(self, feature: Scalar, towards: Vector, wanted: Truth) -> _Side:
        first, last = self._spans.gathered(feature)[:2]
        faces, edge = Cells([-1.0, *ZERO, 0.0] * 2), Cells(self._sides.gathered(first)[4:])
        row = Cell(first)
        for _, wants in count_while(where(wanted, last - first + 1, 0.0)):
            side, before = self._sides.gathered(minimum(row.get(), last)), faces.get()
            new = [where(wants, la.dot(side[:3], towards), -1.0), *side[:4]]
            second = la.choose(new[0] > before[5], new, before[5:])
            faces.set(la.choose(new[0] > before[0], new + before[:5], before[:5] + second))
            settled, lies = (abs(la.dot(x[:3], towards)) < SLOPE for x in (edge.get(), side[4:]))
            edge.set(la.choose(wants & lies & ~settled, side[4:], edge.get()))
            row.add(1.0)
        return _Side((faces.get()[1:5], faces.get()[6:]), edge.get())

    def _match(self, a: Shape, b_in_a: Frame, closest: Closest, wanted: Truth) -> _Clipping:
        """Face on face if any two are aligned, else the first's edge on a face, else the second's."""
        normal, away = closest.normal, la.scale(closest.normal, -1)
        of_box = sum(where(x > 0, 2.0, where(x < 0, 0.0, 1.0)) * 3 ** (2 - k) for k, x in enumerate(normal))
        feature = where(
            a.solid.rounded > 0.5, _LINE, where(everywhere(a.solid.is_mesh), closest.first, of_box)
        )
        first, second = (
            self._side(feature, normal, wanted),
            self._side(closest.second, b_in_a.local_direction(away), wanted),
        )
        *faces, edge = ([*la.apply(b_in_a.mat, x[:3]), x[3]] for x in (*second.faces, second.edge))
        second = _Side((faces[0], faces[1]), edge)

        found = [0.0, 1.0, 0.0, 0.0, *ZERO, *ZERO]
        for own, other, towards, is_first in ((first, second, normal, 1.0), (second, first, away, 0.0)):
            line = other.edge[:3]
            for *up, base in own.faces[::-1]:
                lies = (
                    (la.dot(up, towards) > FLAT)
                    & (abs(la.dot(up, line)) < SLOPE)
                    & (la.dot(line, line) > 0.5)
                )
                found = la.choose(lies, [1.0, is_first, base, other.edge[3], *up, *la.scale(up, -1)], found)
        best = FLAT
        for (*up, base), (*down, outline) in product(first.faces, second.faces):
            square = -la.dot(up, down)
            wins = (square > best) & (la.dot(up, normal) > SLOPE) & (la.dot(down, away) > SLOPE)
            best, found = (
                where(wins, square, best),
                la.choose(wins, [1.0, 1.0, base, outline, *up, *down], found),
            )
        return _Clipping(wanted & (found[0] > 0), found[1] > 0, found[2], found[3], found[4:7], found[7:])

    def _clip(
        self, a: Shape, b_in_a: Frame, clipping: _Clipping, margin: Scalar, points: Table, count: Cell
    ) -> Scalar:
        """By Sutherland and Hodgman's method, keeping what is below the base. Return the base's level."""
        wanted, base_is_first, base, other, up, _ = clipping
        scale = [where(everywhere(a.solid.is_mesh), 1.0, half) for half in a.core]

        def corner(of_first: Truth, row: Scalar) -> Vector:
            point = self._outlines.gathered(row)[:3]
            own = la.sub([x * factor for x, factor in zip(point, scale)], la.scale(up, a.radius))
            return la.choose(of_first, own, b_in_a.point(point))

        sides, corners = (self._outlines.gathered(row)[3] for row in (base, other))
        count.set(where(wanted, corners, 0.0))
        row = Cell(0.0)
        for i, _ in count_while(count.get()):
            points[i] = corner(~base_is_first, other + minimum(row.get(), corners - 1))
            row.add(1.0)
        is_edge, ends, origin = wanted & (corners < 3), (points[0], points[1]), corner(base_is_first, base)
        count.set(where(is_edge, 0.0, count.get()))
        stretch, start, spare = Cells([0.0, 1.0]), Cells(origin), Table(self._room, 3)
        row.set(1.0)
        for _, wants in count_while(where(wanted, sides, 0.0)):
            end = corner(base_is_first, base + where(row.get() < sides, row.get(), 0.0))
            inward = la.scale(
                la.unit(la.cross(la.sub(end, start.get()), up), ZERO)[0], where(wants, 1.0, 0.0)
            )
            plane = [*inward, OVERHANG - la.dot(inward, start.get())]
            _cut_edge(stretch, *(la.dot(plane, [*x, 1.0]) for x in ends))
            _cut_polygon(points, spare, count, plane)
            start.set(end)
            row.add(1.0)
        enters, leaves = stretch.get()
        for i, t in enumerate((enters, leaves)):
            points[i] = la.choose(is_edge, la.add(ends[0], la.scale(la.sub(ends[1], ends[0]), t)), points[i])
        count.set(where(is_edge & (enters <= leaves), where(leaves - enters > 1e-6, 2.0, 1.0), count.get()))

        level, kept = la.dot(origin, up), Cell(0.0)
        for i, wants in count_while(count.get()):
            _append(points, kept, point := points[i], wants & (la.dot(point, up) - level <= margin))
        count.set(kept.get())
        return level


def _append(points: Table, count: Cell, point: Vector, wanted: Truth) -> None:
    """Other lanes write just past their last point, where it does no harm."""
    points.scatter(count.get(), point)
    count.set(minimum(count.get() + where(wanted, 1.0, 0.0), points.rows - 1.0))


def _cut_edge(stretch: Cells, first: Scalar, last: Scalar) -> None:
    """Given how far inside a plane its two ends are."""
    (enters, leaves), crossing = stretch.get(), first / (first - last)
    enters = where(first < 0, where(last < 0, 2.0, maximum(enters, crossing)), enters)
    stretch.set([enters, where((last < 0) & (first >= 0), minimum(leaves, crossing), leaves)])


def _cut_polygon(points: Table, spare: Table, count: Cell, plane: Vector) -> None:
    """Each pass turns the order of the points by one, as MuJoCo's does. A plane of zeros changes nothing."""
    kept, total, cuts = Cell(0.0), count.get(), la.dot(plane[:3], plane[:3]) > 0.5
    row = Cell(1.0)
    for i, wants in count_while(where(cuts, total, 0.0)):
        start, end = points[i], la.choose(row.get() < total, points[i + 1], points[0])
        first, last = (la.dot(plane, [*x, 1.0]) for x in (start, end))
        with when_any(crosses := wants & (((first < 0) & (last >= 0)) | ((last < 0) & (first >= 0)))):
            _append(spare, kept, la.add(start, la.scale(la.sub(end, start), first / (first - last))), crosses)
        _append(spare, kept, end, wants & (last >= 0))
        row.add(1.0)
    for i, wants in count_while(kept.get()):
        points[i] = la.choose(wants, spare[i], points[i])
    count.set(where(cuts, kept.get(), total))


def _keep_widest(points: Table, count: Cell) -> None:
    """MuJoCo's search: for each first corner, the others move on around the outline while that gains area."""
    total = count.get()

    def after(place: Scalar) -> Scalar:
        return where(place + 1 < total, place + 1, 0.0)

    def area(places: Vector) -> Scalar:
        a, b, c, d = map(points.gathered, places)
        doubled = la.cross(la.sub(a, c), la.sub(b, d))
        return la.dot(doubled, doubled)

    places, kept = Cells([0.0, 1.0, 2.0, 3.0]), Cells([0.0, 1.0, 2.0, 3.0])
    widest, moving = Cell(area(places.get())), Cell(where(total > MOST_CONTACTS, 3.0, 0.0))  # 0 when done
    with loop(2**31) as (_, go_on_while):
        before, which = places.get(), moving.get()
        go_on_while(which > 0)
        tried, free = [before[0]], which > 0
        for k in (1, 2, 3):
            tried.append(where(abs(which - k) < 0.5, after(before[k]), before[k]))
            free &= abs(tried[k] - before[(k + 1) % 4]) > 0.5
        gains = free & ((new := area(tried)) > widest.get())
        widest.set(where(gains, new, widest.get()))
        kept.set(la.choose(gains, tried, kept.get()))
        shifted = [after(before[0])]
        for place in before[1:]:
            shifted.append(where(abs(place - shifted[-1]) < 0.5, after(place), place))
        ends = (which > 2) & ~gains
        places.set(la.choose(gains, tried, la.choose(ends, shifted, before)))
        on_failure = where(which > 2, where(shifted[0] > 0, 3.0, 0.0), where(which > 1, 1.0, 3.0))
        moving.set(where(which > 0, where(gains, minimum(which, 2.0), on_failure), 0.0))
    for i, point in enumerate([points.gathered(place) for place in kept.get()]):
        points[i] = point
    count.set(minimum(total, float(MOST_CONTACTS)))
