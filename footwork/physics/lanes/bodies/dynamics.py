"""The links' inertias, and the joint forces of gravity, motion, the air and outside pushes."""

import math

import mujoco

from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import Node, link_of, moves
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cells, when
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.tables import Column, Table
from footwork.physics.lanes.tracing.tracer import Scalar, maximum, sqrt, where

Inertia = Vector
"""xx, yy, zz, xy, xz and yz about the tree's origin, then mass times centre of mass, then mass."""


class Links:
    def __init__(self, model: mujoco.MjModel, parameters: Parameters, pose: Pose) -> None:
        self._model, self._parameters, self._pose = model, parameters, pose
        self.inertias, self._wrenches = Table(model.nv, 10), Table(model.nv, 6)
        for table in (self.inertias, self._wrenches):
            table.clear()  # no body hangs on the first axes of a joint with several

    def update(self) -> None:
        """Each link's inertia, and the spatial force on it beyond what keeps its joints from accelerating."""
        model, parameters, pose = self._model, self._parameters, self._pose
        bodies = [b for b in range(model.nbody) if moves(model, b)]
        rows = [(b, link_of(model, b), model.body_weldid[b] != b, model.body_iquat[b]) for b in bodies]
        for body, link, welded, principal_quat in rolled(rows):
            com, velocity = pose.frame(body).point(parameters.body_com[body]), pose.velocities[link]
            principal = Frame(com, la.rotation_matrix(la.quat_product(pose.quat(body), principal_quat)))
            mass, moments = parameters.body_mass[body], parameters.body_inertia[body]
            inertia, outside = _inertia(principal, mass, moments), parameters.external_wrench[body]
            if model.opt.density or model.opt.viscosity:
                outside = la.add(outside, _drag(model, principal, mass, moments, velocity))
            turning = la.cross_force(velocity, momentum(inertia, velocity))
            needed = la.add(momentum(inertia, pose.drifts[link]), turning)
            total = Cells(inertia + la.sub(la.add(la.force_at(com, outside[:3]), outside[3:] + ZERO), needed))
            with when(welded):
                total.add(self.inertias[link] + self._wrenches[link])
            self.inertias[link], self._wrenches[link] = total.get()[:10], total.get()[10:]

    def add_forces(self, force: Column) -> None:
        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                wrench = la.add(wrench, self._wrenches[node.dof])
            force[node.dof] += la.dot(node.axis, wrench)
            return wrench

        self._pose.tree.inward(6, visit)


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
