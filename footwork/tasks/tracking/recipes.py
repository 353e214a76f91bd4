"""Recipes of motion tracking."""

import math

from footwork.tasks.recipe import Recipe, Recipes

# Wide exploration stumbles on the quick steps and hops that catch a push, and must fade for precision.
_PPO = {
    "precision": "auto",
    "optimizer": "soap",
    "horizon": 16,
    "epochs": 1,
    "minibatch": 1024,
    "network.hidden_sizes": (192, 128),
    "critic_hidden_sizes": (192, 128),
    "gamma": 0.98,
    "gae_lambda": 0.85,
    "td_clip": 4.0,
    "learning_rate": 3e-3,
    "max_kl": 0.07,
    "clip": 0.3,
    "initial_std": 0.3,
    "entropy": 0.012,
    "entropy_decay": True,
}
LONG_STEPS = 16_000_000
# A long run gains more from small, sure updates.
_CAREFUL = {"max_kl": 0.045, "entropy": 0.009}


def for_clips(feet_travel_m: float) -> Recipes:
    """The recipes for clips in which a G1's feet would travel this far around its root."""
    # Balance takes some steps, and each metre more, until a long clip begins to repeat what it has taught.
    millions = min(3 + 1.1 * feet_travel_m, 13 * math.cbrt(feet_travel_m))
    steps = 1_000_000 * max(round(millions), 8)
    ramps = {"randomization.push_ramp_steps": (steps // 20, steps // 3), "jerk_ramp_steps": steps // 2}
    return Recipes({"ppo": Recipe(steps, 1024, _PPO if steps < LONG_STEPS else _PPO | _CAREFUL, ramps)})


RECIPES = for_clips(0.0)
"""Those of a short, calm clip."""
