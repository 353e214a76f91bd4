"""From a measure of a fault at each frame to findings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from footwork.formats.motion.findings import Finding


@dataclass(frozen=True)
class Timeline:
    dt: float  # between the rows of a measure
    fps: float  # of the file, by whose frames a user finds the place

    def findings(
        self,
        kind: str,
        amounts: np.ndarray,
        describe: Callable[[int, float], tuple[str, tuple[str, ...]]],
        level: str = "warning",
    ) -> Iterator[Finding]:
        """One for each column of `amounts` (rows, parts) that is ever above zero, the worst first.

        `describe` takes a column and its largest amount, and gives the text and the bodies concerned.
        """
        worst = amounts.max(0, initial=0)
        for part in np.argsort(-worst, kind="stable")[: np.count_nonzero(worst)].tolist():
            spans = runs(amounts[:, part] > 0) * self.dt
            text, bodies = describe(part, float(worst[part]))
            at_s = amounts[:, part].argmax() * self.dt
            text += f" at {at_s:.2f} s (frame {round(at_s * self.fps)})"
            if len(spans) > 1:
                text += f", the worst of {len(spans)} times"
            elif (length_s := spans[0, 1] - spans[0, 0]) > max(1.5 * self.dt, 0.01):
                text += f"; it lasts {length_s:.2f} s"
            yield Finding(level, kind, text, tuple(spans), bodies)


def runs(flags: np.ndarray) -> np.ndarray:
    """(runs, 2): where each run of true values starts, and one past where it ends."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def above(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return np.where(values > limit, values, 0.0)
