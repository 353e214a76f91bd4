"""Means, success rates and paired differences over episodes, each with its 95% confidence interval."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_Z_95 = 1.959964

Scores = dict[str, np.ndarray]
"""Each episode's value of each metric. A gait metric is NaN in an episode with nothing to measure."""


class Estimate(NamedTuple):
    """A mean with its 95% confidence interval."""

    mean: float
    interval: tuple[float, float] | None
    """None for the mean of a single value."""


def mean(values: np.ndarray) -> Estimate:
    """Estimate a mean, with Student's t interval."""
    count, centre = len(values), float(values.mean(dtype=np.float64))
    if count < 2:
        return Estimate(centre, None)
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1, dtype=np.float64)) / math.sqrt(count)
    return Estimate(centre, (centre - half, centre + half))


def rate(hits: int, count: int) -> Estimate:
    """Estimate a success rate, with Wilson's interval, which stays valid at 0% and at 100%."""
    # scipy.stats has this too, but importing it would add most of a second to every evaluation.
    fraction, weight = hits / count, _Z_95**2 / count
    centre = (fraction + weight / 2) / (1 + weight)
    half = math.sqrt(weight * fraction * (1 - fraction) + weight**2 / 4) / (1 + weight)
    return Estimate(fraction, (centre - half if hits else 0.0, centre + half if hits < count else 1.0))


def estimates(scores: Scores) -> dict[str, Estimate]:
    """Estimate each metric from the episodes that have it."""
    return {
        name: rate(int(x.sum()), len(x)) if name == "success_rate" else mean(x[~np.isnan(x)])
        for name, x in scores.items()
        if not np.isnan(x).all()
    }


def paired_differences(scores: Scores, baseline: Scores) -> dict[str, Estimate]:
    """Estimate each metric's difference from the baseline's, episode by episode."""
    changes = {name: x - baseline[name] for name, x in scores.items() if name in baseline}
    successes = changes.pop("success_rate", None)
    found = estimates(changes)
    if successes is not None:  # Bonett and Price's interval, which keeps a width when no episode differs
        count = len(successes) + 2
        won, lost = ((int((successes == x).sum()) + 1) / count for x in (1, -1))
        half = _Z_95 * math.sqrt((won + lost - (won - lost) ** 2) / count)
        interval = max(won - lost - half, -1.0), min(won - lost + half, 1.0)
        found["success_rate"] = Estimate(float(successes.mean()), interval)
    return {name: found[name] for name in scores if name in found}
