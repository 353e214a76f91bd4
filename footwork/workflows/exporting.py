"""From a checkpoint to a verified policy file."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.checkpoint import SUFFIX, Checkpoint
from footwork.formats.files import write_bytes
from footwork.formats.hub import is_hub
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import BaseInfo, Training
from footwork.formats.vla.base import Needs, Plan, View
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases.opening import hub_offline, is_code, is_remote
from footwork.sim2real.export import robot
from footwork.sim2real.export.graph import NUM_ENVS
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows.hub_folder import write_hub_folder
from footwork.workflows.loading import load_policy
from footwork.workflows.training import checkpoints
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.provenance import command_line
from footwork.workflows.training.resolving import from_saved
from footwork.workflows.training.settings import FinetuneSettings, TrainSettings, build_task, is_imported


def export(
    run: Path | str,
    out: Path | str | None = None,
    *,
    force: bool = False,
    task: str | Task | None = None,
    hub: Path | str | None = None,
    robot: Path | str | None = None,
) -> Path:
    """Write the policy file of a checkpoint, or of a run folder's newest one, and return its path.

    By default that is the folder's policy.onnx, or the checkpoint's own name with .onnx. A different file
    that is there already is replaced only with `force`. A run on a task of your own needs that `task` again.

    With `hub`, write a folder that is ready for the Hugging Face Hub instead, of a checkpoint or of any
    policy. `robot` is then the imported robot's folder, for a policy file that has left its run.
    """
    if hub is not None:
        if out is not None:
            raise UserError("--hub writes the policy file into its own folder; leave out --out")
        return _export_for_hub(run, Path(hub), force, task, robot)
    if robot is not None:
        raise UserError("--robot is only for --hub; leave it out")
    path = Path(run)
    if is_hub(run):
        raise UserError(f"{run} is a policy already; add --hub DIR for a copy, or give a run's folder")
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
    return write_policy(_exported(path, task), out, force)


def _exported(path: Path, task: str | Task | None) -> bytes:
    saved = Checkpoint(path)
    trained_on = str(saved.settings.get("task"))
    if saved.settings.get("env") is not None:  # else `policy_of` asks for the task's object
        _check_task(task, trained_on, path)
    if isinstance(task, str):
        registry.named(task)
    return policy_of(saved, task if isinstance(task, Task) else None)


def _check_task(task: str | Task | None, trained_on: str, origin: Path | str) -> None:
    """Refuse a task that the export would not use. An object may stand for any task but an external one."""
    if task is None or (isinstance(task, Task) and not registry.is_external(trained_on)):
        return
    if (name := task.name if isinstance(task, Task) else registry.name_of(task)) != trained_on:
        remedy = "give that as --task" if ":" in trained_on.removeprefix(registry.GYM) else "leave out --task"
        raise UserError(f"{origin} was trained on {trained_on}, not on {name}; {remedy}")


def _export_for_hub(
    source: Path | str, folder: Path, force: bool, task: str | Task | None, robot: Path | str | None
) -> Path:
    path = Path(source)
    if (run := RunFolder(path)).saved() and not _is_up_to_date(run):
        path = run.saved()[-1]
    if path.suffix == SUFFIX and not is_hub(source):
        return write_hub_folder(_exported(path, task), path, folder, force, robot)
    path = find_policy(source)
    _check_task(task, load_policy(path).info.task, source)
    return write_hub_folder(path.read_bytes(), path, folder, force, robot)


def _is_up_to_date(run: RunFolder) -> bool:
    """Whether the run's policy file, which its user may have checked, is that of its newest checkpoint."""
    steps = load_policy(run.policy).info.training.steps if run.policy.is_file() else None
    return steps is not None and run.checkpoint(steps) == run.saved()[-1]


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
    task = None if settings.is_external else _offline_task(settings, task, checkpoint)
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
    if "init" in checkpoint:
        training = training.model_copy(update={"init": checkpoint.read("init")})
    state = {"actor": checkpoints.as_tensors(checkpoint.read("learner", "actor"))}
    restore = settings.learner_class.restore_actor
    with torch_threads(1):
        if task is None:
            from footwork.sim2real.export import gym  # Gymnasium is slow to import
            from footwork.tasks.adapters.external import ExternalSettings, open_external

            assert isinstance(settings.env, ExternalSettings)
            with closing(open_external(settings.task, settings.env, NUM_ENVS, 0)) as external:
                if not isinstance(settings, FinetuneSettings):
                    return gym.export(external, restore(settings.learner, external.spaces, state), training)
                actor = restore(
                    settings.learner, checkpoints.stored_spaces(checkpoint) or external.spaces, state
                )
                steps = gym.CHECKED_STEPS if actor.memory_size else gym.SHORT_CHECK
                return gym.export(
                    external, actor, training, steps, BaseInfo(**checkpoint.read("env", "base"))
                )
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
    sha256: str | None = None
    needs: Needs = field(default_factory=Needs)

    def __call__(self, view: View) -> Plan:
        return Plan((view.joint_pos + 0.1 * np.cos(9 * view.joint_pos))[:, None])

    def close(self) -> None:
        pass


def _offline_task(settings: TrainSettings, given: Task | None, checkpoint: Checkpoint) -> Task:
    """Build the run's task without contacting or running a base that only the checkpoint names."""
    if (
        given
        or not isinstance(settings, FinetuneSettings)
        or not (is_remote(settings.base) or is_code(settings.base))
    ):
        return build_task(settings, given)
    if "://" in settings.base or is_code(settings.base) or settings.residual.sees != "features":
        facts = checkpoint.read("trained_with")
        needs = Needs(("command",) * ("command" in facts.get("actor_terms", ())), instruction=False)
        return build_task(settings, base=_StandIn(settings.base, sha256=facts.get("base"), needs=needs))
    with hub_offline():  # only the base itself knows the size of its features
        return build_task(settings)
