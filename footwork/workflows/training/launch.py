"""Training a task, from its settings to a policy file."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.settings import file as settings_file
from footwork.physics import available_cores
from footwork.policies import distributed
from footwork.policies.algorithms.overlap import torch_threads
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.exporting import export
from footwork.workflows.training.checkpoints import naming_the_remedy
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.health import NothingLearnt
from footwork.workflows.training.initializing import Started
from footwork.workflows.training.resolving import from_saved, resolve
from footwork.workflows.training.run import Callback, Run
from footwork.workflows.training.settings import TrainSettings, cannot_change, differences
from footwork.workflows.training.wandb_logs import check_project

FREE_ON_RESUME = (
    "steps",
    "threads",
    "device",
    "checkpoint_minutes",
    "wandb",
    "robot",
    "base",
    "guide",
    "base_settings.device",
    "base_settings.timeout_s",
    "base_settings.concurrency",
)
"""A server may come back at another address. The checkpoint shows that a robot or base is the same."""


@dataclass(frozen=True)
class Trained:
    """The result of a training run."""

    folder: Path
    policy: Path
    steps: int
    seconds: float
    episode_return: float | None
    """The last mean return that was logged: of training episodes, with their exploration noise."""
    init: Started | None = None
    """How the run started from another policy, if it did."""


def train(
    task: str | Task | None = None,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    settings: Path | str | None = None,
    preset: str | None = None,
    progress: bool = True,
    init: Path | str | None = None,
    callback: Callback | None = None,
    **changes: Any,
) -> Trained:
    """Train a task, by its name, as FILE.py:FUNCTION, as gym:ID, as isaaclab:ID or as an object; export it.

    `changes` are fields of `TrainSettings`, such as `seed=1` or `learner={"epochs": 4}`. They win over the
    `settings` file, which wins over the `preset`. `pixels` may be True, and `guide` a function. `init` is a
    policy to start from. After each iteration, `callback` gets a dict of `steps` and the newest metrics; if
    it returns False, the run saves and exports.
    """
    if callback is not None and not callable(callback):
        raise UserError(f"callback must be a function of the metrics, not {callback!r}")
    if init is not None:
        changes["init"] = init
    folder, own = None if out is None else Path(out), task if isinstance(task, Task) else None
    chosen = settings_of_call(task, folder, resume, settings, changes, preset=preset)
    return train_with(chosen, folder, resume=resume, task=own, progress=progress, callback=callback)


def settings_of_call(
    task: str | Task | None,
    out: Path | None,
    resume: bool,
    file: Path | str | None,
    changes: Mapping[str, Any],
    *,
    preset: str | None = None,
    residual: bool = False,
) -> TrainSettings:
    """Resolve the arguments of `train`, or of `finetune` for a `residual`."""
    own = task if isinstance(task, Task) else None
    if task is not None:
        changes = {**changes, "task": task.name if isinstance(task, Task) else registry.named(task)}
    chosen = resolve(
        changes,
        file=None if file is None else Path(file),
        preset=preset,
        saved=saved_settings(out) if resume else None,
        built_in=own is None,
        residual=residual,
        like=own,
    )
    if own and (chosen.robot or chosen.env):
        raise UserError("a task object cannot take another robot or go on with a built-in task's run")
    return chosen


def saved_settings(out: Path | None) -> TrainSettings:
    """Return the settings with which the run in this folder resumes."""
    if out is None:
        raise UserError("--resume needs --out, the folder of the run")
    folder = RunFolder(out)
    if folder.saved():
        with naming_the_remedy(folder):
            newest = Checkpoint(folder.saved()[-1])
        return from_saved(newest.settings, newest.path)
    if not folder.begun:
        raise UserError(f"{out} holds no run to resume; check --out, or leave out --resume to start one")
    if folder.policy.exists():
        raise UserError(f"{out} has a policy but no checkpoint to resume from; start a run in another --out")
    settings = from_saved(settings_file.read(folder.settings), folder.settings)
    if "://" in (settings.init or ""):  # an address that only a file names
        raise UserError(f"{out} has no checkpoint yet; start the run again with --init, in another --out")
    return settings


def train_with(
    settings: TrainSettings,
    out: Path | None,
    *,
    resume: bool = False,
    task: Task | None = None,
    progress: bool = True,
    callback: Callback | None = None,
) -> Trained:
    """Train with resolved settings, and export. Every rank returns once the policy file is written."""
    began, device = time.monotonic(), distributed.find_device(distributed.own_device(settings.device))
    threads = settings.threads or max(1, available_cores() // distributed.local_count())
    with distributed.joined(device), _own_gpu_for_physics(settings), torch_threads(threads):
        folder = _checked_folder(settings, out, resume)
        check_project(settings.wandb)
        # Before any writing, so that a failed start leaves nothing.
        run = Run(settings, task, device, threads, restoring=bool(resume and folder and folder.saved()))
        try:
            folder = _learn(run, folder, resume, progress, callback)
        finally:
            run.close()
        steps, episode_return, task, started = run.learner.steps, run.episode_return, run.task, run.started
        del run  # a replay buffer can be most of the memory
        exported = False
        try:
            exported = bool(distributed.index() or export(folder.path, force=True, task=task))
        finally:
            failed = distributed.any_of(not exported)
    if failed:
        raise UserError("the first rank could not export the policy; its message gives the cause")
    return Trained(folder.path, folder.policy, steps, time.monotonic() - began, episode_return, started)


def _own_gpu_for_physics(settings: TrainSettings) -> AbstractContextManager[Any]:
    """Spread the ranks' simulators over the GPUs when their learners are on the CPU."""
    local_rank = torch.device(distributed.own_device("cuda")).index
    may_take_a_gpu = settings.device == "cpu" and settings.backend not in ("lanes", "mujoco", "cpu")
    if local_rank and may_take_a_gpu and torch.cuda.is_available():
        return torch.cuda.device(local_rank % torch.cuda.device_count())
    return nullcontext()


def _learn(
    run: Run, given: RunFolder | None, resume: bool, progress: bool, callback: Callback | None
) -> RunFolder:
    first, resumed = not distributed.index(), bool(resume and given and given.saved())
    if not resumed:
        run.seed_buffer()
    folder = given or RunFolder.fresh(run.settings.task)
    with folder.held() if first else nullcontext():
        if resume:
            run.restore(folder)
        elif first:
            folder.check_free()  # another run may have taken it meanwhile
        distributed.any_of(False)  # every rank has read the folder before the first one writes to it
        try:
            run.learn(folder, progress and first, callback)
        except Exception as error:
            # A task that fails at once, or cannot learn, leaves no folder to block the next try.
            hopeless = isinstance(error, NothingLearnt) or not (isinstance(error, OSError) or run.iterations)
            if first and hopeless and not resume and not folder.saved():
                folder.discard()
            raise
    return folder


def _checked_folder(settings: TrainSettings, out: Path | None, resume: bool) -> RunFolder | None:
    if out is None and distributed.count() > 1:
        raise UserError("the ranks of a run need to know its folder; give --out")
    if resume:
        for key, (old, new) in differences(settings, saved_settings(out)).items():
            if key not in FREE_ON_RESUME:
                raise cannot_change(key, old, new)
    elif out is not None:
        RunFolder(out).check_free()
    return None if out is None else RunFolder(out)
