"""The mass matrix and the forces that need no solver."""

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.kinematics import Kinematics
from footwork.physics.lanes.parameters import Parameters, enabled
from footwork.physics.lanes.sparse import Factors, Symmetric, plus_diagonal
from footwork.physics.lanes.tracer import where

Inertia = Vector
"""xx, yy, zz, xy, xz and yz about the tree's origin, then mass times centre of mass, then mass."""


def body_inertias(model: mujoco.MjModel, parameters: Parameters, pose: Kinematics) -> list[Inertia]:
    inertias = []
    for body, frame in enumerate(pose.frames):
        principal = frame.child(parameters.body_com[body], model.body_iquat[body].tolist())
        com, mass = principal.pos, parameters.body_mass[body]
        moment = la.scale(com, mass)
        weighted = [[x * m for x, m in zip(row, parameters.body_inertia[body])] for row in principal.mat]
        diagonal = [
            la.dot(weighted[i], principal.mat[i]) + sum(moment[k] * com[k] for k in range(3) if k != i)
            for i in range(3)
        ]
        off = [
            la.dot(weighted[i], principal.mat[j]) - moment[i] * com[j] for i, j in ((0, 1), (0, 2), (1, 2))
        ]
        inertias.append([*diagonal, *off, *moment, mass])
    return inertias


def momentum(inertia: Inertia, motion: Vector) -> Vector:
    xx, yy, zz, xy, xz, yz, *moment, mass = inertia
    turn, slide = motion[:3], motion[3:]
    angular = la.add(la.apply([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]], turn), la.cross(moment, slide))
    return angular + la.sub(la.scale(slide, mass), la.cross(moment, turn))


def mass_matrix(
    model: mujoco.MjModel, parameters: Parameters, pose: Kinematics, inertias: list[Inertia]
) -> Symmetric:
    """The composite rigid body algorithm."""
    composite = kin.subtree_sums(model, inertias)
    matrix: Symmetric = {}
    for i, axis in enumerate(pose.axes):
        force = momentum(composite[model.dof_bodyid[i]], axis)
        matrix |= {(i, j): la.dot(pose.axes[j], force) for j in kin.chain(model, i)}
    return plus_diagonal(matrix, parameters.armature)


def bias_wrenches(
    model: mujoco.MjModel, pose: Kinematics, inertias: list[Inertia], qvel: Vector
) -> tuple[list[Vector], list[Vector]]:
    """Recursive Newton-Euler: each body's velocity, and the force that keeps joint accelerations at zero."""
    gravity = model.opt.gravity.tolist() if enabled(model, "GRAVITY") else kin.ZERO
    velocities, accelerations = [kin.ZERO + kin.ZERO], [kin.ZERO + la.scale(gravity, -1)]
    for body in range(1, model.nbody):
        parent = model.body_parentid[body]
        velocity, acceleration = velocities[parent], accelerations[parent]
        dofs = list(kin.dofs_of(model, body))
        free = len(dofs) == 6 and model.jnt_type[model.body_jntadr[body]] == kin.FREE
        # A free joint's three turns are about axes of one frame, so none of them carries another.
        for group in [dofs[:3], dofs[3:]] if free else [[dof] for dof in dofs]:
            added = la.apply(la.transpose([pose.axes[dof] for dof in group]), [qvel[dof] for dof in group])
            acceleration = la.add(acceleration, la.cross_motion(velocity, added))
            velocity = la.add(velocity, added)
        velocities.append(velocity)
        accelerations.append(acceleration)
    return velocities, [
        la.add(momentum(inertia, acceleration), la.cross_force(velocity, momentum(inertia, velocity)))
        for inertia, velocity, acceleration in zip(inertias, velocities, accelerations)
    ]


def external_wrenches(parameters: Parameters, pose: Kinematics) -> list[Vector]:
    return [
        la.add(la.force_at(frame.point(com), wrench[:3]), wrench[3:] + kin.ZERO)
        for frame, com, wrench in zip(pose.frames, parameters.body_com, parameters.external_wrench)
    ]


def passive_force(model: mujoco.MjModel, parameters: Parameters, qpos: Vector, qvel: Vector) -> Vector:
    force = [-damping * speed for damping, speed in zip(parameters.damping, qvel)]
    for at, dof, stiffness in zip(model.jnt_qposadr, model.jnt_dofadr, model.jnt_stiffness.tolist()):
        force[dof] -= stiffness * (qpos[at] - float(model.qpos_spring[at]))
    return force


def inverse_weights(model: mujoco.MjModel, parameters: Parameters) -> tuple[Vector, Vector]:
    """How easily each body and each degree of freedom accelerates at qpos0, as in mj_setConst."""
    pose = kin.forward_kinematics(model, model.qpos0.tolist())
    factors = Factors(mass_matrix(model, parameters, pose, body_inertias(model, parameters, pose)))
    bodies: Vector = []
    for body, frame in enumerate(pose.frames):
        com, above = frame.point(parameters.body_com[body]), kin.chain(model, kin.last_dof(model, body))
        jacobian = [
            la.point_velocity(axis, com) if i in above else kin.ZERO for i, axis in enumerate(pose.axes)
        ]
        bodies.append(sum(factors.inverse_form(row) for row in la.transpose(jacobian)) / 3)
    dofs = [factors.inverse_form([float(i == k) for i in range(model.nv)]) for k in range(model.nv)]
    for first in model.jnt_dofadr[model.jnt_type == kin.FREE]:
        for three in (slice(first, first + 3), slice(first + 3, first + 6)):
            dofs[three] = [sum(dofs[three]) / 3] * 3
    for body in range(1, model.nbody):
        if model.body_simple[body] == 2:  # MuJoCo's shortcut for a body that only slides along its axes
            offset, shortcut = parameters.body_com[body], 1 / parameters.body_mass[body]
            moved = la.dot(offset, offset) > 1e-12  # then its compiler would not have taken it
            bodies[body] = where(moved, bodies[body], shortcut)
            for dof in kin.dofs_of(model, body):
                dofs[dof] = where(moved, dofs[dof], shortcut)
    return bodies, dofs
