"""Newton's equations as a matrix, for when constraints join things that both move.

Which entries are zero depends on what touches, so they are found, and skipped, as the code runs.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.dynamics import Articulated
from footwork.physics.lanes.bodies.tree import Node, chain
from footwork.physics.lanes.collision.pairs import Bundle, trees_in_order
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, Counter, Index, any_lane, each, loop, when
from footwork.physics.lanes.tracing.memory import Column, Indices, Listing, Sums
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, where


class Member(NamedTuple):
    """A degree of freedom that moves one link of a bundle but not the other."""

    rank: int
    dof: int
    way: float
    """1 for the home link's, -1 for the other's."""


def ranks(model: mujoco.MjModel) -> list[int]:
    """Return each degree of freedom's row in the matrix."""
    dofs = np.concatenate([np.flatnonzero(model.dof_treeid == tree) for tree in trees_in_order(model)])
    return list(dofs.argsort().tolist())


class CoupledSystem:
    """The Hessian as a sparse matrix, indexed by rank: the trees in order, each with its dofs in order."""

    def __init__(self, model: mujoco.MjModel, articulated: Articulated) -> None:
        self._model, self._nv, self._articulated = model, model.nv, articulated
        self.rank_of = ranks(model)
        self._ranks = Listing(self.rank_of)
        self.entries = Column(self.row(model.nv))
        """The lower triangle, row after row."""

    @staticmethod
    def row(rank: Index) -> Index:
        """Return where the row of this rank starts in `entries`."""
        return rank * (rank + 1) // 2

    def members(self, bundle: Bundle) -> list[Member]:
        """Return the degrees of freedom that move a bundle's two links against each other."""
        home, other = set(chain(self._model, bundle.home)), set(chain(self._model, bundle.other))
        found = (Member(self.rank_of[dof], dof, 1.0 if dof in home else -1.0) for dof in home ^ other)
        return sorted(found) if bundle.couples else []

    def add(self, dof: Index, other: Index, x: Scalar) -> None:
        """Add to one entry of the symmetric matrix. Entries above the diagonal are ignored."""
        with when(self._ranks[other] < self._ranks[dof] + 1):
            self.entries[self.row(self._ranks[dof]) + self._ranks[other]] += x

    def assemble(self, diagonal: Column, stiffening: Sums | None = None) -> None:
        """Fill in the matrix that `Articulated.solve` inverts, by the composite rigid body algorithm."""
        tree, parents = self._articulated.tree, Listing(self._model.dof_parentid.tolist())
        self.entries.clear()

        def visit(node: Node, inertia: Vector) -> Vector:
            inertia, rank = self._articulated.plus_own(node, inertia, stiffening), self._ranks[node.dof]
            force, start = la.packed_times(inertia, node.axis), self.row(rank) + rank - node.dof
            self.entries[start + node.dof] = la.paired_dot(node.axis, force) + diagonal[node.dof]
            above = Counter(node.dof)
            with loop(self._nv) as (_, go_on_while):
                above.set(parents[above.get()])
                go_on_while(above.get() + 1)
                self.entries[start + above.get()] = la.paired_dot(tree.axes[above.get()], force)
            return inertia

        tree.inward(21, visit)

    def solve(self, b: Column, x: Column, wanted: Truth = True) -> None:
        """Solve by L'DL from the last row, so a lone tree has no fill-in. Other lanes keep their x."""
        entries, nv, y = self.entries, self._nv, Column(self._nv)
        columns, values, starts = Indices(entries.rows), Column(nv), Indices(nv + 1)
        for k in each(nv):
            y[self._ranks[k]] = b[k]
        count = Counter()
        for done in each(nv):
            k, first = nv - 1 - done, count.get()
            row, starts[done] = self.row(k), first
            for j in each(k):
                entry, at = entries[row + j], count.get()
                columns[at], values[at - first] = j, entry
                count.take(any_lane(wanted & (abs(entry) > 0)))
            inverse, own = 1 / entries[row + k], y[k]
            y[k] = own * inverse
            for i in each(count.get() - first):
                dof, ratio = columns[first + i], values[i] * inverse
                entries[row + dof], target = ratio, self.row(dof)
                y[dof] -= ratio * own
                for j in each(i + 1):
                    entries[target + columns[first + j]] -= ratio * values[j]
        starts[nv] = count.get()
        for k in each(nv):
            total, row = Cell(y[k]), self.row(k)
            for i in each(starts[nv - k], starts[nv - 1 - k]):
                total.set(total.get() - entries[row + columns[i]] * y[columns[i]])
            y[k] = total.get()
        for k in each(nv):
            x[k] = where(wanted, y[self._ranks[k]], x[k])
