"""All that a training run depends on, and where its values come from."""

import logging
import re
import shlex
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path, PurePath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, create_model

from footwork.errors import UserError, unknown
from footwork.formats import overrides, settings_file
from footwork.formats.settings import Settings
from footwork.policies import LEARNERS, LearnerSettings
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows import recipes

log = logging.getLogger(__name__)

PRESETS = ("gpu",)


def _exponent(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?[eE]\d+", value) else value


Count = Annotated[int, Field(gt=0), BeforeValidator(_exponent)]


class TrainSettings(Settings):
    task: str
    algo: str
    """The learner; `footwork list` names them."""
    backend: str = "lanes"
    """The simulator; `footwork list` names them."""
    robot: str | None = None
    """A robot in place of the task's own."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """Fixes everything that is drawn."""
    steps: Count
    """Environment steps, summed over the environments. Such as 4000000 or 4e6."""
    envs: Count
    """Environments that are simulated side by side."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """For the physics and the learner; by default, one for each core."""
    device: str = "cpu"
    """Where the learner runs: cpu, cuda or cuda:N."""
    checkpoint_steps: Count = 1_000_000
    """Steps between checkpoints."""
    keep_checkpoints: Count = 3
    """Older ones are deleted."""
    log_steps: Count = 20_000
    """Steps between points in the TensorBoard logs."""
    learner: LearnerSettings
    """The learner's own settings."""
    env: Settings | None
    """The task's own settings. A task that is given as an object has none."""


def defaults(task: str, algo: str | None = None, *, built_in: bool = True) -> TrainSettings:
    """The task's recipe."""
    env = registry.entry(task).settings if built_in else None
    algo = recipes.default_algo(task) if algo is None else algo
    if algo not in LEARNERS:
        raise unknown("learner", algo, LEARNERS)
    recipe, learner = recipes.recipe(task, algo), LEARNERS[algo].Settings
    kind: type = type(env)
    return _specialized(learner, kind)(
        task=task,
        algo=algo,
        steps=recipe.steps,
        envs=recipe.envs,
        learner=overrides.apply(learner(), recipe.learner),
        env=env and overrides.apply(env, recipe.env),
    )


def resolve(
    changes: Mapping[str, Any],
    *,
    file: Path | None = None,
    preset: str | None = None,
    saved: TrainSettings | None = None,
    built_in: bool = True,
    name: Callable[[str], str] = str,
) -> TrainSettings:
    """The recipe or the `saved` settings, then the preset, then the file, then the changes."""
    written = overrides.flatten(settings_file.read(file)) if file else {}
    given = overrides.flatten(changes)
    chosen = written | given

    def source(key: str) -> str:
        return f"{key} in {file}" if key in written and key not in given else name(key)

    for key in ("task", "algo"):
        if not isinstance(chosen.get(key, ""), str):
            raise UserError(f"{source(key)} must be a name, not {chosen[key]!r}")
        if saved and chosen.get(key, getattr(saved, key)) != getattr(saved, key):
            raise cannot_change(key, getattr(saved, key), chosen[key])
    if saved is None and "task" not in chosen:
        raise UserError(f"name a task to train: {', '.join(registry.TASKS)}")
    base = saved or defaults(chosen["task"], chosen.get("algo"), built_in=built_in)
    if preset is not None:
        if preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        gpu = LEARNERS[base.algo].gpu_preset
        chosen = overrides.flatten({"envs": gpu.envs, "steps": gpu.steps, "learner": gpu.settings}) | chosen
    return overrides.apply(base, chosen, source)


def from_saved(values: Mapping[str, Any], origin: Path) -> TrainSettings:
    """The full settings that a run saved."""
    try:
        return resolve(values, built_in=values.get("env") is not None)
    except UserError as error:
        raise UserError(f"{origin} has settings that this footwork cannot use: {error}") from error


def warn_of_new_settings(settings: TrainSettings, saved: Mapping[str, Any], origin: Path) -> None:
    """A setting that is newer than a run takes today's default, which the run was not trained with."""
    if new := sorted(overrides.flatten(settings).keys() - overrides.flatten(saved).keys()):
        log.warning("%s is older than these settings, which take their defaults: %s", origin, ", ".join(new))


def differences(settings: TrainSettings, base: TrainSettings) -> dict[str, tuple[Any, Any]]:
    """By dotted keys: the value in `base`, and that in `settings`."""
    new, old = (overrides.flatten(s.model_dump(mode="json")) for s in (settings, base))
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def cannot_change(key: str, old: Any, new: Any) -> UserError:
    return UserError(
        f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
        "change only --steps, --threads or --device, or start a new run"
    )


def command_line(settings: TrainSettings) -> str | None:
    """The command that trains the same policy, with files by their names alone. None for a task object."""
    if settings.env is None:
        return None
    words = ["footwork", "train", settings.task]
    if settings.algo != recipes.default_algo(settings.task):
        words += ["--algo", settings.algo]
    for key, (_, value) in differences(settings, defaults(settings.task, settings.algo)).items():
        values = value if isinstance(value, list) else [value]
        words += [overrides.flag(key), *(str(without_folders(x)) for x in values)]
    return shlex.join(words)


def without_folders(value: Any) -> Any:
    """Policy files are passed around, and should not tell of the machine that made them."""
    if isinstance(value, dict):
        return {key: without_folders(x) for key, x in value.items()}
    return PurePath(value).name if isinstance(value, str) else value


def build_task(settings: TrainSettings, given: Task | None = None) -> Task:
    """The run's task. One that was trained as an object has to be `given` again."""
    if given is not None:
        return given
    if settings.env is None:
        raise UserError(f"the task {settings.task!r} was made in Python; pass that object as `task`")
    return registry.make(settings.task, settings.env, robot=settings.robot, seed=settings.seed)


@cache
def _specialized(learner: type[LearnerSettings], env: type) -> type[TrainSettings]:
    """TrainSettings for one learner and one kind of task, so that their fields are checked and saved too."""
    fields: dict[str, Any] = {
        name: (cls, Field(description=TrainSettings.model_fields[name].description))
        for name, cls in (("learner", learner), ("env", env))
    }
    return create_model("TrainSettings", __base__=TrainSettings, **fields)
