"""Moving one condition at a time away from nominal, until the policy fails."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Event
from typing import Any

import numpy as np

from footwork.tasks.scenario import Axis, Conditions, Outcome, Range, Scenario


@dataclass(frozen=True)
class Point:
    """One value of a condition that was tried, and its result."""

    value: float
    failure: str | None
    error: float | None


@dataclass(frozen=True)
class Margin:
    """The robustness margin along one condition."""

    unit: str
    nominal: float
    trained: Range | None
    survived: Range
    """Every value that was tried in here passed."""
    below: Point | None
    """The nearest failure under that range, or None if the search ended first."""
    above: Point | None
    points: tuple[Point, ...]
    is_visual: bool = False

    @property
    def fails_within_training(self) -> bool:
        """Whether the policy fails inside the range of its domain randomization."""
        failures = (point.value for point in (self.below, self.above) if point)
        return self.trained is not None and any(self.trained[0] <= x <= self.trained[1] for x in failures)


def sweep(
    scenario: Scenario,
    nominal: Outcome,
    trained: Mapping[str, Range],
    *,
    levels: int,
    threads: int,
    usual: Conditions | None = None,
    names: Collection[str] | None = None,
) -> dict[str, Margin]:
    """Search each axis, or those of `names`, both ways: `levels` even steps to a failure, then bisections."""
    axes = {name: x for name, x in scenario.axes.items() if names is None or name in names}
    abandoned = Event()
    bisections = getattr(scenario, "bisections", Scenario.bisections)

    def search(name: str, end: float) -> list[Point]:
        axis, start = axes[name], axes[name].nominal
        points: dict[float, Point] = {}

        def passes(value: float) -> bool:
            value = round(round(value / axis.resolution) * axis.resolution, 9)
            if value not in points and (value - start) * (end - start) > 0 and not abandoned.is_set():
                change: dict[str, Any] = {"visual": ((name, value),)} if axis.is_visual else {name: value}
                outcome = scenario(replace(usual or Conditions(), **change))
                points[value] = Point(value, outcome.failure, outcome.error)
            return value not in points or points[value].failure is None

        _narrow(passes, np.linspace(start, end, levels + 1).tolist(), bisections)
        return list(points.values())

    def both_ways(name: str) -> Margin:
        start, (low, high) = axes[name].nominal, axes[name].span
        points = [Point(start, nominal.failure, nominal.error)]
        points += search(name, min(low, start)) + search(name, max(high, start))
        return _margin(axes[name], trained.get(name), sorted(points, key=lambda x: x.value))

    if threads == 1:  # cameras must stay in the thread that made them
        return {name: both_ways(name) for name in axes}
    with ThreadPoolExecutor(threads) as pool:
        try:
            return dict(zip(axes, pool.map(both_ways, axes)))
        finally:
            abandoned.set()  # after Ctrl-C, the threads should not work through the rest


def _narrow(passes: Callable[[float], bool], values: list[float], bisections: int) -> None:
    for good, bad in pairwise(values):
        if not passes(bad):
            for _ in range(bisections):
                middle = (good + bad) / 2
                good, bad = (middle, bad) if passes(middle) else (good, middle)
            return


def _margin(axis: Axis, trained: Range | None, points: list[Point]) -> Margin:
    nominal = axis.nominal
    below = next((x for x in reversed(points) if x.failure and x.value < nominal), None)
    above = next((x for x in points if x.failure and x.value > nominal), None)
    low, high = below.value if below else -np.inf, above.value if above else np.inf
    inside = [x.value for x in points if low < x.value < high]
    return Margin(
        axis.unit, nominal, trained, (inside[0], inside[-1]), below, above, tuple(points), axis.is_visual
    )
