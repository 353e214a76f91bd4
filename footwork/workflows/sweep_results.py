"""A sweep's results: each run's evaluation on one common task, and the table that ranks the trials."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.settings import overrides
from footwork.sim2real import intervals, scoring
from footwork.tasks.task import Task
from footwork.workflows.evaluating import evaluate
from footwork.workflows.sweep_space import Point, Resolver, describe, label
from footwork.workflows.training import checkpoints
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.settings import TrainSettings, build_task, differences, short_flags

Direction = Literal["maximize", "minimize"]
EVALUATION_SEED = 0
RESULT = "result/"
"""The prefix of a run's name, in the study's note of its result."""
_HIGHER_IS_BETTER = ("return", "success_rate")


@dataclass(frozen=True)
class SweepRun:
    """One trial's run with one seed."""

    seed: int
    folder: Path
    """Where it is under the --out of the worker that trained it."""
    policy: Path | None = None
    """None if it has none yet, or if that is in another worker's folder."""
    score: float | None = None
    metrics: dict[str, float | None] | None = None
    error: str | None = None
    host: str | None = None


@dataclass(frozen=True)
class Trial:
    """One point of a sweep, scored over its seeds. It has a score only if every seed has one."""

    number: int
    settings: Point
    state: Literal["finished", "failed", "unfinished"]
    runs: tuple[SweepRun, ...]
    score: float | None = None
    interval: tuple[float, float] | None = None
    """The score's 95% interval: over the seeds, or with one seed over the episodes."""


@dataclass(frozen=True)
class Swept:
    """The result of a sweep."""

    folder: Path
    task: str
    metric: str
    direction: Direction
    episodes: int
    trials: tuple[Trial, ...]
    """The best first, and those without a score last."""

    @property
    def best(self) -> Trial | None:
        """The trial with the best score, if any has one."""
        return self.trials[0] if self.trials and self.trials[0].score is not None else None

    def __str__(self) -> str:
        order = "highest" if self.direction == "maximize" else "lowest"
        lines = [f"{self.task}: ranked by the {order} {self.metric}, on the same {self.episodes} episodes"]
        rows = [self._cells(rank, trial) for rank, trial in enumerate(self.trials, 1)]
        names = list(dict.fromkeys(name for row in rows for name in row))
        table = [names, *([row.get(name, "") for name in names] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table)]
        lines += ["  ".join(x.rjust(width) for x, width in zip(row, widths)).rstrip() for row in table]
        lines += [
            f"{run.folder.name} failed: {run.error}" for x in self.trials for run in x.runs if run.error
        ]
        if self.best:
            pick = max if self.direction == "maximize" else min
            run = pick(self.best.runs, key=lambda x: x.score or 0.0)
            where = run.policy or f"in {run.folder.name} on {run.host}"
            lines.append(f"The best is {describe(self.best.settings | {'seed': run.seed})}: {where}")
        return "\n".join(lines)

    def _cells(self, rank: int, trial: Trial) -> dict[str, str]:
        cells = {"rank": "" if trial.score is None else str(rank), "trial": str(trial.number)}
        cells |= {key: label(x) for key, x in trial.settings.items()}
        cells[self.metric] = trial.state if trial.score is None else f"{trial.score:.5g}"
        if trial.interval:
            cells["95% interval"] = "{:.4g} to {:.4g}".format(*trial.interval)
        rates = [(run.metrics or {}).get("success_rate") for run in trial.runs]
        if None not in rates and self.metric != "success_rate":
            cells["success_rate"] = f"{sum(filter(None, rates)) / len(rates):.3f}"
        for run in trial.runs if len(trial.runs) > 1 else ():
            cells[f"seed {run.seed}"] = "-" if run.score is None else f"{run.score:.4g}"
        return cells


def run_name(number: int, seed: int) -> str:
    """The name of a run's folder."""
    return f"trial-{number:03d}-seed-{seed}"


def trial_of(
    number: int, point: Point, seeds: list[int], folder: Path, notes: Mapping[str, Any], metric: str
) -> Trial:
    """Gather a trial from the study's notes of its runs' results."""
    runs, spreads = [], []
    for seed in seeds:
        place = RunFolder(folder / run_name(number, seed))
        result = notes.get(RESULT + place.path.name) or {}
        metrics = {name: x[0] for name, x in result["metrics"].items()} if "metrics" in result else None
        score, interval = result.get("metrics", {}).get(metric, (None, None))
        error = result.get("error") or (f"it has no finite {metric}" if result and score is None else None)
        policy = place.policy if metrics and place.policy.is_file() else None
        runs.append(SweepRun(seed, place.path, policy, score, metrics, error, result.get("host")))
        spreads.append(interval and tuple(interval))
    if any(run.score is None for run in runs):
        ended = all(run.error or run.metrics for run in runs)
        return Trial(number, point, "failed" if ended else "unfinished", tuple(runs))
    mean, interval = intervals.mean(np.array([run.score for run in runs]))
    return Trial(number, point, "finished", tuple(runs), mean, interval or spreads[0])


def direction_of(metric: str, given: str | None) -> Direction:
    """Whether a higher or a lower value is better. Only a name that leaves no doubt decides that."""
    if given is None and (metric in _HIGHER_IS_BETTER or "error" in metric.split("_")):
        return "maximize" if metric in _HIGHER_IS_BETTER else "minimize"
    if given not in ("maximize", "minimize"):
        raise UserError(f"say which {metric} is better: add --direction maximize or --direction minimize")
    return "maximize" if given == "maximize" else "minimize"


@dataclass(frozen=True)
class Evaluator:
    """Scores every run on the task without its swept settings, so that rewards and difficulty are the same.

    A setting that a policy cannot run without, such as its robot, gains or control rate, stays the run's own.
    """

    resolve: Resolver
    first: Point
    episodes: int
    task: Task | None = None

    def check(self, metric: str) -> None:
        """Build the common task, and refuse a metric that its evaluation does not give."""
        settings = self._settings(self.first)
        names = ["return", "episode_steps"]
        if not settings.is_external:
            task = build_task(settings, self.task)
            names = [*_HIGHER_IS_BETTER, "episode_seconds", *task.metrics]
            if metric not in names:
                short = replace(task, episode_s=5 * task.control_dt)
                count = min(self.episodes, 64)  # enough to draw every band of commanded speeds
                _, scores = scoring.run_episodes(None, short, count, EVALUATION_SEED, "mujoco", gait=True)
                names = list(scores)
        if metric not in names:
            raise unknown("metric", metric, names)

    def __call__(self, policy: Path, point: Point) -> dict[str, Any]:
        """Evaluate a run. Return each metric's mean and interval as JSON values."""
        settings = self._settings(point)
        if settings.is_external:
            assert settings.env is not None
            chosen: dict[str, Any] = {"env": overrides.flatten(settings.env)}
        else:
            chosen = {"task": build_task(settings, self.task), "backend": settings.backend}
        result = evaluate(policy, episodes=self.episodes, seed=EVALUATION_SEED, **chosen)
        return {
            name: list(x) if all(map(math.isfinite, (x.mean, *(x.interval or ())))) else [None, None]
            for name, x in result.metrics.items()
        }

    def _settings(self, point: Point) -> TrainSettings:
        files = [f"env.{name}" for name in short_flags(self.resolve(point).env)]
        own = {key: x for key, x in point.items() if key in files or not key.startswith("env.")}
        own |= {key: x for key, x in self.first.items() if key == "backend"} | {"seed": EVALUATION_SEED}
        first = own | {key: x for key, x in self.first.items() if key in own and key not in ("robot", *files)}
        # A swept learner or run length changes the task too, through its recipe and its schedules.
        changed = differences(self.resolve(own), self.resolve(first))
        brought = {key: x for key, x in changed.items() if key.startswith("env.")}
        common = own | {key: theirs for key, (theirs, _) in brought.items()}
        swept = {key: mine for key, (_, mine) in brought.items()}
        swept |= {key: x for key, x in point.items() if key not in own}
        if swept and not self.resolve(common).is_external:
            usual = self._interface(common)
            common |= {key: x for key, x in swept.items() if self._interface(common | {key: x}) != usual}
        return self.resolve(common)

    def _interface(self, point: Point) -> Any:
        try:
            task = build_task(self.resolve(point))
        except UserError:  # the value is valid only beside another swept one
            return None
        return checkpoints.facts(task), {name: x.description for name, x in task.sensors.items()}
