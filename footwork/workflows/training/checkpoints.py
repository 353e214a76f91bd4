"""What a run's checkpoint holds beside its weights, and whether it still suits the task."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from footwork import compat, renaming
from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint, DamagedCheckpoint
from footwork.formats.settings import Settings, overrides
from footwork.robots import Robot
from footwork.sim2real.export.robot import fields_as_json
from footwork.tasks.interface import Spaces
from footwork.tasks.task import Task
from footwork.workflows.training.folder import RunFolder

log = logging.getLogger(__name__)

_HARMLESS_IF_NEW = {"checkpoint_minutes", "compiled", "init", "wandb", "warm_start"}
"""Settings, and groups of them, whose defaults change nothing that an older run learns."""


def as_arrays(state: Any) -> Any:
    """Convert a nested state's tensors to the NumPy arrays that checkpoints hold."""
    if isinstance(state, dict):
        return {key: as_arrays(value) for key, value in state.items()}
    return state.numpy(force=True) if isinstance(state, torch.Tensor) else state


def as_tensors(state: Any) -> Any:
    """Convert a nested state's NumPy arrays to tensors."""
    if isinstance(state, dict):
        return {key: as_tensors(value) for key, value in state.items()}
    return torch.from_numpy(state) if isinstance(state, np.ndarray) else state


def stored_spaces(checkpoint: Checkpoint) -> Spaces | None:
    """Return the observation and action spaces that a run trained with. Older checkpoints have none."""
    return TypeAdapter(Spaces).validate_python(checkpoint.read("spaces")) if "spaces" in checkpoint else None


def facts(task: Task | None) -> dict[str, Any]:
    """Return what the weights depend on, but lives in the task's code and not in its settings."""
    if task is None:  # of another library's environment nothing is known
        return {"base": None}
    robot = task.robot
    arrays = ("kp", "kd", "default_joint_pos", "action_scale", "joint_limits", "effort_limit")
    return {
        "joint_names": robot.joint_names,
        **{name: getattr(robot, name).tolist() for name in arrays},
        "imu_body": robot.imu_body or robot.base,
        "control_dt": task.control_dt,
        "actor_terms": list(task.actor),
        "history": task.history,
        "gait_hz": task.gait_hz,
        **{f"actions.{name}": value for name, value in fields_as_json(task.actions).items()},
        "base": task.base_policy and task.base_policy.info.sha256,
    }


def check_unchanged(task: Task | None, checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint whose robot or task has been edited since."""
    now, then = facts(task), renaming.renamed(checkpoint.read("trained_with"), Robot)
    if [compat.TERMS.get(name, name) for name in now.get("actor_terms", ())] == then.get("actor_terms"):
        del then["actor_terms"]  # they were only renamed
    changed = [name for name, value in then.items() if now.get(name) != value]
    if task and changed:
        raise UserError(
            f"{checkpoint.path} was trained with other {', '.join(changed)} than {task.name} has now; "
            "undo that change to the robot or the task, or start a new run from its policy with --init"
        )


def warn_of_new_settings(settings: Settings, saved: Mapping[str, Any], origin: Path) -> None:
    """Warn of settings that are newer than a run: they take defaults that it was not trained with."""
    known = {renaming.current_key(settings, key) for key in overrides.flatten(saved)}
    unknown = overrides.flatten(settings).keys() - known - overrides.former_values(settings).keys()
    if new := sorted(key for key in unknown if key.partition(".")[0] not in _HARMLESS_IF_NEW):
        log.warning("%s is older than these settings, which take their defaults: %s", origin, ", ".join(new))


@contextmanager
def naming_the_remedy(folder: RunFolder) -> Iterator[None]:
    """Add to a damaged checkpoint's error what can be done in this run."""
    try:
        yield
    except DamagedCheckpoint as error:
        then = "goes on from the one before" if len(folder.saved()) > 1 else "starts the run again"
        if len(folder.saved()) == 1 and folder.policy.exists():
            raise DamagedCheckpoint(error.path, "restore it from a copy, or start a new run") from error
        raise DamagedCheckpoint(error.path, f"delete it, and --resume {then}") from error
