"""Constraints on joints and tendons, in a list that holds only those that some lane has.

A row pulls with its stiffness times its error, kept within bounds. Its error is a sum of joint accelerations,
each times a share, less a reference.
"""

from collections.abc import Iterator

from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Counter, each, when
from footwork.physics.lanes.tracing.indices import Index
from footwork.physics.lanes.tracing.tables import Column, Indices, Table
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, where


def pull_and_curvature(error: Scalar, stiffness: Scalar, low: Scalar, high: Scalar) -> tuple[Scalar, Scalar]:
    """The first and second derivative of a row's cost."""
    pull = stiffness * error
    return clip(pull, low, high), where((pull > low) & (pull < high), stiffness, 0.0)


class Rows:
    def __init__(self, most_rows: int, most_terms: int) -> None:
        self.couples = most_terms > most_rows
        """Whether any row may have several joints."""
        self.count, self._terms, self._starts = Counter(), Counter(), Indices(most_rows + 1)
        self.dofs, self._shares = Indices(most_terms), Column(most_terms)
        self.errors, self._rates, self.laws = Column(most_rows), Column(most_rows), Table(most_rows, 3)

    def clear(self) -> None:
        self.count.set(0)
        self._terms.set(0)
        self._starts[0] = 0

    def add_term(self, dof: Index, share: Scalar) -> None:
        term = self._terms.take()
        self.dofs[term], self._shares[term] = dof, share

    def add(self, error: Scalar, stiffness: Scalar, low: Scalar, high: Scalar) -> None:
        """A row of the terms that were added since the last, with its error when nothing accelerates."""
        row = self.count.take()
        self.errors[row] = error
        self.laws[row] = [stiffness, low, high]
        self._starts[row + 1] = self._terms.get()

    def push(self, force: Column, diagonal: Column) -> Truth:
        """Add the rows' forces and the diagonal of their stiffness. Returns the lanes that have more."""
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
        """Add the rest of their stiffness."""
        for row in each(self.count.get() if self.couples else 0):
            _, curvature = pull_and_curvature(self.errors[row], *self.laws[row])
            for a in self.terms_of(row):
                for b in self.terms_of(row):
                    with when(a - b):
                        system.add(self.dofs[a], self.dofs[b], self._shares[a] * self._shares[b] * curvature)

    def aim(self, direction: Column) -> None:
        for row in each(self.count.get()):
            self._rates[row] = 0.0
            for term in self.terms_of(row):
                self._rates[row] += self._shares[term] * direction[self.dofs[term]]

    def move(self, step: Scalar) -> None:
        for row in each(self.count.get()):
            self.errors[row] += step * self._rates[row]

    def derivatives_along(self, step: Scalar) -> Vector:
        total = Cells([0.0, 0.0])
        for row in each(self.count.get()):
            rate = self._rates[row]
            pull, curvature = pull_and_curvature(self.errors[row] + step * rate, *self.laws[row])
            total.add([pull * rate, curvature * rate * rate])
        return total.get()

    def terms_of(self, row: Index) -> Iterator[Index]:
        return each(self._starts[row + 1], self._starts[row])
