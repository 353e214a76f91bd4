"""Newton's method on MuJoCo's primal problem: the acceleration that is nearest to the unconstrained one, in
the mass matrix's norm, given the constraints' soft costs.

The cost is quadratic once it is known which constraints act, so the first steps are whole ones to the answer
for a guess at that. A line search then makes sure of converging. A block iterates until its slowest lane is
done. Lanes that are done take steps of zero, so none depends on its neighbours.
"""

from collections.abc import Callable

import mujoco

from footwork.physics.lanes.bodies.dynamics import Articulated
from footwork.physics.lanes.bodies.tree import Node
from footwork.physics.lanes.constraints.body_rows import BodyRows
from footwork.physics.lanes.constraints.contacts import Contacts
from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.constraints.joint_rows import JointRows, Rows, pull_and_curvature
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Index, each, everywhere, loop, when, when_any
from footwork.physics.lanes.tracing.memory import Column, Sums, Table
from footwork.physics.lanes.tracing.tracer import UNBOUNDED, Scalar, Truth, clip, sqrt, where

MIN_ITERATIONS = 20
MAX_TOLERANCE = 1e-5
"""A model's looser one would stop this solver elsewhere than it stops MuJoCo's."""
GUESSES = 3
SEARCH_ITERATIONS = 12
SEARCH_TOLERANCE = 0.2
"""The line search ends when the slope has fallen to this fraction of what it was."""
ROUNDING = 1e-6
"""A slope this small beside the forces that it is the sum of is float32's noise."""
FRICTION_GIVE = 0.1
"""About how much of a joint's acceleration its friction lets through, while it holds."""


class Solver:
    """The Newton constraint solver, which finds `qacc`."""

    def __init__(
        self,
        model: mujoco.MjModel,
        articulated: Articulated,
        armature: Column,
        joints: JointRows,
        contacts: Contacts | None,
        loops: BodyRows | None = None,
    ) -> None:
        self._model, self._articulated, self._armature = model, articulated, armature
        self._friction, self._contacts = joints.friction, contacts
        self._rows: list[Rows | BodyRows] = [joints.rows, *filter(None, [loops])]
        self._lists: list[Rows | BodyRows | Contacts] = [*self._rows, *filter(None, [contacts])]
        self.qacc, self.constraint_force = Column(model.nv), Column(model.nv)
        """The second is what the constraints must supply for the first."""
        self._residual, self._diagonal = Column(model.nv), Column(model.nv)
        self._direction, self._force_rate = Column(model.nv), Column(model.nv)
        self._wrenches, self._grounded = Sums(model.nv, 6), Sums(model.nv, 21)
        self._motions = Table(model.nv, 6)

    def solve(self, smooth_force: Column) -> None:
        """Solve for `qacc`, starting from zero, which on robots beats a warm start."""
        model, unfinished = self._model, Cell(1.0)
        tolerance = min(model.opt.tolerance, MAX_TOLERANCE) * model.stat.meaninertia * model.nv
        for dof in each(model.nv):
            self._set(dof, 0.0, -smooth_force[dof])
        with loop(GUESSES + max(model.opt.iterations, MIN_ITERATIONS)) as (i, go_on_while):
            first, guessing = everywhere(i < 1), everywhere(i < GUESSES)
            # The first guess is that every contact sticks.
            pushes_below = where(first, UNBOUNDED, 0.0)
            coupled: Truth = False
            for rows in self._rows:
                coupled |= rows.push(self._residual, self._diagonal)
            residual, force = self._find_residual(pushes_below, guessing)
            active = first | ((unfinished.get() > 0) & (residual > tolerance**2))
            go_on_while(active)
            self._find_direction(active, coupled, pushes_below)
            step = Cell(where(active, 1.0, 0.0))
            unfinished.set(step.get())
            with when(i > GUESSES - 1):
                length, gain = self._search(active, force)
                step.set(length)
                unfinished.set(where(gain > tolerance, 1.0, 0.0))
            self._move(step.get())
            go_on_while(unfinished.get() > 0)

    def _set(self, dof: Index, qacc: Scalar, constraint_force: Scalar) -> None:
        self.qacc[dof], self.constraint_force[dof] = qacc, constraint_force
        self._residual[dof], self._diagonal[dof] = -constraint_force, self._armature[dof]

    def _find_residual(self, pushes_below: Scalar, guessing: Truth) -> Vector:
        """Add contacts and joint friction to what the constraints supply beyond what they must. Returns the
        squared length of that, and of what they must."""
        self._wrenches.clear()
        if self._contacts:
            self._contacts.push(self._wrenches, pushes_below)
        squares = Cells([0.0, 0.0])

        def visit(node: Node, wrench: Vector) -> Vector:
            dof = node.dof
            if node.is_link:
                wrench = self._wrenches.plus(dof, wrench)
            others = self._residual[dof] + la.dot(node.axis, wrench)
            (error, stiffness, loss) = self._friction[dof]
            holding = stiffness * (error + self.qacc[dof])
            # Friction holds in so narrow a band that Newton's steps jump over it. Other forces tell better.
            expected = where(guessing, others + FRICTION_GIVE * (holding - others), holding)
            holds = abs(expected) < loss
            self._residual[dof] = others - where(holds, holding, clip(expected, -loss, loss))
            self._diagonal[dof] += where(holds, stiffness, 0.0)
            squares.add([x * x for x in (others - clip(holding, -loss, loss), self.constraint_force[dof])])
            return wrench

        self._articulated.tree.inward(6, visit)
        return squares.get()

    def _find_direction(self, active: Truth, coupled: Truth, pushes_below: Scalar) -> None:
        articulated, direction = self._articulated, self._direction
        self._grounded.clear()
        if self._contacts:
            coupled = coupled | self._contacts.stiffen(self._grounded, pushes_below)
        if coupled is False:
            articulated.solve(self._diagonal, self._residual, direction, self._grounded, self._motions)
        else:
            # Each lane goes by its own contacts, so that its neighbours never change its last bits.
            with when_any(coupled is not True and active & ~coupled):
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
        for rows in self._rows:
            rows.aim(direction)
        if self._contacts:
            self._contacts.aim(self._motions)

    def _search(self, active: Truth, force_squared: Scalar) -> tuple[Scalar, Scalar]:
        """How far to go along the direction, and about how much the cost falls."""
        totals = Cells([0.0] * 4)
        for dof in each(self._model.nv):
            forces = self._residual[dof], self.constraint_force[dof], self._force_rate[dof]
            totals.add(la.scale([*forces, self._direction[dof]], self._direction[dof]))
        descent, slope, bend, length_squared = totals.get()
        flat = SEARCH_TOLERANCE * descent + ROUNDING * sqrt(force_squared * length_squared)
        step = _line_search(lambda step: self._derivatives_along(step, slope, bend), flat, active)
        return step, step * descent * 0.5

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
            qacc, force = self.qacc[dof], self.constraint_force[dof]
            self._set(dof, qacc + step * self._direction[dof], force + step * self._force_rate[dof])
        for constraints in self._lists:
            constraints.move(step)


def _line_search(derivatives: Callable[[Scalar], Vector], flat: Scalar, active: Truth) -> Scalar:
    """Newton's method in one dimension, until the slope is `flat`. It bisects to stay in its bracket."""
    step, low, high = Cell(1.0), Cell(0.0), Cell(UNBOUNDED)
    with loop(SEARCH_ITERATIONS) as (_, go_on_while):
        now = step.get()
        first, second = derivatives(now)
        searching = active & (abs(first) > flat)
        go_on_while(searching)
        low.set(where(first < 0, now, low.get()))
        high.set(where(first < 0, high.get(), now))
        guess = now - first / second
        inside = (guess >= low.get()) & (guess < high.get())
        step.set(where(searching, where(inside, guess, (low.get() + high.get()) * 0.5), now))
    return where(active, step.get(), 0.0)
