"""Hyperparameter sweeps: many training runs over a grid or a search, ranked by an evaluation metric."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from footwork.errors import UserError, optional, unknown
from footwork.formats.files import write_bytes
from footwork.formats.settings import file as settings_file
from footwork.formats.settings import overrides
from footwork.policies import distributed
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows import sweep_space
from footwork.workflows.sweep_results import Direction, Evaluator, Swept, Trial, direction_of, trial_of
from footwork.workflows.sweep_space import Over, Point, Range, Resolver, Space
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.launch import saved_settings, train_with
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.resolving import resolve
from footwork.workflows.training.settings import TrainSettings
from footwork.workflows.training.wandb_logs import check_project

if TYPE_CHECKING:
    from footwork.workflows.sweep_study import Study

SWEEP_NAME, RESULTS_NAME = "sweep.json", "results.json"
SEARCH_TRIALS = 20
SAMPLERS = ("tpe", "random")
_OWN_TO_A_WORKER = ("threads", "device", "checkpoint_minutes", "wandb")


def sweep(
    task: str | Task | None = None,
    over: Over = (),
    *,
    out: Path | str,
    trials: int | None = None,
    sampler: str = "tpe",
    metric: str = "return",
    direction: Direction | None = None,
    episodes: int = 200,
    storage: str | None = None,
    study: str | None = None,
    retry: bool = False,
    show: bool = False,
    settings: Path | str | None = None,
    preset: str | None = None,
    progress: bool = True,
    **changes: Any,
) -> Swept:
    """Train a task over a grid or a search of settings, and rank the trials by an evaluation metric.

    `over` maps settings to lists of values or to "LOW:HIGH", as in `{"learner.epochs": [2, 4], "seed":
    [0, 1]}`. `settings`, `preset` and `changes` are those of `train`, and hold for every run. The same call
    again resumes the sweep, or joins it as another worker. The rest are the flags of `footwork sweep`.
    """
    with optional("sweep"):
        from footwork.workflows.sweep_study import Study
        from footwork.workflows.sweep_worker import Worker, lock
    _check_options(trials, sampler, episodes, storage, study)
    folder, own, axes = Path(out), task if isinstance(task, Task) else None, sweep_space.read(over)
    resolver = _resolver(task, changes, settings, preset, list(axes))
    space = sweep_space.checked(axes, changes, resolver)
    evaluator, first = Evaluator(resolver, space.first, episodes, own), resolver(space.first)
    evaluator.check(metric)
    if not show:  # or this machine's fault would fail every run of a shared study
        check_project(first.wandb)
        distributed.find_device(first.device)
    direction = direction_of(metric, direction)
    definition = _definition(first, space, episodes)

    _check_folder(folder, show and not storage)
    name = study or (_study_name(definition) if storage else "sweep")
    shared = Study(folder, storage, name, space, direction) if storage else None  # a bad URL leaves no folder
    if shared:
        _check_same(shared.notes().get("definition", definition), definition, f"the study {name}", "--study")
    with lock(folder, "sweep"):
        folder_id = _begin(folder, definition, name if storage else None)
        shared = shared or Study(folder, None, name, space, direction)
        if "definition" not in shared.notes():
            shared.note("definition", definition)
        if "metric" not in shared.notes():
            shared.note("metric", metric)
    total = int(min(space.size, trials or (space.size if space.is_grid else SEARCH_TRIALS)))
    ranking = _Ranking(shared, space, Swept(folder, first.task, metric, direction, episodes, ()))

    def add_trial() -> bool:
        points = list(shared.points().values())
        if len(points) >= total:
            return False
        if space.is_grid and total == space.size:
            point = next((x for x in space.corners() if x not in points), None)
        else:
            sign = 1 if direction == "maximize" else -1
            scores = {n: None if x is None else sign * x for n, x in ranking.scores(metric).items()}
            point = shared.suggest(scores, sampler, total, space.seeds[0])
        if point is not None:
            shared.add(point)
        return point is not None

    def run(point: Point, place: RunFolder) -> dict[str, Any]:
        chosen, resume = resolver(point), bool(place.saved())
        if resume:
            mine = {key: x for key, x in chosen if key in _OWN_TO_A_WORKER}
            chosen = saved_settings(place.path).model_copy(update=mine)
        trained = train_with(chosen, place.path, resume=resume, task=own, progress=progress)
        return evaluator(trained.policy, point)

    def save() -> Swept:
        with lock(folder, "sweep"):
            return ranking.save()

    if show:
        return ranking.table()
    worker = Worker(shared, folder, folder_id, space.seeds, bool(storage), add_trial, run, save)
    if retry:
        worker.forget_failures()
    try:
        worker.work()
    except KeyboardInterrupt as error:
        raise type(error)(f"the sweep in {folder} is saved; to go on, run the same command again") from None
    return save()


@dataclass(frozen=True)
class _Ranking:
    study: "Study"
    space: Space
    empty: Swept

    def trials(self, metric: str) -> list[Trial]:
        notes = self.study.notes()
        return [
            trial_of(number, point, self.space.seeds, self.empty.folder, notes, metric)
            for number, point in self.study.points().items()
        ]

    def scores(self, metric: str) -> dict[int, float | None]:
        return {x.number: x.score for x in self.trials(metric) if x.state != "unfinished"}

    def table(self) -> Swept:
        sign = -1 if self.empty.direction == "maximize" else 1
        ranked = sorted(
            self.trials(self.empty.metric), key=lambda x: (x.score is None, sign * (x.score or 0))
        )
        return replace(self.empty, trials=tuple(ranked))

    def save(self) -> Swept:
        self.study.close_trials(self.scores(self.study.notes()["metric"]))
        swept = self.table()
        write_bytes(swept.folder / RESULTS_NAME, json.dumps(asdict(swept), indent=2, default=str).encode())
        return swept


def _check_options(
    trials: int | None, sampler: str, episodes: int, url: str | None, study: str | None
) -> None:
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    if episodes < 1 or (trials is not None and trials < 1):
        raise UserError("--trials and --episodes must be at least 1")
    if study and not url:
        raise UserError("--study names a study in a database; add --storage, or leave it out")
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise UserError("a sweep does not run under torchrun; start a worker for each GPU, with --device")


def _resolver(
    task: str | Task | None,
    changes: Mapping[str, Any],
    file: Path | str | None,
    preset: str | None,
    swept: list[str],
) -> Resolver:
    own, fixed = task if isinstance(task, Task) else None, overrides.flatten(changes)
    if task is not None:
        fixed["task"] = task.name if isinstance(task, Task) else registry.named(task)

    def name(key: str) -> str:
        return overrides.flag(key) if key in fixed and key not in swept else key

    known: dict[str, TrainSettings] = {}  # resolving reads the settings file and the policy of --init

    def settings_at(point: Point) -> TrainSettings:
        if (key := repr(sorted(point.items()))) not in known:
            known[key] = resolved(point)
        return known[key]

    def resolved(point: Point) -> TrainSettings:
        source = None if file is None else Path(file)
        chosen = resolve(fixed | point, file=source, preset=preset, built_in=not own, like=own, name=name)
        if own and chosen.robot:
            raise UserError("a task object cannot take another robot; leave out `robot`")
        return chosen

    return settings_at


def _definition(first: TrainSettings, space: Space, episodes: int) -> dict[str, Any]:
    """What all workers and all later calls must agree on, for their results to compare."""
    fixed = overrides.flatten(shareable(first))
    values = {key: x for key, x in fixed.items() if key not in (*_OWN_TO_A_WORKER, "seed", *space.axes)}
    axes = {key: asdict(x) if isinstance(x, Range) else x for key, x in space.axes.items()}
    return dict(json.loads(json.dumps({"over": axes, "episodes": episodes, "settings": values})))


def _study_name(definition: dict[str, Any]) -> str:
    """The same command gives the same name on every machine."""
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:8]
    return re.sub(r"[^\w-]+", "_", definition["settings"]["task"]) + f"-{digest}"


def _check_same(then: dict[str, Any], now: dict[str, Any], where: str, flag: str) -> None:
    old, new = (
        {"--over": x.get("over"), "--episodes": x.get("episodes"), **x.get("settings", {})}
        for x in (then, now)
    )
    for key, value in old.items():
        if value != new.get(key, value):
            raise UserError(
                f"{where} holds a sweep where {key} is {json.dumps(value)}, not {json.dumps(new[key])}; "
                f"repeat its command, or choose another {flag}"
            )


def _check_folder(folder: Path, must_exist: bool) -> None:
    if (folder / SWEEP_NAME).is_file():
        return
    if must_exist:
        raise UserError(f"{folder} holds no sweep to show; check --out, or leave out --show to start one")
    blocker = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise UserError(f"{blocker} is a file; give --out a folder")
    taken = [x for name in (RESULTS_NAME, "study.journal", "trial-*-seed-*") for x in folder.glob(name)]
    if (taken or RunFolder(folder).begun) and not (folder / SWEEP_NAME).is_file():  # a worker may be quicker
        raise UserError(f"{folder} holds other runs or results; choose another --out")


def _begin(folder: Path, definition: dict[str, Any], study: str | None) -> str:
    """Start the sweep's folder, or check that it is this sweep's. Return the folder's id."""
    path = folder / SWEEP_NAME
    if not path.is_file():
        settings_file.write(path, {"id": uuid.uuid4().hex, "study": study, **definition})
    stored = settings_file.read(path)
    if not (isinstance(stored.get("id"), str) and isinstance(stored.get("settings"), dict)):
        raise UserError(f"{path} is not a file that `footwork sweep` wrote; choose another --out")
    _check_same(stored, definition, str(folder), "--out")
    if stored.get("study") != study:
        then = f"its --storage, and --study {stored['study']}" if stored.get("study") else "no --storage"
        raise UserError(f"{folder} belongs to another study; give {then}, or choose another --out")
    return str(stored["id"])
