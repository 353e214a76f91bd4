"""What the adapters share: from their arguments to a task, and between NumPy and an `Env`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.settings import Settings, overrides
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task

Changes = Settings | Mapping[str, Any] | None
"""A task's whole settings, or changes to its defaults, nested or by dotted keys."""


def as_task(task: str | Task, settings: Changes, robot: str | None, seed: int) -> Task:
    """Build the task that an adapter's arguments describe."""
    if isinstance(task, Task):
        if settings is not None or robot is not None:
            raise UserError("a task object takes no settings and no robot; build it with them")
        return task
    task = registry.named(task)
    if isinstance(settings, Mapping):
        settings = overrides.apply(registry.default_settings(task, robot), settings)
    return registry.make(task, settings, robot=robot, seed=seed)


def boxes(env: Env) -> tuple[Box, Box]:
    """One environment's observation space and action space."""
    return Box(-np.inf, np.inf, (env.spaces.actor,), np.float32), Box(-1, 1, (env.spaces.action,), np.float32)


def as_actions(actions: Any, space: Box) -> Tensor:
    """Copy actions into a tensor, checking them against the shape of `space`."""
    values = np.asarray(actions).astype(np.float32)
    if values.shape != space.shape:
        raise UserError(f"actions must be {space.shape}, not {values.shape}")
    return torch.from_numpy(values)


def as_array(values: Tensor) -> np.ndarray:
    """Copy a tensor into an array, which wrappers are free to change."""
    return values.numpy(force=True).copy()


def next_seed(generator: np.random.Generator) -> int:
    """Draw a seed for `Env.reset`."""
    return int(generator.integers(2**63))


def episode_metrics(env: Env) -> dict[int, dict[str, float]]:
    """For each environment whose episode the last step ended, the task's metrics."""
    if env.ended is None:
        return {}
    columns = {name: values.tolist() for name, values in env.ended.metrics.items()}
    return {i: {name: x[row] for name, x in columns.items()} for row, i in enumerate(env.ended.ids.tolist())}
