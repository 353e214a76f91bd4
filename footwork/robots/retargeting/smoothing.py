"""Filters along a clip's frames, none of which lags."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from footwork.robots.review.joints import JUMP_FPS, unexpected

JUMP_SPREAD_S = 0.04
_ROUNDS = 30


def smoothed(values: np.ndarray, sigma_s: float, fps: float) -> np.ndarray:
    """Apply a Gaussian filter."""
    return np.asarray(gaussian_filter1d(np.asarray(values, float), sigma_s * fps, axis=0, mode="nearest"))


def covering(values: np.ndarray, fps: float) -> np.ndarray:
    """Return a smooth curve that passes just over the values."""
    sigma_s = max(JUMP_SPREAD_S, 1.5 / fps)
    return smoothed(maximum_filter1d(values, 2 * round(2 * sigma_s * fps) + 1), sigma_s, fps)


def bridged(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill the frames that are not known by easing from one known frame to the next; with none, by zeros."""
    frames = np.flatnonzero(known)
    if not len(frames):
        return np.zeros_like(values)
    place = np.interp(np.arange(len(values)), frames, np.arange(len(frames)))
    before = place.astype(int)
    fraction = (place - before).reshape(-1, *[1] * (values.ndim - 1))
    start, end = values[frames[before]], values[frames[np.minimum(before + 1, len(frames) - 1)]]
    return np.asarray(start + fraction**2 * (3 - 2 * fraction) * (end - start))


def calmed(values: np.ndarray, jump: np.ndarray | float, speed: np.ndarray | float, fps: float) -> np.ndarray:
    """Smooth the columns of (frames, columns) only where one jumps by more than `jump` or exceeds `speed`."""
    for attempt in range(_ROUNDS):
        moves = np.diff(values, axis=0)
        rough = np.abs(unexpected(moves)) > jump * max(1, JUMP_FPS / fps)
        rough[1:] |= np.abs(moves) * fps > speed
        if not rough.any():
            break
        sigma_s = max(JUMP_SPREAD_S, 1 / fps) * (0.5 + attempt / 6)
        near = maximum_filter1d(rough, 2 * int(2 * sigma_s * fps + 1) + 1, axis=0)
        values = values + smoothed(near, sigma_s, fps) * (smoothed(values, sigma_s, fps) - values)
    return values
