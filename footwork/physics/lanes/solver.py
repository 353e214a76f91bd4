"""Newton's method on MuJoCo's primal problem: the acceleration that is nearest to the unconstrained one, in
the mass matrix's norm, given the constraints' soft costs.

A block iterates until its slowest lane is done. Lanes that are done take steps of zero, so none depends on
its neighbours.
"""

from collections.abc import Callable

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.articulated import Articulated, Stiffening
from footwork.physics.lanes.contacts import Contacts
from footwork.physics.lanes.control import Cell, Cells, each, loop, when_any
from footwork.physics.lanes.coupled import CoupledSystem
from footwork.physics.lanes.joint_rows import JointRows
from footwork.physics.lanes.rows import pull_and_curvature
from footwork.physics.lanes.tables import Column, Table
from footwork.physics.lanes.tracer import Scalar, Truth, where
from footwork.physics.lanes.tree import Node

MIN_ITERATIONS = 20
SEARCH_ITERATIONS = 12
SEARCH_TOLERANCE = 0.2
"""The line search ends when the slope has fallen to this share of what it was."""
ROUNDING = 2e-7
"""A gradient this small beside the forces that it is the sum of is float32's noise."""


class Solver:
    def __init__(
        self,
        model: mujoco.MjModel,
        articulated: Articulated,
        armature: Column,
        joints: JointRows,
        contacts: Contacts | None,
    ) -> None:
        self._model, self._articulated, self._armature = model, articulated, armature
        self._friction, self._rows, self._contacts = joints.friction, joints.rows, contacts
        self._lists = [joints.rows, *filter(None, [contacts])]
        self.qacc, self.constraint_force = Column(model.nv), Column(model.nv)
        """The second is what the constraints must supply for the first."""
        self._residual, self._diagonal, self._direction, self._force_rate = (
            Column(model.nv) for _ in range(4)
        )
        self._wrenches, self._motions, self._grounded = (
            Table(model.nv, 6),
            Table(model.nv, 6),
            Stiffening(model.nv),
        )

    def solve(self, smooth_force: Column) -> None:
        """On legged robots a start from rest beats a warm one."""
        model, unfinished = self._model, Cell(1.0)
        tolerance = model.opt.tolerance * model.stat.meaninertia * model.nv
        for dof in each(model.nv):
            self.qacc[dof], self.constraint_force[dof] = 0.0, -smooth_force[dof]
            self._wrenches.clear_row(dof)
        with loop(max(model.opt.iterations, MIN_ITERATIONS)) as (_, go_on_while):
            coupled = self._find_residual()
            residual, force = self._dots((self._residual, self._residual), (self.constraint_force,) * 2)
            active = (unfinished.get() > 0) & (residual > tolerance**2 + ROUNDING**2 * force)
            go_on_while(active)
            self._find_direction(active, coupled)
            descent, slope, bend = self._dots(
                *((self._direction, x) for x in (self._residual, self.constraint_force, self._force_rate))
            )
            step = _line_search(lambda step: self._derivatives_along(step, slope, bend), descent, active)
            self._move(step)
            improving = step * descent * 0.5 > tolerance
            unfinished.set(where(improving, 1.0, 0.0))
            go_on_while(improving)

    def _find_residual(self) -> Truth:
        """What the constraints supply beyond what they must. Returns the lanes in which rows join joints."""
        if self._contacts:
            self._contacts.push(self._wrenches)

        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                wrench = la.add(wrench, self._wrenches[node.dof])
            error, stiffness, loss = self._friction[node.dof]
            pull, curvature = pull_and_curvature(error + self.qacc[node.dof], stiffness, -loss, loss)
            self._residual[node.dof] = la.dot(node.axis, wrench) - pull - self.constraint_force[node.dof]
            self._diagonal[node.dof] = self._armature[node.dof] + curvature
            return wrench

        self._articulated.tree.inward(6, visit)
        return self._rows.push(self._residual, self._diagonal)

    def _find_direction(self, active: Truth, coupled: Truth) -> None:
        articulated, direction = self._articulated, self._direction
        self._grounded.clear()
        if self._contacts:
            coupled = coupled | self._contacts.stiffen(self._grounded)
        if coupled is False:
            articulated.solve(self._diagonal, self._residual, direction, self._grounded, self._motions)
        else:
            # Each lane goes by its own contacts, so that its neighbours never change its last bits.
            with when_any(active & ~coupled):
                articulated.solve(self._diagonal, self._residual, direction, self._grounded)
            with when_any(active & coupled):
                system = CoupledSystem(self._model, articulated)
                system.assemble(self._diagonal, self._grounded)
                for constraints in self._lists:
                    constraints.couple(system)
                system.solve(self._residual, direction, active & coupled)
            for dof in each(self._model.nv):
                direction[dof] = where(active, direction[dof], 0.0)
            articulated.spread(direction, self._motions)
        articulated.times(self._armature, direction, self._motions, self._force_rate)
        self._rows.aim(direction)
        if self._contacts:
            self._contacts.aim(self._motions)

    def _derivatives_along(self, step: Scalar, slope: Scalar, bend: Scalar) -> Vector:
        total = Cells([slope + step * bend, bend])
        for dof in each(self._model.nv):
            (error, stiffness, loss), rate = self._friction[dof], self._direction[dof]
            pull, curvature = pull_and_curvature(error + self.qacc[dof] + step * rate, stiffness, -loss, loss)
            total.add([pull * rate, curvature * rate * rate])
        for constraints in self._lists:
            total.add(constraints.derivatives_along(step))
        return total.get()

    def _move(self, step: Scalar) -> None:
        for dof in each(self._model.nv):
            self.qacc[dof] += step * self._direction[dof]
            self.constraint_force[dof] += step * self._force_rate[dof]
        for constraints in self._lists:
            constraints.move(step)

    def _dots(self, *pairs: tuple[Column, ...]) -> Vector:
        totals = Cells([0.0] * len(pairs))
        for dof in each(self._model.nv):
            totals.add([a[dof] * b[dof] for a, b in pairs])
        return totals.get()


def _line_search(derivatives: Callable[[Scalar], Vector], descent: Scalar, active: Truth) -> Scalar:
    """Newton's method in one dimension, bisecting whenever it would leave its bracket."""
    step, low, high = Cell(1.0), Cell(0.0), Cell(1e30)
    with loop(SEARCH_ITERATIONS) as (_, go_on_while):
        now = step.get()
        first, second = derivatives(now)
        searching = active & (abs(first) > SEARCH_TOLERANCE * descent)
        go_on_while(searching)
        low.set(where(first < 0, now, low.get()))
        high.set(where(first < 0, high.get(), now))
        guess = now - first / second
        inside = (guess >= low.get()) & (guess < high.get())
        step.set(where(searching, where(inside, guess, (low.get() + high.get()) * 0.5), now))
    return where(active, step.get(), 0.0)
