"""Demonstrations on a Gymnasium environment: flat observations and actions, in one NumPy archive."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.files import naming, new_folder
from footwork.formats.motion.arrays import DAMAGE

NAME = "episodes.npz"


@dataclass(frozen=True)
class StateDemos:
    """Episodes laid end to end, with a row for each step."""

    task: str
    settings: dict[str, Any]
    """The environment's."""
    observation: np.ndarray
    """(T, O), as seen before the step."""
    action: np.ndarray
    """(T, A), in the environment's units."""
    episode_index: np.ndarray
    """(T,), from 0."""

    def write(self, folder: Path) -> None:
        """Write the archive into a new or empty folder."""
        arrays: dict[str, Any] = vars(self) | {"settings": json.dumps(self.settings)}
        with new_folder(folder, last=NAME) as partial, naming(folder / NAME):
            np.savez_compressed(partial / NAME, **arrays)


def holds_state_demos(folder: Path | str) -> bool:
    """Whether a folder holds demonstrations of this kind, and not a LeRobot dataset."""
    return os.path.isfile(Path(folder, NAME))  # noqa: PTH113 (it never raises)


def read_state_demos(folder: Path | str) -> StateDemos:
    """Read and check a folder's archive."""
    path = Path(folder, NAME)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            observation, action = (arrays[key].astype(np.float32) for key in ("observation", "action"))
            index, task = arrays["episode_index"].astype(int), str(arrays.get("task", ""))
            settings = dict(json.loads(str(arrays.get("settings", "{}"))))
    except (*DAMAGE, OSError, KeyError, TypeError, MemoryError) as error:
        raise UserError(f"{path} is damaged or incomplete ({error}); record it again") from error
    shapes = observation.shape[:-1], action.shape[:-1], index.shape
    if set(shapes) != {(index.size,)} or not (observation.size and action.size):
        raise UserError(f"{path} needs a row of observation, action and episode_index for each step")
    if not (np.isfinite(observation).all() and np.isfinite(action).all()):
        raise UserError(f"{path} holds a number that is not finite; record it again")
    return StateDemos(task, settings, observation, action, index)
