"""How a task on a table is trained."""

from footwork.tasks.recipe import OFTEN, Recipe, Recipes
from footwork.tasks.residual import OFF_POLICY, TD3

PPO = {
    "optimizer": "soap",
    "precision": "auto",
    "network.hidden_sizes": (192, 128),
    "critic_hidden_sizes": (192, 128),
    "horizon": 8,
    "epochs": 2,
    "minibatch": 1024,
    "gamma": 0.9,
    "gae_lambda": 0.7,
    "learning_rate": 2e-3,
    "max_kl": 0.06,
    "clip": 0.3,
    "initial_std": 0.5,
    "entropy": 0.005,
}
_SAC = OFF_POLICY | {"initial_std": 0.4, "target_std": 0.2}


def for_steps(steps: int, **changes: object) -> Recipes:
    """The recipes of a task that takes PPO this many steps, with these changes to its hyperparameters."""
    off_policy = {"sac": _SAC, "td3": TD3}
    recipes = {name: Recipe(400_000, 128, x, checkpoint_steps=OFTEN) for name, x in off_policy.items()}
    return Recipes({"ppo": Recipe(steps, 512, PPO | changes), **recipes})
