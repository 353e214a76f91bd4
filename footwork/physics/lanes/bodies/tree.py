"""The model as traced code reads it: per-environment parameters, and the kinematic tree with its sweeps.

A link is named by the last degree of freedom that moves it; all that never moves is link `nv`. A sweep runs
along each unbranched stretch and keeps what it carries in registers.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.fields import Parameter
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Vector, add, dot
from footwork.physics.lanes.tracing.control import Cells, Index, each, when
from footwork.physics.lanes.tracing.memory import Block, Column, Table, rolled

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE", "HINGE")
)
BODY_WEIGHT, COORDINATE_WEIGHT = "body_inverse_weight", "coordinate_inverse_weight"
TURNING_WEIGHT = "body_inverse_turning_weight"


def moves(model: mujoco.MjModel, body: int) -> bool:
    """Return whether any joint moves this body."""
    return bool(model.body_dofnum[model.body_weldid[body]])


def on_mocap(model: mujoco.MjModel, body: int) -> bool:
    """Return whether this body is a mocap body, or hangs from one."""
    return bool(model.body_mocapid[model.body_rootid[body]] >= 0)


def link_of(model: mujoco.MjModel, body: int) -> int:
    """Return the link that a body is part of."""
    weld = model.body_weldid[body]
    return int(model.body_dofadr[weld] + model.body_dofnum[weld] - 1) if moves(model, body) else int(model.nv)


def chain(model: mujoco.MjModel, link: int) -> list[int]:
    """Return the degrees of freedom that move `link`, from it up to its root."""
    return [int(link), *chain(model, model.dof_parentid[link])] if 0 <= link < model.nv else []


def tree_of(model: mujoco.MjModel, body: int) -> int:
    """Return a body's kinematic tree. All that never moves is tree `ntree`."""
    return int(model.dof_treeid[link_of(model, body)] if moves(model, body) else model.ntree)


class Node(NamedTuple):
    """One degree of freedom, as a sweep visits it."""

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
    """The degrees of freedom as a forest, with backward and forward sweeps over it."""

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
        """Sweep from the leaves to the roots. Each node is given the sum of what its children returned."""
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
        """Sweep from the roots, which are given zeros. Each node is given what its parent returned."""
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

    def add_forces(self, wrenches: Table, force: Column) -> None:
        """Add the joint forces that a wrench on each link gives."""

        def visit(node: Node, wrench: Vector) -> Vector:
            if node.is_link:
                wrench = add(wrench, wrenches[node.dof])
            force[node.dof] += dot(node.axis, wrench)
            return wrench

        self.inward(6, visit)

    def free_node(self, first: Index, i: int) -> Node:
        """Return one of a free joint's six nodes. Its axes are mostly zeros, which fold away."""
        return Node(first + i, ZERO + AXES[i] if i < 3 else self.axes[first + i][:3] + ZERO, i == 5)


class Parameters:
    """A block's per-environment parameters, copied once for all its steps. Geoms' are read where needed."""

    def __init__(self, block: Block) -> None:
        self.body_mass, self.body_com = block.column(Parameter.BODY_MASS), block.table(Parameter.BODY_COM)
        self.body_inertia = block.table(Parameter.BODY_INERTIA)
        self.external_wrench = block.table(Parameter.EXTERNAL_WRENCH)
        self.armature, self.damping = block.column(Parameter.ARMATURE), block.column(Parameter.DAMPING)
        self.joint_friction = block.column(Parameter.JOINT_FRICTION)
        self.kp, self.kd = block.column(Parameter.KP), block.column(Parameter.KD)
        self.strength, (self.delay_s,) = block.column(Parameter.STRENGTH), block[Parameter.DELAY]
        self.coordinate_weight = block.column(COORDINATE_WEIGHT)


def enabled(model: mujoco.MjModel, feature: str) -> bool:
    """Return whether a feature of mjtDisableBit, such as "CONTACT", is on."""
    return not model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}"))
