"""Fine-tuning a built-in VLA's own weights, by `flow` or `dagger`, into one new base file."""

import logging
import shlex
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from footwork import robots
from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.dataset.layout import recorded_task
from footwork.formats.files import write_bytes
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import FOLLOW_STEPS, PolicyInfo, Training
from footwork.formats.settings import Settings, file, overrides
from footwork.formats.vla.base import BaseFile
from footwork.physics import available_cores
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.opening import is_foreign, require_local
from footwork.sim2real.export import describe
from footwork.sim2real.export.vla import head_of, with_head
from footwork.sim2real.scoring import run_episodes
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import ResidualSettings, require, with_base
from footwork.tasks.task import Task
from footwork.workflows.loading import arm_of, base_for, open_for_robot, with_its_base
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.provenance import flags_for
from footwork.workflows.training.run import Interrupted
from footwork.workflows.training.settings import is_imported
from footwork.workflows.vla import resuming
from footwork.workflows.vla.drivers import Driver
from footwork.workflows.vla.gains import Finetuned, check_episodes, compared, scoring_seed
from footwork.workflows.vla.rollouts import Student
from footwork.workflows.vla.settings import TuningSettings
from footwork.workflows.vla.sources import adapted
from footwork.workflows.vla.tuners import DaggerTuner, FlowTuner, Tuner

log = logging.getLogger(__name__)

METHODS = ("flow", "dagger")
CHECKPOINT_NAME, INITIAL_NAME = f"tuning{checkpoint.SUFFIX}", "initial.onnx"
EXPERT = "expert"
STEPS = {"flow": 2_000_000, "dagger": 200_000}
"""By default, for each task."""
_OF_DAGGER = ("teacher", "demos", "cameras", "units", "calibration", "dagger")


def stored(out: Path | str | None, resume: bool, settings: Path | str | None) -> dict[str, Any]:
    """What a resumed run's settings and a settings file say, by dotted keys."""
    folder = RunFolder(Path(out)) if resume and out else None
    values = file.read(folder.settings) if folder and folder.begun else {}
    return overrides.flatten(values | (file.read(Path(settings)) if settings else {}))


def tune(
    task: str | Task | None,
    out: Path | str | None,
    *,
    resume: bool,
    settings: Path | str | None,
    episodes: int,
    progress: bool,
    changes: Mapping[str, Any],
) -> Finetuned:
    """`finetune` by one of `METHODS`. `changes` are fields of `TuningSettings`, and `env` for the tasks'."""
    check_episodes(episodes)
    began, folder = time.monotonic(), None if out is None else RunFolder(Path(out))
    chosen, env = _resolved(task, out, resume, settings, overrides.flatten(changes))
    if folder and not resume:
        folder.check_free()
    tasks, task_settings = _tasks(chosen, env, task)
    source = folder.path / INITIAL_NAME if folder and resume else chosen.base
    with ExitStack() as stack:
        stack.enter_context(torch_threads(threads := chosen.threads or available_cores()))
        base = stack.enter_context(
            closing(base_for(tasks[0].robot, source, BaseSettings(), tasks[0].control_dt))
        )
        if not isinstance(base, BaseFile):
            raise UserError(
                f"--method {chosen.method} trains a base from `footwork imitate`; use --method residual"
            )
        follow_steps = chosen.follow_steps or base.info.follow_steps or FOLLOW_STEPS
        student = Student(base, head_of(base), follow_steps)
        tuner, data = _tuner(chosen, student, tasks, threads, stack)
        folder = folder or RunFolder.fresh(f"{tasks[0].name}-{chosen.method}")
        stack.enter_context(folder.held())
        saved, initial = folder.path / CHECKPOINT_NAME, folder.path / INITIAL_NAME
        if not resume:
            folder.check_free()
            _keep_copy(base.path, initial)
        folder.begin(chosen.model_dump(mode="json") | ({"env": to_jsonable_python(env)} if env else {}))
        log.info("fine-tuning the head of %s by %s, in %s", base.name, chosen.method, folder.path)
        resuming.learn(tuner, folder, saved, data, progress=progress)
        info = _described(student, tasks[0], task_settings, chosen, env, tuner.done)
        write_bytes(folder.base, with_head(base, student.head, info))
        if tuner.done < tuner.total:
            raise Interrupted(
                f"saved at step {tuner.done:,}, and exported as {folder.base}; "
                f"to go on, give the same command with --out {shlex.quote(str(folder.path))} --resume"
            )
        saved.unlink(missing_ok=True)
        initial.unlink()
    seconds = time.monotonic() - began
    if episodes:
        log.info("scoring %d episodes of each task, before and after", episodes)
    files, seed = (base, BaseFile(folder.base)) if episodes else (), scoring_seed(chosen.seed)
    scores = {
        x.name: [
            run_episodes(
                None, with_base(x, file, ResidualSettings()), episodes, seed, chosen.backend, gait=False
            )[1]
            for file in files
        ]
        for x in tasks
    }
    run = Finetuned(folder.path, folder.base, tuner.done, seconds, episodes, None, None, method=chosen.method)
    results = [compared(run, scores[x.name], bool(x.success)) for x in tasks]
    return replace(results[0], more={x.name: result for x, result in zip(tasks[1:], results[1:])})


def _keep_copy(base: Path, copy: Path) -> None:
    """Copy the base for resuming. The copy is deleted in the end, so it must not be a file of the user's."""
    contents = base.read_bytes()
    if copy.exists() and (copy.is_dir() or copy.samefile(base) or copy.read_bytes() != contents):
        raise UserError(f"a new run would overwrite {copy}; move it, or choose another --out")
    write_bytes(copy, contents)


def _resolved(
    task: str | Task | None,
    out: Path | str | None,
    resume: bool,
    path: Path | str | None,
    given: dict[str, Any],
) -> tuple[TuningSettings, dict[str, Any]]:
    """The settings, and the changes to the tasks' own. Only what the user names is run or contacted."""
    for key in ("more_tasks", "teacher", "demos", "cameras"):
        if key in given:
            given[key] = [
                str(x) for x in (given[key] if isinstance(given[key], list | tuple) else [given[key]])
            ]
    if task:
        given["task"] = task.name if isinstance(task, Task) else registry.named(task)
    for key, name in (
        ("more_tasks", lambda x: list(map(registry.named, x))),
        ("robot", robots.located),
        ("base", str),
    ):
        if given.get(key) is not None:
            given[key] = name(given[key])
    saved = (
        overrides.flatten(resuming.unfinished(out, CHECKPOINT_NAME, "method", "fine-tuning"))
        if resume
        else {}
    )
    values = stored(None, False, path) | given
    (env, own), (saved_env, saved_own) = _split(values), _split(saved)
    if resume:
        own.pop("base", None)  # its copy is in the run's folder
        if to_jsonable_python(saved_env | env) != saved_env:
            raise UserError("a resumed run keeps its settings; leave out the --env flags, or start a new run")
        chosen, env = resuming.unchanged(overrides.apply(TuningSettings(), saved_own), own), saved_env
    else:
        chosen = overrides.apply(TuningSettings(), own, overrides.flag)
    if not (chosen.task and chosen.base):
        raise UserError(f"--method {chosen.method} needs a task, and --base: a file from `footwork imitate`")
    for key, sources in (
        ("teacher", [x for x in chosen.teacher if x != EXPERT]),
        ("base", [] if resume else [chosen.base]),
    ):
        for source in sources if key not in given else ():
            require_local(source, key)
    others = ("flow",) if chosen.method == "dagger" else _OF_DAGGER
    if strays := [key for key in others if getattr(chosen, key) != getattr(TuningSettings(), key)]:
        raise UserError(f"{overrides.flag(strays[0])} is not for --method {chosen.method}; leave it out")
    if chosen.method == "flow" and chosen.flow.noise == "sde" and not chosen.flow.noise_level:
        raise UserError("with --flow.noise-level 0 nothing is explored; give it more")
    return chosen, env


def _split(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    env = {key.removeprefix("env."): x for key, x in values.items() if key.startswith("env.")}
    return env, {key: x for key, x in values.items() if not key.startswith("env.")}


def _tasks(
    chosen: TuningSettings, env: Mapping[str, Any], given: str | Task | None
) -> tuple[list[Task], Settings | None]:
    """The tasks, and the first one's settings unless it is an object."""
    if isinstance(given, Task) and (env or chosen.robot):
        raise UserError("a task object has no settings to change; leave out `env` and `robot`")
    tasks, first = [given] if isinstance(given, Task) else [], None
    for name in (chosen.task, *chosen.more_tasks)[len(tasks) :]:
        settings = overrides.apply(registry.default_settings(name, chosen.robot), env, "env.{}".format)
        first = first if tasks else settings
        tasks.append(registry.make(name, settings, robot=chosen.robot, seed=chosen.seed))
    if len({x.name for x in tasks}) < len(tasks):
        raise UserError("a task is named twice; leave it out of --more-tasks")
    return tasks, first


def _tuner(
    chosen: TuningSettings, student: Student, tasks: Sequence[Task], threads: int, stack: ExitStack
) -> tuple[Tuner, list[int]]:
    """The learner, and checksums of the datasets and teachers that it learns from."""
    base, is_dagger = student.base, chosen.method == "dagger"
    teachers = chosen.teacher or (() if chosen.demos else (EXPERT,) * len(tasks))
    if chosen.teacher and len(teachers) != len(tasks):
        raise UserError(f"give --teacher one for each of the {len(tasks)} tasks, in their order")
    if chosen.steps and not teachers:
        log.warning("with no --teacher nothing is simulated, so --dagger.updates counts, and not --steps")
    for task in tasks:
        with_base(task, base, ResidualSettings())  # which refuses a task that the base does not fit
        if abs(base.step_s / task.control_dt - 1) > 0.02:
            raise UserError(
                f"{base.name} acts every {base.step_s:g} s, and {task.name} every {task.control_dt:g} s"
            )
    drivers, data = [], []
    for task, source in zip(tasks, teachers):
        if source == EXPERT:
            teacher = None
            require(task, "a teacher", *["expert"] * (is_dagger and not task.supervisor))
        else:
            teacher = open_for_robot(source, task, None, None)
            task = with_its_base(task, teacher, None)
            data += [] if is_foreign(source) else [zlib.crc32(find_policy(source).read_bytes())]
        if own := getattr(task.base_policy, "base", None):
            stack.enter_context(closing(own))
        env = Env(task, chosen.envs, backend=chosen.backend, threads=threads, auto_reset=False)
        drivers.append(Driver(env, teacher, task.supervisor))
    steps = chosen.steps or STEPS[chosen.method] * len(tasks)
    if not is_dagger:
        return FlowTuner(student, drivers, steps, chosen.seed, chosen.flow), data
    tuner = DaggerTuner(student, drivers, steps, chosen.seed, chosen.dagger)
    for path in chosen.demos:
        from footwork.formats.dataset import Dataset

        real = () if recorded_task(path) else (chosen.units, chosen.calibration)
        dataset = Dataset(path, arm_of(tasks[0].robot), *real)
        tuner.add_episodes(adapted(dataset, base.cameras, chosen.cameras, 1 / base.step_s))
    if chosen.demos and not len(tuner.lessons.points):
        raise UserError("the datasets have the column `intervention`, and no takeover; record some")
    return tuner, [*data, zlib.crc32(tuner.lessons.points.numpy().tobytes())]


def _described(
    student: Student,
    task: Task,
    task_settings: Settings | None,
    chosen: TuningSettings,
    env: Mapping[str, Any],
    steps: int,
) -> PolicyInfo:
    before, usual = student.base.info, TuningSettings(task=chosen.task, method=chosen.method)
    words = ["footwork", "finetune", chosen.task, "--method", chosen.method, *flags_for(chosen, usual)]
    if task_settings is not None and env:
        defaults = registry.default_settings(chosen.task, chosen.robot)
        words += [x.replace("--", "--env.", 1) for x in flags_for(task_settings, defaults)]
    training = Training(
        command=shlex.join(words),
        seed=chosen.seed,
        steps=steps,
        learner=chosen.method,
        backend=chosen.backend,
        task_settings=None if task_settings is None else shareable(task_settings),
        imported_robot=is_imported(chosen.robot) or None,
    ).model_copy(update={"init": {"command": before.training.command}})
    kept = {key: getattr(before, key) for key in ("control_dt", "language", "cameras", "inputs")}
    return describe(task, training, []).model_copy(update=kept | {"follow_steps": student.follow_steps})
