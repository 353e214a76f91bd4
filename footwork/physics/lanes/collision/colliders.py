"""Finds where the pairs of geoms touch. A pair that is far apart in the whole block costs one distance."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

import mujoco

from footwork.physics.fields import Parameter
from footwork.physics.ground import HeightField
from footwork.physics.lanes.bodies.kinematics import Pose, fixed_place
from footwork.physics.lanes.bodies.tree import enabled, moves, on_mocap, tree_of
from footwork.physics.lanes.collision import boxes, height_field, meshes, primitives
from footwork.physics.lanes.collision.pairs import Pair, Schedule
from footwork.physics.lanes.collision.primitives import Geom, Report, Touches
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Frame, Matrix, Vector
from footwork.physics.lanes.tracing.control import when_any
from footwork.physics.lanes.tracing.memory import Block, Column, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, sqrt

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
KINDS = (*COLLIDERS, meshes.KINDS, *height_field.KINDS)

_EXTENTS = {
    mujoco.mjtGeom.mjGEOM_SPHERE: (1.0, [0.0, 0.0, 0.0]),
    mujoco.mjtGeom.mjGEOM_CAPSULE: (1.0, [0.0, 1.0, 0.0]),
    mujoco.mjtGeom.mjGEOM_CYLINDER: (0.0, [1.0, 1.0, 0.0]),
}
"""A bounding radius is this much of the first size, plus the length of these sizes; by default, of all."""


def most_contacts(model: mujoco.MjModel, pair: Pair, field: HeightField | None) -> int:
    """Return the largest number of contacts that a pair can have."""
    if field and pair.kinds in height_field.KINDS:
        return 2 * height_field.sampling(field, model, pair.geoms[1]).spheres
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


class Colliders:
    """Collision detection for all pairs: a bounding-sphere test, then the narrow phase."""

    def __init__(
        self,
        model: mujoco.MjModel,
        schedule: Schedule,
        pose: Pose,
        block: Block,
        surface: height_field.Surface | None,
    ) -> None:
        self._model, self._schedule, self._pose, self._surface = model, schedule, pose, surface
        self._field = surface.field if surface else None
        geoms = sorted({geom for entry in schedule.entries for geom in entry.pair.geoms})
        self._mounts = {geom: _mount(model, geom, slot) for slot, geom in enumerate(geoms)}
        self._centers = Table(len(geoms), 3)
        self._sizes = Table(len(geoms), 3)
        self._radii = Column(len(geoms))
        self.touches = Touches(sum(most_contacts(model, x.pair, self._field) for x in schedule.entries))
        extents = [_extent(model, geom) for geom in geoms]
        for slot, geom, (fixed, rounded, sides) in rolled(list(zip(range(len(geoms)), geoms, extents))):
            self._sizes[slot] = size = block.read(Parameter.GEOM_SIZE, geom)
            self._radii[slot] = fixed + rounded * size[0] + sqrt(la.dot(sides, [x * x for x in size]))

    def find(self) -> None:
        """Fill `touches`, with positions about the origin of each pair's home tree."""
        self.touches.count.set(0)
        for mount in rolled(list(self._mounts.values())):
            self._centers[mount.slot] = self._pose.frame(mount.body).point(mount.pos)
        entries = self._schedule.entries
        for kinds, members in groupby(range(len(entries)), lambda i: entries[i].pair.kinds):
            if kinds in height_field.KINDS:
                self._on_field(list(members))
            elif kinds == meshes.KINDS:
                self._meshes_on_planes(list(members))
            else:
                for meeting in rolled([self._meeting(i) for i in members]):
                    self._between(kinds, meeting, COLLIDERS[kinds][0])

    def _between(self, kinds: tuple[str, str], meeting: _Meeting, collide: Collider) -> None:
        a, b = meeting.first, meeting.second
        apart = la.add(la.sub(self._centers[b.slot], self._centers[a.slot]), self._pose.shift(b.tree, a.tree))
        reach: Scalar = self._radii[b.slot] + meeting.margin
        if kinds[0] == "plane":
            near = la.dot(self._geom(a, a.tree).axis, apart) < reach
        else:
            reach += self._radii[a.slot]
            near = la.dot(apart, apart) < reach * reach
        with when_any(near):
            report = self.touches.open(meeting.entry, meeting.margin, meeting.most)
            collide(self._geom(a, meeting.home_tree), self._geom(b, meeting.home_tree), report)

    def _meshes_on_planes(self, entries: list[int]) -> None:
        ids = self._model.geom_dataid[[self._schedule.entries[i].pair.geoms[1] for i in entries]].tolist()
        hulls = meshes.Hulls(self._model, ids)
        for meeting, hull in rolled([(self._meeting(i), hulls.of_mesh[m]) for i, m in zip(entries, ids)]):
            self._between(meshes.KINDS, meeting, partial(hulls.on_plane, hull))

    def _on_field(self, entries: list[int]) -> None:
        assert self._surface
        geoms = (self._schedule.entries[i].pair.geoms[1] for i in entries)
        samplings = [height_field.sampling(self._surface.field, self._model, geom) for geom in geoms]
        for meeting, sampling in rolled(list(zip(map(self._meeting, entries), samplings))):
            geom = self._geom(meeting.second, meeting.home_tree)
            origin_w = self._pose.origins_w[meeting.home_tree]
            report = self.touches.open(meeting.entry, 0.0, meeting.most)
            self._surface.collide(origin_w, geom.frame, sampling, report)

    def _meeting(self, i: int) -> _Meeting:
        pair, bundle, _ = self._schedule.entries[i]
        a, b = (self._mounts[geom] for geom in pair.geoms)
        most = float(most_contacts(self._model, pair, self._field))
        return _Meeting(i, a, b, self._schedule.bundles[bundle].home_tree, pair.margin, most)

    def _geom(self, mount: _Mount, about_tree: int) -> Geom:
        pos = la.add(self._pose.shift(mount.tree, about_tree), self._centers[mount.slot])
        mat = la.matmul(self._pose.frame(mount.body).mat, mount.mat)
        return Geom(Frame(pos, mat), self._sizes[mount.slot])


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
