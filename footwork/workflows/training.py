"""Training a task, from its settings to a policy file."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats import settings_file
from footwork.formats.checkpoint import Checkpoint
from footwork.physics import available_cores
from footwork.policies import ranks
from footwork.policies.threads import torch_threads
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows import launching, machine
from footwork.workflows.exporting import export
from footwork.workflows.run import Run, naming_the_remedy
from footwork.workflows.run_folder import RunFolder
from footwork.workflows.settings import (
    TrainSettings,
    cannot_change,
    differences,
    from_saved,
    resolve,
)

FREE_ON_RESUME = (
    "steps",
    "threads",
    "device",
    "robot",
    "base",
    "base_settings.device",
    "base_settings.timeout_s",
)
"""A server may come back at another address. `trained_with` shows that a robot or base is the same."""


@dataclass(frozen=True)
class Trained:
    folder: Path
    policy: Path
    steps: int
    seconds: float
    episode_return: float | None
    """The last one logged: of training episodes, with their exploration noise."""


def train(
    task: str | Task | None = None,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    settings: Path | str | None = None,
    preset: str | None = None,
    progress: bool = True,
    **changes: Any,
) -> Trained:
    """Train a task, by its name, as FILE.py:FUNCTION, as gym:ID, as isaaclab:ID or as an object; export it.

    `changes` are fields of `TrainSettings`, such as `seed=1` or `learner={"epochs": 4}`. They win over the
    `settings` file, which wins over the `preset`.
    """
    own = task if isinstance(task, Task) else None
    if task is not None:
        changes["task"] = task.name if isinstance(task, Task) else registry.named(task)
    folder = None if out is None else Path(out)
    chosen = resolve(
        changes,
        file=None if settings is None else Path(settings),
        preset=preset,
        saved=saved_settings(folder) if resume else None,
        built_in=own is None,
    )
    if own and (chosen.robot or chosen.env):
        raise UserError("a task object cannot take another robot or go on with a built-in task's run")
    return train_with(chosen, folder, resume=resume, task=own, progress=progress)


def saved_settings(out: Path | None) -> TrainSettings:
    """Those that a resumed run goes on with."""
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
    return from_saved(settings_file.read(folder.settings), folder.settings)


def train_with(
    settings: TrainSettings,
    out: Path | None,
    *,
    resume: bool = False,
    task: Task | None = None,
    progress: bool = True,
) -> Trained:
    """Nothing is written until the environment and the learner stand, so a failed start leaves nothing."""
    began, device = time.monotonic(), machine.find_device(launching.own_device(settings.device))
    threads = settings.threads or max(1, available_cores() // launching.neighbours())
    with launching.joined(device), torch_threads(threads):
        first = not ranks.index()
        folder = _checked_folder(settings, out, resume)
        run = Run(settings, task, device, threads)
        if not (resume and folder and folder.saved()):
            run.seed_buffer()
        folder = folder or RunFolder.fresh(settings.task)
        with folder.held() if first else nullcontext():
            if resume:
                run.restore(folder)
            elif first:
                folder.check_free()  # another run may have taken it meanwhile
            ranks.any_of(False)  # every rank has read the folder before the first one writes to it
            run.learn(folder, progress and first)
    steps, episode_return = run.learner.steps, run.episode_return
    if not isinstance(run.env, Env):
        run.env.close()
    del run  # a replay buffer can be most of the memory
    policy = export(folder.path, force=True, task=task) if first else folder.policy
    return Trained(folder.path, policy, steps, time.monotonic() - began, episode_return)


def _checked_folder(settings: TrainSettings, out: Path | None, resume: bool) -> RunFolder | None:
    if out is None and ranks.count() > 1:
        raise UserError("the ranks of a run need to know its folder; give --out")
    if resume:
        for key, (old, new) in differences(settings, saved_settings(out)).items():
            if key not in FREE_ON_RESUME:
                raise cannot_change(key, old, new)
    elif out is not None:
        RunFolder(out).check_free()
    return None if out is None else RunFolder(out)
