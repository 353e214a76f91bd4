"""Procedural textures that repeat without a seam. A shape blends two colours of its own by them."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

SIDE, VARIANTS = 128, 5
_X, _Y = np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE] * 2)


def _noise(rng: Generator, slope: float, stretch: float = 1.0, lowest: float = 2.0) -> np.ndarray:
    """Of deviation 1, with amplitudes that fall by this power of the frequency from `lowest` on."""
    across, along = np.fft.fftfreq(SIDE, 1 / SIDE)[:, None], np.fft.rfftfreq(SIDE, 1 / SIDE)
    amplitude = np.hypot(across, along * stretch).clip(lowest) ** -slope
    field = np.fft.irfft2(amplitude * np.exp(2j * np.pi * rng.random(amplitude.shape)))
    return np.asarray((field - field.mean()) / field.std())


def _wood(rng: Generator) -> np.ndarray:
    rings = np.sin(2 * np.pi * (_Y * rng.integers(4, 14) + rng.uniform(0.1, 0.6) * _noise(rng, 2.5, 3)))
    planks = rng.uniform(-0.2, 0.2, 4)[(_Y * 4).astype(int)] * rng.integers(2)
    return np.asarray(0.5 + rng.uniform(0.1, 0.3) * rings + 0.18 * _noise(rng, 0.8, 12) + planks)


def _stripes(rng: Generator) -> np.ndarray:
    return 0.5 + rng.choice([0.5, 2, 20]) * (np.sin(16 * np.pi * _Y) + rng.uniform(-0.5, 0.5))


def _checks(rng: Generator) -> np.ndarray:
    x, y, gingham = (_X * 8 % 1 < 0.5) * 1.0, (_Y * 8 % 1 < 0.5) * 1.0, rng.random() < 0.3
    return (x + y) / 2 if gingham else abs(x - y)


def _grid(rng: Generator) -> np.ndarray:
    lines = np.minimum(_X * 8 % 1, _Y * 8 % 1) < rng.uniform(0.05, 0.2)
    return 1.0 * (lines ^ (rng.random() < 0.6))


def _print(rng: Generator) -> np.ndarray:
    return 1.0 - (_Y * 16 % 1 < 0.45) * (_noise(rng, 0.6) > -0.4) * (_noise(rng, 2) > -0.8)


def _clutter(rng: Generator) -> np.ndarray:
    image = np.full((SIDE, SIDE, 3), rng.random())
    for size in np.geomspace(SIDE, 4, rng.integers(15, 90)):
        rows, columns = (
            (rng.integers(SIDE) + np.arange(int(size * rng.uniform(0.3, 1)))) % SIDE for _ in "yx"
        )
        image[np.ix_(rows, columns)] = rng.random() + rng.random() ** 2 * rng.uniform(-0.6, 0.6, 3)
    return image + 0.05 * _noise(rng, 1.5)[..., None]


FAMILIES: dict[str, Callable[[Generator], np.ndarray]] = {
    "wood": _wood,
    "stripes": _stripes,
    "checks": _checks,
    "grid": _grid,
    "blotches": lambda rng: 0.5 + 0.25 * _noise(rng, rng.uniform(1, 2.5), lowest=4),
    "spots": lambda rng: 0.5 + 3 * (_noise(rng, 3, lowest=rng.uniform(4, 12)) + rng.uniform(0, 1.5)),
    "speckle": lambda rng: 0.5 + 0.25 * _noise(rng, rng.uniform(0, 0.8)),
    "gradient": lambda rng: 0.5 + 0.3 * _noise(rng, 5, lowest=1),
    "print": _print,
    "clutter": _clutter,
}
"""Only clutter has colours of its own."""
COUNT = len(FAMILIES) * VARIANTS


def number(family: np.ndarray, variant: np.ndarray) -> np.ndarray:
    """The `texture` of shapes that have these patterns. A family is given by its place in `FAMILIES`."""
    return -1 - (family * VARIANTS + variant)


@cache
def images() -> list[np.ndarray]:
    """Every pattern, as (SIDE, SIDE, 3) in 8-bit RGB."""
    rng = np.random.default_rng(0)
    drawn = [np.atleast_3d(draw(rng)) for draw in FAMILIES.values() for _ in range(VARIANTS)]
    return [(x.clip(0, 1) * np.full(3, 255)).round().astype(np.uint8) for x in drawn]
