"""Random numbers, colours and patterns for a batch of scenes, each from its scene's seed alone."""

import math
import zlib
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from footwork.physics import random
from footwork.tasks.vision import patterns
from footwork.tasks.vision.scenery import Wrap, rotation

_POOL = 4096
"""Numbers that are hashed ahead, over all scenes, since a small batch pays for each call."""
_PALETTES = {  # the ranges of hue in turns, saturation and value
    "wood": ((0.05, 0.11), (0.2, 0.65), (0.35, 0.92)),
    "grey": ((0.0, 1.0), (0.0, 0.08), (0.25, 0.8)),
    "white": ((0.0, 1.0), (0.0, 0.08), (0.8, 0.98)),
    "black": ((0.0, 1.0), (0.0, 0.2), (0.04, 0.2)),
    "muted": ((0.0, 1.0), (0.1, 0.5), (0.3, 0.95)),
    "vivid": ((0.0, 1.0), (0.5, 1.0), (0.3, 1.0)),
}


def floats(*values: float) -> np.ndarray:
    """A vector of float32, which keeps the arrays that it meets from becoming float64."""
    return np.array(values, np.float32)


def _hashed(words: np.ndarray) -> np.ndarray:
    for shift, factor in random.ROUNDS:
        words = (words ^ words >> shift) * np.uint32(factor)
    return words


class Chance:
    """One named stream of random numbers for each seed. Every draw has the scenes as its first axis."""

    def __init__(self, seeds: np.ndarray, stream: str) -> None:
        self._keys = _hashed(_hashed(seeds.astype(np.uint32)) ^ np.uint32(zlib.crc32(stream.encode())))[
            :, None
        ]
        self._pool, self._used = np.empty((len(seeds), 0), np.float32), 0

    def uniform(self, low: Any, high: Any, *shape: int) -> np.ndarray:
        """Uniform numbers, (N, *shape)."""
        count = math.prod(shape)
        if self._pool.shape[1] < count:
            places = np.arange(self._used, self._used + count + _POOL // len(self._keys), dtype=np.uint32)
            words = _hashed(self._keys + places * np.uint32(random.SPACING))
            self._pool = (words >> 8).astype(np.float32) * 2.0**-24
        numbers, self._pool, self._used = self._pool[:, :count], self._pool[:, count:], self._used + count
        numbers = numbers.reshape(len(numbers), *shape) * (high - low)
        numbers += low
        return numbers

    def spread(self, low: Any, high: Any, *shape: int) -> np.ndarray:
        """Numbers whose logarithms are uniform."""
        return np.asarray(low * np.exp(self.uniform(0, 1, *shape) * np.log(high / low, dtype=np.float32)))

    def middling(self, low: float, high: float, *shape: int) -> np.ndarray:
        """Numbers of a triangular distribution."""
        return (self.uniform(low, high, *shape) + self.uniform(low, high, *shape)) / 2

    def often_least(self, low: float, high: float, *shape: int) -> np.ndarray:
        """Numbers that are `low` one time in five, and otherwise uniform."""
        return low + (high - low) * np.maximum(self.uniform(-0.25, 1, *shape), 0)

    def happens(self, probability: Any, *shape: int) -> np.ndarray:
        """Truth values."""
        return np.asarray(self.uniform(0, 1, *shape) < probability)

    def choice(self, weights: Sequence[float] | np.ndarray, *shape: int) -> np.ndarray:
        """Indices, each as likely as its weight."""
        *ends, total = accumulate(weights)
        return np.array(ends, np.float32).searchsorted(self.uniform(0, total, *shape), "right")

    def colour(self, palettes: Mapping[str, float], *shape: int) -> np.ndarray:
        """RGB colours, (N, *shape, 3), from palettes with these weights."""
        ranges = np.array([_PALETTES[name] for name in palettes], np.float32)
        chosen = ranges[self.choice(list(palettes.values()), *shape)]
        hsv = self.uniform(chosen[..., 0], chosen[..., 1], *shape, 3)
        sector = abs(hsv[..., :1] * 6 - floats(3, 2, 4))
        pure = (sector * floats(1, -1, -1) + floats(-1, 2, 2)).clip(0, 1)
        return np.asarray(hsv[..., 2:] * (1 - hsv[..., 1:2] * (1 - pure)))

    def turn(self, largest_rad: Any, *shape: int) -> np.ndarray:
        """Rotation matrices, by up to this much about each axis."""
        return rotation(self.uniform(-1, 1, *shape, 3) * largest_rad)

    def pattern(
        self, families: Mapping[str, float], period_m: tuple[float, float], *shape: int
    ) -> dict[str, Any]:
        """The fields that give shapes a pattern, at any scale, stretch and angle about their z axes."""
        family = self.choice([families.get(name, 0) for name in patterns.FAMILIES], *shape)
        texture = patterns.number(family, self.choice([1] * patterns.VARIANTS, *shape))
        is_square = self.happens(0.4, *shape)  # grain and tiles often run along a desk
        angle = np.where(is_square, np.pi / 2 * self.choice([1, 1], *shape), self.uniform(0, np.pi, *shape))
        across = 1 / self.spread(*period_m, *shape)
        along = across / np.maximum(self.spread(0.4, 2.5, *shape), 1)
        cos, sin, (u, v) = np.cos(angle), np.sin(angle), (self.uniform(0, 1, *shape) for _ in "uv")
        mapping = np.zeros((*angle.shape, 3, 4), np.float32)
        mapping[..., 0, :] = np.stack([along * cos, along * sin, 0 * along, u], -1)
        mapping[..., 1, :] = np.stack([-across * sin, across * cos, across / 2, v], -1)
        return {"wrap": Wrap.PLANAR, "texture": texture, "mapping": mapping}


def first_fit(candidates: np.ndarray, fits: Any) -> tuple[np.ndarray, np.ndarray]:
    """Of candidates (..., K, D), the first with the highest `fits` (..., K), and whether any fits."""
    return np.take_along_axis(candidates, fits.argmax(-1)[..., None, None], -2)[..., 0, :], fits.any(-1)


def change(records: np.ndarray, chosen: np.ndarray, **fields: Any) -> None:
    """Set fields of the records where `chosen` holds."""
    for name, values in fields.items():
        field = records[name]
        np.copyto(field, values, "unsafe", chosen.reshape(chosen.shape + (1,) * (field.ndim - chosen.ndim)))
