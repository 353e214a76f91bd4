"""Meshes and height fields: a bounding volume hierarchy (BVH) of their triangles, and rays through it.

A triangle is often smaller than a pixel, so neighbouring rays share little. Each ray therefore goes alone,
and the lanes hold a node's children, or a leaf's triangles.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cells, Counter, Index, in_lanes, loop, when, when_any
from footwork.physics.lanes.tracing.memory import Column, Indices
from footwork.physics.lanes.tracing.tracer import UNBOUNDED, Truth, current, maximum, minimum, where
from footwork.tasks.vision.casting import records
from footwork.tasks.vision.casting.primitives import box_span
from footwork.tasks.vision.casting.records import Groups, Record, each_lane, of_lane, whole
from footwork.tasks.vision.scenery import Kind, filled, record

CHILD = record(low=3, high=3, link=())
"""A node's child. `link` is a node's number, or minus that of a leaf, or 0 for none."""
TRIANGLE = record(corner=3, first=3, second=3)
SURFACE = record(normals=(3, 3), uv=(3, 2), uv_per_m=())
_STACK = 256
_OVERLAP = 1e-3
"""Triangles reach this far past their edges, so that rounding opens no cracks."""
_SMOOTH = 0.8
"""As in MuJoCo, a corner takes its face's normal unless the cosine between the two is above this."""


class Hierarchy(NamedTuple):
    """All of a model's meshes, as the kernel reads them. The first node and the first leaf are unused."""

    roots: np.ndarray
    """The top node of each geom."""
    nodes: np.ndarray
    leaves: np.ndarray
    surfaces: np.ndarray


def build(model: mujoco.MjModel, shapes: np.ndarray, width: int) -> Hierarchy:
    """Build the hierarchy of each mesh and height field among `shapes`, in its unit cube."""
    roots, built = np.zeros(model.ngeom + 1, np.float32), dict[tuple[int, int], int]()
    nodes, leaves, surfaces = (
        [records.grouped(np.zeros(1, CHILD), width)],
        [records.grouped(np.zeros(1, TRIANGLE), width)],
        [np.zeros(width, SURFACE)],
    )
    for shape in shapes[shapes["kind"] == Kind.MESH]:
        geom = int(shape["geom"])
        if (key := (model.geom_type[geom], model.geom_dataid[geom])) not in built:
            is_field = key[0] == int(mujoco.mjtGeom.mjGEOM_HFIELD)
            corners, surface = _height_field(model, key[1]) if is_field else _mesh(model, key[1])
            corners = ((corners - model.geom_aabb[geom, :3]) / shape["half_m"]).astype(np.float32)
            surface["normals"] *= shape["half_m"]
            order = _spatial_order(corners.mean(1), shape["half_m"], width)
            a, b, c = corners[order].swapaxes(0, 1)
            level = filled(
                CHILD, (len(a),), low=np.minimum(np.minimum(a, b), c), high=np.maximum(np.maximum(a, b), c)
            )
            level = _parents(level, width, sum(map(len, leaves)), -1)
            leaves.append(
                records.grouped(filled(TRIANGLE, (len(a),), corner=a, first=b - a, second=c - a), width)
            )
            surfaces += [surface.take(order), np.zeros(-len(a) % width, SURFACE)]
            while key not in built:
                first = sum(map(len, nodes))
                nodes.append(records.grouped(level, width))
                if len(level := _parents(level, width, first, 1)) == 1:
                    built[key] = first
        roots[geom] = built[key]
    return Hierarchy(roots, *map(np.concatenate, (nodes, leaves, surfaces)))


def _parents(boxes: np.ndarray, width: int, first: int, sign: int) -> np.ndarray:
    starts = np.arange(0, len(boxes), width)
    low, high = np.minimum.reduceat(boxes["low"], starts), np.maximum.reduceat(boxes["high"], starts)
    return filled(
        CHILD, starts.shape, low=low - 1e-5, high=high + 1e-5, link=sign * (first + starts // width)
    )


def _spatial_order(centres: np.ndarray, half_m: np.ndarray, width: int) -> np.ndarray:
    """An order in which each aligned run of a power of two is compact: split at medians, level by level."""
    count, places = len(centres), np.ascontiguousarray((centres * half_m).T)
    order, size = np.arange(count), 1 << (count - 1).bit_length()
    while size > width:
        starts, now = np.arange(0, count, size), places.take(order, 1)
        axis = (np.maximum.reduceat(now, starts, 1) - np.minimum.reduceat(now, starts, 1)).argmax(0)
        keys = np.full(len(starts) * size, np.inf, np.float32)
        keys[:count] = now[axis.repeat(size)[:count], np.arange(count)]
        moved = (keys.reshape(-1, size).argpartition(size // 2, 1) + starts[:, None]).ravel()
        order, size = order[moved[moved < count]], size // 2
    return order


def _flat(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The surfaces of triangles (T, 3, 3) with their own normals, and twice their areas."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1).clip(1e-20)
    return filled(SURFACE, areas.shape, normals=(normals / areas[:, None])[:, None]), areas


def _mesh(model: mujoco.MjModel, mesh: int) -> tuple[np.ndarray, np.ndarray]:
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    corners = model.mesh_vert[model.mesh_vertadr[mesh] + model.mesh_face[faces]]
    surface, areas = _flat(corners)
    normals = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
    is_smooth = np.einsum("tci,tci->tc", normals, surface["normals"]) > _SMOOTH
    surface["normals"] = np.where(is_smooth[..., None], normals, surface["normals"])
    if (first := model.mesh_texcoordadr[mesh]) >= 0:
        surface["uv"] = uv = model.mesh_texcoord[first + model.mesh_facetexcoord[faces]]
        surface["uv_per_m"] = np.sqrt(abs(np.linalg.det(uv[:, 1:] - uv[:, :1])) / areas)
    return corners, surface


def _height_field(model: mujoco.MjModel, field: int) -> tuple[np.ndarray, np.ndarray]:
    """Its top, and the four walls down to its base."""
    heights, (x_m, y_m, top_m, base_m) = model.hfield(field).data, model.hfield_size[field]
    x, y = np.meshgrid(np.linspace(-x_m, x_m, heights.shape[1]), np.linspace(-y_m, y_m, len(heights)))
    grid = np.pad(np.stack([x, y, heights * top_m], 2).astype(np.float32), [(1, 1), (1, 1), (0, 0)], "edge")
    grid[[0, -1], :, 2] = grid[:, [0, -1], 2] = -base_m
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    corners = np.stack([a, b, c, a, c, d], 2).reshape(-1, 3, 3)
    return corners, _flat(corners)[0]


class Meshes(NamedTuple):
    """A `Hierarchy` in traced code."""

    roots: records.Floats
    nodes: Groups
    leaves: Groups
    surfaces: records.Records

    def cast(
        self,
        shape: Record,
        origin: Vector,
        direction: Vector,
        near: float,
        hits: Vector,
        wanted: Truth,
        *,
        is_shadow: bool,
    ) -> Vector:
        """Return `hits`, which is t, a triangle and the place in it, with any nearer hits on this shape.

        A shadow's ray stops at any triangle. A camera's passes through those that face away from it.
        """
        found, inverse = Cells(hits), [1 / x for x in direction]
        enters, leaves = box_span(origin, inverse)
        for lane in each_lane(wanted & (maximum(enters, near) <= minimum(leaves, hits[0]))):
            ray = [[of_lane(x, lane) for x in vector] for vector in (origin, direction, inverse)]
            hit = Cells(of_lane(x, lane) for x in hits)
            self._walk(whole(self.roots.one(whole(shape.geom))), ray, near, hit, is_shadow)
            found.set(la.choose(records.only_lane(lane), hit.get(), found.get()))
        return found.get()

    def _walk(self, root: Index, ray: list[Vector], near: float, hit: Cells, is_shadow: bool) -> None:
        links, distances, size = Indices(_STACK), Column(_STACK), Counter(1)
        links[0], distances[0] = root, 0.0
        with loop(2**31) as (_, go_on_while):
            go_on_while(size.get())
            link, t = links[top := size.take(-1) - 1], hit.get()[0]
            with when_any(distances[top] < t):
                with when(link > 0):
                    children = self.nodes.group(link)
                    enters, leaves = box_span(ray[0], ray[2], children.low, children.high)
                    met = (maximum(enters, near) <= minimum(leaves, t)) & (abs(children.link) > 0)
                    is_first = enters <= records.smallest(where(met, enters, UNBOUNDED))
                    for chosen in (met,) if is_shadow else (met & ~is_first, met & is_first):
                        for lane in each_lane(chosen):
                            links[place := size.take()] = whole(self.nodes.member(link, lane).link)
                            distances[place] = of_lane(enters, lane)
                with when(link < 0):
                    t_met, u, v = _triangles(self.leaves.group(0 - link), ray, near, is_shadow)
                    with when_any(t_met < t):
                        lane = records.first_lane(t_met <= (nearest := records.smallest(t_met)))
                        number = in_lanes(lane - link * current.get().width)
                        hit.set([nearest, number, of_lane(u, lane), of_lane(v, lane)])
                        if is_shadow:
                            size.set(0)


def _triangles(leaf: Record, ray: list[Vector], near: float, is_two_sided: bool) -> Vector:
    """The test of Moeller and Trumbore: t, which is unbounded for a miss, and the place in the triangle."""
    (origin, direction, _), first, second = ray, leaf.first, leaf.second
    offset, across = la.sub(origin, leaf.corner), la.cross(direction, second)
    inverse, turned = 1 / (facing := la.dot(first, across)), la.cross(offset, first)
    u, v, t = (la.dot(*x) * inverse for x in ((offset, across), (direction, turned), (second, turned)))
    is_met = (u >= -_OVERLAP) & (v >= -_OVERLAP) & (u + v <= 1 + _OVERLAP) & (t > near)
    return [where(is_met & (is_two_sided or facing > 0), t, UNBOUNDED), u, v]
