"""Convex meshes on a plane: MuJoCo's contacts, point for point.

They are the lowest vertex, and up to three more of that face at it which looks most squarely at the plane.
Which three depends on the vertex and the face alone, so it is worked out beforehand.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.collision.primitives import Geom, Report, ball_on_plane
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Index, count_to, each, index, loop, when_any
from footwork.physics.lanes.tracing.memory import constant, gather
from footwork.physics.lanes.tracing.tracer import F32, UNBOUNDED, Scalar, broadcast, emit, maximum, minimum

KINDS, MOST_CONTACTS = ("plane", "mesh"), 4
FIRST_MUJOCO = (3, 13)
"""Earlier releases choose other vertices."""
_FEWEST_FOR_A_HULL = 10
"""Of a mesh with fewer vertices MuJoCo tries them all, whatever its maxhullvert."""


class Hull(NamedTuple):
    """Where one mesh's convex hull is in `Hulls`, and its bounding box."""

    first: int
    stop: int
    """Its rows among the vertices."""
    first_in_lanes: float
    half_sides: Vector


def is_before(release: tuple[int, int]) -> bool:
    """Return whether MuJoCo is older than this release."""
    return tuple(map(int, mujoco.__version__.split(".")[:2])) < release


def hull_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """Return the hull's vertices that can touch: not one that bulges from within a nearly flat face."""
    start, count, graph = model.mesh_vertadr[mesh], model.mesh_vertnum[mesh], model.mesh_graphadr[mesh]
    vertices = np.arange(count)
    if graph >= 0 and count >= _FEWEST_FOR_A_HULL:
        size = model.mesh_graph[graph]
        vertices = np.sort(model.mesh_graph[graph + 2 + size :][:size])
    outlines = [vertex for face in range(model.mesh_polynum[mesh]) for vertex in outline(model, mesh, face)]
    return vertices[np.isin(vertices, outlines) | (model.mesh_polymapnum[start + vertices] == 0)]


def radius(model: mujoco.MjModel, mesh: int) -> float:
    """Return a mesh's bounding radius about the geom's origin."""
    return float(np.linalg.norm(points(model, mesh), axis=1).max())


class Hulls:
    """The meshes' convex hulls as constant tables. A corner is a face at one of its vertices."""

    def __init__(self, model: mujoco.MjModel, meshes: Iterable[int]) -> None:
        self.of_mesh: dict[int, Hull] = {}
        vertices: list[list[float]] = []  # its place, and the rows of its first and last corner
        corners: list[list[float]] = []  # the face's normal, and the rows of the vertices that touch, or -1
        for mesh in sorted(set(meshes)):
            places, first = points(model, mesh), len(vertices)
            rows = {vertex: first + i for i, vertex in enumerate(hull_vertices(model, mesh).tolist())}
            for vertex in rows:
                own = _corners(model, mesh, vertex, places)
                vertices.append([*places[vertex], len(corners), len(corners) + len(own) - 1])
                for normal, touching in own:
                    corners.append([*normal, *([rows[v] for v in touching] + [-1] * 3)[:MOST_CONTACTS]])
            self.of_mesh[mesh] = Hull(first, len(vertices), float(first), np.abs(places).max(0).tolist())
        self._vertices, self._corners = _Rows(vertices), _Rows(corners)

    def on_plane(self, hull: Hull, plane: Geom, mesh: Geom, report: Report) -> None:
        """Collide a convex mesh with a plane."""
        up = mesh.frame.local_direction(plane.axis)
        reach = report.margin - la.dot(plane.axis, la.sub(mesh.frame.pos, plane.frame.pos))
        in_box = -la.dot(map(abs, up), hull.half_sides) < reach
        with when_any(in_box):
            height, lowest = self._lowest(hull, up)
            near = in_box & (height < reach)
            with when_any(near):
                corner = self._squarest(lowest, up)
                for i in count_to(MOST_CONTACTS):
                    vertex = self._corners.gathered(corner, 3 + i)
                    point = [self._vertices.gathered(maximum(vertex, 0.0), axis) for axis in range(3)]
                    counts = near & (vertex >= 0) & ((i < 1) | (la.dot(up, point) <= 0))
                    report(ball_on_plane(plane, mesh.frame.point(point), 0.0, counts))

    def _lowest(self, hull: Hull, up: Vector) -> Vector:
        """Its height and its row. With NaNs about, that is still a row of the hull."""
        best, row = Cells([UNBOUNDED, hull.first_in_lanes]), Cell(hull.first_in_lanes)
        for i in each(hull.stop, hull.first):
            height = la.dot(up, [self._vertices.shared(i, axis) for axis in range(3)])
            best.set(la.choose(height < best.get()[0], [height, row.get()], best.get()))
            row.add(1.0)
        return best.get()

    def _squarest(self, vertex: Scalar, up: Vector) -> Scalar:
        first, last = (self._vertices.gathered(vertex, column) for column in (3, 4))
        best, row = Cells([UNBOUNDED, first]), Cell(first)
        with loop(self._corners.count) as (_, go_on_while):
            corner = minimum(row.get(), last)
            # Not by the cosine, which in float32 is the same for all faces that are nearly level.
            tilt = la.add(up, [self._corners.gathered(corner, axis) for axis in range(3)])
            square = la.dot(tilt, tilt)
            best.set(la.choose(square < best.get()[0], [square, corner], best.get()))
            row.add(1.0)
            go_on_while(corner < last)
        return best.get()[1]


class _Rows:
    """A constant matrix in the compiled code."""

    def __init__(self, rows: list[list[float]]) -> None:
        self.count, self._columns = len(rows), len(rows[0])
        self._floats = emit().bitcast(constant(np.array(rows, np.float32).tobytes()), F32.as_pointer())

    def shared(self, row: Index, column: int) -> Scalar:
        return broadcast(emit().load(emit().gep(self._floats, [index(row * self._columns + column)])))

    def gathered(self, row: Scalar, column: Scalar) -> Scalar:
        return gather(self._floats, row, column, self._columns)


def points(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """Return all of a mesh's vertices."""
    return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], float)


def outline(model: mujoco.MjModel, mesh: int, face: int) -> list[int]:
    """Return the vertices of one of the hull's polygons, anticlockwise from outside."""
    face += model.mesh_polyadr[mesh]
    return list(model.mesh_polyvert[model.mesh_polyvertadr[face] :][: model.mesh_polyvertnum[face]].tolist())


def polygons_at(model: mujoco.MjModel, mesh: int, vertex: int) -> list[int]:
    """Return the hull's polygons that a vertex is on."""
    at = model.mesh_vertadr[mesh] + vertex
    return list(model.mesh_polymap[model.mesh_polymapadr[at] :][: model.mesh_polymapnum[at]].tolist())


def hull_size(model: mujoco.MjModel, mesh: int) -> int:
    """Return the number of vertices among which MuJoCo looks for support points."""
    return len(graph(model, mesh)[1])


def graph(model: mujoco.MjModel, mesh: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hull's points, where each one's neighbours start, and their lists, each ended by -1."""
    count, start = model.mesh_vertnum[mesh], model.mesh_graphadr[mesh]
    if start < 0 or count < _FEWEST_FOR_A_HULL:
        return points(model, mesh), np.zeros(count, int), np.array([*range(count), -1])
    size, faces = model.mesh_graph[start : start + 2]
    starts, vertices, neighbours = np.split(
        model.mesh_graph[start + 2 :][: 3 * size + 3 * faces], [size, 2 * size]
    )
    return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] + vertices], float), starts, neighbours


def _corners(
    model: mujoco.MjModel, mesh: int, vertex: int, places: np.ndarray
) -> list[tuple[Vector, list[int]]]:
    """For each face at the vertex, its normal and the vertices that may touch."""
    corners = []
    for face in polygons_at(model, mesh, vertex):
        ring = outline(model, mesh, face)
        start = ring.index(vertex)
        ring = ring[start:] + ring[:start]
        if len(ring) > MOST_CONTACTS:
            ring = [ring[i] for i in _wide_quadrilateral(places[ring].tolist())]
        corners.append((model.mesh_polynormal[model.mesh_polyadr[mesh] + face].tolist(), ring))
    return corners or [(la.ZERO, [vertex])]


def _wide_quadrilateral(outline: list[Vector]) -> list[int]:
    """From the first four points, the last three move on around the outline while that gains area."""
    chosen = [0, 1, 2, 3]

    def area(places: list[int]) -> float:
        a, b, c, d = (outline[i % len(outline)] for i in places)
        return math.sqrt(sum(x * x for x in la.cross(la.sub(a, c), la.sub(b, d))))

    def moves_on(which: int) -> bool:
        gains = area([place + (i == which) for i, place in enumerate(chosen)]) > area(chosen)
        chosen[which] += gains
        return gains

    while moves_on(3):
        for which in (2, 1):
            while moves_on(which):
                pass
    return [i % len(outline) for i in chosen]
