"""How motion tracking is trained."""

from footwork.workflows.recipes.base import Recipe

_PPO = {"precision": "auto", "gamma": 0.98, "learning_rate": 1e-3, "final_rate": 0.1, "entropy": 0.002}
RECIPES = {("g1-track", "ppo"): Recipe(12_000_000, 1024, _PPO)}
