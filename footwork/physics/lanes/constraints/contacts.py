"""Contacts as constraints.

A contact sees its two links through one relative spatial motion and gives back one spatial force and one
6 by 6 stiffness. So its cost does not grow with the depth of the tree, and one loop serves them all.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import mujoco

from footwork.physics.fields import Parameter
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import BODY_WEIGHT
from footwork.physics.lanes.collision.pairs import Bundle, Entry, Schedule, mixed_friction
from footwork.physics.lanes.collision.primitives import Touches
from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.constraints.softness import Softness, cone_of
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import ZERO, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, Counter, Index, each, when, when_any
from footwork.physics.lanes.tracing.memory import Block, Constants, Indices, Listing, Sums, Table, rolled
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, maximum, where


class _Surface(NamedTuple):
    """What the contacts of one pair share."""

    bundle: int
    home_body: int
    other_body: int
    way: float
    """-1 if normals point away from the home link."""
    softness: Softness
    used: Vector
    """1 for each axis of friction that its condim has."""
    friction: Vector
    from_geoms: float
    """1 if the sliding friction is each environment's own, mixed from that of `geoms`."""
    geoms: tuple[int, ...]

    @staticmethod
    def of(entry: Entry, axes: int) -> "_Surface":
        pair, way = entry.pair, 1 if entry.home_is_second else -1
        other, home = pair.bodies[::way]
        used = [float(axis < pair.condim) for axis in range(1, axes)]
        sliding = float(bool(pair.sliding_from)), pair.sliding_from or pair.geoms
        friction = list(pair.friction)
        return _Surface(entry.bundle, home, other, float(way), pair.softness, used, friction, *sliding)


class Contacts:
    """The contact constraints of a block: their Jacobians, errors and stiffnesses."""

    def __init__(
        self, model: mujoco.MjModel, schedule: Schedule, pose: Pose, block: Block, touches: Touches
    ) -> None:
        self._model, self._pose, self._block, self._touches = model, pose, block, touches
        self._all_bundles, capacity = schedule.bundles, touches.capacity
        self._axes = max(3, *(entry.pair.condim for entry in schedule.entries))
        self._cone = cone_of(model, self._axes)
        surfaces = [_Surface.of(entry, self._axes) for entry in schedule.entries]
        self._surfaces = Listing(surfaces)
        if touches.owners:
            self._geoms, self._frictions = Constants([x.geoms for x in surfaces]), Table(model.ngeom, 1)
            for geom in rolled(sorted({geom for x in surfaces for geom in x.geoms})):
                self._frictions[geom] = block.read(Parameter.FRICTION, geom)
        self._bundles = Listing(schedule.bundles)
        self._between_trees = any(bundle.home_tree != bundle.other_tree for bundle in schedule.bundles)
        self.couples = any(bundle.couples for bundle in schedule.bundles)
        """Whether any pair joins two links that both move."""

        self._jacobian = Table(capacity, 9 + 3 * self._axes)  # unit spatial forces, then unit torques
        self.weights, self.errors = Table(capacity, self._cone.weights), Table(capacity, self._cone.rows)
        self._rates = Table(capacity, self._cone.rows)  # of the errors, along the search direction
        # A run is the slots of one bundle.
        most = len(schedule.bundles)
        self._runs, self._run_bundles, self._run_starts = Counter(), Indices(most), Indices(most + 1)
        self._couplings = Table(most if self.couples else 0, 21)

    def build(self) -> None:
        """Make a constraint for each contact point that was found."""
        touches, previous = self._touches, Counter(-1)
        self._runs.set(0)
        for slot in each(touches.count.get()):
            surface = self._surfaces[touches.entries[slot]]
            with when(surface.bundle - previous.get()):
                run = self._runs.take()
                self._run_bundles[run], self._run_starts[run] = surface.bundle, slot
                previous.set(surface.bundle)
            self._build(slot, surface)
        self._run_starts[self._runs.get()] = touches.count.get()

    def _build(self, slot: Index, surface: _Surface) -> None:
        touch, block = self._touches[slot], self._block
        mixed = mixed_friction(self._model, *self._own_frictions(slot, surface))
        friction = la.choose(surface.from_geoms > 0, [mixed] * 2, surface.friction[:2]) + surface.friction[2:]
        friction = [maximum(x, mujoco.mjMINMU) * used for x, used in zip(friction, surface.used)]
        frame = touch.frame()
        axes = [la.scale(axis, surface.way * x) for axis, x in zip(frame + frame, [1.0, *friction])]
        rows = [la.force_at(touch.pos, axis) for axis in axes[:3]] + axes[3:]
        self._jacobian[slot] = [x for row in rows for x in row]

        weight = sum(block.read(BODY_WEIGHT, body)[0] for body in (surface.home_body, surface.other_body))
        regularity = where(surface.used[0] > 0, self._cone.regularity(friction[0]), 1.0)
        spring, stiffness = surface.softness.row(touch.distance, weight, regularity)
        stiffness = where(touch.distance < 0, stiffness, 0.0)
        self.weights[slot] = self._cone.weigh(stiffness, friction[0], surface.used)
        velocity = self._relative(self._bundles[surface.bundle], self._pose.velocities)
        along_axes = la.apply([(row + ZERO)[:6] for row in rows], velocity)
        normal, *others = la.scale(along_axes, surface.softness.damper)
        self.errors[slot] = self._cone.spread([normal + spring, *others])

    def _own_frictions(self, slot: Index, surface: _Surface) -> Vector:
        if not self._touches.owners:
            return [self._block.read(Parameter.FRICTION, geom)[0] for geom in surface.geoms]
        geoms = self._geoms.gathered(self._touches.owners[slot][0])[:2]
        return [self._frictions.gathered(geom)[0] for geom in geoms]

    def push(self, wrenches: Sums, below: Scalar) -> None:
        """Add the contacts' wrench on each link."""
        for _, bundle, slots in self._each_run():
            total = Cells([0.0] * 6)
            for slot in slots:
                total.add(self._wrench(slot, below))
            wrench = total.get()
            wrenches.add(bundle.home, wrench)
            with when(bundle.couples):
                about_other = la.add(wrench, la.cross(self._shift(bundle), wrench[3:]) + ZERO)
                wrenches.add(bundle.other, la.scale(about_other, -1))

    def stiffen(self, grounded: Sums, below: Scalar) -> Truth:
        """Sum the Hessian J'DJ for each bundle. Return the lanes in which two moving links touch."""
        coupling = Cell(0.0)
        for run, bundle, slots in self._each_run():
            total = Cells([0.0] * 21)
            for slot in slots:
                rows = self._rows(slot)
                weighted = la.matmul(self._cone.stiffness(self.errors[slot], self.weights[slot], below), rows)
                total.set(
                    sum((a[i] * b[j] for a, b in zip(weighted, rows)), x)
                    for x, (i, j) in zip(total.get(), la.LOWER_6)
                )
            with when(1 - bundle.within_tree):
                grounded.add(bundle.home, total.get())
            with when(bundle.couples):
                self._couplings[run] = total.get()
                coupling.add(_linear_trace(total.get()))
        return coupling.get() > 0 if self.couples else False

    def couple(self, system: CoupledSystem) -> None:
        """Add to the Hessian what `stiffen` found between links that both move."""
        if not self.couples:
            return
        members = [system.members(bundle) for bundle in self._all_bundles]
        starts = list(accumulate(map(len, members), initial=0))
        # Between two trees, `stiffen` has already given the home's own part to the home link.
        done = [
            0 if b.within_tree else sum(x.way > 0 for x in own) for b, own in zip(self._all_bundles, members)
        ]
        spans = Listing(list(zip(starts, done, map(len, members))))
        listing, axes = Listing([x for own in members for x in own]), Table(max(map(len, members)), 6)
        for run, bundle, _ in self._each_run():
            with when(bundle.couples), when_any(_linear_trace(self._couplings[run]) > 0):
                (first, skipped, count), shift = spans[self._run_bundles[run]], self._shift(bundle)
                for i in each(skipped):
                    axes[i] = self._pose.axes[listing[first + i].dof]
                for i in each(count, skipped):
                    member = listing[first + i]
                    axes[i] = axis = la.scale(la.motion_about(self._pose.axes[member.dof], shift), member.way)
                    force, row = la.packed_times(self._couplings[run], axis), system.row(member.rank)
                    for j in each(i + 1):
                        system.entries[row + listing[first + j].rank] += la.paired_dot(axes[j], force)

    def aim(self, motions: Table) -> None:
        """Set the search direction, as the links' accelerations, for `derivatives_along` and `move`."""
        for _, bundle, slots in self._each_run():
            motion = self._relative(bundle, motions)
            for slot in slots:
                self._rates[slot] = self._cone.spread(la.apply(self._rows(slot), motion))

    def move(self, step: Scalar) -> None:
        """Update the errors for a step along the search direction."""
        for slot in each(self._touches.count.get()):
            self.errors.add(slot, la.scale(self._rates[slot], step))

    def derivatives_along(self, step: Scalar) -> Vector:
        """Return the cost's first and second derivatives at this step along the search direction."""
        total = Cells([0.0, 0.0])
        for slot in each(self._touches.count.get()):
            rates = self._rates[slot]
            errors = la.add(self.errors[slot], la.scale(rates, step))
            total.add(self._cone.derivatives(errors, rates, self.weights[slot]))
        return total.get()

    def add_body_forces(self, forces: Table) -> None:
        """Add the contact force on each body, in world axes."""
        for slot in each(self._touches.count.get()):
            surface, force = self._surfaces[self._touches.entries[slot]], self._wrench(slot)[3:]
            forces.add(surface.home_body, force)
            forces.add(surface.other_body, la.scale(force, -1))

    def add_body_wrenches(self, wrenches: Table) -> None:
        """Add the contact torque and force on each body, in world axes."""
        for slot in each(self._touches.count.get()):
            surface, wrench = self._surfaces[self._touches.entries[slot]], self._wrench(slot)
            wrenches.add(surface.home_body, wrench)
            wrenches.add(surface.other_body, la.scale(wrench, -1))

    def _rows(self, slot: Index) -> la.Matrix:
        x = self._jacobian[slot]
        return [x[:6], x[6:12], x[12:18], *(x[i : i + 3] + ZERO for i in range(18, len(x), 3))]

    def _wrench(self, slot: Index, below: Scalar = 0.0) -> Vector:
        """On the home link."""
        transposed = la.transpose(self._rows(slot))
        return la.apply(transposed, self._cone.forces(self.errors[slot], self.weights[slot], below))

    def _shift(self, bundle: Bundle) -> Vector:
        return self._pose.shift(bundle.home_tree, bundle.other_tree) if self._between_trees else ZERO

    def _relative(self, bundle: Bundle, motions: Table) -> Vector:
        motion = Cells(motions[bundle.home])
        with when(bundle.couples):
            motion.set(la.sub(motion.get(), la.motion_about(motions[bundle.other], self._shift(bundle))))
        return motion.get()

    def _each_run(self) -> Iterator[tuple[Index, Bundle, Iterator[Index]]]:
        for run in each(self._runs.get()):
            slots = each(self._run_starts[run + 1], self._run_starts[run])
            yield run, self._bundles[self._run_bundles[run]], slots


def _linear_trace(packed: Vector) -> Scalar:
    return sum(x for x, (i, j) in zip(packed, la.LOWER_6) if i == j >= 3)
