"""A sweep's Optuna study, which its workers share through a folder or a database.

Each change is one atomic write, so a kill leaves the study as it was before the change or after it.
"""

import itertools
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import optuna
import sqlalchemy
from optuna import distributions, samplers
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState, create_trial

from footwork.errors import UserError, one_line
from footwork.formats.files import naming
from footwork.workflows.sweep_results import Direction
from footwork.workflows.sweep_space import Point, Range, Space, label

JOURNAL_NAME = "study.journal"
RETRY_WAITS_S = (0.1, 0.5, 2.0)
MAX_DRAWS = 200
"""A range of real numbers that gives no new point in this many draws has no more."""
T = TypeVar("T")


class _Journal(JournalFileBackend):
    """Optuna's journal, made to outlast a kill, which would leave its own lock and half a line behind."""

    def __init__(self, path: Path) -> None:
        self._path, self._guard = path, filelock.FileLock(path.with_name(f".{path.name}.lock"))
        super().__init__(str(path), self._guard)  # type: ignore[arg-type]

    def read_logs(self, log_number_from: int) -> Any:
        with self._guard:
            try:
                return list(super().read_logs(log_number_from))
            except ValueError as error:
                raise UserError(f"{self._path} is damaged; restore it, or choose another --out") from error

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._guard, naming(self._path):
            with self._path.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                if file.read() not in (b"", b"\n"):
                    os.truncate(self._path, self._path.read_bytes().rfind(b"\n") + 1)
            super().append_logs(logs)


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(before)


def _retried(call: Callable[[], T]) -> T:
    """Two workers may collide in a database, as when both create its tables. The URL may hold a password."""
    waits = iter(RETRY_WAITS_S)
    while True:
        try:
            return call()
        except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            if (wait_s := next(waits, None)) is None:
                cause = getattr(error.__cause__, "orig", None) or getattr(error, "orig", type(error).__name__)
                raise UserError(
                    f"cannot use the database of --storage ({one_line(cause)}); "
                    "check it, and run the same command again"
                ) from error
            time.sleep(wait_s)


def _database(url: str) -> optuna.storages.BaseStorage:
    try:
        sqlalchemy.make_url(url).get_dialect().import_dbapi()
    except ImportError as error:
        raise UserError(f"this --storage needs the database driver {error.name}; install it") from error
    except (sqlalchemy.exc.ArgumentError, ValueError) as error:
        raise UserError(
            "--storage is not a database URL; give one such as postgresql://USER@HOST/NAME or sqlite:///FILE"
        ) from error
    return _retried(lambda: optuna.storages.RDBStorage(url, engine_kwargs={"pool_pre_ping": True}))


class Study:
    """The trials of a sweep, and notes on their runs. A trial is one point of the space, over all seeds."""

    def __init__(self, folder: Path, url: str | None, name: str, space: Space, direction: Direction) -> None:
        self._space = space
        self._distributions = {key: _distribution(axis) for key, axis in space.axes.items()}
        with _quiet():
            store = _database(url) if url else optuna.storages.JournalStorage(_Journal(folder / JOURNAL_NAME))
            self._study = _retried(
                lambda: optuna.create_study(
                    storage=store, study_name=name, direction=direction, load_if_exists=True
                )
            )

    def notes(self) -> dict[str, Any]:
        """Read everything that the workers have noted, by key."""
        return _retried(lambda: self._study.user_attrs)

    def note(self, key: str, value: Any) -> None:
        """Store a JSON value for all workers to read."""
        _retried(lambda: self._study.set_user_attr(key, value))

    def points(self) -> dict[int, Point]:
        """Read each trial's point by its number. Of a point that two workers added at once, the first."""
        found: dict[int, Point] = {}
        for trial in self._trials():
            if (point := trial.user_attrs.get("settings")) is not None and point not in found.values():
                found[trial.number] = {key: point[key] for key in self._space.axes}
        return found

    def add(self, point: Point) -> None:
        """Add a trial."""
        _retried(lambda: self._study.add_trial(self._trial(point, TrialState.RUNNING)))

    def close_trials(self, scores: Mapping[int, float | None]) -> None:
        """Give Optuna the scores of trials that have ended, for its own tools. None is a failure."""
        for trial in self._trials():
            if trial.number in scores and not trial.state.is_finished():
                _retried(lambda number=trial.number: self._tell(number, scores[number]))  # type: ignore[misc]

    def suggest(
        self, scores: Mapping[int, float | None], sampler: str, total: int, seed: int
    ) -> Point | None:
        """Draw a new point, given the scores so far, of which the highest is the best. None if none is left.

        It is drawn from a copy in memory, where a kill cannot leave a trial with half of its values.
        """
        if len(points := self.points()) >= total:  # another worker may just have added the last
            return None
        worst = min((x for x in scores.values() if x is not None), default=None)
        with _quiet():
            copy = optuna.create_study(direction="maximize")
            for number, point in points.items():
                score = worst if scores.get(number) is None else scores[number]  # to steer clear of failures
                if number not in scores:
                    copy.add_trial(self._trial(point, TrialState.RUNNING))
                elif score is not None:
                    copy.add_trial(self._trial(point, TrialState.COMPLETE, score))
            seed = (seed * 1_000_003 + len(points)) % 2**32
            random = samplers.RandomSampler(seed)
            startup = min(10, max(3, total // 3))
            tpe = samplers.TPESampler(seed=seed, n_startup_trials=startup, constant_liar=True)
            copy.sampler = tpe if sampler == "tpe" else random
            for _ in range(MAX_DRAWS) if math.isinf(self._space.size) else itertools.count():
                params = copy.ask(self._distributions).params
                point = {key: _value(axis, params[key]) for key, axis in self._space.axes.items()}
                if point not in points.values():
                    return point
                copy.sampler = random
        return None

    def _trials(self) -> list[FrozenTrial]:
        return _retried(lambda: self._study.get_trials(deepcopy=False))

    def _tell(self, number: int, score: float | None) -> None:
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        with suppress(optuna.exceptions.UpdateFinishedTrialError):  # another worker was quicker
            self._study.tell(number, score, state, skip_if_finished=True)

    def _trial(self, point: Point, state: TrialState, score: float | None = None) -> FrozenTrial:
        return create_trial(
            state=state,
            value=score,
            params={key: _param(axis, point[key]) for key, axis in self._space.axes.items()},
            distributions=self._distributions,
            user_attrs={"settings": point},
        )


def _sign(axis: Range) -> int:
    """Optuna's log scales are positive, so a penalty's weight is searched by its size."""
    return -1 if axis.log and axis.high < 0 else 1


def _distribution(axis: list[Any] | Range) -> distributions.BaseDistribution:
    if isinstance(axis, list):
        return distributions.CategoricalDistribution([label(x) for x in axis])
    low, high = sorted(_sign(axis) * x for x in (axis.low, axis.high))
    if isinstance(low, int) and isinstance(high, int):
        return distributions.IntDistribution(low, high, log=axis.log)
    return distributions.FloatDistribution(low, high, log=axis.log)


def _param(axis: list[Any] | Range, value: Any) -> Any:
    return label(value) if isinstance(axis, list) else _sign(axis) * value


def _value(axis: list[Any] | Range, param: Any) -> Any:
    if isinstance(axis, list):
        return next(x for x in axis if label(x) == param)
    value = _sign(axis) * param
    if isinstance(value, int):
        return value
    # Few enough digits to type, so that the table shows exactly what was trained.
    decimals = 4 - math.floor(math.log10(min(abs(value) or math.inf, axis.high - axis.low)))
    return min(max(round(value, decimals), axis.low), axis.high)
