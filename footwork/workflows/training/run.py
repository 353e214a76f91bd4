"""The training loop, with its logs and checkpoints."""

import dataclasses
import logging
import shlex
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import torch

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.vla.base import BaseFailure
from footwork.policies import distributed
from footwork.policies.algorithms.base import overlaps
from footwork.policies.algorithms.overlap import share_threads, torch_threads
from footwork.policies.bases.external import ExternalBase
from footwork.policies.bases.opening import is_code, is_remote
from footwork.sim2real.export.graph import check_exportable
from footwork.sim2real.export.robot import check_metadata
from footwork.sim2real.export.signature import signature_of
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.pixels import TaskCameras
from footwork.tasks.residual import with_tracker
from footwork.tasks.task import Task
from footwork.workflows.training import checkpoints, residual
from footwork.workflows.training.experts import open_guide
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.health import Health, NothingLearnt
from footwork.workflows.training.initializing import Initializer, Started
from footwork.workflows.training.monitoring import Logs, Progress, stop_requests
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.settings import (
    FinetuneSettings,
    GuidedSettings,
    TrainSettings,
    build_task,
    is_imported,
)

if TYPE_CHECKING:
    from footwork.tasks.adapters.external import TrainedOn

log = logging.getLogger(__name__)

CPU = torch.device("cpu")

Callback = Callable[[dict[str, float]], bool | None]
"""Gets `steps` and the newest value of every logged metric after each iteration. False stops the run."""


class Interrupted(KeyboardInterrupt):
    """The run was asked to stop, and saved a checkpoint. The message says how to resume."""


def _open_env(
    settings: TrainSettings, task: Task | None, device: torch.device, threads: int | None
) -> "Env | TrainedOn":
    envs, seed = distributed.own_share(settings.envs), distributed.own_seed(settings.seed)
    if threads and overlaps(settings.learner):
        threads = share_threads(threads, device)[0]
    if settings.is_external:
        from footwork.tasks.adapters.external import ExternalSettings, open_for_training  # slow to import

        assert isinstance(settings.env, ExternalSettings)
        base = (
            (ExternalBase(settings.base), settings.residual.bound)
            if isinstance(settings, FinetuneSettings)
            else None
        )
        return open_for_training(settings.task, settings.env, envs, seed, settings.backend, threads, base)
    task = build_task(settings, task)
    task = with_tracker(task) if settings.guide else task
    compiled = None if settings.compiled else False
    with torch_threads(1):  # its tensors are small, and on a busy machine more threads wait for each other
        env = Env(
            task, envs, backend=settings.backend, threads=threads, seed=seed, training=True, compiled=compiled
        )
    env.batches = distributed.count()
    check_metadata(task, list(env.sensors.inputs()))
    check_exportable(task.controller, env.sensors, env.world.memory)
    return env


class Run:
    """An environment and its learner. When to log depends on the step count alone; saving changes nothing."""

    def __init__(
        self,
        settings: TrainSettings,
        task: Task | None = None,
        device: torch.device = CPU,
        threads: int | None = None,
        *,
        restoring: bool = False,
    ) -> None:
        """With `restoring`, a checkpoint is about to be loaded, so the policy that `init` names is not."""
        self.env = _open_env(settings, task, device, threads)
        self.task = self.env.task if isinstance(self.env, Env) else None
        with torch_threads(1):
            self._signature = signature_of(self.env) if isinstance(self.env, Env) else None
            initializer = Initializer(settings, self.env) if settings.init and not restoring else None
        self.settings = settings = initializer.settings if initializer else settings
        self._writes = not distributed.index()
        aids: dict[str, Any] = {}
        if settings.pixels is not None:
            assert isinstance(self.env, Env)
            aids["cameras"] = TaskCameras(self.env, settings.pixels)
        if isinstance(settings, GuidedSettings):
            aids["guide"] = open_guide(settings, self.env)
        self._opened = [self.env, aids.get("guide")]
        self.learner = settings.learner_class(
            self.env, settings.learner, total_steps=settings.steps, seed=settings.seed, device=device, **aids
        )
        with torch_threads(1):
            self.started = initializer.start(self.learner) if initializer else None
            """How it started from another policy, if it did."""
        self.episode_return: float | None = None
        self._metrics: dict[str, float] = {}
        self.iterations = 0
        """Those that this process has finished."""
        self._health, self._extended = Health(self.env, distributed.count()), False
        self._saved_s = monotonic()

    def close(self) -> None:
        """Release the environment, and any guide."""
        for each in self._opened:
            getattr(each, "close", lambda: None)()

    def restore(self, folder: RunFolder) -> None:
        """Load the newest checkpoint. A run that died before its first one starts again."""
        if not folder.saved():
            return
        with checkpoints.naming_the_remedy(folder):
            newest = Checkpoint(folder.saved()[-1])
            state = checkpoints.as_tensors(newest.read())
        done, self._extended = state["learner"]["steps"], self.settings.steps != newest.settings["steps"]
        if self._extended and self.settings.steps < done:
            raise UserError(
                f"{folder.path} has already trained for {done:,} steps; give --steps more than that"
            )
        checkpoints.warn_of_new_settings(self.settings, newest.settings, newest.path)
        checkpoints.check_unchanged(self.task, newest)
        self.env.load_state_dict(state["env"])
        self.learner.load_state_dict(state["learner"])
        self.episode_return = state["episode_return"]
        self.started = Started(**state["init"]) if "init" in state else None
        if distributed.index() and isinstance(self.env, Env):  # only the first rank's episodes were saved
            self.env.reseed(distributed.own_seed(self.settings.seed + done))

    def seed_buffer(self) -> None:
        """Fill the replay buffer from the demonstrations that the settings name, if any."""
        if demos := self.settings.demos:
            if not isinstance(self.env, Env):
                raise UserError(f"{self.settings.task} cannot play demonstrations again; leave out --demos")
            residual.seed_buffer(self.learner, self.env, Path(demos))

    def save(self, folder: RunFolder) -> None:
        """Write a checkpoint and delete the oldest, on the first rank."""
        if self._writes:
            self._write(folder, self._state())

    def _state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "env": self.env.state_dict(),
            "episode_return": self.episode_return,
            "spaces": dataclasses.asdict(self.env.spaces),
            "trained_with": checkpoints.facts(self.task),
            **({"signature": self._signature.model_dump(mode="json")} if self._signature else {}),
            **({"init": dataclasses.asdict(self.started)} if self.started else {}),
        }

    def _write(self, folder: RunFolder, state: dict[str, Any]) -> None:
        path = folder.checkpoint(self.learner.steps)
        checkpoint.save(path, self.settings.model_dump(mode="json"), checkpoints.as_arrays(state))
        folder.prune(self.settings.keep_checkpoints)
        self._saved_s = monotonic()

    def learn(self, folder: RunFolder, progress: bool, callback: Callback | None = None) -> None:
        """Train up to the settings' step count, or until a signal or the callback asks to stop."""
        total, learner, stopping = self.settings.steps, self.learner, False
        with stop_requests() as stop:
            logs = self._begin(folder) if self._writes else None
            mirror = logs.mirrored(self.settings.wandb, shareable(self.settings)) if logs else nullcontext()
            with mirror, Progress(learner.steps, total, shown=progress) as bar:
                while learner.steps < total and not stopping:
                    stopping = self._iterate(folder, logs, stop.is_set)
                    bar.update(learner.steps, self.episode_return, self._metrics)
                    stopping |= distributed.any_of(callback is not None and self._call(callback, folder))
        if distributed.any_of(stop.is_set()):
            raise Interrupted(self._how_to_resume(folder))

    def _call(self, callback: Callback, folder: RunFolder) -> bool:
        """Whether the callback stops the run. The run is saved first if so, or if the callback raises."""
        stops = True
        try:
            answer = callback({"steps": self.learner.steps, **self._metrics}) if self._writes else None
            stops = answer is not None and not answer
        finally:
            if stops and not folder.checkpoint(self.learner.steps).exists():
                self.save(folder)
        return stops

    def _begin(self, folder: RunFolder) -> Logs:
        settings, steps = self.settings, self.learner.steps
        if self._extended:  # a resumed run takes its settings from the checkpoint
            self.save(folder)
        folder.begin(settings.model_dump(mode="json"))
        logs = Logs(folder.logs, steps)
        residual.keep_base(self.task or self.env, folder.base)
        if self.task and is_imported(settings.robot):
            folder.keep_robot(self.task.robot.mjcf.parent)
        verb = f"resuming at step {steps:,}" if folder.saved() else "training"
        log.info("%s: %s with %s, in %s", verb, settings.task, settings.algo, folder.path)
        return logs

    def _how_to_resume(self, folder: RunFolder) -> str:
        settings, out = self.settings, str(folder.path)
        verb = "finetune" if isinstance(settings, FinetuneSettings) else "train"
        command = shlex.join(["footwork", verb, registry.as_given(settings.task), "--out", out, "--resume"])
        for role in ("base", "guide"):
            source = getattr(settings, role, None) or ""
            command += f" --{role} {role.upper()}" if is_remote(source) or is_code(source) else ""
        how = command if settings.env else f"train(task, out={out!r}, resume=True)"
        return f"saved at step {self.learner.steps:,}; to go on: {how}"

    def _iterate(self, folder: RunFolder, logs: Logs | None, stop_requested: Callable[[], bool]) -> bool:
        settings, before = self.settings, self.learner.steps
        lr_fraction = settings.warm_start.actor_lr_fraction
        try:
            with self.started.restraint(self.learner, lr_fraction) if self.started else nullcontext():
                metrics = self.learner.iterate()
        except BaseFailure as error:
            self.save(folder)
            raise BaseFailure(f"{error}; {self._how_to_resume(folder)}") from error
        steps, self.iterations = self.learner.steps, self.iterations + 1
        finished, stopping = steps >= settings.steps, distributed.any_of(stop_requested())
        log_due, save_due = (
            steps // n > before // n for n in (settings.log_steps, settings.checkpoint_steps)
        )
        save_due |= monotonic() - self._saved_s >= 60 * settings.checkpoint_minutes
        logged = self._log(logs, metrics) if log_due else {}
        state = self._state() if self._writes and (stopping or finished or save_due) else None
        if finished and not log_due:  # not in the state, so that an extended run averages as an unbroken one
            logged = self._log(logs, metrics)
        self._metrics |= {f"learner/{name}": x for name, x in metrics.items()} | logged
        cause = self._health.diagnose(steps, metrics, logged, finished)
        if distributed.any_of(bool(cause)):  # unsaved, so that it displaces no good checkpoint
            raise NothingLearnt(f"nothing was learnt, as of step {steps:,}: {cause or 'see the other ranks'}")
        if state:
            self._write(folder, state)
        return stopping

    def _log(self, logs: Logs | None, metrics: dict[str, float]) -> dict[str, float]:
        logged = self.env.report() | {f"learner/{name}": x for name, x in metrics.items()}
        self.episode_return = logged.get("episode/return", self.episode_return)
        if logs:
            logs.write(self.learner.steps, logged)
        return logged
