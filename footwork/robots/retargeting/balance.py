"""Moves the hips so that the feet can carry the robot: its zero-moment point (ZMP) stays within the soles.

Only the slow part of the fault is mended, such as a capture that leans.
"""

import numpy as np
from scipy.linalg import solveh_banded

from footwork.robots.retargeting.smoothing import smoothed

GRAVITY = 9.81
AVERAGE_S = 0.12
MARGIN_M = 0.015  # inside the edge of the soles
FOLLOWS = 0.8  # how much of the hips' shift the centre of mass makes, since the feet stay
LONGEST = 0.3  # of the centre of mass's height
MOVING_M_S = 0.4
_ROUNDS = 6
_DIRECTIONS = np.stack([f(np.linspace(0, 2 * np.pi, 16, endpoint=False)) for f in (np.cos, np.sin)], axis=1)


def balancing_shift(
    com_w: np.ndarray,
    soles_w: np.ndarray,
    bears: np.ndarray,
    exempt: np.ndarray,
    fps: float,
    spin_w: np.ndarray,
) -> np.ndarray:
    """Return how far to move the hips, as (frames, 3).

    `soles_w` is (frames, points, 3), and `bears` tells which of them are on the floor. Frames that are
    `exempt` have other support. `spin_w` is the angular momentum over the mass, which swinging limbs change.
    """
    shift, is_down = np.zeros_like(com_w), bears.max(1, keepdims=True)
    down = smoothed(is_down, AVERAGE_S, fps)
    counts = (down > 0.1) * (smoothed(exempt, AVERAGE_S, fps)[:, None] < 0.1)
    # A clip that starts or ends on the move has only part of a stride there, which need not balance.
    edge, speeds = round(3 * AVERAGE_S * fps), np.linalg.norm(np.diff(com_w[:, :2], axis=0), axis=1) * fps
    for end in (slice(None, edge), slice(-edge, None)):
        counts[end] &= edge == 0 or speeds[end].mean() < MOVING_M_S

    def while_down(values: np.ndarray) -> np.ndarray:
        return np.asarray(smoothed(np.where(is_down, values, 0), AVERAGE_S, fps) / np.maximum(down, 1e-6))

    # The support polygon, as how far it reaches in each direction.
    reach = (
        while_down(np.where(bears[..., None], soles_w[..., :2] @ _DIRECTIONS.T, -np.inf).max(1)) - MARGIN_M
    )
    height_m = max(float(np.median(com_w[:, 2])), 0.05)
    turning_m = np.gradient(smoothed(spin_w, AVERAGE_S, fps), axis=0)[:, [1, 0]] * [-fps, fps] / GRAVITY
    for _ in range(_ROUNDS):
        path = (com_w + FOLLOWS * shift)[:, :2]
        acceleration = np.gradient(smoothed(np.gradient(path, axis=0), AVERAGE_S, fps), axis=0) * fps**2
        zmp = inside = while_down(path) - height_m / GRAVITY * acceleration + turning_m
        for _ in range(_ROUNDS):
            inside = inside - np.maximum(inside @ _DIRECTIONS.T - reach, 0) @ _DIRECTIONS / 4
        shift[:, :2] += _pendulum((inside - zmp) * counts, np.sqrt(height_m / GRAVITY) * fps)
        shift /= np.maximum(1, np.linalg.norm(shift, axis=1, keepdims=True) / (LONGEST * height_m))
    return shift


def _pendulum(zmp: np.ndarray, time_constant: float) -> np.ndarray:
    """The path of an inverted pendulum's mass that has this ZMP, from rest to rest: x - T^2 x'' = zmp."""
    bands = np.tile([[-1.0], [2.0]], len(zmp)) * time_constant**2 + [[0], [1]]
    bands[1, [0, -1]] -= time_constant**2
    return np.asarray(solveh_banded(bands, zmp))
