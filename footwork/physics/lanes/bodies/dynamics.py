"""Rigid-body dynamics: spatial inertias, bias forces, the articulated-body algorithm, and inverse weights."""

import math

import mujoco
import numpy as np

from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import (
    BALL,
    BODY_WEIGHT,
    COORDINATE_WEIGHT,
    FREE,
    TURNING_WEIGHT,
    Node,
    Parameters,
    Tree,
    enabled,
    link_of,
    moves,
)
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, each, when
from footwork.physics.lanes.tracing.memory import Block, Column, Sums, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, maximum, sqrt, where

Inertia = Vector
"""xx, yy, zz, xy, xz and yz about the tree's origin, then mass times centre of mass, then mass."""


class Links:
    """The links' spatial inertias, and their wrenches from gravity, motion, fluid drag and pushes."""

    def __init__(self, model: mujoco.MjModel, parameters: Parameters, pose: Pose) -> None:
        self._model, self._parameters, self._pose = model, parameters, pose
        self.inertias, self._wrenches = Table(model.nv, 10), Table(model.nv, 6)
        for table in (self.inertias, self._wrenches):
            table.clear()  # no body hangs on the first axes of a joint with several

    def update(self) -> None:
        """Compute each link's inertia, and its applied wrench less its bias wrench."""
        model, parameters, pose = self._model, self._parameters, self._pose
        bodies = [b for b in range(model.nbody) if moves(model, b)]
        rows = [(b, link_of(model, b), model.body_weldid[b] != b, model.body_iquat[b]) for b in bodies]
        for body, link, welded, principal_quat in rolled(rows):
            com, velocity = pose.frame(body).point(parameters.body_com[body]), pose.velocities[link]
            principal = Frame(com, la.rotation_matrix(la.quat_product(pose.quat(body), principal_quat)))
            mass, moments = parameters.body_mass[body], parameters.body_inertia[body]
            inertia, outside = spatial_inertia(principal, mass, moments), parameters.external_wrench[body]
            if model.opt.density or model.opt.viscosity:
                outside = la.add(outside, _drag(model, principal, mass, moments, velocity))
            turning = la.cross_force(velocity, momentum(inertia, velocity))
            needed = la.add(momentum(inertia, pose.drifts[link]), turning)
            total = Cells(inertia + la.sub(la.add(la.force_at(com, outside[:3]), outside[3:] + ZERO), needed))
            with when(welded):
                total.add(self.inertias[link] + self._wrenches[link])
            self.inertias[link], self._wrenches[link] = total.get()[:10], total.get()[10:]

    def add_forces(self, force: Column) -> None:
        """Add the links' wrenches to the joint forces: the backward pass of recursive Newton-Euler."""
        self._pose.tree.add_forces(self._wrenches, force)

    def gravity_compensation(self) -> Column | None:
        """Return the joint forces that hold up the bodies with `gravcomp`, unless there are none."""
        model, parameters, pose = self._model, self._parameters, self._pose
        bodies = [b for b in np.flatnonzero(model.body_gravcomp).tolist() if moves(model, b)]
        if not bodies or not enabled(model, "GRAVITY"):
            return None
        wrenches, force = Table(model.nv, 6), Column(model.nv)
        wrenches.clear()
        force.clear()
        rows = [(b, link_of(model, b), -model.body_gravcomp[b] * model.opt.gravity) for b in bodies]
        for body, link, lift in rolled(rows):
            com = pose.frame(body).point(parameters.body_com[body])
            wrenches.add(link, la.force_at(com, la.scale(lift, parameters.body_mass[body])))
        pose.tree.add_forces(wrenches, force)
        return force


def momentum(inertia: Inertia, motion: Vector) -> Vector:
    """Multiply a spatial inertia by a spatial motion."""
    return la.packed_times(packed(inertia), motion)


def packed(inertia: Inertia) -> Vector:
    """Expand a spatial inertia to a packed symmetric 6 by 6 matrix."""
    xx, yy, zz, xy, xz, yz, x, y, z, mass = inertia
    return [xx, xy, yy, xz, yz, zz, 0.0, z, -y, mass, -z, 0.0, x, 0.0, mass, y, -x, 0.0, 0.0, 0.0, mass]


def spatial_inertia(principal: Frame, mass: Scalar, moments: Vector) -> Inertia:
    """Return a body's inertia about the origin of the coordinates that its principal frame is given in."""
    com, mat = principal
    moment, weighted = la.scale(com, mass), [[x * m for x, m in zip(row, moments)] for row in mat]
    others = ((1, 2), (0, 2), (0, 1))
    diagonal = [la.dot(weighted[i], mat[i]) + sum(moment[k] * com[k] for k in others[i]) for i in range(3)]
    off = [la.dot(weighted[i], mat[j]) - moment[i] * com[j] for i, j in ((0, 1), (0, 2), (1, 2))]
    return [*diagonal, *off, *moment, mass]


def _drag(model: mujoco.MjModel, principal: Frame, mass: Scalar, moments: Vector, velocity: Vector) -> Vector:
    """The force and torque of a fluid on the box that has this inertia."""
    density, viscosity = model.opt.density, model.opt.viscosity
    spin = principal.local_direction(velocity[:3])
    airspeed_w = la.sub(la.point_velocity(velocity, principal.pos), model.opt.wind.tolist())
    speed = principal.local_direction(airspeed_w)
    sides = [sqrt(maximum(sum(moments) - 2 * own, 1e-15) * 6 / maximum(mass, 1e-15)) for own in moments]
    diameter, force, torque = sum(sides) / 3, [], []
    for i, (a, b) in enumerate(((sides[1], sides[2]), (sides[2], sides[0]), (sides[0], sides[1]))):
        force.append(-speed[i] * (3 * math.pi * viscosity * diameter + 0.5 * density * a * b * abs(speed[i])))
        churning = density / 64 * sides[i] * (a * a * a * a + b * b * b * b) * abs(spin[i])
        torque.append(-spin[i] * (math.pi * viscosity * diameter * diameter * diameter + churning))
    return [where(mass < 1e-15, 0.0, x) for v in (force, torque) for x in la.apply(principal.mat, v)]


class Articulated:
    """Featherstone's articulated-body algorithm: mass-matrix products and solves in linear time.

    A contact with the world stiffens its link as more inertia would. So this also solves Newton's equations,
    as long as no constraint joins two things that both move.
    """

    def __init__(self, tree: Tree, inertias: Table) -> None:
        self.tree, self._inertias = tree, inertias
        self.gains = Table(tree.nv, 6)
        """By how much each joint gives way as its parent accelerates."""
        self.inverse_pivots = Column(tree.nv)

    def plus_own(self, node: Node, inertia: Vector, stiffening: Sums | None) -> Vector:
        """Add a link's own inertia, and its contacts' stiffness, to the inertia that it carries."""
        if not node.is_link:
            return inertia
        inertia = la.add(inertia, packed(self._inertias[node.dof]))
        return stiffening.plus(node.dof, inertia) if stiffening else inertia

    def solve(
        self,
        diagonal: Column,
        b: Column,
        x: Column,
        stiffening: Sums | None = None,
        motions: Table | None = None,
    ) -> None:
        """Solve (M + diagonal) x = b, with M the links' mass matrix. `motions` gets each link's motion."""

        def eliminate(node: Node, carried: Vector) -> Vector:
            inertia, wrench = self.plus_own(node, carried[:21], stiffening), carried[21:]
            force = la.packed_times(inertia, node.axis)
            pivot = la.paired_dot(node.axis, force) + diagonal[node.dof]
            self.inverse_pivots[node.dof] = inverse = 1 / pivot
            self.gains[node.dof] = gain = la.scale(force, inverse)
            x[node.dof] = free = (b[node.dof] - la.paired_dot(node.axis, wrench)) * inverse
            inertia = [own - force[i] * gain[j] for own, (i, j) in zip(inertia, la.LOWER_6)]
            return inertia + la.add(wrench, la.scale(force, free))

        def substitute(node: Node, motion: Vector) -> Vector:
            x[node.dof] = rate = x[node.dof] - la.paired_dot(self.gains[node.dof], motion)
            return _moved(node, motion, rate, motions)

        self.tree.inward(27, eliminate)
        self.tree.outward(6, substitute)

    def spread(self, x: Column, motions: Table) -> None:
        """Compute each link's spatial motion for the joint motion x."""
        self.tree.outward(6, lambda node, motion: _moved(node, motion, x[node.dof], motions))

    def times(self, armature: Column, x: Column, motions: Table, product: Column) -> None:
        """Multiply the mass matrix by x, given the links' motions for x."""

        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                wrench = la.add(wrench, momentum(self._inertias[node.dof], motions[node.dof]))
            product[node.dof] = la.dot(node.axis, wrench) + armature[node.dof] * x[node.dof]
            return wrench

        self.tree.inward(6, visit)


def _moved(node: Node, motion: Vector, rate: Scalar, motions: Table | None) -> Vector:
    motion = la.add(motion, la.scale(node.axis, rate))
    if motions and node.is_link:
        motions[node.dof] = motion
    return motion


def has_welds(model: mujoco.MjModel) -> bool:
    """Return whether any equality is a weld, which alone needs the bodies' inverse weights in turning."""
    return bool((model.eq_type == mujoco.mjtEq.mjEQ_WELD).any())


def write_inverse_weights(model: mujoco.MjModel, block: Block) -> None:
    """Compute the inverse weights of bodies, joints and tendons at qpos0, as mj_setConst does."""
    parameters, pose, qpos, zeros = Parameters(block), Pose(model), Column(model.nq), Column(model.nv)
    for at, value in rolled(list(enumerate(model.qpos0))):
        qpos[at] = value
    zeros.clear()
    pose.update(qpos, zeros)
    links = Links(model, parameters, pose)
    links.update()
    articulated, weights = Articulated(pose.tree, links.inertias), parameters.coordinate_weight
    articulated.solve(parameters.armature, zeros, Column(model.nv))
    mobilities = _mobilities(articulated, weights)

    for body, link in rolled([(b, link_of(model, b)) for b in range(model.nbody) if moves(model, b)]):
        forces = [la.force_at(pose.frame(body).point(parameters.body_com[body]), axis) for axis in AXES]
        mean = sum(la.dot(f, la.packed_times(mobilities[link], f)) for f in forces) / 3
        block.write(BODY_WEIGHT, body, [mean])
        if has_welds(model):
            mean = sum(la.packed_times(mobilities[link], axis + ZERO)[i] for i, axis in enumerate(AXES)) / 3
            block.write(TURNING_WEIGHT, body, [mean])
    free, ball = (model.jnt_dofadr[model.jnt_type == kind] for kind in (FREE, BALL))
    for first in rolled([*free, *(free + 3), *ball]):
        mean = sum(weights[first + i] for i in range(3)) / 3
        weights[first] = weights[first + 1] = weights[first + 2] = mean
    # MuJoCo's shortcut for a body that only slides along its axes.
    sliders = [(b, dof) for dof, b in enumerate(model.dof_bodyid) if model.body_simple[b] == 2]
    for body, dof in rolled(sliders):
        offset, shortcut = parameters.body_com[body], 1 / parameters.body_mass[body]
        moved = la.dot(offset, offset) > 1e-12  # then its compiler would not have taken it
        block.write(BODY_WEIGHT, body, [where(moved, block.read(BODY_WEIGHT, body)[0], shortcut)])
        weights[dof] = where(moved, weights[dof], shortcut)
    _weigh_tendons(model, pose, articulated, parameters.armature, weights)
    block.put_back(COORDINATE_WEIGHT, weights)


def _mobilities(articulated: Articulated, weights: Column) -> Table:
    """Each link's acceleration for a spatial force on it, packed. `weights` gets that of each joint."""
    mobilities = Table(articulated.tree.nv, 21)

    def visit(node: Node, above: Vector) -> Vector:
        axis, gain = node.axis, articulated.gains[node.dof]
        passed_up = la.packed_times(above, gain)
        weights[node.dof] = weight = la.dot(gain, passed_up) + articulated.inverse_pivots[node.dof]
        half = la.sub(la.scale(axis, 0.5 * weight), passed_up)
        own = [x + axis[i] * half[j] + half[i] * axis[j] for x, (i, j) in zip(above, la.LOWER_6)]
        mobilities[node.dof] = own
        return own

    articulated.tree.outward(21, visit)
    return mobilities


def _weigh_tendons(
    model: mujoco.MjModel, pose: Pose, articulated: Articulated, armature: Column, weights: Column
) -> None:
    terms, force, acceleration = coordinates.Jacobian(model, pose), Column(model.nv), Column(model.nv)
    terms.measure(Column(model.nq + model.ntendon), Column(model.nv + model.ntendon))
    for tendon in rolled([coordinates.of_tendon(model, i) for i in range(model.ntendon)]):
        force.clear()
        for i in each(tendon.stop_term, tendon.first_term):
            force[terms[i].dof] += terms[i].share
        articulated.solve(armature, force, acceleration)
        weight = Cell(0.0)
        for dof in each(model.nv):
            weight.add(force[dof] * acceleration[dof])
        weights[tendon.index] = weight.get()
