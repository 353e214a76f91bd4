"""A task of a user's own whose scores are known without training: each reward term is a constant."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import torch

from footwork.formats.settings import Settings
from footwork.tasks.recipe import Recipe, Recipes
from footwork.tasks.task import Reward
from tests.sim2real.arm import reach


class Dial(Settings):
    weight: float = 1.0
    """The weight of a reward that is always 1."""
    history: int = 1
    """Part of the policy's interface, so the evaluation keeps it, and the metric `level` shows it."""
    breaks: bool = False
    """The reward raises, unless there is a file called mended."""
    dies: bool = False
    """The reward kills the process."""


def make(settings: Dial = Dial()):  # noqa: B008
    def one(world):
        if settings.dies:
            os.kill(os.getpid(), signal.SIGKILL)
        if settings.breaks and not Path("mended").exists():
            raise ArithmeticError("a broken\nreward")
        return torch.ones_like(world.joint_pos[:, 0])

    metrics = {"level": lambda world: torch.full_like(world.joint_pos[:, 0], settings.history)}
    rewards = {"one": Reward(settings.weight, one)}
    return reach(rewards=rewards, metrics=metrics, history=settings.history, episode_s=0.1, backend="mujoco")


def with_recipes(settings: Dial = Dial()):  # noqa: B008
    """One learner's recipe changes both the policy's interface and the reward."""
    own = Recipe(32, 4, env={"history": 2, "weight": 5.0})
    return replace(make(settings), recipes=Recipes({"ppo": Recipe(32, 4), "sac": own}))
