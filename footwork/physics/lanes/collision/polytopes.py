"""Spheres, capsules, boxes and small meshes against a small mesh: the normal and the depth of the contact.

Each candidate normal is tried in turn, as in the separating-axis test. That gives what MuJoCo's GJK and EPA
converge to, with the same instructions in every lane. All is worked out in the first geom's axes.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.collision import meshes
from footwork.physics.lanes.collision.manifolds import Closest, Features, Manifolds
from footwork.physics.lanes.collision.primitives import Report
from footwork.physics.lanes.collision.separation import Shape
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, each, when, when_any
from footwork.physics.lanes.tracing.memory import Constants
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

COPLANAR = 2e-5
"""In radians: between two triangles that are one face but for the rounding of their vertices."""
TIE = 2e-8
"""In metres: by how much an edge must beat a face."""

Span = tuple[int, int]


class Polytope(NamedTuple):
    """A hull's rows in the tables of `Polytopes`."""

    vertices: Span = (0, 0)
    faces: Span = (0, 0)
    edges: Span = (0, 0)


class _Edge(NamedTuple):
    start: Vector
    along: Vector
    """To its other end."""
    normals: tuple[Vector, Vector]
    """Of its two faces."""
    inwards: tuple[Vector, Vector]
    """From the edge into each of those faces."""
    feature: Scalar
    ends: Vector
    """The features that its two vertices are."""


class _Best:
    """The normal with the widest gap so far, from the first geom to the second, and where it is found."""

    def __init__(self) -> None:
        self._cells = Cells([-UNBOUNDED, *AXES[2], 0.0, 0.0, *ZERO])

    def get(self) -> Closest:
        gap, *x = self._cells.get()
        return Closest(gap, x[:3], x[3], x[4], x[5:])

    def offer(self, wins: Truth, found: Closest) -> None:
        new = [found.gap, *found.normal, found.first, found.second, *found.point]
        self._cells.set(la.choose(wins, new, self._cells.get()))

    def loses_to(self, gap: Scalar, square: Scalar) -> Truth:
        """Given the gap along a normal that is not of unit length, and the square of that length."""
        needed = self.get().gap + TIE
        return (gap * abs(gap) > needed * abs(needed) * square) & (square > 1e-24)


class Polytopes:
    """Some meshes' hulls as constant tables, and their narrow phase."""

    def __init__(self, model: mujoco.MjModel, ids: Iterable[int]) -> None:
        self.of_mesh: dict[int, Polytope] = {}
        features, tables = Features(model), [list[Vector]() for _ in Polytope._fields]
        for mesh in sorted(set(ids)):
            firsts = [len(table) for table in tables]
            for table, rows in zip(tables, _hull_rows(model, mesh, features)):
                table += rows
            self.of_mesh[mesh] = Polytope(*zip(firsts, map(len, tables)))
        # A lane keeps a row's number where it would else keep all of the row.
        self._vertices, self._faces = (
            Constants([[*x, i] for i, x in enumerate(rows)]) for rows in tables[:2]
        )
        self._edges = Constants(tables[2])
        self._manifolds = Manifolds(features)

    def collide(
        self,
        a: Shape,
        hulls: tuple[Polytope, Polytope],
        frames: tuple[Frame, Frame],
        wanted: Truth,
        report: Report,
    ) -> None:
        """Collide a geom with a mesh in the `wanted` lanes, given its frame and the mesh's in that."""
        best, b_in_a, reach = _Best(), frames[1], a.radius + report.margin

        def near() -> Truth:
            return wanted & (best.get().gap < reach)

        with when(a.solid.is_mesh):
            self._hull_on_hull(*hulls, b_in_a, wanted, best)
        with when(1 - a.solid.is_mesh):
            is_box = a.solid.rounded < 0.5
            with when_any(is_box):
                self._faces_of_box(a.core, hulls[1], b_in_a, best)
            with when_any(near()):
                self._faces_at_box(a.core, hulls[1], b_in_a, best)
            with when_any(near() & (a.solid.rounded > 0.5)):
                self._edges_at_line(a.core[2], hulls[1], b_in_a, best)
            with when_any(overlap := wanted & (best.get().gap < 0)):
                self._edges_at_box(a.core, hulls[1], b_in_a, overlap, best)
        with when_any(touching := near()):
            self._manifolds.report(a, frames, best.get(), touching, report)

    def _lowest(self, hull: Polytope, up: Vector) -> tuple[Scalar, Vector, Scalar]:
        """The lowest vertex of a hull: its height, its place and its feature."""
        best = Cells([UNBOUNDED, 0.0])
        for i in each(hull.vertices[1], hull.vertices[0]):
            *point, _, own = self._vertices[i][:5]
            height = la.dot(up, point)
            best.set(la.choose(height < best.get()[0], [height, own], best.get()))
        height, row = best.get()
        *point, feature = self._vertices.gathered(row, 4)
        return height, point, feature

    def _faces_of_box(self, size: Vector, hull: Polytope, b_in_a: Frame, best: _Best) -> None:
        bounds = Cells([UNBOUNDED] * 3 + [-UNBOUNDED] * 3)
        for i in each(hull.vertices[1], hull.vertices[0]):
            point, before = b_in_a.point(self._vertices[i][:3]), bounds.get()
            bounds.set([*map(minimum, before[:3], point), *map(maximum, before[3:], point)])
        found, limits = [-UNBOUNDED, *AXES[2]], bounds.get()
        for axis, half, low, high in zip(AXES, size, limits[:3], limits[3:]):
            gap = maximum(low, -high) - half
            found = la.choose(gap > found[0], [gap, *la.scale(axis, sign(low + high))], found)
        gap, *normal = found
        best.offer(True, Closest(gap, normal, 0.0, 0.0, ZERO))
        with when_any(gap < 0):
            _, point, feature = self._lowest(hull, b_in_a.local_direction(normal))
            best.offer(True, Closest(gap, normal, 0.0, feature, b_in_a.point(point)))

    def _faces_at_box(self, size: Vector, hull: Polytope, b_in_a: Frame, best: _Best) -> None:
        middle, found = b_in_a.local_point(ZERO), Cells([-UNBOUNDED, 0.0])
        for i in each(hull.faces[1], hull.faces[0]):
            *outward, offset, _, row = self._faces[i][:6]
            gap = la.dot(outward, middle) - offset - la.dot(map(abs, la.apply(b_in_a.mat, outward)), size)
            found.set(la.choose(gap > found.get()[0], [gap, row], found.get()))
        gap, row = found.get()
        *outward, _, feature = self._faces.gathered(row)[:5]
        normal = la.scale(la.apply(b_in_a.mat, outward), -1)
        point = la.add([sign(x) * half for x, half in zip(normal, size)], la.scale(normal, gap))
        best.offer(gap > best.get().gap, Closest(gap, normal, 0.0, feature, point))

    def _edges_at_line(self, half: Scalar, hull: Polytope, b_in_a: Frame, best: _Best) -> None:
        """For a rounded core that is outside: the way to the nearest edge, if no face is nearer."""
        found = Cells([UNBOUNDED, *AXES[2], 0.0, *ZERO])
        for edge in self._each_edge(hull):
            start, along = b_in_a.point(edge.start), la.apply(b_in_a.mat, edge.along)
            t = clip(-la.dot(start[:2], along[:2]) / maximum(la.dot(along[:2], along[:2]), 1e-30), 0.0, 1.0)
            on_line = [0.0, 0.0, clip(start[2] + t * along[2], -half, half)]
            t = clip(la.dot(la.sub(on_line, start), along) / la.dot(along, along), 0.0, 1.0)
            point = la.add(start, la.scale(along, t))
            apart = la.sub(point, [0.0, 0.0, clip(point[2], -half, half)])
            feature = where(t <= 0, edge.ends[0], where(t >= 1, edge.ends[1], edge.feature))
            square = la.dot(apart, apart)
            found.set(la.choose(square < found.get()[0], [square, *apart, feature, *point], found.get()))
        _, *x = found.get()
        normal, _ = la.unit(x[:3], AXES[2])
        lowest = self._lowest(hull, b_in_a.local_direction(normal))[0] + la.dot(normal, b_in_a.pos)
        gap = lowest - half * abs(normal[2])
        best.offer(gap > maximum(best.get().gap, 0.0), Closest(gap, normal, 0.0, x[3], x[4:]))

    def _edges_at_box(self, size: Vector, hull: Polytope, b_in_a: Frame, wanted: Truth, best: _Best) -> None:
        """An edge counts against one of the box's axes if it is on the hull's outline as seen along that."""
        for edge in self._each_edge(hull):
            start = b_in_a.point(edge.start)
            left, right = (la.apply(b_in_a.mat, x) for x in edge.normals)
            for k, axis in enumerate(AXES):
                normal = _between(left, right, left[k], right[k])
                normal[k] = 0.0
                gap, square = la.dot(normal, start) - la.dot(map(abs, normal), size), la.dot(normal, normal)
                wins = wanted & (left[k] * right[k] < 0) & best.loses_to(gap, square)
                with when_any(wins):
                    corner = [sign(x) * half for x, half in zip(normal, size)]
                    crossed = _crossed(corner, axis, start, la.apply(b_in_a.mat, edge.along), normal, gap)
                    best.offer(wins, crossed._replace(second=edge.feature))

    def _hull_on_hull(self, a: Polytope, b: Polytope, b_in_a: Frame, wanted: Truth, best: _Best) -> None:
        a_in_b = Frame(b_in_a.local_point(ZERO), la.transpose(b_in_a.mat))
        gap, normal, face, point, vertex = self._faces_at_hull(a, b, b_in_a)
        best.offer(True, Closest(gap, normal, face, vertex, point))
        with when_any(wanted & (gap < 0)):
            gap, normal, face, point, vertex = self._faces_at_hull(b, a, a_in_b)
            point = b_in_a.point(la.sub(point, la.scale(normal, gap)))
            normal = la.scale(la.apply(b_in_a.mat, normal), -1)
            best.offer(gap > best.get().gap, Closest(gap, normal, vertex, face, point))
        with when_any(overlap := wanted & (best.get().gap < 0)):
            for own in self._each_edge(a):
                start, along = a_in_b.point(own.start), la.apply(a_in_b.mat, own.along)
                inwards = [la.apply(a_in_b.mat, x) for x in own.inwards]
                for edge in self._each_edge(b):
                    slopes = [la.dot(along, x) for x in edge.normals]
                    normal = _between(*edge.normals, *slopes)
                    wins = overlap & (slopes[0] * slopes[1] < 0)
                    wins &= maximum(*(la.dot(normal, x) for x in inwards)) < 0
                    gap = la.dot(normal, la.sub(edge.start, start))
                    wins &= best.loses_to(gap, la.dot(normal, normal))
                    with when_any(wins):
                        found = _crossed(start, along, edge.start, edge.along, normal, gap)
                        turned, point = la.apply(b_in_a.mat, found.normal), b_in_a.point(found.point)
                        best.offer(wins, Closest(found.gap, turned, own.feature, edge.feature, point))

    def _faces_at_hull(
        self, own: Polytope, other: Polytope, frame: Frame
    ) -> tuple[Scalar, Vector, Scalar, Vector, Scalar]:
        """The widest gap at a face, with its normal and feature, and the other's vertex and feature there."""
        found = Cells([-UNBOUNDED, 0.0])
        for i in each(own.faces[1], own.faces[0]):
            *normal, offset, _, row = self._faces[i][:6]
            up, lowest = frame.local_direction(normal), Cell(UNBOUNDED)
            for k in each(other.vertices[1], other.vertices[0]):
                lowest.set(minimum(lowest.get(), la.dot(up, self._vertices[k][:3])))
            gap = lowest.get() + la.dot(normal, frame.pos) - offset
            found.set(la.choose(gap > found.get()[0], [gap, row], found.get()))
        gap, row = found.get()
        *normal, _, face = self._faces.gathered(row)[:5]
        _, point, vertex = self._lowest(other, frame.local_direction(normal))
        return gap, normal, face, frame.point(point), vertex

    def _each_edge(self, hull: Polytope) -> Iterator[_Edge]:
        for i in each(hull.edges[1], hull.edges[0]):
            x = self._edges[i]
            yield _Edge(x[:3], x[3:6], (x[6:9], x[9:12]), (x[12:15], x[15:18]), x[18], x[19:21])


def _between(left: Vector, right: Vector, left_slope: Scalar, right_slope: Scalar) -> Vector:
    """The inward normal at an edge that is square to a line, along which the two faces' normals slope so."""
    return la.sub(la.scale(left, -abs(right_slope)), la.scale(right, abs(left_slope)))


def _crossed(
    start: Vector, along: Vector, other: Vector, other_along: Vector, normal: Vector, gap: Scalar
) -> Closest:
    """Where two edges cross, given a normal to both, of any length, and the gap as that measures it."""
    per_length, across = 1 / sqrt(maximum(la.dot(normal, normal), 1e-30)), la.cross(along, normal)
    rate = la.dot(other_along, across)
    t = clip(la.dot(la.sub(start, other), across) * sign(rate) / maximum(abs(rate), 1e-30), 0.0, 1.0)
    return Closest(
        gap * per_length, la.scale(normal, per_length), 0.0, 0.0, la.add(other, la.scale(other_along, t))
    )


def _hull_rows(model: mujoco.MjModel, mesh: int, features: Features) -> tuple[list[Vector], ...]:
    """Vertices, faces and edges. The first two end with their feature."""
    from scipy.spatial import ConvexHull  # slow to import, and few models need it

    ids, points = meshes.hull_vertices(model, mesh), meshes.points(model, mesh)
    hull = ConvexHull(points[ids])
    triangles, normals = ids[hull.simplices], hull.equations[:, :3]
    corners = {vertex: features.add(mesh, [vertex]) for vertex in ids[hull.vertices].tolist()}
    faces, edges = [], []
    for i, (triangle, neighbours) in enumerate(zip(triangles.tolist(), hull.neighbors.tolist())):
        creased = np.linalg.norm(normals[neighbours] - normals[i], axis=1) > COPLANAR
        if all(crease or other > i for crease, other in zip(creased, neighbours)):
            faces.append([*normals[i], (points[ids] @ normals[i]).max(), features.add(mesh, triangle)])
        for k, other in enumerate(neighbours):
            if creased[k] and other > i:
                ends = triangle[k - 2], triangle[k - 1]
                start, along = points[ends[0]], points[ends[1]] - points[ends[0]]
                # From the normals, which a thin triangle still has.
                turn = np.cross(normals[i], normals[other])
                turn /= np.linalg.norm(turn)
                inwards = [*np.cross(normals[i], turn), *np.cross(turn, normals[other])]
                own = [features.add(mesh, list(ends)), *(corners[end] for end in ends)]
                edges.append([*start, *along, *normals[i], *normals[other], *inwards, *own])
    return [[*points[vertex], feature] for vertex, feature in corners.items()], faces, edges
