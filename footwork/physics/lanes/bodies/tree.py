"""The degrees of freedom as a forest, and sweeps over it.

A link is named by the lowest degree of freedom that moves it; all that never moves is link `nv`. A sweep runs
along each unbranched stretch with what it carries held in registers.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Vector
from footwork.physics.lanes.tracing.control import Cells, each, when
from footwork.physics.lanes.tracing.indices import Index
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.tables import Table

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE", "HINGE")
)


def moves(model: mujoco.MjModel, body: int) -> bool:
    return bool(model.body_weldid[body])


def link_of(model: mujoco.MjModel, body: int) -> int:
    weld = model.body_weldid[body]
    return int(model.body_dofadr[weld] + model.body_dofnum[weld] - 1) if weld else int(model.nv)


def chain(model: mujoco.MjModel, link: int) -> list[int]:
    """The degrees of freedom that move `link`, from it up to its root."""
    return [int(link), *chain(model, model.dof_parentid[link])] if 0 <= link < model.nv else []


def tree_of(model: mujoco.MjModel, body: int) -> int:
    """All that never moves is tree `ntree`."""
    return int(model.dof_treeid[link_of(model, body)] if moves(model, body) else model.ntree)


class Node(NamedTuple):
    dof: Index
    axis: Vector
    """The spatial velocity that a unit of it gives."""
    is_link: bool
    """False where it is certain that no body hangs on it."""


Visit = Callable[[Node, Vector], Vector]


class _Stretch(NamedTuple):
    first: int
    stop: int
    has_parent: bool
    parent: int
    """The fork that it hangs from."""
    is_fork: bool
    fork: int
    """The one at its far end."""


class Tree:
    def __init__(self, model: mujoco.MjModel, axes: Table) -> None:
        self.axes, self.nv, parents = axes, int(model.nv), model.dof_parentid.tolist()
        free = model.jnt_type[model.dof_jntid] == FREE
        children = np.bincount([parent for parent in parents if parent >= 0], minlength=self.nv)
        firsts = [
            dof
            for dof, parent in enumerate(parents)
            if parent < 0 or children[parent] > 1 or free[parent] != free[dof]
        ]
        forks = {parent: i for i, parent in enumerate(sorted({parents[dof] for dof in firsts} - {-1}))}
        stretches = [
            _Stretch(a, b, parents[a] >= 0, forks.get(parents[a], 0), b - 1 in forks, forks.get(b - 1, 0))
            for a, b in zip(firsts, [*firsts[1:], self.nv])
        ]
        self._forks = len(forks)
        self._free = [stretch for stretch in stretches if free[stretch.first]]
        self._jointed = [stretch for stretch in stretches if not free[stretch.first]]

    def inward(self, width: int, visit: Visit) -> None:
        """From the leaves. Each node is given the sum of what its children returned."""
        forks = Table(self._forks, width)
        forks.clear()

        def start(stretch: _Stretch) -> Cells:
            carried = Cells([0.0] * width)
            with when(stretch.is_fork):
                carried.set(forks[stretch.fork])
            return carried

        for stretch in rolled(self._jointed[::-1]):
            carried = start(stretch)
            for i in each(stretch.stop - stretch.first):
                dof = stretch.stop - 1 - i
                carried.set(visit(Node(dof, self.axes[dof], True), carried.get()))
            with when(stretch.has_parent):
                forks.add(stretch.parent, carried.get())
        for stretch in rolled(self._free):
            values = start(stretch).get()
            for i in reversed(range(6)):
                values = visit(self.free_node(stretch.first, i), values)

    def outward(self, width: int, visit: Visit) -> None:
        """From the roots, which are given zeros. Each node is given what its parent returned."""
        forks = Table(self._forks, width)
        for stretch in rolled(self._free):
            values: Vector = [0.0] * width
            for i in range(6):
                values = visit(self.free_node(stretch.first, i), values)
            with when(stretch.is_fork):
                forks[stretch.fork] = values
        for stretch in rolled(self._jointed):
            carried = Cells([0.0] * width)
            with when(stretch.has_parent):
                carried.set(forks[stretch.parent])
            for dof in each(stretch.stop, stretch.first):
                carried.set(visit(Node(dof, self.axes[dof], True), carried.get()))
            with when(stretch.is_fork):
                forks[stretch.fork] = carried.get()

    def free_node(self, first: Index, i: int) -> Node:
        """A free joint's axes are mostly zeros, which fold away."""
        return Node(first + i, ZERO + AXES[i] if i < 3 else self.axes[first + i][:3] + ZERO, i == 5)
