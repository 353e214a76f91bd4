"""Limits, equalities and friction loss of joints and tendons, as rows of the constraint Jacobian."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.coordinates import Coordinate, Jacobian
from footwork.physics.lanes.bodies.tree import BALL, Parameters, enabled
from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.constraints.softness import Softness
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Counter, Index, each, when, when_any
from footwork.physics.lanes.tracing.memory import Column, Indices, Listing, Table, rolled
from footwork.physics.lanes.tracing.tracer import UNBOUNDED, Scalar, Truth, clip, minimum, where


def pull_and_curvature(error: Scalar, stiffness: Scalar, low: Scalar, high: Scalar) -> tuple[Scalar, Scalar]:
    """Return the first and second derivatives of a row's cost."""
    pull = stiffness * error
    return clip(pull, low, high), where((pull > low) & (pull < high), stiffness, 0.0)


class Rows:
    """Sparse rows of the constraint Jacobian, listed only where some lane has them.

    A row's force is its stiffness times its error J a - aref, kept within bounds.
    """

    def __init__(self, most_rows: int, most_terms: int) -> None:
        self.couples = most_terms > most_rows
        """Whether any row may have several joints."""
        self.count, self._terms, self._starts = Counter(), Counter(), Indices(most_rows + 1)
        self.dofs, self._shares = Indices(most_terms), Column(most_terms)
        self.errors, self._rates, self.laws = Column(most_rows), Column(most_rows), Table(most_rows, 3)

    def clear(self) -> None:
        """Remove all rows."""
        self.count.set(0)
        self._terms.set(0)
        self._starts[0] = 0

    def add_term(self, dof: Index, share: Scalar) -> None:
        """Add a Jacobian entry to the next row."""
        term = self._terms.take()
        self.dofs[term], self._shares[term] = dof, share

    def add(self, error: Scalar, stiffness: Scalar, low: Scalar, high: Scalar) -> None:
        """Close a row of the terms added since the last one, given its error at zero acceleration."""
        row = self.count.take()
        self.errors[row] = error
        self.laws[row] = [stiffness, low, high]
        self._starts[row + 1] = self._terms.get()

    def push(self, force: Column, diagonal: Column) -> Truth:
        """Add the rows' forces and their Hessian's diagonal. Return the lanes with entries off it."""
        coupling = Cell(0.0)
        for row in each(self.count.get()):
            pull, curvature = pull_and_curvature(self.errors[row], *self.laws[row])
            for term in self.terms_of(row):
                dof, share = self.dofs[term], self._shares[term]
                force[dof] -= share * pull
                diagonal[dof] += share * share * curvature
            with when(self._starts[row + 1] - self._starts[row] > 1):
                coupling.add(curvature)
        return coupling.get() > 0 if self.couples else False

    def couple(self, system: CoupledSystem) -> None:
        """Add the entries of the rows' Hessian that are off its diagonal."""
        for row in each(self.count.get() if self.couples else 0):
            _, curvature = pull_and_curvature(self.errors[row], *self.laws[row])
            for a in self.terms_of(row):
                for b in self.terms_of(row):
                    with when(a - b):
                        system.add(self.dofs[a], self.dofs[b], self._shares[a] * self._shares[b] * curvature)

    def aim(self, direction: Column) -> None:
        """Set the search direction for `derivatives_along` and `move`."""
        for row in each(self.count.get()):
            self._rates[row] = 0.0
            for term in self.terms_of(row):
                self._rates[row] += self._shares[term] * direction[self.dofs[term]]

    def move(self, step: Scalar) -> None:
        """Update the errors for a step along the search direction."""
        for row in each(self.count.get()):
            self.errors[row] += step * self._rates[row]

    def derivatives_along(self, step: Scalar) -> Vector:
        """Return the cost's first and second derivatives at this step along the search direction."""
        total = Cells([0.0, 0.0])
        for row in each(self.count.get()):
            rate = self._rates[row]
            pull, curvature = pull_and_curvature(self.errors[row] + step * rate, *self.laws[row])
            total.add([pull * rate, curvature * rate * rate])
        return total.get()

    def terms_of(self, row: Index) -> Iterator[Index]:
        """Loop over the Jacobian entries of a row."""
        return each(self._starts[row + 1], self._starts[row])


class _Limit(NamedTuple):
    of: Coordinate
    span: Vector
    margin: float
    softness: Softness


class _Equality(NamedTuple):
    """The first is a polynomial in the second, both measured from where they are at qpos0."""

    first: Coordinate
    second: Coordinate
    has_second: bool
    zeros: Vector
    polynomial: Vector
    softness: Softness


class JointRows:
    """The limit, equality and friction-loss constraints of joints and tendons."""

    def __init__(
        self, model: mujoco.MjModel, parameters: Parameters, jacobian: Jacobian | None = None
    ) -> None:
        self._weights = parameters.coordinate_weight
        self._terms = jacobian or Listing(coordinates.terms(model))
        self._limits, self._ball_limits = _limits(model)
        self._equalities, self._tendon_frictions = _equalities(model), _tendon_frictions(model)
        owners = [[limit.of] for limit in self._limits] + [[row[0]] for row in self._tendon_frictions]
        owners += [[row.first, row.second][: 1 + row.has_second] for row in self._equalities]
        terms = sum(max(own.stop_term - own.first_term, 1) for row in owners for own in row)
        self.rows = Rows(len(owners) + len(self._ball_limits), terms + 3 * len(self._ball_limits))

        self.friction = Table(model.nv, 3)
        """Not in the list, since every joint may have some: the error at rest, stiffness and loss."""
        rubbing = [Softness.of(model, *both) for both in zip(model.dof_solref, model.dof_solimp)]
        self._dampers = [softness.damper for softness in rubbing]
        for dof, softness in rolled(list(enumerate(rubbing))):
            loss = parameters.joint_friction[dof] * enabled(model, "FRICTIONLOSS")
            self.friction[dof] = [0.0, softness.row(0.0, self._weights[dof])[1], loss]

    def build(self, position: Column, speed: Column) -> None:
        """Make the rows that are active in this state, as mj_makeConstraint does."""
        rows = self.rows
        for dof, damper in rolled(list(enumerate(self._dampers))):
            self.friction.flat[3 * dof] = damper * speed[dof]
        rows.clear()
        for limit in rolled(self._limits):
            below, above = position[limit.of.at] - limit.span[0], limit.span[1] - position[limit.of.at]
            distance = minimum(below, above) - limit.margin
            with when_any(distance < 0):
                inward = where(below < above, 1.0, -1.0)
                self._add_terms(limit.of, inward)
                self._add_limit(limit, distance, inward * speed[limit.of.index])
        for limit in rolled(self._ball_limits):
            axis, angle = la.axis_angle([position[limit.of.at + i] for i in range(4)])
            distance = limit.span[1] - angle - limit.margin
            with when_any(distance < 0):
                for i in range(3):
                    rows.add_term(limit.of.index + i, -axis[i])
                self._add_limit(limit, distance, -la.dot(axis, [speed[limit.of.index + i] for i in range(3)]))
        for tendon, loss, softness in rolled(self._tendon_frictions):
            self._add_terms(tendon, 1.0)
            error = softness.damper * speed[tendon.index]
            rows.add(error, softness.row(0.0, self._weights[tendon.index])[1], -loss, loss)
        for equality in rolled(self._equalities):
            self._add_equality(equality, position, speed)

    def _add_limit(self, limit: _Limit, distance: Scalar, speed: Scalar) -> None:
        spring, stiffness = limit.softness.row(distance, self._weights[limit.of.index])
        error = spring + limit.softness.damper * speed
        self.rows.add(error, where(distance < 0, stiffness, 0.0), -UNBOUNDED, 0.0)

    def _add_equality(self, equality: _Equality, position: Column, speed: Column) -> None:
        first, second, has_second, zeros, polynomial, softness = equality
        x, value, slope = position[second.at] - zeros[1], 0.0, 0.0
        for coefficient in reversed(polynomial):
            value, slope = value * x + coefficient, slope * x + value
        self._add_terms(first, 1.0)
        weight = Cell(self._weights[first.index])
        with when(has_second):
            self._add_terms(second, -slope)
            weight.add(self._weights[second.index])
        spring, stiffness = softness.row(position[first.at] - zeros[0] - value, weight.get())
        rate = speed[first.index] - slope * speed[second.index]
        self.rows.add(spring + softness.damper * rate, stiffness, -UNBOUNDED, UNBOUNDED)

    def _add_terms(self, coordinate: Coordinate, factor: Scalar) -> None:
        for i in each(coordinate.stop_term, coordinate.first_term):
            term = self._terms[i]
            self.rows.add_term(term.dof, factor * term.share)


def _limits(model: mujoco.MjModel) -> tuple[list[_Limit], list[_Limit]]:
    """Those with two ends, and those of ball joints."""
    plain: list[_Limit] = []
    balls: list[_Limit] = []
    if enabled(model, "LIMIT"):
        for i in np.flatnonzero(model.jnt_limited).tolist():
            softness = Softness.of(model, model.jnt_solref[i], model.jnt_solimp[i])
            limit = _Limit(coordinates.of_joint(model, i), model.jnt_range[i], model.jnt_margin[i], softness)
            (balls if model.jnt_type[i] == BALL else plain).append(limit)
        for i in np.flatnonzero(model.tendon_limited).tolist():
            softness = Softness.of(model, model.tendon_solref_lim[i], model.tendon_solimp_lim[i])
            tendon = coordinates.of_tendon(model, i)
            plain.append(_Limit(tendon, model.tendon_range[i], model.tendon_margin[i], softness))
    return plain, balls


def _tendon_frictions(model: mujoco.MjModel) -> list[tuple[Coordinate, float, Softness]]:
    solref, solimp = model.tendon_solref_fri, model.tendon_solimp_fri
    return [
        (coordinates.of_tendon(model, i), loss, Softness.of(model, solref[i], solimp[i]))
        for i, loss in enumerate(model.tendon_frictionloss.tolist())
        if loss and enabled(model, "FRICTIONLOSS")
    ]


def _equalities(model: mujoco.MjModel) -> list[_Equality]:
    found = []
    scalar = np.isin(model.eq_type, [int(mujoco.mjtEq.mjEQ_JOINT), int(mujoco.mjtEq.mjEQ_TENDON)])
    for i in np.flatnonzero(model.eq_active0 * scalar) if enabled(model, "EQUALITY") else ():
        has_second = bool(model.eq_obj2id[i] >= 0)
        ids = [int(model.eq_obj1id[i]), int(model.eq_obj2id[i] if has_second else model.eq_obj1id[i])]
        if model.eq_type[i] == mujoco.mjtEq.mjEQ_JOINT:
            first, second = (coordinates.of_joint(model, k) for k in ids)
            zeros = model.qpos0[[first.at, second.at]]
        else:
            first, second = (coordinates.of_tendon(model, k) for k in ids)
            zeros = model.tendon_length0[ids]
        polynomial = model.eq_data[i, :5] * [1, *[has_second] * 4]
        softness = Softness.of(model, model.eq_solref[i], model.eq_solimp[i])
        found.append(_Equality(first, second, has_second, zeros, polynomial, softness))
    return found
