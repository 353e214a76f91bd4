"""All that a training run depends on, and where its values come from."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, create_model

from footwork import robots
from footwork.errors import UserError, closest, unknown
from footwork.formats import overrides, settings_file
from footwork.formats.base_policy import Base
from footwork.formats.settings import Settings
from footwork.policies import ALGOS
from footwork.policies.bases import BaseSettings
from footwork.tasks import registry
from footwork.tasks.adapters import foreign
from footwork.tasks.manipulation.residual import ResidualSettings, with_base
from footwork.tasks.manipulation.settings import PickSettings
from footwork.tasks.settings import TaskSettings
from footwork.tasks.task import Task
from footwork.workflows import recipes
from footwork.workflows.residuals import base_for
from footwork.workflows.run_folder import robot_beside

log = logging.getLogger(__name__)

PRESETS = ("gpu",)


def _exponent(value: Any) -> Any:
    return (
        float(value) if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?[eE]\+?\d+", value) else value
    )


def _absolute(source: str) -> str:
    """So that a run can go on from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if source and os.path.exists(path) else source  # noqa: PTH110 (it never raises)


def _robot(source: Any) -> Any:
    return robots.located(source) if isinstance(source, Path | str) else source


Count = Annotated[int, Field(gt=0), BeforeValidator(_exponent)]


class TrainSettings(Settings):
    task: str
    algo: str
    """The learner; `footwork list` names them."""
    backend: str = "lanes"
    """The simulator; `footwork list` names them."""
    robot: Annotated[str, BeforeValidator(_robot)] | None = None
    """In place of the task's own: a built-in one, an imported one's folder, or a Menagerie name."""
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
    learner: Settings
    """The learner's own settings."""
    env: Settings | None
    """The task's own settings. A task that is given as an object has none."""


class FinetuneSettings(TrainSettings):
    base: Annotated[str, AfterValidator(_absolute)] = ""
    """A base file or its folder, a LeRobot policy's folder or hub name, ws://HOST:PORT, or shipped."""
    demos: Annotated[str, AfterValidator(_absolute)] | None = None
    """A dataset from `footwork demos`, to seed the replay buffer with."""
    residual: ResidualSettings = ResidualSettings()
    """What the correction sees, and may do."""
    base_settings: BaseSettings = BaseSettings()
    """For LeRobot and remote bases."""


def defaults(
    task: str,
    algo: str | None = None,
    *,
    built_in: bool = True,
    residual: bool = False,
    robot: str | None = None,
) -> TrainSettings:
    """The task's recipe."""
    like, env = _like(task, robot) if built_in else (task, None)
    algo = recipes.default_algo(task, residual) if algo is None else algo
    if algo not in (known := recipes.RESIDUALS if residual else ALGOS):
        raise unknown("learner", algo, known)
    if residual and not isinstance(env, PickSettings):
        raise UserError(f"{task} has no instructions or cameras for a base policy; use so101-pick")
    recipe = recipes.RESIDUALS[algo] if residual else recipes.recipe(like, algo)
    learner = ALGOS[algo].Settings
    kind: type = type(env)
    return _specialized(FinetuneSettings if residual else TrainSettings, learner, kind)(
        task=task,
        algo=algo,
        backend="lanes" if task in registry.TASKS else "auto",
        checkpoint_steps=recipe.checkpoint_steps,
        steps=recipe.steps,
        envs=recipe.envs,
        learner=overrides.apply(learner(), recipe.learner),
        env=env and overrides.apply(env, recipe.env),
    )


def _like(task: str, robot: str | None) -> tuple[str, Settings]:
    """The task whose recipes suit this one, and this one's own settings."""
    registry.check_named(task)
    if registry.is_foreign(task):
        if robot:
            raise UserError(f"{task} has no robot to replace; leave out --robot")
        return task.partition(":")[0] + ":", foreign.default_settings(task)  # its recipes go by the prefix
    settings = registry.default_settings(task, robot)
    if task in registry.FOR_ANY_ROBOT and robot:
        return "g1-walk" if len(robots.load(robot).feet) == 2 else "walk", settings
    return task, settings


def resolve(
    changes: Mapping[str, Any],
    *,
    file: Path | None = None,
    preset: str | None = None,
    saved: TrainSettings | None = None,
    built_in: bool = True,
    residual: bool = False,
    name: Callable[[str], str] = str,
) -> TrainSettings:
    """The recipe or the `saved` settings, then the preset, then the file, then the changes."""
    written = _written(file) if file else {}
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
        if near := closest("task", chosen, cutoff=0.75):
            raise UserError(f"unknown setting {source(near)}; did you mean 'task'?")
        raise UserError(f"name a task to train: {', '.join(registry.names())}")
    residual = residual or "base" in chosen
    robot = robots.located(chosen["robot"]) if isinstance(chosen.get("robot"), Path | str) else None
    base = saved or defaults(
        chosen["task"], chosen.get("algo"), built_in=built_in, residual=residual, robot=robot
    )
    written, given = (_with_long_keys(x, base, name) for x in (written, given))
    chosen = written | given
    if preset is not None:
        if preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        gpu = ALGOS[base.algo].gpu_preset
        chosen = overrides.flatten({"envs": gpu.envs, "steps": gpu.steps, "learner": gpu.settings}) | chosen
    settings = overrides.apply(base, chosen, source)
    if not isinstance(settings.env, TaskSettings):
        return settings
    env = settings.env.with_absolute_paths()
    if not saved:
        fields = [key.removeprefix("env.") for key in given if key.startswith("env.")]
        env = env.with_files_read(registry.robot_for(settings.task, settings.robot), fields)
    return settings.model_copy(update={"env": env})


def short_flags(env: Settings | None) -> tuple[str, ...]:
    """Return the task's settings that may be given without the prefix `env.`."""
    return env.short_flags if isinstance(env, TaskSettings) else ()


def _with_long_keys(values: dict[str, Any], run: TrainSettings, name: Callable[[str], str]) -> dict[str, Any]:
    for other, entry in registry.TASKS.items():
        for key in short_flags(entry.settings):
            if {key, f"env.{key}"} & values.keys() and not hasattr(run.env, key):
                raise UserError(f"{run.task} follows no {key} file; train {other}, or leave out {name(key)}")
    return {f"env.{key}" if key in short_flags(run.env) else key: x for key, x in values.items()}


def _written(file: Path) -> dict[str, Any]:
    values = settings_file.read(file)
    for key, count in Counter(key for key, _ in overrides.leaves(values)).items():
        if count > 1:
            raise UserError(f"{file} sets {key} twice, spelt in two ways; delete one")
    return overrides.flatten(values)


def from_saved(values: Mapping[str, Any], origin: Path) -> TrainSettings:
    """The full settings that a run saved. It goes on with its own copy of an imported robot."""
    if is_imported(values.get("robot")) and (copy := robot_beside(origin)):
        values = {**values, "robot": str(copy)}
    built_in = values.get("env") is not None
    if isinstance(algo := values.get("algo"), str) and algo in ALGOS and "learner" in values:
        # A learner's setting that is newer than the run takes the learner's default, not the recipe's.
        values = overrides.flatten({"learner": ALGOS[algo].Settings()}) | overrides.flatten(values)
    try:
        return resolve(values, built_in=built_in)
    except UserError as error:
        raise UserError(f"{origin} has settings that this footwork cannot use: {error}") from error


def is_imported(robot: Any) -> bool:
    return isinstance(robot, str) and robot not in robots.ROBOTS


def warn_of_new_settings(settings: TrainSettings, saved: Mapping[str, Any], origin: Path) -> None:
    """A setting that is newer than a run takes today's default, which the run was not trained with."""
    if new := sorted(overrides.flatten(settings).keys() - overrides.flatten(saved).keys()):
        log.warning("%s is older than these settings, which take their defaults: %s", origin, ", ".join(new))


def differences(settings: Settings, base: Settings) -> dict[str, tuple[Any, Any]]:
    """By dotted keys: the value in `base`, and that in `settings`."""
    new, old = (overrides.flatten(s.model_dump(mode="json")) for s in (settings, base))
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def cannot_change(key: str, old: Any, new: Any) -> UserError:
    return UserError(
        f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
        "change only --steps, --threads or --device, or start a new run"
    )


def build_task(settings: TrainSettings, given: Task | None = None, base: Base | None = None) -> Task:
    """The run's task. One that was trained as an object has to be `given` again."""
    if given is not None:
        return given
    task = plain_task(settings)
    if not isinstance(settings, FinetuneSettings):
        return task
    base = base or base_for(task.robot, settings.base, settings.base_settings)
    opened_with = settings.base_settings.model_dump(mode="json", exclude_defaults=True, exclude={"device"})
    return with_base(task, base, settings.residual, opened_with)


def plain_task(settings: TrainSettings) -> Task:
    """Without any base."""
    if settings.env is None:
        raise UserError(f"the task {settings.task!r} was made in Python; pass that object as `task`")
    return registry.make(settings.task, settings.env, robot=settings.robot, seed=settings.seed)


@cache
def _specialized(kind: type[TrainSettings], learner: type, env: type) -> type[TrainSettings]:
    """TrainSettings for one learner and one kind of task, so that their fields are checked and saved too."""
    fields: dict[str, Any] = {
        name: (cls, Field(description=TrainSettings.model_fields[name].description))
        for name, cls in (("learner", learner), ("env", env))
    }
    if env is Settings:  # a task with no settings gives no key to make this from
        fields["env"] = (Settings, Settings())
    return create_model("TrainSettings", __base__=kind, **fields)
