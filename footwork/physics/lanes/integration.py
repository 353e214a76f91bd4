"""From the acceleration to the next state, by Euler, implicitfast or RK4.

In the first two, damping D is implicit: the acceleration a becomes a - (M + hD)^-1 hD a.
"""

from collections.abc import Callable

import mujoco
import numpy as np

from footwork.physics import fields
from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.dynamics import Articulated, Inertia, momentum
from footwork.physics.lanes.bodies.tree import BALL, FREE, Parameters, chain, enabled
from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, Matrix, Vector
from footwork.physics.lanes.tracing.control import Cell, Index, each, when_any
from footwork.physics.lanes.tracing.memory import Column, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, sincos, where

# Before 4.0, MuJoCo still damped the pairs of such a tendon's joints that are on one branch.
BRANCHED_TENDONS_ARE_EXPLICIT = int(mujoco.__version__.split(".")[0]) >= 4
_STIFF = 20.0
"""hD over M."""
_RK4_STAGES = [(0, 1 / 6, 0.5, 0.0), (1, 1 / 3, 0.5, 0.0), (2, 1 / 3, 1.0, 0.0), (3, 1 / 6, 0.0, 1.0)]
"""Each stage's weight in the mean rates, and how much of its own rates and of those gives the next state."""


def is_implicit(model: mujoco.MjModel) -> bool:
    """Return whether the model's integrator is implicitfast."""
    return bool(model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST)


def is_runge_kutta(model: mujoco.MjModel) -> bool:
    """Return whether the model's integrator is RK4."""
    return bool(model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4)


def is_stiffly_damped(model: mujoco.MjModel) -> bool:
    """Return whether implicit damping takes so much off an acceleration that float32 loses the rest."""
    damping, on_joint = model.dof_damping.copy(), model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    kd = fields.nominal_parameters(model)[fields.Parameter.KD] * model.actuator_gear[:, 0] ** 2
    np.add.at(damping, model.jnt_dofadr[model.actuator_trnid[on_joint, 0]], kd[on_joint] * is_implicit(model))
    return bool((model.opt.timestep * damping * model.dof_invweight0 > _STIFF).any())


def runge_kutta(
    model: mujoco.MjModel,
    qpos: Column,
    remainder: Column,
    qvel: Column,
    accelerate: Callable[[Index], Column],
) -> None:
    """Advance `qvel` and `qpos` by one time step in place, as mj_RungeKutta does.

    `accelerate` is given the stage's number, and returns `qacc` for the state that is then in them.
    """
    first_qpos, first_remainder, first_qvel = copy_of(qpos), copy_of(remainder), copy_of(qvel)
    mean_qvel, mean_qacc, velocity = (Column(model.nv) for _ in range(3))
    mean_qvel.clear()
    mean_qacc.clear()
    for stage, weight, of_stage, of_mean in rolled(_RK4_STAGES):
        qacc = accelerate(stage)
        for dof in each(model.nv):
            mean_qvel[dof] += weight * qvel[dof]
            mean_qacc[dof] += weight * qacc[dof]
            velocity[dof] = of_stage * qvel[dof] + of_mean * mean_qvel[dof]
            acceleration = of_stage * qacc[dof] + of_mean * mean_qacc[dof]
            qvel[dof] = first_qvel[dof] + model.opt.timestep * acceleration
        copy_of(first_qpos, into=qpos)
        copy_of(first_remainder, into=remainder)
        _next_position(model, qpos, remainder, velocity)


def copy_of(column: Column, into: Column | None = None) -> Column:
    """Copy a scratch column, to a new one by default."""
    into = into or Column(column.rows)
    for i in each(column.rows):
        into[i] = column[i]
    return into


class Integrator:
    """The Euler and implicitfast integrators."""

    def __init__(
        self, model: mujoco.MjModel, parameters: Parameters, articulated: Articulated, inertias: Table
    ) -> None:
        self._model, self._parameters = model, parameters
        self._articulated, self._inertias = articulated, inertias
        self._diagonal, self._resisted, self._correction = (Column(model.nv) for _ in range(3))

    def advance(
        self,
        qpos: Column,
        qvel: Column,
        qacc: Column,
        actuator_damping: Column,
        remainder: Column | None = None,
        force: Column | None = None,
    ) -> None:
        """Advance `qvel` and `qpos` by one time step, in place.

        Given the `force` M a, the new acceleration is solved for as a whole, as `is_stiffly_damped` needs.
        """
        model, h, implicit = self._model, self._model.opt.timestep, is_implicit(self._model)
        total = Cell(0.0)
        for dof in each(model.nv):
            joint = self._parameters.damping[dof] * (implicit or enabled(model, "EULERDAMP"))
            damping = h * (joint + actuator_damping[dof] * implicit)
            self._diagonal[dof] = self._parameters.armature[dof] + damping
            self._resisted[dof] = damping * qacc[dof]
            self._correction[dof] = 0.0
            total.add(abs(damping))
        lone = [dof for dof in model.jnt_dofadr[model.jnt_type == FREE] if dof + 5 not in model.dof_parentid]
        lone = lone if implicit else []
        if implicit and (terms := _damped_tendon_terms(model)):
            self._damp_with_tendons(terms, qacc, actuator_damping)
        elif force:
            whole = Column(model.nv)
            self._articulated.solve(self._diagonal, force, whole)
            for first in rolled(lone):
                for i in range(6):
                    whole[first + i] = qacc[first + i]
            qacc = whole
        else:
            with when_any(total.get() > 0):
                self._articulated.solve(self._diagonal, self._resisted, self._correction)
        for first in rolled(lone):
            self._spin_implicitly(first, qvel, qacc)
        for dof in each(model.nv):
            qvel[dof] += h * (qacc[dof] - self._correction[dof])
        _next_position(model, qpos, remainder, qvel)

    def _damp_with_tendons(
        self, terms: list[tuple[int, float, int, int, float]], qacc: Column, actuators: Column
    ) -> None:
        system = CoupledSystem(self._model, self._articulated)
        system.assemble(self._diagonal)
        for tendon, own, i, j, shares in rolled(terms):
            damping = self._model.opt.timestep * shares * (own + actuators[tendon])
            system.add(i, j, damping)
            self._resisted[i] += damping * qacc[j]
        system.solve(self._resisted, self._correction)

    def _spin_implicitly(self, first: Index, qvel: Column, qacc: Column) -> None:
        """MuJoCo also makes the gyroscopic force implicit, for a free body that carries no joints."""
        dofs, inertia = [first + i for i in range(6)], self._inertias[first + 5]
        axes = [self._articulated.tree.free_node(first, i).axis for i in range(6)]
        change = _gyroscopic_derivative(inertia, axes, [qvel[dof] for dof in dofs])
        change = [la.scale(row, self._model.opt.timestep) for row in change]
        matrix = [la.add(la.apply(axes, momentum(inertia, axis)), row) for axis, row in zip(axes, change)]
        for i, dof in enumerate(dofs):
            matrix[i][i] += self._diagonal[dof]
        damping = [self._resisted[dof] for dof in dofs]
        resisted = la.add(damping, la.apply(change, [qacc[dof] for dof in dofs]))
        for dof, x in zip(dofs, _solve_dense(matrix, resisted)):
            self._correction[dof] = x


def _damped_tendon_terms(model: mujoco.MjModel) -> list[tuple[int, float, int, int, float]]:
    """Each tendon's place and damping, with two of its joints and the product of their shares."""
    driven = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON, 0]
    terms, found = coordinates.terms(model), []
    for i in np.union1d(np.flatnonzero(model.tendon_damping), driven).tolist():
        if coordinates.is_spatial(model, i):  # one with damping is refused
            continue
        tendon = coordinates.of_tendon(model, i)
        own = terms[tendon.first_term : tendon.stop_term]
        pairs = [(a.dof, b.dof, a.share * b.share) for a in own for b in own]
        pairs = [(a, b, shares) for a, b, shares in pairs if min(a, b) in chain(model, max(a, b))]
        if len(pairs) < len(own) ** 2 and BRANCHED_TENDONS_ARE_EXPLICIT:
            continue
        # For a body that it compiled as simple, MuJoCo's matrix has only a diagonal.
        pairs = [(a, b, shares) for a, b, shares in pairs if a == b or not model.dof_simplenum[max(a, b)]]
        found += [(tendon.index, float(model.tendon_damping[i]), *pair) for pair in pairs]
    return found


def _next_position(model: mujoco.MjModel, qpos: Column, remainder: Column | None, qvel: Column) -> None:
    h, straight, turning = model.opt.timestep, [], []
    for kind, at, dof in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr):
        count = {FREE: 3, BALL: 0}.get(kind, 1)
        straight += [(at + i, dof + i) for i in range(count)]
        turning += [(at + count, dof + count)] if count != 1 else []
    unbounded = fields.unbounded_positions(model) if remainder else []
    for at, dof in rolled([row for row in straight if row[0] not in unbounded]):
        qpos[at] += h * qvel[dof]
    for i, (at, dof) in rolled(list(enumerate(row for row in straight if row[0] in unbounded))):
        assert remainder  # of Kahan's compensated sum
        before, speed = qpos[at], qvel[dof] + remainder[i] / h
        qpos[at] = after = before + h * speed
        remainder[i] = where(abs(after) < fields.FAR, 0.0, h * speed - (after - before))
    for at, dof in rolled(turning):
        axis, speed = la.unit([qvel[dof + i] for i in range(3)], AXES[0])
        sin, cos = sincos(speed * (h / 2))
        quat = la.quat_product(la.unit_quat([qpos[at + i] for i in range(4)]), [cos, *la.scale(axis, sin)])
        for i, x in enumerate(quat):
            qpos[at + i] = x


def _gyroscopic_derivative(inertia: Inertia, axes: list[Vector], qvel: Vector) -> Matrix:
    """Of a free body's bias force, which is quadratic in its spin and does not depend on its speed."""
    spin = la.apply(la.transpose(axes[3:]), qvel[3:])
    changes = (
        la.add(la.cross_force(axis, momentum(inertia, spin)), la.cross_force(spin, momentum(inertia, axis)))
        for axis in axes[3:]
    )
    return la.transpose([[0.0] * 6] * 3 + [la.apply(axes, change) for change in changes])


def _solve_dense(matrix: Matrix, b: Vector) -> list[Scalar]:
    """Gauss-Jordan. The matrix is near a positive definite one, so it needs no pivoting."""
    rows = [[*row, x] for row, x in zip(matrix, b)]
    for k in range(len(rows)):
        pivot = la.scale(rows[k], 1 / rows[k][k])
        rows = [pivot if i == k else la.sub(row, la.scale(pivot, row[k])) for i, row in enumerate(rows)]
    return [row[-1] for row in rows]
