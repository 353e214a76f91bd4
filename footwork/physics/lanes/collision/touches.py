"""The list of points where geoms meet. It holds only those that some lane of the block has."""

from typing import NamedTuple

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Vector
from footwork.physics.lanes.tracing.control import Cell, Counter, each, when_any
from footwork.physics.lanes.tracing.indices import Index
from footwork.physics.lanes.tracing.tables import Indices, Table
from footwork.physics.lanes.tracing.tracer import Scalar, where


class Touch(NamedTuple):
    distance: Scalar
    """Negative where the geoms overlap."""
    pos: Vector
    """Midway between the surfaces."""
    normal: Vector
    tangent: Vector = ZERO
    """What the friction pyramid lines up with, if anything."""

    def frame(self) -> la.Matrix:
        """As mju_makeFrame."""
        normal = self.normal
        usual = la.choose(abs(normal[1]) < 0.5, AXES[1], AXES[2])
        asked = la.cross(la.cross(normal, self.tangent), normal)
        first = la.choose(
            la.dot(asked, asked) < 1e-12, la.sub(usual, la.scale(normal, la.dot(normal, usual))), asked
        )
        first, _ = la.unit(first, AXES[0])
        return [normal, first, la.cross(normal, first)]


class Touches:
    """Distances are stored less the pair's margin, so a lane has a touch where that is negative."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.count, self.entries = capacity, Counter(), Indices(capacity)
        self._values = Table(capacity, 10)

    def __getitem__(self, slot: Index) -> Touch:
        values = self._values[slot]
        return Touch(values[0], values[1:4], values[4:7], values[7:])

    def open(self, entry: Index, margin: Scalar, most: Scalar) -> "Report":
        return Report(self, self._values, entry, margin, most)


class Report:
    """Takes one pair's touches. Each lane fills the pair's slots from the first, whichever corner it touches
    with, so the block needs only as many as its busiest lane."""

    def __init__(self, touches: Touches, values: Table, entry: Index, margin: Scalar, most: Scalar) -> None:
        self._touches = touches
        self._values = values
        self._entry = entry
        self.margin = margin
        self.most = most
        self._first, self._opened, self._filled = touches.count.get(), Cell(0.0), Cell(0.0)

    def __call__(self, touch: Touch) -> None:
        distance, filled = touch.distance - self.margin, self._filled.get()
        touching = (distance < 0) & (filled < self.most)
        with when_any(touching):
            with when_any(touching & (filled >= self._opened.get())):
                slot = self._touches.count.take()
                self._touches.entries[slot], self._values[slot] = self._entry, [1.0, *ZERO, *AXES[2], *ZERO]
                self._opened.add(1.0)
            ahead = Cell(where(touching, filled, -1.0))
            for slot in each(self._touches.count.get(), self._first):
                new = [distance, *touch.pos, *touch.normal, *touch.tangent]
                self._values[slot] = la.choose(abs(ahead.get()) < 0.5, new, self._values[slot])
                ahead.add(-1.0)
            self._filled.set(where(touching, filled + 1, filled))
