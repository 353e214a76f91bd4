"""How the hand's task is trained."""

from footwork.workflows.recipes.base import Recipe

_PPO = {"gamma": 0.96, "minibatch": 1024, "initial_std": 0.5, "learning_rate": 1.5e-3, "entropy": 0.001}

RECIPES = {("leap-spin", "ppo"): Recipe(1_000_000, 256, _PPO, checkpoint_steps=250_000)}
