"""Contacts as constraints: pyramids of four edges, in a list that holds only those that some lane has.

A contact sees its two links through one relative spatial motion and gives back one spatial force and one
6 by 6 stiffness. So its cost does not grow with the depth of the tree, and one loop serves them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.control import Cell, Cells, Counter, Index, IndexTable, Table, loop, when_any
from footwork.physics.lanes.pairs import Pair
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.lanes.primitives import Touch
from footwork.physics.lanes.sparse import Factors, Symmetric
from footwork.physics.lanes.tracer import Scalar, maximum, minimum, where

Links = tuple[int, int]
"""Two bodies, each standing for all that is welded to it; 0 is everything that does not move."""


def contact_frame(normal: Vector, tangent: Vector | None) -> list[Vector]:
    """As mju_makeFrame."""

    def flattened(v: Vector) -> Vector:
        return la.sub(v, la.scale(normal, la.dot(normal, v)))

    first, _ = la.unit(flattened(la.choose(abs(normal[1]) < 0.5, kin.AXES[1], kin.AXES[2])), kin.AXES[0])
    if tangent is not None:
        first, _ = la.unit(la.cross(la.cross(normal, tangent), normal), first, least=1e-6)
    return [normal, first, la.cross(normal, first)]


def _edges(jacobian: Vector, motion: Vector) -> Vector:
    normal, x, y = (la.dot(jacobian[first : first + 6], motion) for first in (0, 6, 12))
    return [normal + x, normal - x, normal + y, normal - y]


class Contacts:
    def __init__(self, model: mujoco.MjModel, pairs: list[Pair], capacity: int) -> None:
        self._model, self._count = model, Counter()
        self._groups = {links: i for i, links in enumerate(dict.fromkeys(map(self._links, pairs)))}
        self._touching = {links: Cell(0.0) for links in self._groups}
        groups = len(self._groups)
        self._motion, self._wrench, self._hessian = Table(groups, 6), Table(groups, 6), Table(groups, 21)
        self._owners = IndexTable(capacity, 3)  # the group, and the two bodies
        self._jacobian = Table(capacity, 18)  # unit spatial forces: the normal, and each tangent times mu
        self._stiffness = Table(capacity, 1)
        self._error = Table(capacity, 4)  # each edge's acceleration less its reference; pushes if negative
        self._rate = Table(capacity, 4)  # of the error along the search direction

    def clear(self, axes: list[Vector]) -> None:
        """Begin a step."""
        self._axes = axes
        self._count.clear()
        for links, group in self._groups.items():
            self._wrench.clear(group)
            self._hessian.clear(group)
            self._touching[links].set(0.0)

    def add(self, parameters: Parameters, velocities: list[Vector], pair: Pair, touch: Touch) -> None:
        touching = touch.distance < 0
        with when_any(touching):
            friction, regularity = 0.0, 4.0  # without friction, the four edges are one row in four parts
            if pair.condim > 1:
                friction = maximum(pair.friction(parameters.friction), mujoco.mjMINMU)
                regularity = (1 + friction * friction) * (2 / self._model.opt.impratio) * friction * friction
            frame = contact_frame(touch.normal, touch.tangent)
            rows = (la.force_at(touch.pos, la.scale(a, f)) for a, f in zip(frame, (1.0, friction, friction)))
            jacobian = [x for row in rows for x in row]
            first, second = pair.bodies
            weight = parameters.body_inverse_weight[first] + parameters.body_inverse_weight[second]
            spring, stiffness = pair.softness.row(touch.distance, 0.0, weight, regularity)
            speeds = _edges(jacobian, la.sub(velocities[second], velocities[first]))

            links, slot = self._links(pair), self._count.take()
            self._owners[slot] = [self._groups[links], first, second]
            self._jacobian[slot], self._stiffness[slot] = jacobian, [where(touching, stiffness, 0.0)]
            self._error[slot] = [pair.softness.damper * speed - spring for speed in speeds]
            self._touching[links].add(where(touching, 1.0, 0.0))

    def aim(self, direction: Vector) -> None:
        """Choose the change of acceleration along which `derivatives_along` and `move` work."""
        motions = kin.body_motions(self._model, self._axes, direction)
        for (first, second), group in self._groups.items():
            self._motion[group] = la.sub(motions[second], motions[first])
        with self._each() as (slot, group):
            self._rate[slot] = _edges(self._jacobian[slot], self._motion[group])

    def move(self, step: Scalar) -> None:
        with self._each() as (slot, _):
            self._error.add(slot, la.scale(self._rate[slot], step))

    def derivatives_along(self, step: Scalar) -> tuple[Scalar, Scalar]:
        """The first and second, of the contacts' cost."""
        first, second = Cell(0.0), Cell(0.0)
        with self._each() as (slot, _):
            rates, (stiffness,) = self._rate[slot], self._stiffness[slot]
            errors = la.add(self._error[slot], la.scale(rates, step))
            active = [where(error < 0, rate, 0.0) for error, rate in zip(errors, rates)]
            first.add(stiffness * la.dot(active, errors))
            second.add(stiffness * la.dot(active, rates))
        return first.get(), second.get()

    def joint_forces(self) -> Vector:
        with self._each() as (_, group):
            self._wrench.clear(group)
        with self._each() as (slot, group):
            self._wrench.add(group, self._spatial_force(slot))
        wrenches = [[0.0] * 6 for _ in range(self._model.nbody)]
        for (first, second), group in self._groups.items():
            wrench = self._wrench[group]
            wrenches[first], wrenches[second] = (
                la.sub(wrenches[first], wrench),
                la.add(wrenches[second], wrench),
            )
        return kin.joint_forces(self._model, self._axes, wrenches)

    def body_forces(self) -> list[Vector]:
        forces = Table(self._model.nbody, 3)
        with loop(self._model.nbody) as (body, _):
            forces.clear(body)
        with self._each() as (slot, _):
            force, (_, first, second) = self._spatial_force(slot)[3:], self._owners[slot]
            forces.add(first, la.scale(force, -1))
            forces.add(second, force)
        return [kin.ZERO, *(forces[body] for body in range(1, self._model.nbody))]

    def solve_stiffened(self, matrix: Symmetric, b: Vector) -> Vector:
        """Solve with `matrix` plus J'DJ over the edges that push."""
        self._sum_stiffnesses()
        grounded = self._plus_world_contacts(matrix)
        x = Factors(grounded).solve(b)
        limbs = [links for links in self._groups if all(links)]
        if not limbs:
            return x
        # Contact between limbs fills the factors in, and is rare, so it has a solve of its own.
        solution, tangled = Cells(x), sum(self._touching[links].get() for links in limbs) > 0
        with when_any(tangled):
            solution.set(la.choose(tangled, Factors(self._plus_limb_contacts(grounded, limbs)).solve(b), x))
        return solution.get()

    def _plus_world_contacts(self, matrix: Symmetric) -> Symmetric:
        """They stiffen a link as more inertia would, so they sum up the tree like inertia."""
        model, axes = self._model, self._axes
        total = {entry: Cell(x) for entry, x in matrix.items()}
        own = [[0.0] * 22 for _ in range(model.nbody)]
        for links, group in self._groups.items():
            if not all(links):
                own[max(links)] = la.add(
                    own[max(links)], [self._touching[links].get(), *self._hessian[group]]
                )
        for body, (touching, *stiffness) in enumerate(kin.subtree_sums(model, own)):
            if model.body_dofnum[body] and (touching > 0) is not False:
                with when_any(touching > 0):
                    for i in kin.dofs_of(model, body):
                        force = la.packed_times(stiffness, axes[i])
                        for j in kin.chain(model, i):
                            total[i, j].add(la.dot(axes[j], force))
        return {entry: cell.get() for entry, cell in total.items()}

    def _plus_limb_contacts(self, matrix: Symmetric, limbs: list[Links]) -> Symmetric:
        axes, signs = self._axes, {links: self._relative_dofs(links) for links in limbs}
        pattern = [*matrix, *((i, j) for dofs in signs.values() for i in dofs for j in dofs if j <= i)]
        total = {entry: Cell(matrix.get(entry, 0.0)) for entry in dict.fromkeys(pattern)}
        for links, dofs in signs.items():
            with when_any(self._touching[links].get() > 0):
                stiffness = self._hessian[self._groups[links]]
                for i in dofs:
                    force = la.packed_times(stiffness, axes[i])
                    for j in (j for j in dofs if j <= i):
                        total[i, j].add(dofs[i] * dofs[j] * la.dot(axes[j], force))
        return {entry: cell.get() for entry, cell in total.items()}

    def _sum_stiffnesses(self) -> None:
        with self._each() as (_, group):
            self._hessian.clear(group)
        with self._each() as (slot, group):
            jacobian, (stiffness,) = self._jacobian[slot], self._stiffness[slot]
            normal, x, y = jacobian[:6], jacobian[6:12], jacobian[12:]
            a, b, c, d = (where(error < 0, stiffness, 0.0) for error in self._error[slot])
            nn, xx, yy, nx, ny = a + b + c + d, a + b, c + d, a - b, c - d
            weighted = [
                [nn * n + nx * p + ny * q, nx * n + xx * p, ny * n + yy * q] for n, p, q in zip(normal, x, y)
            ]
            self._hessian.add(group, (la.dot(weighted[i], jacobian[j::6]) for i, j in la.LOWER_6))

    def _spatial_force(self, slot: Index) -> Vector:
        """On the second link."""
        jacobian, (stiffness,) = self._jacobian[slot], self._stiffness[slot]
        a, b, c, d = (-stiffness * minimum(error, 0.0) for error in self._error[slot])
        along = [a + b + c + d, a - b, c - d]
        return [la.dot(along, jacobian[k::6]) for k in range(6)]

    def _links(self, pair: Pair) -> Links:
        first, second = self._model.body_weldid[list(pair.bodies)].tolist()
        return first, second

    def _relative_dofs(self, links: Links) -> dict[int, int]:
        """Those that move one link but not the other: +1 for the second link's, -1 for the first's."""
        first, second = (set(kin.chain(self._model, kin.last_dof(self._model, link))) for link in links)
        return {dof: 1 if dof in second else -1 for dof in sorted(first ^ second)}

    @contextmanager
    def _each(self) -> Iterator[tuple[Index, Index]]:
        with loop(self._count.get()) as (slot, _):
            yield slot, self._owners[slot][0]
