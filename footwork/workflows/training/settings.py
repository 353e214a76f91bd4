"""A training run's settings, and where their values come from."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, create_model, model_validator

from footwork import renaming, robots
from footwork.errors import UserError, closest, unknown
from footwork.formats.settings import Formerly, Settings, overrides
from footwork.formats.settings import file as settings_file
from footwork.formats.vla.base import Base
from footwork.policies import LEARNERS
from footwork.policies.algorithms.base import Trainer
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.networks import named
from footwork.policies.bases.opening import EARLIER_BASE, require_local
from footwork.policies.registry import learner_for
from footwork.tasks import registry
from footwork.tasks.pixels import on_pixels
from footwork.tasks.recipe import SCHEDULE, Recipe, Recipes
from footwork.tasks.residual import ResidualSettings
from footwork.tasks.settings import FileName, TaskSettings
from footwork.tasks.task import Task
from footwork.workflows.loading import base_for, make_task, on_base
from footwork.workflows.training import deprecated_g1, recipes, schedules
from footwork.workflows.training.folder import robot_beside
from footwork.workflows.training.origin import open_origin

PRESETS = ("gpu",)


def _exponent(value: Any) -> Any:
    spelt = isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?[eE]\+?\d+", value)
    return float(value) if spelt else value


def _absolute(source: str) -> str:
    """Resolve a path that exists, so that a run can resume from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if source and os.path.exists(path) else source  # noqa: PTH110 (it never raises)


def _robot(source: Any) -> Any:
    return robots.located(source) if isinstance(source, Path | str) else source


def _function(source: Any) -> Any:
    return named(source) if callable(source) else source


Count = Annotated[int, Field(gt=0), BeforeValidator(_exponent)]
_Guide = Annotated[FileName, Field(min_length=1), BeforeValidator(_function), AfterValidator(_absolute)]


class Variant(NamedTuple):
    """Whether a run learns from pixels, and whether it has a guide. Each brings settings of its own."""

    pixels: bool = False
    guided: bool = False

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Variant":
        """Read it from settings that have not been validated."""
        return Variant(values.get("pixels") not in (None, False), values.get("guide") is not None)


class WarmStartSettings(Settings):
    """How a run goes on from the policy that --init names."""

    critic_warmup_steps: Annotated[NonNegativeInt, BeforeValidator(_exponent)] | None = None
    """Steps for which the actor is held while the critic learns. By default, what the discount calls for."""
    actor_lr_fraction: float = Field(default=1.0, gt=0, le=1)
    """A factor on the actor's updates. Lower it if the policy gets worse before it gets better."""
    std: float | None = Field(default=None, gt=0, le=1)
    """PPO's first standard deviation of actions. By default a checkpoint's, or else half of initial_std."""
    schedule_steps: Annotated[NonNegativeInt, BeforeValidator(_exponent)] | None = None
    """The step count that the task's ramps go on from; 0 restarts them. By default, where they had got to."""


class TrainSettings(Settings):
    """Everything that a training run depends on."""

    task: str
    """The task: a name from `footwork list`, FILE.py:FUNCTION, gym:ID or isaaclab:ID."""
    algo: str
    """The learner; `footwork list` names them."""
    backend: str = "lanes"
    """The physics backend; `footwork list` names them. The task sets the default."""
    robot: Annotated[FileName, BeforeValidator(_robot)] | None = None
    """A robot in place of the task's own: a built-in one, an imported one's folder, or a Menagerie name."""
    init: Annotated[FileName, Field(min_length=1), AfterValidator(_absolute)] | None = None
    """Start from this policy: a run's folder, a checkpoint, a policy file, a task's name for its shipped
    policy, or hf://OWNER/NAME."""
    demos: Annotated[FileName, AfterValidator(_absolute)] | None = None
    """A dataset from `footwork demos`, to seed the replay buffer of sac or td3 with."""
    pixels: Annotated[tuple[str, ...] | None, Formerly(None)] = None
    """Learn from the images of these cameras, or of all if none is named, and with no object tracker."""
    guide: Annotated[_Guide | None, Formerly(None)] = None
    """A policy whose actions the actor also imitates: a task's name for its shipped policy, or anything that
    `footwork finetune --base` takes."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """The random seed of the environments and the learner."""
    steps: Count
    """Environment steps, summed over the environments. Such as 4000000 or 4e6."""
    envs: Count
    """The number of parallel environments."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads for the physics and the learner; by default, one for each core."""
    device: str = "cpu"
    """The device of the learner, and of a GPU backend: cpu, cuda or cuda:N."""
    compiled: bool = True
    """Let lanes compile the task's whole step. By default, unless the run is too short to gain by it."""
    checkpoint_steps: Annotated[Count, SCHEDULE] = 1_000_000
    """Steps between checkpoints. By default it scales with --steps."""
    checkpoint_minutes: float = Field(default=5.0, gt=0)
    """Also save a checkpoint when this long has passed since the last."""
    keep_checkpoints: Count = 3
    """How many of the newest checkpoints are kept."""
    log_steps: Annotated[Count, SCHEDULE] = 20_000
    """Steps between points in the TensorBoard logs. By default it scales with --steps."""
    wandb: str | None = None
    """Also log to this Weights & Biases project."""
    warm_start: WarmStartSettings = WarmStartSettings()
    """How the run goes on from --init."""
    learner: Settings
    """The learner's hyperparameters."""
    env: Settings | None
    """The task's own settings. A task that is given as an object has none."""
    _on_deprecated_g1: bool = False
    """Whether the run's task object trained on that model, which its settings cannot say."""

    @model_validator(mode="before")
    @classmethod
    def _cameras_as_names(cls, given: Any) -> Any:
        """Python and settings files may say True for all cameras, or give one name."""
        if not (isinstance(given, Mapping) and isinstance(pixels := given.get("pixels"), bool | str)):
            return given
        return {**given, "pixels": (pixels,) if isinstance(pixels, str) else () if pixels else None}

    @property
    def variant(self) -> Variant:
        """Whether the run learns from pixels, and whether it has a guide."""
        return Variant(self.pixels is not None, self.guide is not None)

    @property
    def learner_class(self) -> type[Trainer]:
        """The class of the run's learner."""
        return learner_for(self.algo, **self.variant._asdict())

    @property
    def is_external(self) -> bool:
        """Whether the run trains on a Gymnasium or Isaac Lab environment."""
        return self.env is not None and registry.is_external(self.task)


class GuidedSettings(TrainSettings):
    """The settings of a run that has a guide."""

    base_settings: BaseSettings = BaseSettings()
    """How to open a guide that footwork did not train."""


class FinetuneSettings(TrainSettings):
    """The settings of a run that trains a residual on a frozen base policy."""

    pixels: Annotated[None, Formerly(None)] = Field(default=None, repr=False)
    """Only `footwork train` takes it."""
    guide: Annotated[None, Formerly(None)] = Field(default=None, repr=False)
    """Only `footwork train` takes it."""
    base: Annotated[FileName, AfterValidator(_absolute)] = ""
    """A base file, a policy file or their folder, a plain ONNX file, FILE.py:FUNCTION, a LeRobot policy's
    folder or hub name, ws://HOST:PORT, or shipped."""
    residual: ResidualSettings = ResidualSettings()
    """The residual's observations and bounds."""
    base_settings: BaseSettings = BaseSettings()
    """How to open a base that footwork did not train."""


def defaults(
    task: str,
    algo: str | None = None,
    *,
    built_in: bool = True,
    residual: bool = False,
    robot: str | None = None,
    like: Task | None = None,
    backend: str | None = None,
    variant: Variant = Variant(),  # noqa: B008 (it is immutable)
) -> TrainSettings:
    """Return a task's default settings, by the recipes and backend that it, or else `like`, declares."""
    if residual and any(variant):
        raise UserError("a residual takes neither --pixels nor --guide; they are for `footwork train`")
    if variant.pixels and built_in and registry.is_external(task):
        raise UserError(f"{task} has no cameras that footwork can render; leave out --pixels")
    env = _task_settings(task, robot) if built_in else None
    if built_in and not registry.is_external(task):
        like = like or _default_task(task, robot)
    elif residual and built_in and not task.startswith(registry.GYM):
        raise UserError(f"{task} takes no base policy; choose a robot's task, or gym:ID")
    algo = "ppo" if algo is None and any(variant) else algo
    algo, recipe = recipes.choose(task, like.recipes if like else Recipes(), algo, residual, backend)
    recipe = recipes.for_pixels(recipe, variant.guided) if variant.pixels else recipe
    settings = _with_recipe(task, algo, recipe, env, residual, like.backend if like else "auto", variant)
    if not all(variant):
        return settings
    steps = math.ceil(recipes.GUIDED_PIXEL_STEPS * recipe.steps)
    return overrides.apply(settings, schedules.fitted(settings, steps, recipe.envs) | {"steps": steps})


def _task_settings(task: str, robot: str | None) -> Settings:
    registry.check_named(task)
    if not registry.is_external(task):
        return registry.default_settings(task, robot)
    if robot:
        raise UserError(f"{task} has no robot to replace; leave out --robot")
    from footwork.tasks.adapters import external  # Gymnasium is slow to import

    return external.default_settings(task)


def _default_task(task: str, robot: str | None) -> Task | None:
    return _built_once(task, robot, registry.entry(task).build)


@lru_cache(maxsize=8)
def _built_once(task: str, robot: str | None, _build: object) -> Task | None:
    """`_build` tells a task's function from one that has replaced it."""
    return _tried(task, robot, None)


def _tried(task: str, robot: str | None, env: Settings | None) -> Task | None:
    try:
        return make_task(task, env, robot)
    except Exception:  # it may need settings that come later; if not, the run reports the same error
        return None


def _with_recipe(
    task: str, algo: str, recipe: Recipe, env: Settings | None, residual: bool, backend: str, variant: Variant
) -> TrainSettings:
    if env is not None:  # a derived task inherits the recipe, but may have settings of its own
        keys, changes = overrides.flatten(env), overrides.flatten(recipe.env)
        env = overrides.apply(env, {k: x for k, x in changes.items() if renaming.current_key(env, k) in keys})
    learner = learner_for(algo, **variant._asdict()).Settings
    kind: type = type(env)
    run = FinetuneSettings if residual else GuidedSettings if variant.guided else TrainSettings
    return _specialized(run, learner, kind)(
        task=task,
        algo=algo,
        backend=backend,
        checkpoint_steps=recipe.checkpoint_steps,
        steps=recipe.steps,
        envs=recipe.envs,
        learner=overrides.apply(learner(), recipe.learner),
        env=env,
    )


def resolve(
    changes: Mapping[str, Any],
    *,
    file: Path | None = None,
    preset: str | None = None,
    saved: TrainSettings | None = None,
    built_in: bool = True,
    residual: bool = False,
    name: Callable[[str], str] = str,
    like: Task | None = None,
) -> TrainSettings:
    """Layer the recipe or the `saved` settings, then the preset, then the file, then the changes."""
    written = _written(file) if file else {}
    given = overrides.flatten(changes)
    if given.get("base") == "shipped" and getattr(saved, "base", None) == _absolute(str(EARLIER_BASE)):
        del given["base"]
    chosen = written | given

    def source(key: str) -> str:
        return f"{key} in {file}" if key in written and key not in given else name(key)

    for key in ("task", "algo"):
        if not isinstance(chosen.get(key, ""), str):
            raise UserError(f"{source(key)} must be a name, not {chosen[key]!r}")
        if saved and chosen.get(key, getattr(saved, key)) != getattr(saved, key):
            raise cannot_change(key, getattr(saved, key), chosen[key])
    variant = Variant.of({"pixels": saved.pixels, "guide": saved.guide} | chosen if saved else chosen)
    for key, now, then in zip(("pixels", "guide"), variant, saved.variant) if saved else ():
        if now != then:
            raise cannot_change(key, *(("on", "off") if then else ("off", "on")))
    if saved is None and "task" not in chosen:
        if near := closest("task", chosen, cutoff=0.75):
            raise UserError(f"unknown setting {source(near)}; did you mean 'task'?")
        raise UserError(f"name a task to train: {', '.join(registry.names())}")
    if preset not in (None, *PRESETS):
        raise unknown("preset", str(preset), PRESETS)
    residual, robot = residual or "base" in chosen, _named_robot(chosen)
    if "://" in str(written.get("init")) and "init" not in given:
        raise UserError(f"{source('init')} is an address, which a file cannot choose; give it as --init")

    def usual(like: Task | None) -> TrainSettings:
        task, algo, backend = chosen["task"], chosen.get("algo"), chosen.get("backend")
        given: dict[str, Any] = {"robot": robot, "like": like, "backend": backend, "variant": variant}
        return defaults(task, algo, built_in=built_in, residual=residual, **given)

    def layered(base: TrainSettings) -> TrainSettings:
        gpu = learner_for(base.algo, **variant._asdict()).gpu_preset
        values = overrides.flatten(
            {"envs": gpu.envs, "steps": gpu.steps, "learner": gpu.settings} if preset else {}
        )
        settings = overrides.apply(base, values | written | given, source)
        if not saved:
            values |= _inherited(settings)
            fitted = schedules.fitted(base, settings.steps, settings.envs)
            settings = overrides.apply(base, fitted | values | written | given, source)
        settings._on_deprecated_g1 = base._on_deprecated_g1
        if not isinstance(settings.env, TaskSettings):
            return settings
        env = settings.env.with_absolute_paths()
        if not saved:
            fields = [key.removeprefix("env.") for key in given if key.startswith("env.")]
            env = env.with_files_read(registry.robot_for(settings.task, robot), fields)
        return settings.model_copy(update={"env": env})

    base = saved or usual(like)
    written, given = (_by_full_keys(x, base, name) for x in (written, given))
    settings, task = layered(base), base.task
    if isinstance(settings, FinetuneSettings) and "base" not in given:
        require_local(settings.base)
    if settings.guide and "guide" not in given:
        require_local(settings.guide, "guide")
    if saved or like or not built_in or registry.is_external(task):
        return settings
    if _default_task(task, robot) and not any(key.startswith("env.") for key in written | given):
        return settings
    like = _tried(task, robot, settings.env)  # its recipes may depend on its settings
    return layered(usual(like)) if like else settings


def _inherited(settings: TrainSettings) -> dict[str, Any]:
    """The architecture of the policy that a run starts from, by dotted keys, so that its weights fit."""
    if settings.init is None:
        if changed := differences(settings.warm_start, WarmStartSettings()):
            raise UserError(
                f"{overrides.flag(f'warm_start.{min(changed)}')} needs --init; add that, or leave it out"
            )
        return {}
    if settings.algo not in LEARNERS:
        raise UserError(f"{settings.algo} cannot start from --init; choose among {', '.join(LEARNERS)}")
    origin = open_origin(settings.init)
    origin.check_inputs(settings.pixels is not None)
    if origin.cameras:
        assert origin.saved
        learner = origin.saved.settings["learner"]
        return overrides.flatten({"learner": {key: learner[key] for key in ("network", "encoder")}})
    if origin.weights is None:
        return {}
    values: dict[str, Any] = {"network": origin.weights.architecture}
    if hasattr(settings.learner, "teacher"):
        values["teacher.network"] = (origin.teacher or origin.weights).architecture
        del values["network"]["kind"]  # a student is recurrent, and can be so with feed-forward weights too
    return overrides.flatten({"learner": values})


def _named_robot(values: Mapping[str, Any]) -> str | None:
    return robots.located(values["robot"]) if isinstance(values.get("robot"), Path | str) else None


def short_flags(env: Settings | None) -> tuple[str, ...]:
    """Return the task's settings that may be given without the prefix `env.`."""
    return env.short_flags if isinstance(env, TaskSettings) else ()


def _by_full_keys(values: dict[str, Any], run: TrainSettings, name: Callable[[str], str]) -> dict[str, Any]:
    names = {key.removeprefix("env.").partition(".")[0] for key in values}
    has_strays = not all(hasattr(run, x) or hasattr(run.env, x) for x in names)
    for other, entry in registry.TASKS.items() if has_strays else ():  # which imports every family
        for key in short_flags(entry.settings):
            if {key, f"env.{key}"} & values.keys() and not hasattr(run.env, key):
                raise UserError(f"{run.task} follows no {key} file; train {other}, or leave out {name(key)}")
    short = {key: f"env.{key}" for key in short_flags(run.env)}
    return {renaming.current_key(run, short.get(key, key)): x for key, x in values.items()}


def _written(file: Path) -> dict[str, Any]:
    values = settings_file.read(file)
    for key, count in Counter(key for key, _ in overrides.leaves(values)).items():
        if count > 1:
            raise UserError(f"{file} sets {key} twice, spelt in two ways; delete one")
    return overrides.flatten(values)


def from_saved(values: Mapping[str, Any], origin: Path) -> TrainSettings:
    """Return the settings that a run saved, whatever today's recipes are, with its own copy of its robot."""
    if is_imported(values.get("robot")) and (copy := robot_beside(origin)):
        values = {**values, "robot": str(copy)}
    if values.get("base") == "shipped" and "guide" not in values:  # as in the first release's runs
        values = {**values, "base": str(EARLIER_BASE)}
    try:
        task = str(values.get("task"))
        algo = recipes.choose(task, Recipes(), str(values.get("algo", "ppo")))[0]
        env = None if values.get("env") is None else _task_settings(task, _named_robot(values))
        usual = _with_recipe(task, algo, recipes.FALLBACK, env, "base" in values, "auto", Variant.of(values))
        settings = overrides.restore(usual, values)
    except UserError as error:
        raise UserError(f"{origin} has settings that this footwork cannot use: {error}") from error
    if registry.is_external(task) or settings.robot not in (None, "g1") or not deprecated_g1.trained(origin):
        return settings
    if settings.env is None:
        settings._on_deprecated_g1 = True
    elif (now := _tried(task, settings.robot, settings.env)) and deprecated_g1.superseded_in(now):
        return settings.model_copy(update={"robot": deprecated_g1.KEY})
    return settings


def is_imported(robot: Any) -> bool:
    """Whether a `robot` setting names one that is not built in."""
    return isinstance(robot, str) and robot not in robots.ROBOTS


def differences(settings: Settings, base: Settings) -> dict[str, tuple[Any, Any]]:
    """Return the settings that differ, by dotted keys: the value in `base`, and that in `settings`."""
    new, old = (overrides.flatten(s.model_dump(mode="json")) for s in (settings, base))
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def cannot_change(key: str, old: Any, new: Any) -> UserError:
    """Return the error for a setting that a resumed run must keep."""
    return UserError(
        f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
        "change only --steps, --threads or --device, or start a new run"
    )


def build_task(settings: TrainSettings, given: Task | None = None, base: Base | None = None) -> Task:
    """Build the run's task. One that was trained as an object has to be `given` again."""
    task = given or plain_task(settings)
    if given and settings._on_deprecated_g1:
        task = deprecated_g1.put_into(task)
    if settings.pixels is not None:
        return on_pixels(task, settings.pixels)
    if given or not isinstance(settings, FinetuneSettings):
        return task
    base = base or base_for(task.robot, settings.base, settings.base_settings, task.control_dt)
    return on_base(task, base, settings.residual, settings.base_settings)


def plain_task(settings: TrainSettings) -> Task:
    """Build the run's task without any base policy."""
    if settings.env is None:
        raise UserError(f"the task {settings.task!r} was made in Python; pass that object as `task`")
    return make_task(settings.task, settings.env, settings.robot, settings.seed)


@cache
def _specialized(kind: type[TrainSettings], learner: type, env: type) -> type[TrainSettings]:
    """Make the settings class for one learner and one task, so that their fields are checked and saved."""
    fields: dict[str, Any] = {
        name: (cls, Field(description=TrainSettings.model_fields[name].description))
        for name, cls in (("learner", learner), ("env", env))
    }
    if env is Settings:  # a task with no settings gives no key to make this from
        fields["env"] = (Settings, Settings())
    return create_model("TrainSettings", __base__=kind, **fields)
