"""The statistics by which LeRobot's policies normalize. All are exact: nothing is sampled."""

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Statistics = dict[str, list]


def of_numbers(values: np.ndarray) -> Statistics:
    """For each column of (T,) or (T, size)."""
    values = values.reshape(len(values), -1).astype(np.float64)
    found = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
    found |= dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0)))
    return {name: x.tolist() for name, x in found.items()} | {"count": [len(values)]}


def histogram(frames: np.ndarray) -> np.ndarray:
    """(3, 256): how often each channel takes each level. Those of episodes add up to the dataset's."""
    counts = np.zeros((3, 256), np.int64)
    for frame in frames:  # one at a time, since bincount widens what it is given eightfold
        counts += [np.bincount(channel, minlength=256) for channel in frame.reshape(-1, 3).T]
    return counts


def of_images(counts: np.ndarray, frames: int) -> Statistics:
    """From a `histogram`: each is (3, 1, 1), with levels from 0 to 1."""
    levels, pixels, up_to = np.arange(256) / 255, counts[0].sum(), counts.cumsum(axis=1)
    mean = counts @ levels / pixels
    variance = (counts * (levels - mean[:, None]) ** 2).sum(axis=1) / pixels
    found = {"mean": mean, "std": np.sqrt(variance)}
    for name, share in ({"min": 0.0, "max": 1.0} | QUANTILES).items():
        found[name] = levels[(up_to >= max(share * pixels, 1)).argmax(axis=1)]
    return {name: x.reshape(3, 1, 1).tolist() for name, x in found.items()} | {"count": [frames]}
