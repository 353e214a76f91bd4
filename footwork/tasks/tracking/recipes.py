"""Recipes of motion tracking."""

from footwork.tasks.recipe import Recipe, Recipes

# A clip's rewards answer an action at once, so short rollouts and frequent updates learn soonest.
_PPO = {
    "precision": "auto",
    "optimizer": "soap",
    "horizon": 8,
    "epochs": 1,
    "minibatch": 1024,
    "gae_lambda": 0.75,
    "clip": 0.35,
    "entropy": 0.008,
}
RECIPES = Recipes({"ppo": Recipe(8_000_000, 1024, _PPO)})
