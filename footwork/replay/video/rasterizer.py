"""A depth-buffer rasterizer, vectorized over triangles, then their rows, then their pixels.

It works in homogeneous coordinates (Olano and Greer, 1997), so a triangle that reaches behind the camera
needs no clipping.
"""

from typing import NamedTuple

import numpy as np

MOST_FRAGMENTS = 200_000  # at once, so that they stay in the processor's cache


class Raster(NamedTuple):
    """What is nearest at each pixel."""

    triangle: np.ndarray
    """(rows, columns): an index into `drawn`."""
    nearness: np.ndarray
    """(rows, columns): 0 where there is no triangle."""
    drawn: np.ndarray
    """The indices of the triangles that face the camera."""
    weights: np.ndarray
    """(3, corner, drawn): times a pixel's (column, row, 1), they are proportional to the corners' weights."""


def rasterize(corners: np.ndarray, nearness: np.ndarray | None, rows: int, columns: int) -> Raster:
    """Find the nearest front-facing triangle at each pixel's centre.

    `corners` is (3, corner, triangle): column * w, row * w and w, with pixel centres at whole numbers.
    Nearness is 1 / w, or for an orthographic view, with w = 1, the given positive value at each corner.
    """
    ahead = corners[2] > 0
    with np.errstate(all="ignore"):
        places, whole = corners[:2] / corners[2], ahead.all(0)
        last = np.array([[columns - 1], [rows - 1]])
        low = np.where(whole, np.ceil(places.min(1) - 1e-3), 0).clip(min=0)
        high = np.minimum(np.where(whole, np.floor(places.max(1) + 1e-3), last), last)
        drawn = np.flatnonzero((low <= high).all(0) & ahead.any(0))
        x, y, w = corners.take(drawn, 2).astype(np.float64)
        i, j = [2, 0, 1], [1, 2, 0]  # each corner's opposite edge
        edges = np.stack([y[i] * w[j] - w[i] * y[j], w[i] * x[j] - x[i] * w[j], x[i] * y[j] - y[i] * x[j]])
        volume = edges[0, 0] * x[0] + edges[1, 0] * y[0] + edges[2, 0] * w[0]
        facing = np.flatnonzero(volume > 0)  # which no triangle with a NaN is
    drawn, weights = drawn[facing], edges.take(facing, 2) / volume[facing]
    plane = (weights if nearness is None else weights * nearness[:, drawn]).sum(1)
    top, bottom = low[1, drawn].astype(int), high[1, drawn].astype(int)

    owner, down = _expanded(bottom - top + 1)
    row = top[owner] + down
    left, right = np.zeros(len(row)), np.full(len(row), columns - 1.0)
    for a, b, c in weights.transpose(1, 0, 2):
        a = np.where(a == 0, 1e-30, a)
        crossing, is_left = (-b / a)[owner] * row + (-c / a)[owner], (a > 0)[owner]
        np.maximum(left, np.where(is_left, crossing - 1e-6, 0), out=left)
        np.minimum(right, np.where(is_left, columns, crossing + 1e-6), out=right)
    left, right = np.ceil(left), np.floor(right)
    spans = np.flatnonzero(left <= right)
    owner, row, left, lengths = owner[spans], row[spans], left[spans], (right - left + 1)[spans].astype(int)
    slope, per_row, constant = plane.take(owner, 1)
    first = (slope * left + per_row * row + constant).astype(np.float32)
    start, slope = row * columns + left.astype(int), slope.astype(np.float32)

    # Positive floats sort as their bits do, so one maximum keeps both the nearness and its triangle.
    buffer = np.zeros(rows * columns, "<i8")
    cuts = np.searchsorted(np.cumsum(lengths), np.arange(0, lengths.sum(), MOST_FRAGMENTS))
    for part in map(slice, cuts, [*cuts[1:], None]):
        span, along = _expanded(lengths[part])
        near = first[part][span] + slope[part][span] * along.astype(np.float32)
        keys = near.view(np.int32).astype(np.int64) << 32 | owner[part][span]
        np.maximum.at(buffer, start[part][span] + along, keys)
    grid = buffer.reshape(rows, columns)
    return Raster(grid.view("<i4")[:, ::2], grid.view("<f4")[:, 1::2], drawn, weights)


def _expanded(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths, laid end to end: each item's run, and its place within the run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
