"""The links' inertias, and the joint forces of gravity, motion, the air and outside pushes."""

import math

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes.algebra import ZERO, Frame, Vector
from footwork.physics.lanes.kinematics import Pose
from footwork.physics.lanes.listing import rolled
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.lanes.tables import Column, Table
from footwork.physics.lanes.tracer import Scalar, maximum, sqrt, where
from footwork.physics.lanes.tree import Node, link_of, moves

Inertia = Vector
"""xx, yy, zz, xy, xz and yz about the tree's origin, then mass times centre of mass, then mass."""


class Links:
    def __init__(self, model: mujoco.MjModel, parameters: Parameters, pose: Pose) -> None:
        self._model, self._parameters, self._pose = model, parameters, pose
        self.inertias, self._outside = Table(model.nv, 10), Table(model.nv, 6)

    def update(self) -> None:
        model, parameters, pose = self._model, self._parameters, self._pose
        self.inertias.clear()
        self._outside.clear()
        bodies = [(b, link_of(model, b), model.body_iquat[b]) for b in range(model.nbody) if moves(model, b)]
        for body, link, principal_quat in rolled(bodies):
            com = pose.frame(body).point(parameters.body_com[body])
            principal = Frame(com, la.rotation_matrix(la.quat_product(pose.quat(body), principal_quat)))
            mass, moments = parameters.body_mass[body], parameters.body_inertia[body]
            self.inertias.add(link, _inertia(principal, mass, moments))
            wrench = parameters.external_wrench[body]
            if model.opt.density or model.opt.viscosity:
                wrench = la.add(wrench, _drag(model, principal, mass, moments, pose.velocities[link]))
            self._outside.add(link, la.add(la.force_at(com, wrench[:3]), wrench[3:] + ZERO))

    def add_forces(self, force: Column) -> None:
        """Recursive Newton-Euler, with no joint accelerating."""
        pose, is_link = self._pose, {link_of(self._model, body) for body in range(self._model.nbody)}
        # A ball joint leaves the motions of its first two axes unwritten, and zero times those must be zero.
        for dof in rolled([dof for dof in range(self._model.nv) if dof not in is_link]):
            pose.velocities.clear_row(dof)
            pose.drifts.clear_row(dof)

        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                inertia, velocity = self.inertias[node.dof], pose.velocities[node.dof]
                turning = la.cross_force(velocity, momentum(inertia, velocity))
                needed = la.add(momentum(inertia, pose.drifts[node.dof]), turning)
                wrench = la.add(wrench, la.sub(self._outside[node.dof], needed))
            force[node.dof] += la.dot(node.axis, wrench)
            return wrench

        pose.tree.inward(6, visit)


def momentum(inertia: Inertia, motion: Vector) -> Vector:
    return la.packed_times(packed(inertia), motion)


def packed(inertia: Inertia) -> Vector:
    """As a symmetric 6 by 6 matrix."""
    xx, yy, zz, xy, xz, yz, x, y, z, mass = inertia
    return [xx, xy, yy, xz, yz, zz, 0.0, z, -y, mass, -z, 0.0, x, 0.0, mass, y, -x, 0.0, 0.0, 0.0, mass]


def _inertia(principal: Frame, mass: Scalar, moments: Vector) -> Inertia:
    com, mat = principal
    moment, weighted = la.scale(com, mass), [[x * m for x, m in zip(row, moments)] for row in mat]
    diagonal = [
        la.dot(weighted[i], mat[i]) + sum(moment[k] * com[k] for k in range(3) if k != i) for i in range(3)
    ]
    off = [la.dot(weighted[i], mat[j]) - moment[i] * com[j] for i, j in ((0, 1), (0, 2), (1, 2))]
    return [*diagonal, *off, *moment, mass]


def _drag(model: mujoco.MjModel, principal: Frame, mass: Scalar, moments: Vector, velocity: Vector) -> Vector:
    """The force and torque of a fluid on the box that has this inertia."""
    density, viscosity = model.opt.density, model.opt.viscosity
    spin = principal.local_direction(velocity[:3])
    speed = principal.local_direction(
        la.sub(la.point_velocity(velocity, principal.pos), model.opt.wind.tolist())
    )
    sides = [sqrt(maximum(sum(moments) - 2 * own, 1e-15) * 6 / maximum(mass, 1e-15)) for own in moments]
    diameter, force, torque = sum(sides) / 3, [], []
    for i, (a, b) in enumerate(((sides[1], sides[2]), (sides[2], sides[0]), (sides[0], sides[1]))):
        force.append(-speed[i] * (3 * math.pi * viscosity * diameter + 0.5 * density * a * b * abs(speed[i])))
        churning = density / 64 * sides[i] * (a * a * a * a + b * b * b * b) * abs(spin[i])
        torque.append(-spin[i] * (math.pi * viscosity * diameter * diameter * diameter + churning))
    return [where(mass < 1e-15, 0.0, x) for v in (force, torque) for x in la.apply(principal.mat, v)]
