"""Recipes: how long a task is trained, and with which hyperparameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

SCHEDULE = object()
"""Marks a setting that counts a run's steps, as `Annotated[int, SCHEDULE]` or on a tuple of them.

`--steps` and `--preset` scale it with the run, unless the user sets it.
"""


@dataclass(frozen=True)
class Recipe:
    """The default settings of one learner on one task."""

    steps: int
    envs: int
    learner: dict[str, Any] = field(default_factory=dict)
    """Changes to the learner's default settings, nested or by dotted keys."""
    env: dict[str, Any] = field(default_factory=dict)
    """Changes to the task's schedules or actions. Never its rewards, so that returns compare."""
    checkpoint_steps: int = 1_000_000


@dataclass(frozen=True)
class Recipes:
    """A task's recipes. A learner that has none here gets a general one."""

    train: Mapping[str, Recipe] = field(default_factory=dict)
    """For `footwork train`, by learner."""
    algo: str = "ppo"
    """The learner that `footwork train` uses unless another is named."""
    residual: Mapping[str, Recipe] = field(default_factory=dict)
    """For `footwork finetune`, by learner."""


OFTEN = 100_000
"""Steps between checkpoints, where steps are expensive."""
