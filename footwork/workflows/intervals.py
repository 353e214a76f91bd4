"""Means and rates, with their 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_Z = 1.959964


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None
    """None for the mean of a single value."""


def mean(values: np.ndarray) -> Estimate:
    """With Student's interval."""
    count, centre = len(values), float(values.mean(dtype=np.float64))
    if count < 2:
        return Estimate(centre, None)
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1, dtype=np.float64)) / math.sqrt(count)
    return Estimate(centre, (centre - half, centre + half))


def rate(hits: int, count: int) -> Estimate:
    """With Wilson's interval, which stays honest at 0% and at 100%."""
    share, weight = hits / count, _Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Estimate(share, (centre - half if hits else 0.0, centre + half if hits < count else 1.0))
