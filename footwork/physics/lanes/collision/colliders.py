"""Finds where the pairs of geoms touch. A pair that is far apart in the whole block costs one distance."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import mujoco
from llvmlite import ir

from footwork.physics.fields import Parameter
from footwork.physics.ground import HeightField
from footwork.physics.lanes.bodies.kinematics import Pose, fixed_place
from footwork.physics.lanes.bodies.tree import enabled, moves, on_mocap, tree_of
from footwork.physics.lanes.collision import (
    boxes,
    handover,
    height_field,
    manifolds,
    meshes,
    primitives,
    rims,
    separation,
)
from footwork.physics.lanes.collision.pairs import Entry, Pair, Schedule
from footwork.physics.lanes.collision.polytopes import Polytope, Polytopes
from footwork.physics.lanes.collision.primitives import Geom, Report, Touches
from footwork.physics.lanes.collision.separation import Shape, Supports
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Frame, Matrix, Vector
from footwork.physics.lanes.tracing.control import Cell, Index, when, when_any
from footwork.physics.lanes.tracing.memory import Block, Column, Listing, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, sqrt, where

Collider = Callable[[Geom, Geom, Report], None]
COLLIDERS: dict[tuple[str, str], tuple[Collider, int]] = {
    ("plane", "sphere"): (primitives.plane_sphere, 1),
    ("plane", "capsule"): (primitives.plane_capsule, 2),
    ("plane", "ellipsoid"): (primitives.plane_ellipsoid, 1),
    ("plane", "cylinder"): (primitives.plane_cylinder, 4),
    ("plane", "box"): (primitives.plane_box, 4),
    ("sphere", "sphere"): (primitives.sphere_sphere, 1),
    ("sphere", "capsule"): (primitives.sphere_capsule, 1),
    ("sphere", "cylinder"): (primitives.sphere_cylinder, 1),
    ("sphere", "box"): (boxes.sphere_box, 1),
    ("capsule", "capsule"): (primitives.capsule_capsule, 2),
    ("capsule", "cylinder"): (primitives.capsule_cylinder, 2),
    ("capsule", "box"): (boxes.capsule_box, 2),
    ("box", "box"): (boxes.box_box, 8),
}
"""Each with the most contacts that it reports."""
_CONVEX = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
KINDS = (
    *((ground, x) for ground in ("plane", "hfield") for x in _CONVEX),
    *combinations_with_replacement(_CONVEX, 2),
)

MOST_VERTICES, MOST_VERTEX_PAIRS = 200, 500
"""Of a hull that a primitive meets on lanes, and of two hulls. Beyond these, MuJoCo's collider is quicker."""
FEW_VERTICES = 32
"""Up to this many in a pair, the narrow phase is about as quick as a search for a separating plane."""
SEPARATING_NORMALS = "separating_normals"

_EXTENTS = {
    mujoco.mjtGeom.mjGEOM_SPHERE: (1.0, [0.0, 0.0, 0.0]),
    mujoco.mjtGeom.mjGEOM_CAPSULE: (1.0, [0.0, 1.0, 0.0]),
    mujoco.mjtGeom.mjGEOM_CYLINDER: (0.0, [1.0, 1.0, 0.0]),
}
"""A bounding radius is this much of the first size, plus the length of these sizes; by default, of all."""


def is_convex(pair: Pair) -> bool:
    """Return whether a pair is of two convex solids that have no collider of their own."""
    return pair.kinds not in COLLIDERS and pair.kinds[0] in _CONVEX


def is_handed_over(model: mujoco.MjModel, pair: Pair) -> bool:
    """Return whether MuJoCo finds a pair's contacts, in the environments where lanes cannot rule them out."""
    if not is_convex(pair):
        return pair.kinds[0] == "hfield" and not height_field.is_sampled(pair)
    first, second = pair.kinds
    if second != "mesh" or first in ("ellipsoid", "cylinder") or not enabled(model, "NATIVECCD"):
        return True
    if meshes.is_before(manifolds.FIRST_MUJOCO):
        return True
    # A margin rounds the corners. Of two faces' single contact, MuJoCo's search decides the place.
    if first in ("box", "mesh") and (pair.margin or pair.gap or not enabled(model, "MULTICCD")):
        return True
    sizes = _hull_sizes(model, pair)
    return (
        max(sizes) > MOST_VERTICES or math.prod(sizes) > MOST_VERTEX_PAIRS or not _has_polygons(model, pair)
    )


def _meshes_of(model: mujoco.MjModel, pair: Pair) -> list[int]:
    return [int(model.geom_dataid[geom]) for geom, kind in zip(pair.geoms, pair.kinds) if kind == "mesh"]


def _hull_sizes(model: mujoco.MjModel, pair: Pair) -> list[int]:
    return [meshes.hull_size(model, mesh) for mesh in _meshes_of(model, pair)]


def _has_polygons(model: mujoco.MjModel, pair: Pair) -> bool:
    return bool((model.mesh_polynum[_meshes_of(model, pair)] > 3).all())


def most_contacts(model: mujoco.MjModel, pair: Pair, field: HeightField | None) -> int:
    """Return the largest number of contacts that a pair can have."""
    if is_convex(pair) or is_handed_over(model, pair):
        return int(mujoco.mj_maxContact(model, *pair.geoms, int(pair.margin + pair.gap > 0)))
    if field and pair.kinds in height_field.KINDS:
        row = height_field.sampling(field, model, pair.geoms[1])
        return rims.most_contacts(row) if pair.kinds == height_field.CYLINDERS else 2 * row.spheres
    if pair.kinds == ("capsule", "cylinder") and not enabled(model, "MULTICCD"):
        return 1
    return meshes.MOST_CONTACTS if pair.kinds == meshes.KINDS else COLLIDERS[pair.kinds][1]


class _Mount(NamedTuple):
    """Where a geom is on its body. One that never moves is on the world's."""

    slot: int
    body: int
    tree: int
    pos: Vector
    mat: Matrix


class _Meeting(NamedTuple):
    entry: int
    first: _Mount
    second: _Mount
    home_tree: int
    margin: float
    most: float
    pool: int


class _ConvexMeeting(NamedTuple):
    meeting: _Meeting
    solids: list[separation.Solid]
    hulls: tuple[Polytope, Polytope]
    is_searched: bool
    """Whether to look for a separating plane first."""
    is_handed_over: bool
    request: handover.Request


class Colliders:
    """Collision detection for all pairs: a bounding-sphere test, then the narrow phase."""

    def __init__(
        self,
        model: mujoco.MjModel,
        schedule: Schedule,
        pose: Pose,
        block: Block,
        surface: height_field.Surface | None,
        shared: ir.Value | None = None,
    ) -> None:
        """`shared` is needed if any pair is handed over."""
        self._block, self._shared = block, shared
        self._model, self._schedule, self._pose, self._surface = model, schedule, pose, surface
        self._field = surface.field if surface else None
        geoms = sorted({geom for entry in schedule.entries for geom in entry.pair.geoms})
        self._mounts = {geom: _mount(model, geom, slot) for slot, geom in enumerate(geoms)}
        self._centers = Table(len(geoms), 3)
        self._sizes = Table(len(geoms), 3)
        self._radii = Column(len(geoms))
        self._pools = _pools(schedule)
        capacity = sum(most_contacts(model, x.pair, self._field) for x in schedule.entries)
        self.touches = Touches(capacity, pooled=any(pool != i for i, pool in enumerate(self._pools)))
        extents = [_extent(model, geom) for geom in geoms]
        for slot, geom, (fixed, rounded, sides) in rolled(list(zip(range(len(geoms)), geoms, extents))):
            self._sizes[slot] = size = block.read(Parameter.GEOM_SIZE, geom)
            self._radii[slot] = fixed + rounded * size[0] + sqrt(la.dot(sides, [x * x for x in size]))
        self._cores = Table(len(geoms), 3)
        solid = sorted(
            {geom for x in schedule.entries if _needs_core(model, x.pair) for geom in x.pair.geoms}
        )
        for slot, offset, scaled in rolled(
            [(self._mounts[g].slot, *separation.core_of(model, g)) for g in solid]
        ):
            self._cores[slot] = la.add(offset, la.apply(scaled, self._sizes[slot]))

    def find(self) -> None:
        """Fill `touches`, with positions about the origin of each pair's home tree."""
        self.touches.clear()
        for mount in rolled(list(self._mounts.values())):
            self._centers[mount.slot] = self._pose.frame(mount.body).point(mount.pos)
        groups: dict[tuple[str, ...], list[int]] = {}
        kinds: tuple[str, ...]
        for i, (pair, _, _) in enumerate(self._schedule.entries):
            kinds = (
                ("convex",)
                if is_convex(pair)
                else ("ground",)
                if is_handed_over(self._model, pair)
                else pair.kinds
            )
            groups.setdefault(kinds, []).append(i)
        for kinds, members in groups.items():
            if kinds == ("convex",):
                self._convex(members)
            elif kinds == ("ground",):
                self._on_field_by_mujoco(members)
            elif kinds in height_field.KINDS:
                self._on_field(members, kinds == height_field.CYLINDERS)
            elif kinds == meshes.KINDS:
                self._meshes_on_planes(members)
            else:
                first, second = kinds
                for meeting in rolled([self._meeting(i) for i in members]):
                    self._between((first, second), meeting, COLLIDERS[first, second][0])

    def _near(self, a: Index, b: Index, trees: tuple[Index, Index], margin: Scalar) -> Truth:
        """Whether the bounding spheres in two slots overlap."""
        apart = la.add(la.sub(self._centers[b], self._centers[a]), self._pose.shift(trees[1], trees[0]))
        reach = self._radii[b] + margin + self._radii[a]
        return la.dot(apart, apart) < reach * reach

    def _between(self, kinds: tuple[str, str], meeting: _Meeting, collide: Collider) -> None:
        a, b = meeting.first, meeting.second
        if kinds[0] == "plane":
            apart = la.add(
                la.sub(self._centers[b.slot], self._centers[a.slot]), self._pose.shift(b.tree, a.tree)
            )
            near = la.dot(self._geom(a, a.tree).axis, apart) < self._radii[b.slot] + meeting.margin
        else:
            near = self._near(a.slot, b.slot, (a.tree, b.tree), meeting.margin)
        with when_any(near):
            pool = meeting.pool if kinds == meshes.KINDS else None
            report = self.touches.open(meeting.entry, meeting.margin, meeting.most, pool)
            collide(self._geom(a, meeting.home_tree), self._geom(b, meeting.home_tree), report)

    def _convex(self, entries: list[int]) -> None:
        """Bounding spheres and boxes, a separating plane, and then the narrow phase here or in MuJoCo."""
        model, pairs = self._model, [self._schedule.entries[i].pair for i in entries]
        handed = [is_handed_over(model, pair) for pair in pairs]
        supports = Supports(model, (geom for pair in pairs for geom in pair.geoms))
        small = [mesh for pair, away in zip(pairs, handed) if not away for mesh in _meshes_of(model, pair)]
        polytopes = Polytopes(model, small) if small else None

        def describe(entry: int, pair: Pair, away: bool) -> _ConvexMeeting:
            hulls = (
                [polytopes.of_mesh[mesh] for mesh in _meshes_of(model, pair)]
                if polytopes and not away
                else []
            )
            searched = away or sum(_hull_sizes(model, pair)) > FEW_VERTICES
            first, second = ([Polytope()] * 2 + hulls)[-2:]
            solids = [supports.solids[geom] for geom in pair.geoms]
            return _ConvexMeeting(
                self._meeting(entry),
                solids,
                (first, second),
                searched,
                away,
                handover.Request.of(model, pair),
            )

        rows = list(map(describe, entries, pairs, handed))
        details = Listing(rows)
        # The first test reads a table of its own, which is small enough to stay in the cache.
        brief = [
            (i, x.first.slot, x.second.slot, (x.first.tree, x.second.tree), x.margin)
            for i, x in enumerate(row.meeting for row in rows)
        ]
        for i, *spheres in rolled(list[tuple[Any, ...]](brief)):
            with when_any(self._near(*spheres)):
                meeting, solids, hulls, is_searched, is_handed, request = details[i]
                mounts = meeting.first, meeting.second
                a, b = (self._geom(mount, meeting.home_tree) for mount in mounts)
                b_in_a = Frame(
                    a.frame.local_point(b.frame.pos), la.matmul(la.transpose(a.frame.mat), b.frame.mat)
                )
                first, second = (
                    Shape(solid, solid.rounded * geom.size[0], self._cores[mount.slot])
                    for solid, geom, mount in zip(solids, (a, b), mounts)
                )
                near = Cell(where(separation.boxes_meet(first, second, b_in_a, meeting.margin), 1.0, 0.0))
                with when(is_searched), when_any(near.get() > 0):
                    guess = self._block.read(SEPARATING_NORMALS, i)
                    close, normal = supports.may_touch(
                        first, second, b_in_a, meeting.margin, near.get() > 0, guess
                    )
                    self._block.write(SEPARATING_NORMALS, i, normal)
                    near.set(where(close, 1.0, 0.0))
                with when_any(wanted := near.get() > 0):
                    report = self.touches.open(meeting.entry, meeting.margin, meeting.most, meeting.pool)
                    if any(handed):
                        with when(is_handed):
                            handover.collide(self._shared, request, a, b, wanted, report)
                    if polytopes:
                        with when(1 - is_handed):
                            polytopes.collide(first, hulls, (a.frame, b_in_a), wanted, report)

    def _on_field_by_mujoco(self, entries: list[int]) -> None:
        assert self._surface
        model, pairs = self._model, [self._schedule.entries[i].pair for i in entries]
        solids = Supports(model, (pair.geoms[1] for pair in pairs)).solids
        rows = [
            (self._meeting(i), solids[x.geoms[1]], handover.Request.of(model, x))
            for i, x in zip(entries, pairs)
        ]
        for meeting, solid, request in rolled(rows):
            ground, geom = (self._geom(mount, meeting.home_tree) for mount in (meeting.first, meeting.second))
            x_w, y_w, z_w = la.add(self._pose.origins_w[meeting.home_tree], geom.frame.pos)
            up, core = geom.frame.mat[2], self._cores[meeting.second.slot]
            lowest_w = (
                z_w + la.dot(up, solid.middle) - la.dot(map(abs, up), core) - solid.rounded * geom.size[0]
            )
            near = (lowest_w - meeting.margin < self._surface.ceiling(x_w, y_w)) & (abs(x_w) + abs(y_w) < 1e6)
            with when_any(near):
                report = self.touches.open(meeting.entry, meeting.margin, meeting.most)
                handover.collide(self._shared, request, ground, geom, near, report)

    def _meshes_on_planes(self, entries: list[int]) -> None:
        ids = self._model.geom_dataid[[self._schedule.entries[i].pair.geoms[1] for i in entries]].tolist()
        hulls = meshes.Hulls(self._model, ids)
        for meeting, hull in rolled([(self._meeting(i), hulls.of_mesh[m]) for i, m in zip(entries, ids)]):
            self._between(meshes.KINDS, meeting, partial(hulls.on_plane, hull))

    def _on_field(self, entries: list[int], are_cylinders: bool) -> None:
        assert self._surface
        geoms = (self._schedule.entries[i].pair.geoms[1] for i in entries)
        samplings = [height_field.sampling(self._surface.field, self._model, geom) for geom in geoms]
        for meeting, sampling in rolled(list(zip(map(self._meeting, entries), samplings))):
            geom = self._geom(meeting.second, meeting.home_tree)
            origin_w = self._pose.origins_w[meeting.home_tree]
            report = self.touches.open(meeting.entry, 0.0, meeting.most)
            collide = partial(rims.collide, self._surface) if are_cylinders else self._surface.collide
            collide(origin_w, geom.frame, sampling, report)

    def _meeting(self, i: int) -> _Meeting:
        pair, bundle, _ = self._schedule.entries[i]
        a, b = (self._mounts[geom] for geom in pair.geoms)
        most = float(most_contacts(self._model, pair, self._field))
        return _Meeting(i, a, b, self._schedule.bundles[bundle].home_tree, pair.margin, most, self._pools[i])

    def _geom(self, mount: _Mount, about_tree: int) -> Geom:
        pos = la.add(self._pose.shift(mount.tree, about_tree), self._centers[mount.slot])
        mat = la.matmul(self._pose.frame(mount.body).mat, mount.mat)
        return Geom(Frame(pos, mat), self._sizes[mount.slot])


def _pools(schedule: Schedule) -> list[int]:
    """For each entry, the first of the run that shares slots with it: like parts of the same two bodies."""

    def likeness(entry: Entry) -> tuple[object, ...]:
        pair = entry.pair
        friction = pair.friction[2:] if pair.sliding_from else pair.friction
        return entry.bundle, entry.home_is_second, pair.bodies, pair.condim, pair.softness, friction

    pools: list[int] = []
    for i, entry in enumerate(schedule.entries):
        shares = i and (is_convex(entry.pair) or entry.pair.kinds == meshes.KINDS)
        pools.append(pools[-1] if shares and likeness(entry) == likeness(schedule.entries[i - 1]) else i)
    return pools


def _needs_core(model: mujoco.MjModel, pair: Pair) -> bool:
    return is_convex(pair) or is_handed_over(model, pair)


def _extent(model: mujoco.MjModel, geom: int) -> tuple[float, float, Vector]:
    """A bounding radius as a fixed part, and what the sizes add. A mesh's sizes do not shape it."""
    kind = mujoco.mjtGeom(model.geom_type[geom])
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        return meshes.radius(model, model.geom_dataid[geom]), 0.0, la.ZERO
    return 0.0, *_EXTENTS.get(kind, (0.0, [1.0] * 3))


def _mount(model: mujoco.MjModel, geom: int, slot: int) -> _Mount:
    body = int(model.geom_bodyid[geom])
    pos, mat = model.geom_pos[geom].tolist(), la.rotation_matrix(model.geom_quat[geom].tolist())
    if moves(model, body) or on_mocap(model, body):
        return _Mount(slot, body, tree_of(model, body), pos, mat)
    pos_w, quat_w = fixed_place(model, body)
    frame = Frame(pos_w, la.rotation_matrix(quat_w))
    return _Mount(slot, 0, model.ntree, frame.point(pos), la.matmul(frame.mat, mat))
