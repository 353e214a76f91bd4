"""Where each body is and how it moves.

Positions and spatial vectors are in world axes, about the origin of their tree: a point that travels with its
root. That keeps float32 exact enough however far a robot has walked.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.tree import (
    BALL,
    FREE,
    HINGE,
    SLIDE,
    Tree,
    enabled,
    link_of,
    moves,
    on_mocap,
    tree_of,
)
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, UNTURNED, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cells, Index, Int, when
from footwork.physics.lanes.tracing.memory import Block, Column, Table, rolled
from footwork.physics.lanes.tracing.tracer import sincos


class _Move(NamedTuple):
    """From one frame to the next: a fixed offset, and then one joint or none."""

    parent: int
    body: int
    offset: Vector
    """To the joint's anchor, in the parent's frame."""
    quat: Vector
    tree: int
    parent_link: int
    is_hinge: bool = False
    is_slide: bool = False
    is_ball: bool = False
    carries_origin: bool = False
    at: int = 0
    dof: int = 0
    zero: float = 0.0
    anchor: Vector = ZERO
    axis: Vector = AXES[2]
    half_turned: Vector = UNTURNED
    """`quat` after half a turn about the axis."""


def fixed_place(model: mujoco.MjModel, body: int) -> tuple[Vector, Vector]:
    """Return a body's world position and quaternion, with all joints at their reference."""
    return _place_in(model, body, 0)


def _place_in(model: mujoco.MjModel, body: int, ancestor: int) -> tuple[Vector, Vector]:
    if body == ancestor:
        return ZERO, UNTURNED
    pos, quat = _place_in(model, model.body_parentid[body], ancestor)
    offset = la.apply(la.rotation_matrix(quat), model.body_pos[body].tolist())
    return la.add(pos, offset), la.quat_product(quat, model.body_quat[body].tolist())


class Pose:
    """Forward kinematics: the bodies' frames, the joints' motion axes and the links' velocities."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._frames = model, Table(model.nbody, 7)
        self.origins_w, self.axes = Table(model.ntree + 1, 3), Table(model.nv, 6)
        self.velocities = Table(model.nv + 1, 6)
        """Of each link."""
        self.drifts = Table(model.nv + 1, 6)
        """Each link's acceleration when no joint accelerates, less gravity."""
        self.tree = Tree(model, self.axes)
        gravity = model.opt.gravity.tolist() if enabled(model, "GRAVITY") else ZERO
        self._lift = ZERO + la.scale(gravity, -1)
        self.origins_w[model.ntree] = ZERO
        self.velocities[model.nv], self.drifts[model.nv] = ZERO + ZERO, self._lift
        fixed = [(body, *fixed_place(model, body)) for body in range(model.nbody) if not moves(model, body)]
        for body, pos, quat in rolled(fixed):
            self._frames[body] = pos + quat

    def place_mocap_bodies(self, block: Block) -> None:
        """Move the mocap bodies, and all that is fixed to them, to where a block's arrays have them."""
        model, roots = self._model, self._model.body_rootid
        bodies = [b for b in range(model.nbody) if on_mocap(model, b) and not moves(model, b)]
        rows = [(b, model.body_mocapid[roots[b]], *_place_in(model, b, roots[b])) for b in bodies]
        for body, mocap, pos, quat in rolled(rows):
            turn = la.unit_quat(block.read("mocap_quat", mocap))
            frame = Frame(block.read("mocap_pos", mocap), la.rotation_matrix(turn))
            self._frames[body] = frame.point(pos) + la.quat_product(turn, quat)

    def frame(self, body: Index) -> Frame:
        """Return a body's frame, about the origin of its tree."""
        if not isinstance(body, Int) and body == 0:
            return Frame(ZERO, AXES)
        # Working the matrix out again is quicker than fetching it from beyond the first cache.
        return Frame(self._frames[body][:3], la.rotation_matrix(self.quat(body)))

    def quat(self, body: Index) -> Vector:
        """Return a body's orientation in the world."""
        return self._frames[body][3:]

    def shift(self, tree: Index, other: Index) -> Vector:
        """Return the vector from the origin of the tree `other` to that of `tree`."""
        return la.sub(self.origins_w[tree], self.origins_w[other])

    def update(self, qpos: Column, qvel: Column) -> None:
        """Compute the kinematics for this state, as mj_kinematics and mj_comVel do."""
        model, free = self._model, self._model.jnt_type == FREE
        roots = model.dof_bodyid[model.dof_parentid < 0]
        rooted = roots[~free[model.body_jntadr[roots]]]
        origins_w = [ZERO if on_mocap(model, b) else fixed_place(model, b)[0] for b in rooted]
        for tree, origin_w in rolled([(tree_of(model, b), x) for b, x in zip(rooted, origins_w)]):
            self.origins_w[tree] = origin_w
        loose = zip(model.jnt_bodyid[free], model.jnt_qposadr[free], model.jnt_dofadr[free])
        for body, at, dof, tree in rolled([(*row, tree_of(model, row[0])) for row in loose]):
            self.origins_w[tree] = [qpos[at + i] for i in range(3)]
            quat = la.unit_quat([qpos[at + i] for i in range(3, 7)])
            mat = la.rotation_matrix(quat)
            self._frames[body] = ZERO + quat
            for i, axis in enumerate(AXES):
                self.axes[dof + i] = ZERO + axis
            sliding = ZERO + [qvel[dof + i] for i in range(3)]
            self._add_joint(dof + 3, [axis + ZERO for axis in la.transpose(mat)], qvel, sliding, self._lift)
        for move in rolled([move for body in range(model.nbody) for move in _moves(model, body)]):
            self._follow(move, qpos, qvel)

    def _follow(self, move: _Move, qpos: Column, qvel: Column) -> None:
        turn, travel = Cells(move.quat), qpos[move.at] - move.zero
        with when(move.is_hinge):
            sin, cos = sincos(travel * 0.5)
            turn.set(la.add(la.scale(move.quat, cos), la.scale(move.half_turned, sin)))
        with when(move.is_ball):
            turn.set(la.quat_product(move.quat, la.unit_quat([qpos[move.at + i] for i in range(4)])))
        anchor = self.frame(move.parent).point(move.offset)
        quat = la.quat_product(self.quat(move.parent), turn.get())
        mat = la.rotation_matrix(quat)
        pos, axis = la.sub(anchor, la.apply(mat, move.anchor)), la.apply(mat, move.axis)
        self._frames[move.body] = pos + quat

        def add_joint(axes: list[Vector]) -> None:
            parent = move.parent_link
            self._add_joint(move.dof, axes, qvel, self.velocities[parent], self.drifts[parent])

        with when(move.is_hinge):
            add_joint([axis + la.cross(anchor, axis)])
        with when(move.is_ball):
            add_joint([column + la.cross(anchor, column) for column in la.transpose(mat)])
        with when(move.is_slide):
            add_joint([ZERO + axis])
            with when(move.carries_origin):
                self.origins_w.add(move.tree, la.scale(axis, travel))
            with when(1 - move.carries_origin):
                self._frames[move.body] = la.add(pos, la.scale(axis, travel)) + quat

    def _add_joint(
        self, dof: Index, axes: list[Vector], qvel: Column, velocity: Vector, drift: Vector
    ) -> None:
        """Several axes are of one frame, so none of them carries another."""
        for i, axis in enumerate(axes):
            self.axes[dof + i] = axis
        added = la.apply(la.transpose(axes), [qvel[dof + i] for i in range(len(axes))])
        link = dof + len(axes) - 1
        self.drifts[link] = la.add(drift, la.cross_motion(velocity, added))
        self.velocities[link] = la.add(velocity, added)


def _moves(model: mujoco.MjModel, body: int) -> list[_Move]:
    joints = model.body_jntadr[body] + np.arange(model.body_jntnum[body])
    if not moves(model, body) or FREE in model.jnt_type[joints]:
        return []
    parent = int(model.body_parentid[body])
    pos = model.body_pos[body].tolist()
    quat = model.body_quat[body].tolist()
    link, tree = link_of(model, parent), tree_of(model, body)
    sliding_root = not moves(model, parent) and not on_mocap(model, parent)
    if sliding_root:
        parent, pos, quat = 0, ZERO, fixed_place(model, body)[1]
    found = []
    for joint in joints:
        kind, at, dof = model.jnt_type[joint], model.jnt_qposadr[joint], model.jnt_dofadr[joint]
        anchor, axis = model.jnt_pos[joint].tolist(), model.jnt_axis[joint].tolist()
        offset = la.add(pos, la.apply(la.rotation_matrix(quat), anchor))
        sliding_root &= bool(kind == SLIDE)
        kinds = (kind == HINGE, kind == SLIDE, kind == BALL, sliding_root)
        turning = (model.qpos0[at], anchor, axis, la.quat_product(quat, [0.0, *axis]))
        found.append(_Move(parent, body, offset, quat, tree, link, *kinds, at, dof, *turning))
        parent, pos, quat, link = body, ZERO, UNTURNED, dof + (2 if kind == BALL else 0)
    return found or [_Move(parent, body, pos, quat, tree, link)]
