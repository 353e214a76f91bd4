"""A camera's pose and lens, in the arm's base frame, whose plane z = 0 is the table."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from footwork.formats.settings import Settings

Vector = tuple[float, float, float]


class Pinhole(Settings):
    """Square pixels about the middle of the picture, and no distortion."""

    pos: Vector
    looks_at: Vector
    up: Vector
    fovy_deg: float = Field(gt=1, lt=170)

    @model_validator(mode="after")
    def _sees_the_table(self) -> Self:
        if np.linalg.norm(np.cross(np.subtract(self.looks_at, self.pos), self.up)) < 1e-6:
            raise ValueError("looks_at must differ from pos, and up must not lie along the line between them")
        if not 0.02 < self.pos[2] < 10:
            raise ValueError("pos must be above the table, in metres")
        return self

    @property
    def rotation(self) -> np.ndarray:
        """From the base's axes to OpenCV's for a camera: right, down and ahead."""
        ahead = np.subtract(self.looks_at, self.pos)
        right = np.cross(ahead, self.up)
        rows = np.stack([right, np.cross(ahead, right), ahead])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def matrix(self, height: int, width: int) -> np.ndarray:
        return camera_matrix(height / 2 / math.tan(math.radians(self.fovy_deg) / 2), height, width)

    def from_plane(self, height: int, width: int, z_m: float = 0.0) -> np.ndarray:
        """The homography from (x, y) on a level plane to pixels."""
        columns = np.column_stack([(1, 0, 0), (0, 1, 0), np.subtract((0, 0, z_m), self.pos)])
        return np.asarray(self.matrix(height, width) @ self.rotation @ columns)


def camera_matrix(focal_px: float, height: int, width: int) -> np.ndarray:
    return np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])


def mapped(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2) points through a homography."""
    projected = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return np.asarray(projected[:, :2] / projected[:, 2:])
