"""A sweep's search space: reading KEY=A,B and KEY=LOW:HIGH, and checking it against a run's settings."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from footwork import renaming
from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.workflows.training.settings import TrainSettings, short_flags

Point = dict[str, Any]
"""One value for each swept setting, by dotted keys."""
Resolver = Callable[[Point], TrainSettings]
Over = Mapping[str, Any] | Sequence[str] | str

MAX_CHECKED = 200
"""Combinations that are checked before training. Each single value is checked in any case."""
MAX_SEEDS = 1000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER}):({_NUMBER})(?::(.*))?")
_FORMS = "write KEY=A,B for a list of values, or KEY=LOW:HIGH for a range"


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included. With ends that are ints, only the whole ones."""

    low: float
    high: float
    log: bool


@dataclass(frozen=True)
class Space:
    """The values of each swept setting, and the seeds with which every point is trained."""

    axes: dict[str, list[Any] | Range]
    seeds: list[int]

    @property
    def is_grid(self) -> bool:
        """Whether every setting has a list of values."""
        return not any(isinstance(x, Range) for x in self.axes.values())

    @property
    def size(self) -> float:
        """The number of points, which is infinite with a range of real numbers."""
        return math.prod(
            len(x) if isinstance(x, list) else x.high - x.low + 1 if isinstance(x.low, int) else math.inf
            for x in self.axes.values()
        )

    @property
    def first(self) -> Point:
        """The first value of each setting."""
        return next(self.corners())

    def corners(self) -> Iterator[Point]:
        """Yield every combination of the listed values and of the ranges' ends: of a grid, all its points."""
        return (dict(zip(self.axes, x)) for x in itertools.product(*map(_ends, self.axes.values())))


def label(value: Any) -> str:
    """Write a value as it is given on the command line."""
    return f"[{','.join(map(label, value))}]" if isinstance(value, list) else str(value)


def read(over: Over) -> dict[str, list[Any] | Range]:
    """Read `KEY=...` words, or a mapping from keys to lists or to such text. No key is looked up yet."""
    if isinstance(over, Mapping):
        pairs = list(overrides.leaves(over))
    else:
        words = [over] if isinstance(over, str) else list(over)
        if stray := [x for x in words if "=" not in x]:
            raise UserError(f"cannot sweep over {stray[0]!r}; {_FORMS}, with no spaces")
        pairs = [(key, text) for key, _, text in (word.partition("=") for word in words)]
    axes: dict[str, list[Any] | Range] = {}
    for given, values in pairs:
        key = given.strip().lstrip("-_").replace("-", "_")
        if key in axes:
            raise UserError(f"{key} is swept twice; give all of its values at once, as {key}=A,B")
        if key == "task":
            raise UserError("a sweep ranks its runs on one task; run a sweep for each task")
        axes[key] = _axis(key, values)
    if not axes:
        raise UserError(f"give the settings to sweep with --over; {_FORMS}")
    return axes


def _axis(key: str, given: Any) -> list[Any] | Range:
    if isinstance(given, str) and (found := _RANGE.fullmatch(given.strip())):
        return _range(key, float(found[1]), float(found[2]), found[3])
    if isinstance(given, str):
        values: list[Any] = [None if x == "None" else x for x in _split(given)]
    else:
        given = given.tolist() if hasattr(given, "tolist") else given
        values = list(given) if isinstance(given, Sequence) else [given]
    if not (key and values) or any(x == "" for x in values):
        raise UserError(f"{key}={given} lacks a key or a value; {_FORMS}, with no spaces")
    return [str(x) if isinstance(x, Path) else x for x in values]


def _split(text: str) -> list[str]:
    """Split at the commas that are not within brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts]


def _range(key: str, low: float, high: float, scale: str | None) -> Range:
    if scale not in (None, "log", "linear"):
        raise UserError(
            f"the range of {key} ends in :{scale}; write :log or :linear, or list values as A,B,C"
        )
    if not low < high or math.isinf(high - low):
        raise UserError(f"the range of {key} is from {low:g} to {high:g}; give finite ends, the lower first")
    if scale == "log" and low * high <= 0:
        raise UserError(f"the range of {key} includes 0, so it has no log scale; leave out :log")
    wide = low * high > 0 and max(high / low, low / high) >= 10 - 1e-9
    return Range(low, high, scale == "log" or (scale is None and wide))


def leading_values(axes: dict[str, list[Any] | Range]) -> Point:
    """The first value of each swept setting that decides which others there are."""
    return {key: _ends(axes[key])[0] for key in ("algo", "robot", "backend", "init") if key in axes}


def checked(axes: dict[str, list[Any] | Range], fixed: Mapping[str, Any], resolve: Resolver) -> Space:
    """Validate every key and value, and give each its setting's own name and type."""
    leading = leading_values(axes)
    usual = resolve(leading)
    known, taken = _values(usual), {_full_key(usual, key) for key in overrides.flatten(fixed)}
    typed: dict[str, list[Any] | Range] = {}
    for given, axis in axes.items():
        key = _full_key(usual, given)
        if key in taken or key in typed:
            raise UserError(f"{given} is given twice; either sweep it with --over, or fix it with its flag")
        values = [_typed(key, x, known.get(key), leading, resolve) for x in _ends(axis)]
        if isinstance(axis, Range) and not all(type(x) in (int, float) for x in values):
            raise UserError(f"{given} is not a number, so it has no range; list its values as {given}=A,B")
        if len(set(map(label, values))) < len(values):
            raise UserError(f"{given} has the same value twice; give each once")
        typed[key] = replace(axis, low=values[0], high=values[1]) if isinstance(axis, Range) else values
    seeds = _seeds(typed.pop("seed", [usual.seed]))
    space = Space(dict(sorted(typed.items())), seeds)
    singles = (space.first | {key: x} for key, axis in space.axes.items() for x in _ends(axis))
    for point in itertools.chain(singles, itertools.islice(space.corners(), MAX_CHECKED)):
        try:
            resolve(point)
        except UserError as error:
            raise UserError(f"with {describe(point)}: {error}") from error
    return space


def describe(point: Point) -> str:
    """Write a point as KEY=VALUE words."""
    return " ".join(f"{key}={label(x)}" for key, x in point.items())


def _ends(axis: list[Any] | Range) -> list[Any]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def _values(settings: TrainSettings) -> dict[str, Any]:
    return overrides.flatten(settings.model_dump(mode="json"))


def _full_key(settings: TrainSettings, key: str) -> str:
    return renaming.current_key(settings, f"env.{key}" if key in short_flags(settings.env) else key)


def _typed(key: str, value: Any, usual: Any, leading: Point, resolve: Resolver) -> Any:
    """Numbers as the settings read them. Text stays as given, since the settings make paths absolute."""
    if isinstance(value, str):
        bracketed = value[0] + value[-1] in ("[]", "()") and not isinstance(usual, str)
        if bracketed or isinstance(usual, list):
            value = (value[1:-1] if bracketed else value).replace(",", " ").split()
    value = list(value) if isinstance(value, tuple) else value
    result = _values(resolve(leading | {key: value})).get(key, value)
    parts = result if isinstance(result, list) else [result]
    return result if all(isinstance(x, int | float | None) for x in parts) else value


def _seeds(axis: list[Any] | Range) -> list[int]:
    if isinstance(axis, list):
        return axis
    if axis.high - axis.low >= MAX_SEEDS:
        raise UserError(f"every trial is trained with every seed; give at most {MAX_SEEDS}, as in seed=0:2")
    return list(range(int(axis.low), int(axis.high) + 1))
