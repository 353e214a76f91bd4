"""`connect` and `weld` equalities, which close kinematic loops, as dense blocks of the Jacobian."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import (
    BODY_WEIGHT,
    TURNING_WEIGHT,
    chain,
    enabled,
    link_of,
    tree_of,
)
from footwork.physics.lanes.constraints.coupled import CoupledSystem, ranks
from footwork.physics.lanes.constraints.softness import Softness
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import UNTURNED, Vector
from footwork.physics.lanes.tracing.control import Cells, Index, each
from footwork.physics.lanes.tracing.memory import Block, Column, Listing, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, sqrt

KINDS = CONNECT, WELD = int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)


class Anchor(NamedTuple):
    """One end of an equality: a frame on a body."""

    body: int
    link: int
    tree: int
    pos: Vector
    quat: Vector


class _Member(NamedTuple):
    """A degree of freedom that moves an equality's ends."""

    rank: int
    dof: int
    moves: Vector
    """For each end, 1 or 0."""


class _Equality(NamedTuple):
    id: int
    ends: tuple[Anchor, Anchor]
    first_member: int
    stop_member: int
    torque_scale: float
    """Zero for a `connect`."""
    softness: Softness


def anchors(model: mujoco.MjModel) -> dict[int, tuple[Anchor, Anchor]]:
    """Return the two ends of each `connect` and `weld` that is active and can move."""
    found = {}
    wanted = np.isin(model.eq_type, KINDS) & (model.eq_active0 != 0) & enabled(model, "EQUALITY")
    for i in np.flatnonzero(wanted).tolist():
        ids, data = [int(model.eq_obj1id[i]), int(model.eq_obj2id[i])], model.eq_data[i].tolist()
        if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE:
            ends = [
                (model.site_bodyid[k], model.site_pos[k].tolist(), model.site_quat[k].tolist()) for k in ids
            ]
        elif model.eq_type[i] == WELD:
            ends = [(ids[0], data[3:6], data[6:10]), (ids[1], data[:3], UNTURNED)]
        else:
            ends = [(ids[0], data[:3], UNTURNED), (ids[1], data[3:6], UNTURNED)]
        a, b = (Anchor(int(k), link_of(model, k), tree_of(model, k), *place) for k, *place in ends)
        if min(a.link, b.link) < model.nv:
            found[i] = a, b
    return found


class BodyRows:
    """The equalities between bodies. They always act, so each costs a quadratic in its errors J a - aref."""

    def __init__(self, model: mujoco.MjModel, pose: Pose, block: Block) -> None:
        self._pose, self._block, rank_of = pose, block, ranks(model)
        self._equalities: list[_Equality] = []
        members: list[_Member] = []
        for i, ends in anchors(model).items():
            chains, first = [set(chain(model, end.link)) for end in ends], len(members)
            dofs = sorted(chains[0] | chains[1], key=rank_of.__getitem__)
            members += [_Member(rank_of[dof], dof, [float(dof in own) for own in chains]) for dof in dofs]
            torque_scale = float(model.eq_data[i, 10]) * (int(model.eq_type[i]) == WELD)
            softness = Softness.of(model, model.eq_solref[i], model.eq_solimp[i])
            row = len(self._equalities), ends, first, len(members), torque_scale, softness
            self._equalities.append(_Equality(*row))
        self._members, count = Listing(members), len(self._equalities)
        self._spans = Listing([(x.first_member, x.stop_member) for x in self._equalities])
        self._turns = any(x.torque_scale for x in self._equalities)
        width = 6 if self._turns else 3
        self._jacobian, self._rates = Table(len(members), width), Table(count, width)
        self.errors, self.stiffnesses = Table(count, width), Table(count, width)

    def build(self) -> None:
        """Make the rows for the present pose."""
        for equality in rolled(self._equalities):
            self._build(equality)

    def _build(self, equality: _Equality) -> None:
        pose, ends = self._pose, equality.ends
        points = [pose.frame(end.body).point(end.pos) for end in ends]
        velocities, drifts = ([table[end.link] for end in ends] for table in (pose.velocities, pose.drifts))
        speeds = [la.point_velocity(*both) for both in zip(velocities, points)]
        swerves = [
            la.add(la.point_velocity(drift, point), la.cross(velocity[:3], speed))
            for drift, point, velocity, speed in zip(drifts, points, velocities, speeds)
        ]
        gap = la.add(la.sub(*points), pose.shift(ends[0].tree, ends[1].tree))
        rate, swerve, weights = la.sub(*speeds), la.sub(*swerves), [self._weight(BODY_WEIGHT, ends)]
        if self._turns:
            own, other = (la.quat_product(pose.quat(end.body), end.quat) for end in ends)
            undo = [other[0], *la.scale(other[1:], -1)]

            def twist(quat: Vector) -> Vector:
                return la.scale(la.quat_product(la.quat_product(undo, quat), own)[1:], equality.torque_scale)

            spins = [[0.0, *la.scale(velocity[:3], 0.5)] for velocity in velocities]
            spin = la.sub(*spins)
            turning = la.sub(la.quat_product(spin, spins[0]), la.quat_product(spins[1], spin))
            swerve += twist(la.add(turning, [0.0, *la.scale(la.sub(*drifts)[:3], 0.5)]))
            gap, rate = gap + twist(UNTURNED), rate + twist(spin)
            weights.append(self._weight(TURNING_WEIGHT, ends))

        softness, distance = equality.softness, sqrt(la.dot(gap, gap))
        pull = la.add(la.scale(gap, softness.spring * softness.impedance(distance)), swerve)
        self.errors[equality.id] = la.add(pull, la.scale(rate, softness.damper))
        stiffnesses = [softness.row(distance, weight)[1] for weight in weights]
        self.stiffnesses[equality.id] = [x for x in stiffnesses for _ in range(3)]
        for i in each(equality.stop_member, equality.first_member):
            _, dof, moves = self._members[i]
            axis = pose.axes[dof]
            row = la.sub(*(la.scale(la.point_velocity(axis, p), x) for p, x in zip(points, moves)))
            if self._turns:
                row += twist([0.0, *la.scale(axis[:3], 0.5 * (moves[0] - moves[1]))])
            self._jacobian[i] = row

    def push(self, force: Column, diagonal: Column) -> Truth:
        """Add the equalities' forces. All of their Hessian is left to `couple`, which every lane needs."""
        for row, members in self._each_equality():
            pull = self._stiffened(row, self.errors[row])
            for i in members:
                force[self._members[i].dof] -= la.dot(self._jacobian[i], pull)
        return True

    def couple(self, system: CoupledSystem) -> None:
        """Add the equalities' Hessian."""
        for row, members in self._each_equality():
            for i in members:
                pull, start = self._stiffened(row, self._jacobian[i]), system.row(self._members[i].rank)
                for j in each(i + 1, self._spans[row][0]):
                    system.entries[start + self._members[j].rank] += la.dot(self._jacobian[j], pull)

    def aim(self, direction: Column) -> None:
        """Set the search direction for `derivatives_along` and `move`."""
        for row, members in self._each_equality():
            total = Cells([0.0] * self._rates.columns)
            for i in members:
                total.add(la.scale(self._jacobian[i], direction[self._members[i].dof]))
            self._rates[row] = total.get()

    def move(self, step: Scalar) -> None:
        """Update the errors for a step along the search direction."""
        for i in each(self.errors.flat.rows):
            self.errors.flat[i] += step * self._rates.flat[i]

    def derivatives_along(self, step: Scalar) -> Vector:
        """Return the cost's first and second derivatives at this step along the search direction."""
        total = Cells([0.0, 0.0])
        for i in each(self.errors.flat.rows):
            rate = self._rates.flat[i]
            total.add(la.scale([self.errors.flat[i] + step * rate, rate], self.stiffnesses.flat[i] * rate))
        return total.get()

    def _weight(self, name: str, ends: tuple[Anchor, Anchor]) -> Scalar:
        return sum(self._block.read(name, end.body)[0] for end in ends)

    def _stiffened(self, row: Index, values: Vector) -> Vector:
        return [x * stiffness for x, stiffness in zip(values, self.stiffnesses[row])]

    def _each_equality(self) -> Iterator[tuple[Index, Iterator[Index]]]:
        for row in each(len(self._equalities)):
            first, stop = self._spans[row]
            yield row, each(stop, first)
