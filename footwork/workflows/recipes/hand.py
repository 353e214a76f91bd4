"""How the hand's task is trained."""

from footwork.workflows.recipes.base import Recipe

_PPO = {
    "optimizer": "soap",
    "gamma": 0.92,
    "gae_lambda": 0.8,
    "horizon": 8,
    "epochs": 2,
    "minibatch": 512,
    "initial_std": 0.4,
    "learning_rate": 2e-3,
    "clip": 0.3,
    "entropy": 0.006,
}

RECIPES = {("leap-spin", "ppo"): Recipe(1_000_000, 256, _PPO, checkpoint_steps=250_000)}
