"""From the acceleration to the next state, by Euler or implicitfast."""

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes import sparse
from footwork.physics.lanes.algebra import Matrix, Vector
from footwork.physics.lanes.dynamics import Inertia, momentum
from footwork.physics.lanes.parameters import enabled
from footwork.physics.lanes.tracer import sincos


def is_implicit(model: mujoco.MjModel) -> bool:
    return bool(model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST)


def implicit_damping(model: mujoco.MjModel, joints: Vector, actuators: Vector) -> Vector:
    if is_implicit(model):
        return la.add(joints, actuators)
    return joints if enabled(model, "EULERDAMP") else [0.0] * model.nv


def next_velocity(
    model: mujoco.MjModel,
    pose: kin.Kinematics,
    inertias: list[Inertia],
    mass: sparse.Symmetric,
    damping: Vector,
    force: Vector,
    qvel: Vector,
) -> Vector:
    h = model.opt.timestep
    damped = sparse.plus_diagonal(mass, la.scale(damping, h))
    acceleration = sparse.Factors(damped).solve(force)
    for joint in (model.jnt_type == kin.FREE).nonzero()[0] if is_implicit(model) else ():
        first, body = model.jnt_dofadr[joint], model.jnt_bodyid[joint]
        if first + 5 not in model.dof_parentid:  # MuJoCo makes a lone body's gyroscopic force implicit too
            dofs = slice(first, first + 6)
            inertia = kin.subtree_sums(model, inertias)[body]
            change = _gyroscopic_derivative(inertia, pose.axes[dofs], qvel[dofs])
            matrix = [
                [damped[first + max(i, j), first + min(i, j)] + h * change[i][j] for j in range(6)]
                for i in range(6)
            ]
            acceleration[dofs] = _solve_dense(matrix, force[dofs])
    return la.add(qvel, la.scale(acceleration, h))


def next_position(model: mujoco.MjModel, qpos: Vector, qvel: Vector) -> Vector:
    h, moved = model.opt.timestep, []
    for kind, at, dof in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr):
        if kind == kin.FREE:
            axis, speed = la.unit(qvel[dof + 3 : dof + 6], kin.AXES[0])
            sin, cos = sincos(speed * (h / 2))
            moved += la.add(qpos[at : at + 3], la.scale(qvel[dof : dof + 3], h))
            moved += la.quat_product(la.unit_quat(qpos[at + 3 : at + 7]), [cos, *la.scale(axis, sin)])
        else:
            moved.append(qpos[at] + h * qvel[dof])
    return moved


def _gyroscopic_derivative(inertia: Inertia, axes: list[Vector], qvel: Vector) -> Matrix:
    """Of a free body's bias force, which is quadratic in its spin and does not depend on its speed."""
    spin = la.apply(la.transpose(axes[3:]), qvel[3:])
    changes = (
        la.add(la.cross_force(axis, momentum(inertia, spin)), la.cross_force(spin, momentum(inertia, axis)))
        for axis in axes[3:]
    )
    return la.transpose([[0.0] * 6] * 3 + [la.apply(axes, change) for change in changes])


def _solve_dense(matrix: Matrix, b: Vector) -> Vector:
    """Gauss-Jordan. The matrix is near a positive definite one, so it needs no pivoting."""
    rows = [[*row, x] for row, x in zip(matrix, b)]
    for k in range(len(rows)):
        pivot = la.scale(rows[k], 1 / rows[k][k])
        rows = [pivot if i == k else la.sub(row, la.scale(pivot, row[k])) for i, row in enumerate(rows)]
    return [row[-1] for row in rows]
