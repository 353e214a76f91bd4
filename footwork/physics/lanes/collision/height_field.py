"""Contacts with a height field, and its height under a point.

A sphere gets its nearest point on the triangles, and in a hollow a second contact on another face.
A capsule is a row of spheres. MuJoCo collides with the prism under each triangle; docs/lanes.md compares.
"""

import math
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from llvmlite import ir
from torch.nn.functional import max_pool2d

from footwork.physics.ground import HeightField
from footwork.physics.lanes.collision.pairs import Pair
from footwork.physics.lanes.collision.primitives import APART, Report, ball_on_surface
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, Frame, Vector
from footwork.physics.lanes.tracing.control import Cells, count_to, when_any
from footwork.physics.lanes.tracing.memory import gather
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, floor, maximum, minimum, where

CYLINDERS = ("hfield", "cylinder")
KINDS = (("hfield", "sphere"), ("hfield", "capsule"), CYLINDERS)
FAR = 1e3
SAME_NORMAL = 0.99


def is_sampled(pair: Pair) -> bool:
    """Return whether a pair is one that is collided here. The others on a height field go to MuJoCo."""
    return pair.kinds in KINDS and not pair.margin


def shared_floats(field: HeightField, model: mujoco.MjModel, pairs: list[Pair]) -> np.ndarray:
    """Stack the heights with their local maxima, above which no sphere touches, and then no other geom."""
    pairs = [pair for pair in pairs if pair.kinds[0] == "hfield"]
    spheres = [model.geom_size[pair.geoms[1], 0] for pair in pairs if is_sampled(pair)]
    others = [model.geom_rbound[pair.geoms[1]] + pair.margin for pair in pairs if not is_sampled(pair)]
    layers = [field.heights_w]
    for radii in (spheres, others) if others else (spheres,):
        x, y = (math.ceil(max(radii, default=0.0) / cell) + 1 for cell in field.cell_m)
        ceiling = max_pool2d(torch.from_numpy(field.heights_w)[None], (1, 2 * x + 1), 1, (0, x))
        layers.append(max_pool2d(ceiling, (2 * y + 1, 1), 1, (y, 0))[0].numpy())
    return np.stack(layers)


class Sampling(NamedTuple):
    """A sphere or capsule as a row of spheres along its z axis, or a cylinder as a row of discs."""

    radius: float
    spheres: int
    first_z: float
    spacing: float
    cells: tuple[int, ...]
    """How many one sphere can be over, along x and y."""


def sampling(field: HeightField, model: mujoco.MjModel, geom: int) -> Sampling:
    """Choose the row of spheres that stands for a geom on this height field."""
    radius, half = model.geom_size[geom, :2].tolist()
    half *= model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_SPHERE
    rounded = model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_CYLINDER
    gaps = math.ceil(2 * half / max(radius * rounded, min(field.cell_m) / 2))
    cells = tuple(math.ceil(2 * radius / cell) + 1 for cell in field.cell_m)
    return Sampling(radius, gaps + 1, -half, 2 * half / max(gaps, 1), cells)


class Surface:
    """A height field in traced code, which depends only on its size and place, and not on its heights."""

    def __init__(self, field: HeightField, floats: ir.Value) -> None:
        self.field, self._floats = field, floats
        self._rows, self._columns = field.heights_w.shape

    def height(self, x_w: Scalar, y_w: Scalar) -> Scalar:
        """Return the terrain's height under a point."""
        return self.triangle_under(*self.on_grid(x_w, y_w))[0]

    def ceiling(self, x_w: Scalar, y_w: Scalar) -> Scalar:
        """Return the highest ground within reach of a geom at this point, for those that go to MuJoCo."""
        return self.read(*self.cell(*self.on_grid(x_w, y_w)), offset=2 * self._rows * self._columns)

    def may_reach(self, x_w: Scalar, y_w: Scalar, lowest_w: Scalar) -> Truth:
        """Return where a sphere or a disc with this centre is over the field, and low enough to touch it."""
        u, v = self.on_grid(x_w, y_w)
        over = (u >= 0) & (u <= self._columns - 1) & (v >= 0) & (v <= self._rows - 1)
        return over & (lowest_w < self.read(*self.cell(u, v), offset=self._rows * self._columns))

    def collide(self, origin_w: Vector, frame: Frame, row: Sampling, report: Report) -> None:
        """Collide a row of spheres with the terrain."""
        for i in count_to(row.spheres):
            self._sphere(origin_w, frame.point([0.0, 0.0, row.first_z + i * row.spacing]), row, report)

    def _sphere(self, origin_w: Vector, center: Vector, row: Sampling, report: Report) -> None:
        radius = row.radius
        x, y, z = la.add(origin_w, center)
        u, v = self.on_grid(x, y)
        near = self.may_reach(x, y, z - radius)
        with when_any(near):
            height, normal = self.triangle_under(u, v)
            above = (z - height) * normal[2]
            nearest, second = self._nearest(u, v, z, radius, row.cells, near & (above > 0))
            # A centre that has sunk below the surface is pushed out through the triangle over it.
            nearest = la.choose(above > 0, nearest, [above, *normal])
            distinct = (above > 0) & (la.dot(nearest[1:], second[1:]) < SAME_NORMAL)
            for (gap, *normal), valid in ((nearest, near), (second, near & distinct)):
                report(ball_on_surface(center, radius, normal, where(valid, gap - radius, APART)))

    def _nearest(
        self, u: Scalar, v: Scalar, z: Scalar, radius: Scalar, cells: tuple[int, ...], wanted: Truth
    ) -> tuple[Vector, Vector]:
        """The distance and the normal of the nearest point, and of the nearest inside another face."""
        (dx, dy), none = self.field.cell_m, [FAR, *AXES[2]]
        nearest, second = Cells([*none, 0.0]), Cells(none)

        def offer(gap: Scalar, normal: Vector, is_face: float) -> None:
            old, new = nearest.get(), [gap, *normal, is_face]
            winner, loser = la.choose(gap < old[0], new, old), la.choose(gap < old[0], old, new)
            nearest.set(winner)
            kept = second.get()
            better = (loser[4] > 0) & (loser[0] < kept[0]) & (la.dot(loser[1:4], winner[1:4]) < SAME_NORMAL)
            second.set(la.choose(better, loser[:4], kept))

        for i, j in ((i, j) for j in count_to(cells[1]) for i in count_to(cells[0])):
            column, row = self.cell(u - radius / dx + i, v - radius / dy + j)
            x, y = (column - u) * dx, (row - v) * dy  # of the cell's first corner, from the centre
            reaches = wanted & (x < radius) & (y < radius)
            with when_any(reaches):
                a, b, c, d = (
                    [x + east * dx, y + north * dy, self.read(column + east, row + north) - z]
                    for east, north in ((0, 0), (1, 0), (1, 1), (0, 1))
                )
                reaches &= maximum(maximum(a[2], b[2]), maximum(c[2], d[2])) > -radius
                with when_any(reaches):
                    for gap, normal in (_inside_face(a, b, c), _inside_face(a, c, d)):
                        offer(where(reaches, gap, FAR), normal, 1.0)
                    edges = (a, b), (b, c), (c, d), (d, a), (a, c)
                    point = _nearest_of([_on_edge(*ends) for ends in edges])
                    normal, gap = la.unit(la.scale(point, -1), AXES[2])
                    offer(where(reaches, gap, FAR), normal, 0.0)
        return nearest.get()[:4], second.get()

    def on_grid(self, x_w: Scalar, y_w: Scalar) -> tuple[Scalar, Scalar]:
        """Return a point's place in cells from the field's corner."""
        (x0, y0), (dx, dy) = self.field.corner_w, self.field.cell_m
        return (x_w - x0) / dx, (y_w - y0) / dy

    def cell(self, u: Scalar, v: Scalar) -> tuple[Scalar, Scalar]:
        """Return the cell at a place on the grid: one within the field, also for a NaN."""
        column, row = floor(where(u > 0, u, 0.0)), floor(where(v > 0, v, 0.0))
        return minimum(column, self._columns - 2.0), minimum(row, self._rows - 2.0)

    def read(self, column: Scalar, row: Scalar, offset: int = 0) -> Scalar:
        """Return the height at a grid point."""
        return gather(self._floats, row, column, self._columns, offset)

    def triangle_under(self, u: Scalar, v: Scalar) -> tuple[Scalar, Vector]:
        """Return the height at a place on the grid, and the normal."""
        column, row = self.cell(u, v)
        u, v = clip(u - column, 0.0, 1.0), clip(v - row, 0.0, 1.0)
        east = where(u > v, 1.0, 0.0)
        near, side = self.read(column, row), self.read(column + east, row + 1 - east)
        first, second = side - near, self.read(column + 1, row + 1) - side
        rise_x, rise_y = where(u > v, first, second), where(u > v, second, first)
        normal, _ = la.unit([-rise_x / self.field.cell_m[0], -rise_y / self.field.cell_m[1], 1.0], AXES[2])
        return near + rise_x * u + rise_y * v, normal


def _inside_face(a: Vector, b: Vector, c: Vector) -> tuple[Scalar, Vector]:
    """The origin's height over an anticlockwise triangle, if it is squarely over it, and the normal."""
    normal, _ = la.unit(la.cross(la.sub(b, a), la.sub(c, a)), AXES[2])
    gap = -la.dot(normal, a)
    inside = gap >= 0
    for start, end in ((a, b), (b, c), (c, a)):
        inside &= la.dot(la.cross(start, end), normal) >= 0
    return where(inside, gap, FAR), normal


def _on_edge(start: Vector, end: Vector) -> Vector:
    edge = la.sub(end, start)
    return la.add(start, la.scale(edge, clip(-la.dot(start, edge) / la.dot(edge, edge), 0.0, 1.0)))


def _nearest_of(points: list[Vector]) -> Vector:
    best, *others = ([la.dot(point, point), *point] for point in points)
    for other in others:
        best = la.choose(other[0] < best[0], other, best)
    return best[1:]
