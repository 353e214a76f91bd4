"""How motion tracking is trained."""

from footwork.workflows.recipes.base import Recipe

_PPO = {
    "precision": "auto",
    "optimizer": "soap",
    "learning_rate": 1.3e-3,
    "epochs": 2,
    "clip": 0.3,
    "horizon": 16,
    "gamma": 0.98,
    "entropy": 0.004,
}
RECIPES = {("g1-track", "ppo"): Recipe(24_000_000, 1024, _PPO)}
