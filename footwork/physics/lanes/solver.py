"""Newton's method on MuJoCo's primal problem: the acceleration that is nearest to the unconstrained one, in
the mass matrix's norm, given the constraints' soft costs.

A block iterates until its slowest lane is done. Lanes that are done take steps of zero, so none depends on
its neighbours.
"""

from collections.abc import Callable

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import sparse
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.contacts import Contacts
from footwork.physics.lanes.control import Cell, Cells, loop
from footwork.physics.lanes.joint_rows import Row
from footwork.physics.lanes.tracer import Scalar, Truth, where

MIN_ITERATIONS = 20
SEARCH_ITERATIONS = 12
SEARCH_TOLERANCE = 0.2
"""The line search ends when the slope has fallen to this share of what it was."""
ROUNDING = 2e-7
"""A gradient this small beside the forces that it is the sum of is float32's noise."""


def solve(
    model: mujoco.MjModel,
    mass: sparse.Symmetric,
    smooth_force: Vector,
    rows: list[Row],
    contacts: Contacts,
) -> tuple[Vector, Vector]:
    """The acceleration and the constraints' force. On legged robots a start from rest beats a warm one."""
    tolerance = model.opt.tolerance * model.stat.meaninertia * model.nv
    acceleration, unfinished = Cells([0.0] * model.nv), Cell(1.0)
    inertial = Cells(la.scale(smooth_force, -1))  # the constraints must supply this
    with loop(max(model.opt.iterations, MIN_ITERATIONS)) as (_, go_on_while):
        qacc, needed = acceleration.get(), inertial.get()
        gradient, curvature = la.sub(needed, contacts.joint_forces()), [0.0] * model.nv
        for row in rows:
            first, second = row.derivatives(qacc[row.dof])
            gradient[row.dof] += first
            curvature[row.dof] += second
        floor = tolerance**2 + ROUNDING**2 * la.dot(needed, needed)
        active = (unfinished.get() > 0) & (la.dot(gradient, gradient) > floor)
        go_on_while(active)

        direction = contacts.solve_stiffened(sparse.plus_diagonal(mass, curvature), la.scale(gradient, -1))
        contacts.aim(direction)
        force_rate = sparse.times(mass, direction)
        slope, bend = la.dot(direction, needed), la.dot(direction, force_rate)

        def derivatives(step: Scalar) -> tuple[Scalar, Scalar]:
            first, second = contacts.derivatives_along(step)
            for row in rows:
                rate = direction[row.dof]
                pull, stiffness = row.derivatives(qacc[row.dof] + step * rate)
                first, second = first + pull * rate, second + stiffness * rate * rate
            return first + slope + step * bend, second + bend

        descent = -la.dot(direction, gradient)
        step = _line_search(derivatives, descent, active)
        acceleration.set(la.add(qacc, la.scale(direction, step)))
        inertial.set(la.add(needed, la.scale(force_rate, step)))
        contacts.move(step)
        improving = step * descent * 0.5 > tolerance
        unfinished.set(where(improving, 1.0, 0.0))
        go_on_while(improving)
    return acceleration.get(), inertial.get()


def _line_search(
    derivatives: Callable[[Scalar], tuple[Scalar, Scalar]], descent: Scalar, active: Truth
) -> Scalar:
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
