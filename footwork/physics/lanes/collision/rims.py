"""A cylinder, such as a wheel, on a height field: its rims, and discs between them, against the triangles.

On an even slope these are the contacts of a cylinder with a plane. MuJoCo has some for each triangle's prism.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from footwork.physics.lanes.collision.height_field import FAR, SAME_NORMAL, Sampling, Surface
from footwork.physics.lanes.collision.primitives import APART, Report, Touch, ball_on_surface
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Frame, Matrix, Vector
from footwork.physics.lanes.tracing.control import Cell, Cells, count_to, count_while, when_any
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, maximum, minimum, sign, sqrt, where

PROUD = 1e-4
"""In metres: how far ground must stand out from a contact's plane to get a contact of its own."""
OVERHUNG = -0.1
"""The least upward part of a normal. Ground does not push down, but a riser's edge may push level."""
UPENDED = 0.9
"""The cosine of the tilt below which a cylinder may come to rest on its end."""


class _Disc(NamedTuple):
    """Points are given from its centre."""

    center_w: Vector
    mat: Matrix
    radius: Scalar
    ends: Vector
    """Where the cylinder's are, along its axis."""
    inward: Scalar
    """For a rim, the way along the axis into the cylinder; else zero."""

    def lies(self) -> Truth:
        """Whether it is a rim that faces the ground more than it stands on it."""
        return self.inward * self.mat[2][2] > math.sqrt(0.5)

    def local(self, vector: Vector) -> Vector:
        return la.apply(la.transpose(self.mat), vector)

    def lowest(self, up: Vector, turn: float = 0.0) -> Vector:
        """The lowest point of the rim, or one that is this angle from it."""
        (x, y), _ = la.unit(la.scale(self.local(up)[:2], -1), [1.0, 0.0])
        sin, cos = math.sin(turn), math.cos(turn)
        return la.apply(self.mat, la.scale([cos * x - sin * y, sin * x + cos * y, 0.0], self.radius))


class _Cell(NamedTuple):
    column: Scalar
    row: Scalar
    corners: list[Vector]
    """Anticlockwise from the first, and from the disc's centre."""
    wanted: Truth


class _Deepest:
    """The deepest contact, and in a hollow a second. Each is a distance, a point on the disc and a normal."""

    def __init__(self, first: Vector) -> None:
        self._best, self._second = Cells(first), Cells([FAR, *ZERO, *AXES[2]])

    def offer(self, new: Vector) -> None:
        old, kept = self._best.get(), self._second.get()
        wins = new[0] < old[0] - 1e-6
        winner, loser = la.choose(wins, new, old), la.choose(wins, old, new)
        self._best.set(winner)
        self._second.set(
            la.choose(
                _distinct(winner, loser) & ((loser[0] < kept[0]) | ~_distinct(winner, kept)), loser, kept
            )
        )

    def both(self) -> tuple[Vector, Vector]:
        best, second = self._best.get(), self._second.get()
        return best, [where(_distinct(best, second), second[0], FAR), *second[1:]]


def _distinct(best: Vector, other: Vector) -> Truth:
    first, second = (la.sub(x[1:4], la.scale(x[4:], x[0])) for x in (best, other))
    return (la.dot(la.sub(second, first), best[4:]) > PROUD) & (la.dot(best[4:], other[4:]) < SAME_NORMAL)


def most_contacts(row: Sampling) -> int:
    """Return the most contacts of a cylinder: two for each disc, and those of an end face."""
    return 2 * row.spheres + 2 + math.prod(row.cells)


def collide(surface: Surface, origin_w: Vector, frame: Frame, row: Sampling, report: Report) -> None:
    """Collide a cylinder with the terrain."""
    half, rims = -row.first_z, Cells([FAR, FAR])
    reach = [row.radius * sqrt(maximum(1 - own[2] * own[2], 0.0)) for own in frame.mat]
    for i in count_to(row.spheres):
        along = where(i < 1, -half, where(i < 2, half, (i - 1) * row.spacing - half))
        center = frame.point([0.0, 0.0, along])
        inward = where(i < 2, -sign(along), 0.0)
        disc = _Disc(la.add(origin_w, center), frame.mat, row.radius, [-half - along, half - along], inward)

        def offer(found: Vector, wanted: Truth, center: Vector = center) -> None:
            distance, pos, *_ = ball_on_surface(la.add(center, found[1:4]), 0.0, found[4:], found[0])
            report(Touch(where(wanted, distance, APART), pos, found[4:]))

        x_w, y_w = disc.center_w[:2]
        with when_any(near := surface.may_reach(x_w, y_w, disc.center_w[2] - reach[2])):
            up = _at_point(surface, disc, ZERO)[4:]
            deepest = _Deepest(_at_point(surface, disc, disc.lowest(up)))
            for cell in _cells(surface, disc, reach, near):
                _offer_cell(surface, disc, cell, deepest)
                _offer_peak(surface, disc, cell, offer)
            best, second = deepest.both()
            # Between the rims, only ground that stands above the line between their contacts counts.
            first, last = rims.get()
            level = first + (last - first) * (along + half) / (2 * half)
            counts = near & ((i < 2) | (best[0] < level - PROUD))
            rims.set([where(near & (inward > 0), best[0], first), where(near & (inward < 0), best[0], last)])
            offer(best, counts)
            offer(second, counts)
            with when_any(stands := near & (inward * la.dot(up, [own[2] for own in frame.mat]) > UPENDED)):
                for turn in (math.tau / 3, -math.tau / 3):
                    offer(_at_point(surface, disc, disc.lowest(up, turn)), stands)


def _at_point(surface: Surface, disc: _Disc, point: Vector) -> Vector:
    """A point of the disc against the triangle under it."""
    x, y, z = la.add(disc.center_w, point)
    height, normal = surface.triangle_under(*surface.on_grid(x, y))
    return [(z - height) * normal[2], *point, *normal]


def _cells(surface: Surface, disc: _Disc, reach: Vector, wanted: Truth) -> Iterator[_Cell]:
    """Loop over the cells under the disc that are high enough to touch it."""
    (dx, dy), (u, v) = surface.field.cell_m, surface.on_grid(*disc.center_w[:2])
    (west, south), (east, north) = (
        surface.cell(u + way * reach[0] / dx, v + way * reach[1] / dy) for way in (-1, 1)
    )
    column, row = Cell(west), Cell(south)
    for _, wants in count_while(where(wanted, (east - west + 1) * (north - south + 1), 0.0)):
        i, j = column.get(), minimum(row.get(), north)
        a, b, c, d = corners = [
            [(i + x - u) * dx, (j + y - v) * dy, surface.read(i + x, j + y) - disc.center_w[2]]
            for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))
        ]
        with when_any(reaches := wants & (maximum(maximum(a[2], b[2]), maximum(c[2], d[2])) > -reach[2])):
            yield _Cell(i, j, corners, reaches)
        column.set(where(i < east, i + 1, west))
        row.set(where(i < east, j, j + 1))


def _offer_cell(surface: Surface, disc: _Disc, cell: _Cell, deepest: _Deepest) -> None:
    """Its two faces, and the three edges at its first corner."""
    (dx, dy), (a, b, c, d), planes = surface.field.cell_m, cell.corners, []
    for left, right, way in ((b, c, 1.0), (c, d, -1.0)):
        normal, _ = la.unit(la.cross(la.sub(left, a), la.sub(right, a)), AXES[2])
        point = disc.lowest(normal)
        x, y = (point[0] - a[0]) / dx, (point[1] - a[1]) / dy
        over = cell.wanted & (minimum(x, y) >= 0) & (maximum(x, y) <= 1) & (way * (x - y) >= 0)
        planes.append([la.dot(normal, la.sub(point, a)), *point, *normal])
        deepest.offer([where(over, planes[-1][0], FAR), *planes[-1][1:]])
    shallower = la.choose(planes[0][0] > planes[1][0], *planes)
    for end, plane in ((b, planes[0]), (c, shallower), (d, planes[1])):
        ends, lies = (disc.local(a), disc.local(end)), disc.lies()
        _offer_edge(disc, *ends, plane, cell.wanted & ~lies, deepest)
        with when_any(cell.wanted & lies):
            _offer_ridge(disc, *ends, plane, cell.wanted & lies, deepest)


def _offer_edge(
    disc: _Disc, start: Vector, end: Vector, plane: Vector, wanted: Truth, deepest: _Deepest
) -> None:
    """An edge that passes through the disc, in its axes. `plane` is the contact with a plane through it."""
    along = la.sub(end, start)
    crossing = la.sub(start, la.scale(along, start[2] / along[2]))[:2]
    inside = wanted & (start[2] * end[2] < 0) & (la.dot(crossing, crossing) < disc.radius * disc.radius)
    with when_any(inside):
        outward, offset = la.unit(crossing, [1.0, 0.0])
        normal, _ = la.unit(la.cross([-outward[1], outward[0], 0.0], along), AXES[2])
        normal = la.scale(normal, -sign(la.dot(normal[:2], outward)))
        distance = (disc.radius - offset) * la.dot(normal[:2], outward)
        point = la.add([*crossing, 0.0], la.scale(normal, distance))
        found = [distance, *la.apply(disc.mat, point), *la.apply(disc.mat, normal)]
        found = la.choose(plane[0] > found[0], plane, found)
        # If it is sooner left along the axis, that is a peak's contact with an end face.
        endways = maximum(disc.ends[0] - maximum(start[2], end[2]), minimum(start[2], end[2]) - disc.ends[1])
        deepest.offer(
            [where(inside & (found[0] > endways) & (found[6] > OVERHUNG), found[0], FAR), *found[1:]]
        )


def _offer_ridge(
    disc: _Disc, start: Vector, end: Vector, plane: Vector, wanted: Truth, deepest: _Deepest
) -> None:
    """As `_offer_edge`, for a rim that lies flat: the edge is taken where it enters the cylinder's wall."""
    along = la.sub(end, start)
    square, half = la.dot(along[:2], along[:2]), la.dot(start[:2], along[:2])
    room = half * half - square * (la.dot(start[:2], start[:2]) - disc.radius * disc.radius)
    t = (sign(disc.inward * along[2]) * sqrt(maximum(room, 0.0)) - half) / square  # the deeper crossing
    crossing = la.add(start, la.scale(along, t))
    normal, _ = la.unit(la.cross([-crossing[1], crossing[0], 0.0], along), AXES[2])
    normal = la.scale(normal, sign(disc.inward * normal[2]))
    distance = -normal[2] * crossing[2]
    point = la.add(crossing, la.scale(normal, distance))
    found = [distance, *la.apply(disc.mat, point), *la.apply(disc.mat, normal)]
    found = la.choose(plane[0] > distance, plane, found)
    deepest.offer([where(wanted & (room > 0) & (t >= 0) & (t <= 1), found[0], FAR), *found[1:]])


def _offer_peak(surface: Surface, disc: _Disc, cell: _Cell, offer: Callable[[Vector, Truth], None]) -> None:
    """The cell's first corner, if it stands above its neighbours and pokes into an end face."""
    a, b, c, d = cell.corners
    x, y, z = disc.local(a)
    depth, normal = disc.inward * z, [disc.inward * own[2] for own in disc.mat]
    from_wall = disc.radius - sqrt(x * x + y * y)
    room = minimum(where(disc.lies() & (from_wall > 0), FAR, from_wall), (disc.ends[1] - disc.ends[0]) / 2)
    with when_any(inside := cell.wanted & (depth > 0) & (depth < room) & (normal[2] > OVERHUNG)):
        west, south = maximum(cell.column - 1, 0.0), maximum(cell.row - 1, 0.0)
        opposites = (b, west, cell.row), (c, west, south), (d, cell.column, south)
        sums = (ahead[2] + surface.read(*behind) - disc.center_w[2] for ahead, *behind in opposites)
        is_peak = a[2] - reduce(minimum, sums) / 2 > PROUD
        offer([-depth, *la.sub(a, la.scale(normal, depth)), *normal], inside & is_peak)
