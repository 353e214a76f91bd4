"""The ground near the robot's path, as a mesh with its light painted on.

Rerun's own light comes from the camera, under which a stair's tread and riser look alike.
"""

from dataclasses import dataclass

import numpy as np

from footwork.formats.recording import Ground
from footwork.replay import colours
from footwork.replay.geometry import rotation_matrix

TO_SUN = np.array([0.3, 0.2, 1.0]) / np.linalg.norm([0.3, 0.2, 1.0])  # in the ground's frame
REACH = 5.0  # how far from the path the ground is drawn, in robot sizes
MOST_TILES = 2000  # along a side; a robot that is flung far away gets larger tiles
# The (row, column) of the corners of a cell's two triangles, anticlockwise from above.
TRIANGLES = np.array([[(0, 0), (0, 1), (1, 1)], [(0, 0), (1, 1), (1, 0)]])


@dataclass(frozen=True)
class Mesh:
    """Triangles that share no corners, so that each is shaded flat."""

    corners_w: np.ndarray  # (triangles, 3, 3)
    rgb: np.ndarray  # (triangles, 3, 3), uint8


def ground_mesh(ground: Ground, path_w: np.ndarray, robot_size_m: float) -> Mesh:
    """Build a shaded mesh of the ground near a path."""
    axes_w = rotation_matrix(ground.quat_w)
    path = ((path_w - ground.pos_w) @ axes_w)[:, :2]
    reach_m = REACH * robot_size_m
    tile_m = 0.5 if robot_size_m > 0.5 else 0.1
    if ground.heights is None:
        tile_m = max(tile_m, (np.ptp(path, axis=0).max() + 2 * reach_m) / MOST_TILES)
        first, last = (path.min(axis=0) - reach_m) // tile_m, (path.max(axis=0) + reach_m) // tile_m + 1
        xs, ys = (tile_m * np.arange(a, b + 1) for a, b in zip(first, last))
        heights = np.broadcast_to(0.0, (len(ys), len(xs)))
    else:
        heights = ground.heights
        xs, ys = (np.linspace(-h, h, n) for h, n in zip(ground.half_extent, heights.shape[::-1]))

    nearness = _nearness(xs, ys, path, reach_m)
    near = nearness > 0
    cells = np.argwhere(near[:-1, :-1] | near[1:, :-1] | near[:-1, 1:] | near[1:, 1:])
    rows, columns = np.moveaxis((cells[:, None, None] + TRIANGLES).reshape(-1, 3, 2), -1, 0)
    corners = np.stack([xs[columns], ys[rows], heights[rows, columns]], axis=-1)

    # The ground fades into the background, which hides where it was cut off.
    fade = np.minimum(1.25 * nearness[rows, columns], 1)[..., None]
    fade = fade * fade * (3 - 2 * fade)
    lit = _brightness(corners, tile_m, robot_size_m)[..., None] * colours.GROUND
    rgb = (fade * lit + (1 - fade) * colours.BACKGROUND).round().clip(0, 255).astype(np.uint8)
    return Mesh((corners @ axes_w.T + ground.pos_w).astype(np.float32), rgb)


def onto_ground(ground: Ground | None, points_w: np.ndarray) -> np.ndarray:
    """Project points onto the ground, along the ground's own z axis."""
    if ground is None:
        return points_w
    axes_w = rotation_matrix(ground.quat_w)
    points = (np.nan_to_num(points_w) - ground.pos_w) @ axes_w
    points[..., 2] = 0
    if (heights := ground.heights) is not None:
        cells = np.array(heights.shape[::-1]) - 1
        place = (0.5 + 0.5 * points[..., :2] / ground.half_extent).clip(0, 1) * cells
        cell = np.minimum(place.astype(int), cells - 1)
        (column, row), (u, v) = np.moveaxis(cell, -1, 0), np.moveaxis(place - cell, -1, 0)
        off_diagonal = np.where(u > v, heights[row, column + 1], heights[row + 1, column])
        points[..., 2] = (
            (1 - np.maximum(u, v)) * heights[row, column]
            + np.abs(u - v) * off_diagonal
            + np.minimum(u, v) * heights[row + 1, column + 1]
        )
    return points @ axes_w.T + ground.pos_w


def _nearness(xs: np.ndarray, ys: np.ndarray, path: np.ndarray, reach_m: float) -> np.ndarray:
    """At each grid point: 1 on the path, falling to 0 at `reach_m` from it."""
    nearness = np.zeros((len(ys), len(xs)), np.float32)
    _, spaced = np.unique(path // (reach_m / 10), axis=0, return_index=True)
    for x, y in path[spaced]:
        columns = slice(*np.searchsorted(xs, [x - reach_m, x + reach_m]))
        rows = slice(*np.searchsorted(ys, [y - reach_m, y + reach_m]))
        distance_m = np.hypot(xs[columns] - x, ys[rows, None] - y)
        nearness[rows, columns] = np.maximum(nearness[rows, columns], 1 - distance_m / reach_m)
    return nearness


def _brightness(corners: np.ndarray, tile_m: float, robot_size_m: float) -> np.ndarray:
    """A factor on the colour at each corner; 1 on level ground."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    # Slopes are darker whichever way they face, so that no riser is lost in the sun.
    sunlight = 0.45 + 0.55 * normals[:, 2] ** 2 * (normals @ TO_SUN).clip(0) / TO_SUN[2]
    cell_middle = (corners[:, :, :2].min(axis=1) + corners[:, :, :2].max(axis=1)) / 2
    height_m = corners[..., 2]
    # Tiles show motion over a bare floor, but would pass for steps on a terrain.
    contrast = 0.015 if height_m.any() else 0.04
    tiles = 1 + contrast * (-1) ** (cell_middle // tile_m).sum(axis=1)
    # Higher is lighter, which tells treads apart when their risers face away from the camera.
    usual_m = np.median(height_m) if height_m.size else 0.0
    return (sunlight * tiles)[:, None] * (1 + 0.5 * np.tanh(1.5 * (height_m - usual_m) / robot_size_m))
