"""The training loop, with its logs and checkpoints."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.atomic import write_bytes
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import BaseFailure
from footwork.formats.checkpoint import Checkpoint, DamagedCheckpoint
from footwork.policies import ALGOS, Learner, ranks
from footwork.policies.learner import overlaps
from footwork.policies.overlap import share_threads
from footwork.tasks import registry
from footwork.tasks.adapters.foreign import ForeignEnvironment, ForeignSettings, open_foreign
from footwork.tasks.env import Env
from footwork.tasks.manipulation.residual import Following
from footwork.tasks.task import Task
from footwork.workflows import launching, machine, trained_with
from footwork.workflows.buffer_seeding import seed_buffer
from footwork.workflows.logs import Logs
from footwork.workflows.progress import Progress
from footwork.workflows.run_folder import RunFolder
from footwork.workflows.settings import (
    FinetuneSettings,
    TrainSettings,
    build_task,
    is_imported,
    warn_of_new_settings,
)
from footwork.workflows.states import as_arrays, as_tensors

log = logging.getLogger(__name__)

CPU = torch.device("cpu")


class Interrupted(KeyboardInterrupt):
    """The run was asked to stop, and saved itself. The message says how to go on."""


class Run:
    """An environment and its learner. When to log and save depends on the step count alone."""

    def __init__(
        self,
        settings: TrainSettings,
        task: Task | None = None,
        device: torch.device = CPU,
        threads: int | None = None,
    ) -> None:
        self.settings, self._writes = settings, not ranks.index()
        envs, seed = launching.own_share(settings.envs), launching.own_seed(settings.seed)
        self.task: Task | None = None
        self.env: Env | ForeignEnvironment
        if isinstance(settings.env, ForeignSettings):
            if settings.backend != "auto":
                raise UserError(f"{settings.task} brings its own simulator; leave out --backend")
            self.env = open_foreign(settings.task, settings.env, envs, seed, training=True)
        else:
            self.task = build_task(settings, task)
            if threads and overlaps(settings.learner):
                threads = share_threads(threads, device)[0]
            self.env = Env(
                self.task, envs, backend=settings.backend, threads=threads, seed=seed, training=True
            )
            self.env.batches = ranks.count()
        self.learner = ALGOS[settings.algo](
            self.env, settings.learner, total_steps=settings.steps, seed=settings.seed, device=device
        )
        self.episode_return: float | None = None

    def restore(self, folder: RunFolder) -> None:
        """A run that died before its first checkpoint starts again."""
        if not folder.saved():
            return
        with naming_the_remedy(folder):
            newest = Checkpoint(folder.saved()[-1])
            state = as_tensors(newest.read())
        done = state["learner"]["steps"]
        if self.settings.steps < done and self.settings.steps != newest.settings["steps"]:
            raise UserError(
                f"{folder.path} has already trained for {done:,} steps; give --steps more than that"
            )
        warn_of_new_settings(self.settings, newest.settings, newest.path)
        trained_with.check_unchanged(self.task, newest)
        self.env.load_state_dict(state["env"])
        self.learner.load_state_dict(state["learner"])
        self.episode_return = state["episode_return"]
        if ranks.index() and isinstance(self.env, Env):  # the checkpoint has the first rank's episodes alone
            self.env.reseed(launching.own_seed(self.settings.seed + done))

    def seed_buffer(self) -> None:
        if isinstance(self.settings, FinetuneSettings) and self.settings.demos:
            assert isinstance(self.env, Env) and isinstance(self.learner, Learner)
            seed_buffer(self.learner, self.env, Path(self.settings.demos))

    def save(self, folder: RunFolder) -> None:
        if not self._writes:
            return
        state = {
            "learner": self.learner.state_dict(),
            "env": self.env.state_dict(),
            "episode_return": self.episode_return,
            "trained_with": trained_with.facts(self.task),
        }
        path = folder.checkpoint(self.learner.steps)
        checkpoint.save(path, self.settings.model_dump(mode="json"), as_arrays(state))
        folder.prune(self.settings.keep_checkpoints)

    def learn(self, folder: RunFolder, progress: bool) -> None:
        settings, learner = self.settings, self.learner
        with machine.stop_requests() as stop:
            logs = self._begin(folder) if self._writes else None
            with Progress(learner.steps, settings.steps, shown=progress) as bar:
                while learner.steps < settings.steps:
                    stopping = self._iterate(folder, logs, stop.is_set)
                    bar.update(learner.steps, self.episode_return)
                    if stopping:
                        break
        if ranks.any_of(stop.is_set()):
            raise Interrupted(self._how_to_go_on(folder))

    def _begin(self, folder: RunFolder) -> Logs:
        settings, steps = self.settings, self.learner.steps
        folder.begin(settings.model_dump(mode="json"))
        planner = self.task and self.task.base_policy
        if isinstance(planner, Following) and isinstance(planner.base, BaseFile):
            write_bytes(folder.base, planner.base.path.read_bytes())  # the pair travels together
        logs = Logs(folder.logs, steps)
        if self.task and is_imported(settings.robot):
            folder.keep_robot(self.task.robot.mjcf.parent)
        verb = f"resuming at step {steps:,}" if folder.saved() else "training"
        log.info("%s: %s with %s, in %s", verb, settings.task, settings.algo, folder.path)
        return logs

    def _how_to_go_on(self, folder: RunFolder) -> str:
        settings, out = self.settings, str(folder.path)
        verb = "finetune" if isinstance(settings, FinetuneSettings) else "train"
        command = shlex.join(["footwork", verb, registry.as_given(settings.task), "--out", out, "--resume"])
        how = command if settings.env else f"train(task, out={out!r}, resume=True)"
        return f"saved at step {self.learner.steps:,}; to go on: {how}"

    def _iterate(self, folder: RunFolder, logs: Logs | None, stop_requested: Callable[[], bool]) -> bool:
        settings, before = self.settings, self.learner.steps
        try:
            metrics = self.learner.iterate()
        except BaseFailure as error:
            self.save(folder)
            raise BaseFailure(f"{error}; {self._how_to_go_on(folder)}") from error
        steps, stopping = self.learner.steps, ranks.any_of(stop_requested())
        finished = steps >= settings.steps
        logged = steps // settings.log_steps > before // settings.log_steps
        if logged:
            self._log(logs, metrics)
        if stopping or finished or steps // settings.checkpoint_steps > before // settings.checkpoint_steps:
            self.save(folder)
        if finished and not logged:  # after saving, so that an extended run averages as an unbroken one does
            self._log(logs, metrics)
        return stopping

    def _log(self, logs: Logs | None, metrics: dict[str, float]) -> None:
        figures = self.env.report() | {f"learner/{name}": x for name, x in metrics.items()}
        self.episode_return = figures.get("episode/return", self.episode_return)
        if logs:
            logs.write(self.learner.steps, figures)


@contextmanager
def naming_the_remedy(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except DamagedCheckpoint as error:
        then = "goes on from the one before" if len(folder.saved()) > 1 else "starts the run again"
        if len(folder.saved()) == 1 and folder.policy.exists():
            raise DamagedCheckpoint(error.path, "restore it from a copy, or start a new run") from error
        raise DamagedCheckpoint(error.path, f"delete it, and --resume {then}") from error
