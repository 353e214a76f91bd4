"""What a recipe holds."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    steps: int
    envs: int
    learner: dict[str, Any] = field(default_factory=dict)
    """Changes to the learner's default settings, nested or by dotted keys."""
    env: dict[str, Any] = field(default_factory=dict)
    """The same for the task's settings."""
    checkpoint_steps: int = 1_000_000


OFTEN = 100_000
"""Steps between checkpoints, where steps are dear."""
