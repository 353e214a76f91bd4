"""Products and solves with the mass matrix that never form it, at a cost in proportion to the joints.

A contact with the world stiffens its link as more inertia would. So the articulated-body algorithm also
solves Newton's equations, as long as no constraint joins two things that both move.
"""

from footwork.physics.lanes.bodies.dynamics import momentum, packed
from footwork.physics.lanes.bodies.tree import Node, Tree
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.tables import Column, Sums, Table
from footwork.physics.lanes.tracing.tracer import Scalar


class Articulated:
    def __init__(self, tree: Tree, inertias: Table) -> None:
        self.tree, self._inertias = tree, inertias
        self.gains = Table(tree.nv, 6)
        """By how much each joint gives way as its parent accelerates."""
        self.inverse_pivots = Column(tree.nv)

    def plus_own(self, node: Node, inertia: Vector, stiffening: Sums | None) -> Vector:
        if not node.is_link:
            return inertia
        inertia = la.add(inertia, packed(self._inertias[node.dof]))
        return stiffening.plus(node.dof, inertia) if stiffening else inertia

    def solve(
        self,
        diagonal: Column,
        b: Column,
        x: Column,
        stiffening: Sums | None = None,
        motions: Table | None = None,
    ) -> None:
        """With the links' part of the mass matrix plus `diagonal`. `motions` gets each link's motion."""

        def eliminate(node: Node, carried: Vector) -> Vector:
            inertia, wrench = self.plus_own(node, carried[:21], stiffening), carried[21:]
            force = la.packed_times(inertia, node.axis)
            self.inverse_pivots[node.dof] = inverse = 1 / (
                la.paired_dot(node.axis, force) + diagonal[node.dof]
            )
            self.gains[node.dof] = gain = la.scale(force, inverse)
            x[node.dof] = free = (b[node.dof] - la.paired_dot(node.axis, wrench)) * inverse
            inertia = [own - force[i] * gain[j] for own, (i, j) in zip(inertia, la.LOWER_6)]
            return inertia + la.add(wrench, la.scale(force, free))

        def substitute(node: Node, motion: Vector) -> Vector:
            x[node.dof] = rate = x[node.dof] - la.paired_dot(self.gains[node.dof], motion)
            return _moved(node, motion, rate, motions)

        self.tree.inward(27, eliminate)
        self.tree.outward(6, substitute)

    def spread(self, x: Column, motions: Table) -> None:
        self.tree.outward(6, lambda node, motion: _moved(node, motion, x[node.dof], motions))

    def times(self, armature: Column, x: Column, motions: Table, product: Column) -> None:
        """The mass matrix times x, given what x does to each link."""

        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                wrench = la.add(wrench, momentum(self._inertias[node.dof], motions[node.dof]))
            product[node.dof] = la.dot(node.axis, wrench) + armature[node.dof] * x[node.dof]
            return wrench

        self.tree.inward(6, visit)


def _moved(node: Node, motion: Vector, rate: Scalar, motions: Table | None) -> Vector:
    motion = la.add(motion, la.scale(node.axis, rate))
    if motions and node.is_link:
        motions[node.dof] = motion
    return motion
