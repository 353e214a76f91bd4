"""From a checkpoint to a verified policy file."""

from contextlib import closing
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.atomic import write_bytes
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.policy_file import Training, anonymous
from footwork.policies import ALGOS
from footwork.policies.threads import torch_threads
from footwork.sim2real import export as sim2real
from footwork.sim2real import foreign_export
from footwork.tasks import registry
from footwork.tasks.adapters.foreign import ForeignSettings, open_foreign
from footwork.tasks.env import Env
from footwork.tasks.settings import TaskSettings
from footwork.tasks.task import Task
from footwork.workflows import trained_with
from footwork.workflows.command_line import command_line
from footwork.workflows.run_folder import RunFolder
from footwork.workflows.settings import build_task, from_saved, is_imported, warn_of_new_settings
from footwork.workflows.states import as_tensors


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
    settings = from_saved(checkpoint.settings, checkpoint.path)
    warn_of_new_settings(settings, checkpoint.settings, checkpoint.path)
    stored = settings.env.for_policy_file() if isinstance(settings.env, TaskSettings) else settings.env
    env_settings = stored and stored.model_dump(mode="json")
    training = Training(
        command=command_line(settings),
        seed=settings.seed,
        steps=checkpoint.read("learner", "steps"),
        learner=settings.algo,
        backend=settings.backend,
        task_settings=anonymous(env_settings),
        imported_robot=is_imported(settings.robot) or None,
    )
    state = {"actor": as_tensors(checkpoint.read("learner", "actor"))}
    restore = ALGOS[settings.algo].restore_actor
    with torch_threads(1):
        if isinstance(settings.env, ForeignSettings):
            with closing(open_foreign(settings.task, settings.env, sim2real.ROBOTS, 0)) as env:
                actor = restore(settings.learner, env.spaces, state)
                return foreign_export.export(env, actor, training.model_copy(update={"backend": None}))
        task = build_task(settings, task)
        trained_with.check_unchanged(task, checkpoint)
        spaces = Env(task, 1, backend="mujoco", threads=1).spaces
        return sim2real.export(task, restore(settings.learner, spaces, state), training)
