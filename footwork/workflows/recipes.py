"""How each task is trained by default."""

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


ALGOS = {"go2-walk": "ppo"}
FALLBACK_ALGO = "ppo"

RECIPES = {
    ("go2-walk", "ppo"): Recipe(
        steps=3_500_000, envs=1024, learner={"learning_rate": 1.3e-3, "final_rate": 0.2, "entropy": 0.005}
    ),
}
FALLBACKS = {
    "sac": Recipe(steps=2_000_000, envs=256),
    "td3": Recipe(steps=2_000_000, envs=256),
}
"""By learner, for a task that is not listed with it."""
FALLBACK = Recipe(steps=4_000_000, envs=1024)


def default_algo(task: str) -> str:
    return ALGOS.get(task, FALLBACK_ALGO)


def recipe(task: str, algo: str) -> Recipe:
    return RECIPES.get((task, algo), FALLBACKS.get(algo, FALLBACK))
