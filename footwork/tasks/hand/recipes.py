"""Recipes of in-hand rotation."""

from footwork.tasks.recipe import Recipe, Recipes

# A step takes ten of the physics, so small batches and a second-order optimizer pay for themselves.
_PPO = {
    "optimizer": "soap",
    "learning_rate": 2e-3,
    "clip": 0.3,
    "horizon": 8,
    "epochs": 2,
    "minibatch": 512,
    "gamma": 0.92,
    "gae_lambda": 0.8,
    "initial_std": 0.4,
    "entropy": 0.006,
}

RECIPES = Recipes({"ppo": Recipe(2_000_000, 256, _PPO, checkpoint_steps=500_000)})
