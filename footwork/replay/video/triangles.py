"""A scene's shapes and its terrain as triangles, anticlockwise from outside."""

from collections.abc import Sequence

import numpy as np

from footwork.formats.recording import Ground, Mesh, Shape
from footwork.replay.geometry import rotation_matrix
from footwork.replay.ground import TRIANGLES

SEGMENTS = 24  # around a round shape
CREASE_COS = np.cos(np.radians(25))  # a face that turns further from its neighbours keeps a sharp edge


class Solids:
    """Shapes as triangles that move with their bodies. Arrays are (axis, corner, triangle)."""

    def __init__(self, shapes: Sequence[Shape], meshes: Sequence[Mesh]) -> None:
        parts = [_triangles(shape, meshes) for shape in shapes]
        counts = [len(corners) for corners, _ in parts]
        self._corners, self._normals = (
            np.concatenate(x).T.astype(np.float32, order="C") for x in zip(*parts)
        )
        ends = np.cumsum(counts)
        self._slices = [(s.body, slice(end - count, end)) for s, end, count in zip(shapes, ends, counts)]
        self.rgba = np.repeat(np.clip([s.rgba for s in shapes], 0, 1), counts, axis=0).T.astype(np.float32)

    def posed(self, pos_w: np.ndarray, quat_w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners and their normals in the world frame, given each body's pose."""
        axes_w = rotation_matrix(quat_w).astype(np.float32)
        corners_w, normals_w = np.empty_like(self._corners), np.empty_like(self._normals)
        for body, own in self._slices:
            corners_w[..., own] = mapped(axes_w[body], self._corners[..., own]) + pos_w[body, :, None, None]
            normals_w[..., own] = mapped(axes_w[body], self._normals[..., own])
        return corners_w, normals_w


def mapped(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply vectors, whose first axis is x, y, z, by a matrix. BLAS would start threads of its own."""
    return np.einsum("ij,j...->i...", matrix.astype(vectors.dtype), vectors)


def terrain_near(ground: Ground, centre_w: np.ndarray, reach_m: float) -> np.ndarray:
    """Return the triangles of a height field within reach of a point, in the world frame."""
    assert ground.heights is not None
    axes_w = rotation_matrix(ground.quat_w)
    x, y, _ = (centre_w - ground.pos_w) @ axes_w
    xs, ys = (np.linspace(-h, h, n) for h, n in zip(ground.half_extent, ground.heights.shape[::-1]))
    reach_m += max(xs[1] - xs[0], ys[1] - ys[0])
    rows, columns = (np.flatnonzero(np.abs(grid[:-1] - at) < reach_m) for grid, at in ((ys, y), (xs, x)))
    row, column = np.nonzero(np.hypot(ys[rows, None] - y, xs[columns] - x) < reach_m)
    rows = (rows[row] + TRIANGLES.T[0, ..., None]).reshape(3, -1)
    columns = (columns[column] + TRIANGLES.T[1, ..., None]).reshape(3, -1)
    corners = np.stack([xs[columns], ys[rows], ground.heights[rows, columns]])
    return mapped(axes_w, corners) + np.reshape(ground.pos_w, (3, 1, 1))


def _triangles(shape: Shape, meshes: Sequence[Mesh]) -> tuple[np.ndarray, np.ndarray]:
    """The corners and their normals in the body's frame, each (triangle, corner, axis)."""
    if shape.mesh is not None:
        vertices, faces = meshes[shape.mesh].vertices, meshes[shape.mesh].faces
    else:
        vertices, faces = _box(shape.size) if shape.kind == "box" else _round(shape.kind, shape.size)
    corners = (vertices @ rotation_matrix(shape.quat).T + shape.pos)[faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    sums = np.zeros((len(vertices), 3))
    np.add.at(sums, faces, areas[:, None])
    smooth, flat = _unit(sums)[faces], _unit(areas)[:, None]
    return corners, np.where((smooth * flat).sum(2, keepdims=True) > CREASE_COS, smooth, flat)


def _box(half_sizes: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    top = np.array([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)])
    sides = [np.roll(side, axis, axis=1) for axis in range(3) for side in (top, -top[::-1])]
    faces = 4 * np.arange(6)[:, None, None] + [(0, 1, 2), (0, 2, 3)]
    return np.concatenate(sides) * half_sizes, faces.reshape(-1, 3)


def _round(kind: str, size: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A surface of revolution about z. Its profile runs upwards."""
    radius, half_length, _ = size
    if kind == "cylinder":  # each rim twice, so that the ends and the side share no normals
        across, z = np.array([0, 1, 1, 1, 1, 0]), half_length * np.repeat([-1, 1], 3)
    else:
        quarter = np.linspace(0, np.pi / 2, SEGMENTS // 4 + 1)
        latitude = np.r_[-quarter[::-1], quarter]
        across, z = np.cos(latitude), np.sin(latitude) * (size[2] if kind == "ellipsoid" else radius)
        if kind == "capsule":
            z += half_length * np.repeat([-1, 1], len(quarter))
    angle = np.linspace(0, 2 * np.pi, SEGMENTS, endpoint=False)
    x, y = radius * np.cos(angle), (size[1] if kind == "ellipsoid" else radius) * np.sin(angle)
    vertices = np.stack(np.broadcast_arrays(np.outer(across, x), np.outer(across, y), z[:, None]), axis=-1)
    cells = np.argwhere(np.ones((len(z) - 1, SEGMENTS)))
    ring, around = (cells[:, None, None] + TRIANGLES).reshape(-1, 3, 2).transpose(2, 0, 1)
    return vertices.reshape(-1, 3), ring * SEGMENTS + around % SEGMENTS


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)
