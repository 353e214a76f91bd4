"""Proves, for any two convex geoms, that they are apart: by their bounding boxes, and then by GJK.

A proof is a separating plane, so it only ever spares the narrow phase a pair that it would find nothing in.
That is why the search may start from the last step's plane without any result depending on that.
"""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.collision import meshes
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, each, everywhere, loop, when
from footwork.physics.lanes.tracing.memory import Constants
from footwork.physics.lanes.tracing.tracer import (
    UNBOUNDED,
    Scalar,
    Truth,
    floor,
    maximum,
    minimum,
    sign,
    where,
)

ITERATIONS = 16
SLACK = 3e-4
"""A gap counts once it is this fraction of the geoms' size, which is well above the errors of float32."""
FEW_VERTICES = 100
"""Up to this many, to try them all is quicker than to climb."""
CELLS = 12
"""Along each side of the cube map that tells at which vertex of a hull to start climbing."""


class Solid(NamedTuple):
    """What kind of convex shape a geom is. A sphere is a rounded point, and a capsule a rounded line."""

    rounded: float
    """1 if its first size is the radius by which it is rounded."""
    is_cylinder: bool
    is_ellipsoid: bool
    is_mesh: bool
    first_row: float
    """A mesh's in `Supports`."""
    middle: Vector
    """Of its bounding box."""
    listed: tuple[int, int]
    """The rows of all of a mesh's vertices, if they are few."""


class Shape(NamedTuple):
    """A solid with each lane's size."""

    solid: Solid
    radius: Scalar
    core: Vector
    """The half sides of the box that bounds it, before it is rounded."""


def core_of(model: mujoco.MjModel, geom: int) -> tuple[Vector, la.Matrix]:
    """Return a geom's `Shape.core` as a constant part, and a matrix by which its sizes add to that."""
    kind, (first, second, _) = mujoco.mjtGeom(model.geom_type[geom]).name, AXES
    if kind == "mjGEOM_MESH":
        return (np.ptp(meshes.points(model, model.geom_dataid[geom]), axis=0) / 2).tolist(), [ZERO] * 3
    by_kind = {"SPHERE": [ZERO] * 3, "CAPSULE": [ZERO, ZERO, second], "CYLINDER": [first, first, second]}
    return ZERO, by_kind.get(kind.removeprefix("mjGEOM_"), AXES)


def boxes_meet(a: Shape, b: Shape, b_in_a: Frame, margin: Scalar) -> Truth:
    """Return the lanes in which no face of either bounding box separates the two. With a NaN, one does."""
    offset, near = la.sub(b_in_a.point(b.solid.middle), a.solid.middle), True
    reach = (a.radius + b.radius + margin) + SLACK * sum(a.core + b.core)
    sides = (
        (offset, a.core, b_in_a.mat, b.core),
        (b_in_a.local_direction(offset), b.core, la.transpose(b_in_a.mat), a.core),
    )
    for apart, own, mat, other in sides:
        for x, half, row in zip(apart, own, mat):
            near &= abs(x) < half + la.dot(map(abs, row), other) + reach
    return near


class Supports:
    """The support points of some geoms. A large mesh's is found by climbing along the edges of its hull."""

    def __init__(self, model: mujoco.MjModel, geoms: Iterable[int]) -> None:
        self.solids: dict[int, Solid] = {}
        spans: dict[int, tuple[int, int]] = {}
        tables = [np.array([[0.0, 0.0, 0.0, -1.0]])]
        for geom in sorted(set(geoms)):
            kind, mesh = mujoco.mjtGeom(model.geom_type[geom]).name[7:], model.geom_dataid[geom]
            (first, stop), middle = (0, 0), ZERO
            if kind == "MESH":
                is_few = meshes.hull_size(model, mesh) <= FEW_VERTICES
                if mesh not in spans:
                    first = sum(map(len, tables))
                    listed = np.pad(meshes.graph(model, mesh)[0], [(0, 0), (0, 1)])
                    tables.append(listed if is_few else _climbing_rows(model, mesh, first))
                    spans[mesh] = first, first + len(listed) * is_few
                points = meshes.points(model, mesh)
                (first, stop), middle = spans[mesh], ((points.min(0) + points.max(0)) / 2).tolist()
            kinds = (
                float(kind in ("SPHERE", "CAPSULE")),
                kind == "CYLINDER",
                kind == "ELLIPSOID",
                kind == "MESH",
            )
            self.solids[geom] = Solid(*kinds, float(first), middle, (first, stop))
        self._rows = Constants(np.concatenate(tables))

    def may_touch(
        self, a: Shape, b: Shape, b_in_a: Frame, margin: Scalar, wanted: Truth, guess: Vector
    ) -> tuple[Truth, Vector]:
        """Return the `wanted` lanes in which no separating plane was found, and the last normal tried."""
        reach = (a.radius + b.radius + margin) + SLACK * sum(a.core + b.core)
        is_unit = abs(la.dot(guess, guess) - 1) < 1e-5
        normal = Cells(la.choose(is_unit, guess, la.unit(b_in_a.pos, AXES[0])[0]))
        simplex, least = Cells(ZERO * 3), Cell(UNBOUNDED)
        searching, touching = Cell(where(wanted, 1.0, 0.0)), Cell(where(wanted, 1.0, 0.0))
        with loop(ITERATIONS) as (i, go_on_while):
            towards, active = normal.get(), searching.get() > 0
            on_b = b_in_a.point(self._farthest(b, b_in_a.local_direction(la.scale(towards, -1)), active))
            new = la.sub(on_b, self._farthest(a, towards, active))
            apart = active & (la.dot(new, towards) > reach)
            touching.set(where(apart, 0.0, touching.get()))
            active &= ~apart
            go_on_while(active)
            nearest, kept = _nearest(new, la.choose(everywhere(i), simplex.get(), new * 3))
            towards, distance = la.unit(nearest, towards)
            # A simplex that has come around the origin gets no nearer.
            active &= (distance > reach) & (distance < least.get())
            normal.set(la.choose(active, towards, normal.get()))
            simplex.set(kept)
            least.set(distance)
            searching.set(where(active, 1.0, 0.0))
            go_on_while(active)
        return touching.get() > 0, normal.get()

    def _farthest(self, shape: Shape, direction: Vector, wanted: Truth) -> Vector:
        """The support point of the core."""
        point = Cells(sign(x) * half for x, half in zip(direction, shape.core))
        with when(shape.solid.is_cylinder):
            point.set([*la.scale(la.unit(direction[:2], [1.0, 0.0])[0], shape.core[0]), point.get()[2]])
        with when(shape.solid.is_ellipsoid):
            on_ball, _ = la.unit([x * half for x, half in zip(direction, shape.core)], AXES[0])
            point.set(x * half for x, half in zip(on_ball, shape.core))
        first, stop = shape.solid.listed
        with when(stop - first):
            best = Cells([-UNBOUNDED, *ZERO])
            for i in each(stop, first):
                vertex = self._rows[i][:3]
                height = la.dot(vertex, direction)
                best.set(la.choose(height > best.get()[0], [height, *vertex], best.get()))
            point.set(best.get()[1:])
        with when(shape.solid.is_mesh * (stop - first < 1)):
            point.set(self._climb(shape.solid.first_row + _cell(direction), direction, wanted))
        return point.get()

    def _climb(self, start: Scalar, direction: Vector, wanted: Truth) -> Vector:
        *point, row = self._rows.gathered(start)
        state = Cells([la.dot(point, direction), *point, row])
        with loop(2**31) as (_, go_on_while):
            height, *point, row = state.get()
            *neighbour, onward = self._rows.gathered(row)
            rise, listed = la.dot(neighbour, direction), onward >= 0
            stay = [height, *point, where(listed, row + 1, row)]
            state.set(la.choose(listed & (rise > height), [rise, *neighbour, onward], stay))
            go_on_while(wanted & listed)
        return state.get()[1:4]


def _cell(direction: Vector) -> Scalar:
    """Of the cube map. For a NaN it is still one of them."""
    x, y, z = direction
    best = [x, y, z, 0.0]
    for other in ([y, z, x, 2.0], [z, x, y, 4.0]):
        best = la.choose(abs(other[0]) > abs(best[0]), other, best)
    major, *across, side = best
    cell, per_cell = side + where(major < 0, 1.0, 0.0), CELLS / 2 / maximum(abs(major), 1e-10)
    for place in (minor * per_cell + CELLS / 2 for minor in across):
        cell = cell * CELLS + floor(minimum(where(place > 0, place, 0.0), CELLS - 1.0))
    return cell


def _climbing_rows(model: mujoco.MjModel, mesh: int, first: int) -> np.ndarray:
    """The cube map, and then each vertex's neighbours. A row is a vertex and where its own neighbours start.

    A list of neighbours ends at a row that has -1 for that.
    """
    points, starts, neighbours = meshes.graph(model, mesh)
    middles = (np.arange(CELLS) + 0.5) * 2 / CELLS - 1
    sides = product(range(3), (1.0, -1.0))
    cells = np.array([(1.0, u, v) for u in middles for v in middles])
    directions = np.concatenate([np.roll(cells * [way, 1, 1], axis, 1) for axis, way in sides])
    vertices = np.concatenate([(directions @ points.T).argmax(1), neighbours])
    onward = np.where(vertices < 0, -1, first + len(directions) + starts[vertices])
    return np.column_stack([points[vertices], onward])


def _nearest(new: Vector, old: Vector) -> tuple[Vector, Vector]:
    """The point nearest to the origin on a triangle of the new point and two old ones, and that triangle."""
    corners, best = [old[:3], old[3:6], old[6:]], list[Scalar]()
    for p, q in zip(corners, corners[1:] + corners[:1]):
        edge = la.sub(p, new)
        along = minimum(maximum(-la.dot(new, edge), 0.0) / maximum(la.dot(edge, edge), 1e-30), 1.0)
        normal = la.cross(edge, la.sub(q, new))
        area = la.dot(normal, normal)
        inside = area > 1e-30
        for start, end in ((new, p), (p, q), (q, new)):
            inside &= la.dot(normal, la.cross(start, la.sub(end, start))) > 0
        on_plane = la.scale(normal, la.dot(normal, new) / maximum(area, 1e-30))
        point = la.choose(inside, on_plane, la.add(new, la.scale(edge, along)))
        found = [la.dot(point, point), *point, *p, *q]
        best = la.choose(found[0] < best[0], found, best) if best else found
    return best[1:4], new + best[4:]
