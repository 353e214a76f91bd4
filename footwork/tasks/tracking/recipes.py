"""Recipes of motion tracking."""

import math

from footwork.tasks.recipe import Recipe, Recipes

# Wide exploration stumbles on the quick steps that catch a push.
_PPO = {
    "precision": "auto",
    "optimizer": "soap",
    "horizon": 16,
    "epochs": 1,
    "minibatch": 1024,
    "network.hidden_sizes": (192, 128),
    "critic_hidden_sizes": (192, 128),
    "gamma": 0.98,
    "gae_lambda": 0.9,
    "learning_rate": 3e-3,
    "max_kl": 0.07,
    "clip": 0.3,
    "initial_std": 0.25,
    "entropy": 0.008,
}
LONG_STEPS = 16_000_000
# A long run gains more from small, sure updates, and must not dwell on a place that may be impossible.
_CAREFUL = {"max_kl": 0.035, "entropy": 0.004}


def for_clips(feet_travel_m: float) -> Recipes:
    """The recipes for clips in which a G1's feet would travel this far around its root."""
    # Balance takes some steps, and each metre more, until a long clip begins to repeat what it has taught.
    millions = min(5 + 0.7 * feet_travel_m, 9.3 * math.cbrt(feet_travel_m))
    steps = 1_000_000 * max(round(millions), 8)
    ramps = {"randomization.push_ramp_steps": (steps // 20, steps // 3), "jerk_ramp_steps": steps // 2}
    if steps < LONG_STEPS:
        return Recipes({"ppo": Recipe(steps, 1024, _PPO, ramps)})
    return Recipes({"ppo": Recipe(steps, 1024, _PPO | _CAREFUL, ramps | {"sampling.failure_fraction": 0.15})})


RECIPES = for_clips(0.0)
"""Those of a short, calm clip."""
