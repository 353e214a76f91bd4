"""Newton's equations as a matrix, for when constraints join things that both move.

Which entries are zero depends on what touches, so they are found, and skipped, as the code runs.
"""

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.articulated import Articulated, Stiffening
from footwork.physics.lanes.control import Cell, Counter, any_lane, each, loop
from footwork.physics.lanes.indices import Index
from footwork.physics.lanes.listing import Listing
from footwork.physics.lanes.tables import Column, Indices
from footwork.physics.lanes.tracer import Truth, where
from footwork.physics.lanes.tree import Node


class CoupledSystem:
    def __init__(self, model: mujoco.MjModel, articulated: Articulated) -> None:
        self._nv, self._articulated, self._parents = (
            model.nv,
            articulated,
            Listing(model.dof_parentid.tolist()),
        )
        self.entries = Column(self.row(model.nv))
        """The lower triangle, row after row."""

    @staticmethod
    def row(dof: Index) -> Index:
        return dof * (dof + 1) // 2

    def assemble(self, diagonal: Column, stiffening: Stiffening | None = None) -> None:
        """Start from the matrix that `Articulated.solve` solves with, by the composite rigid body algorithm."""
        tree = self._articulated.tree
        self.entries.clear()

        def visit(node: Node, inertia: Vector) -> Vector:
            inertia = self._articulated.plus_own(node, inertia, stiffening)
            force, row, above = la.packed_times(inertia, node.axis), self.row(node.dof), Counter(node.dof)
            with loop(self._nv) as (_, go_on_while):
                dof = above.get()
                self.entries[row + dof] = la.dot(tree.axes[dof], force)
                above.set(self._parents[dof])
                go_on_while(above.get() + 1)
            self.entries[row + node.dof] += diagonal[node.dof]
            return inertia

        tree.inward(21, visit)

    def solve(self, b: Column, x: Column, wanted: Truth = True) -> None:
        """L'DL from the last row, where a tree by itself fills nothing in. Other lanes keep their x."""
        entries, nv, y = self.entries, self._nv, Column(self._nv)
        columns, values, starts = Indices(entries.rows), Column(nv), Indices(nv + 1)
        for k in each(nv):
            y[k] = b[k]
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
            x[k] = where(wanted, total.get(), x[k])
