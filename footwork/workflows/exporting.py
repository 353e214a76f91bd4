"""From a checkpoint to a verified policy file."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.files import write_bytes
from footwork.formats.policy_file import Training
from footwork.formats.vla.base import Plan, View
from footwork.policies import ALGOS
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases.opening import hub_offline, is_remote
from footwork.sim2real.export import robot
from footwork.sim2real.export.graph import NUM_ENVS
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows.training import checkpoints
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.provenance import command_line
from footwork.workflows.training.settings import (
    FinetuneSettings,
    TrainSettings,
    build_task,
    from_saved,
    is_imported,
)


def export(
    run: Path | str, out: Path | str | None = None, *, force: bool = False, task: str | Task | None = None
) -> Path:
    """Write the policy file of a checkpoint, or of a run folder's newest one, and return its path.

    By default that is the folder's policy.onnx, or the checkpoint's own name with .onnx. A different file
    that is there already is replaced only with `force`. A run on a task of your own needs that `task` again.
    """
    path = Path(run)
    usual = path.parent / f"{path.stem}.onnx"
    if path.is_dir():
        folder = RunFolder(path)
        if not folder.saved():
            raise UserError(f"{path} holds no checkpoint; give a run's folder or a checkpoint file")
        path, usual = folder.saved()[-1], folder.policy
    out = usual if out is None else Path(out)
    if out.is_dir():
        raise UserError(f"{out} is a folder; give --out the name of a file")
    if out.exists() and out.samefile(path):
        raise UserError(f"{out} cannot be replaced by a policy file; choose another --out")
    if isinstance(task, str):
        registry.named(task)
    return write_policy(policy_of(Checkpoint(path), task if isinstance(task, Task) else None), out, force)


def write_policy(contents: bytes, out: Path, force: bool) -> Path:
    """Write a policy file atomically. A different file at `out` is replaced only with `force`."""
    if out.exists():
        if not out.is_file():
            raise UserError(f"{out} cannot be replaced by a policy file; choose another --out")
        if out.stat().st_size == len(contents) and out.read_bytes() == contents:
            return out
        if not force:
            raise UserError(f"{out} exists and is a different file; add --force, or choose another --out")
    try:
        write_bytes(out, contents)
    except OSError as error:
        raise UserError(
            f"cannot write {out}: {error.strerror}; free some space, or choose another --out"
        ) from error
    return out


def policy_of(checkpoint: Checkpoint, task: Task | None = None) -> bytes:
    """Return the contents of a checkpoint's policy file."""
    settings = from_saved(checkpoint.settings, checkpoint.path)
    checkpoints.warn_of_new_settings(settings, checkpoint.settings, checkpoint.path)
    task = None if settings.is_external else _offline_task(settings, task)
    checkpoints.check_unchanged(task, checkpoint)
    training = Training(
        command=command_line(settings, task),
        seed=settings.seed,
        steps=checkpoint.read("learner", "steps"),
        learner=settings.algo,
        backend=settings.backend if task else None,
        task_settings=None if settings.env is None else shareable(settings.env),
        imported_robot=is_imported(settings.robot) or None,
    )
    state = {"actor": checkpoints.as_tensors(checkpoint.read("learner", "actor"))}
    restore = ALGOS[settings.algo].restore_actor
    with torch_threads(1):
        if task is None:
            from footwork.sim2real.export import gym  # Gymnasium is slow to import
            from footwork.tasks.adapters.external import ExternalSettings, open_external

            assert isinstance(settings.env, ExternalSettings)
            with closing(open_external(settings.task, settings.env, NUM_ENVS, 0)) as external:
                return gym.export(external, restore(settings.learner, external.spaces, state), training)
        env = robot.comparison_env(task, settings.backend)
        spaces = checkpoints.stored_spaces(checkpoint) or Env(task, 1, backend="mujoco", threads=1).spaces
        if spaces.actor != env.spaces.actor:
            raise UserError(
                f"{checkpoint.path} was trained on {spaces.actor} observations, but {task.name} now has "
                f"{env.spaces.actor}; undo that change to the actor's terms, or train again"
            )
        return robot.export(task, restore(settings.learner, spaces, state), training, env)


@dataclass(frozen=True)
class _StandIn:
    """A base policy that sways the joints. A residual's file holds nothing of its base but the name."""

    name: str
    cameras: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    step_s: float = 0.1

    def __call__(self, view: View) -> Plan:
        return Plan((view.joint_pos + 0.1 * np.cos(9 * view.joint_pos))[:, None])

    def close(self) -> None:
        pass


def _offline_task(settings: TrainSettings, given: Task | None) -> Task:
    """Build the run's task without contacting a base that only the checkpoint names."""
    if given or not (isinstance(settings, FinetuneSettings) and is_remote(settings.base)):
        return build_task(settings, given)
    if "://" in settings.base or settings.residual.sees != "features":
        return build_task(settings, base=_StandIn(settings.base))
    with hub_offline():  # only the base itself knows the size of its features
        return build_task(settings)
