"""Where a run's settings get their values: from the recipe or a saved run, a preset, a file and flags."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from footwork import renaming, robots
from footwork.errors import UserError, closest, unknown
from footwork.formats.settings import Settings, overrides
from footwork.formats.settings import file as settings_file
from footwork.policies import LEARNERS
from footwork.policies.bases.opening import EARLIER_BASE, require_local
from footwork.policies.registry import learner_for
from footwork.tasks import registry
from footwork.tasks.recipe import Recipe, Recipes
from footwork.tasks.settings import TaskSettings
from footwork.tasks.task import Task
from footwork.workflows.loading import make_task
from footwork.workflows.training import deprecated_g1, recipes, schedules
from footwork.workflows.training.folder import robot_beside
from footwork.workflows.training.origin import open_origin
from footwork.workflows.training.settings import (
    FinetuneSettings,
    GuidedSettings,
    TrainSettings,
    Variant,
    WarmStartSettings,
    absolute,
    cannot_change,
    differences,
    is_imported,
    short_flags,
    specialized,
)

PRESETS = ("gpu",)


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
    return specialized(run, learner, kind)(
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
    if given.get("base") == "shipped" and getattr(saved, "base", None) == absolute(str(EARLIER_BASE)):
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
