"""How each task is trained by default."""

from footwork.tasks.recipe import Recipe
from footwork.workflows.recipes import arm, foreign, hand, tracking, walking
from footwork.workflows.recipes.arm import RESIDUALS
from footwork.workflows.recipes.foreign import GYMNASIUM, ISAACLAB

__all__ = ["GYMNASIUM", "ISAACLAB", "RESIDUALS", "Recipe", "default_algo", "recipe"]

RECIPES = foreign.RECIPES | arm.RECIPES | hand.RECIPES | tracking.RECIPES | walking.RECIPES
DEFAULT_ALGOS = {"so101-pick": "td3"}
"""For tasks whose default learner is not the fallback."""
FALLBACK_ALGO = "ppo"
RESIDUAL_ALGO = "td3"
DEMONSTRATIONS = 150

_SB3_PPO = {
    "net_arch": (128, 128),
    "activation": "relu",
    "gamma": 0.97,
    "gae_lambda": 0.9,
    "n_steps": 16,
    "n_epochs": 4,
    "batch_size": 2048,
    "learning_rate": 6e-4,
    "log_std_init": -1.6,
    "ent_coef": 0.003,
    "max_grad_norm": 1.0,
}
_SB3_OFF_POLICY = {
    "gamma": 0.97,
    "batch_size": 512,
    "gradient_steps": 2,
    "learning_starts": 5000,
    "buffer_size": 262_144,
}
FALLBACKS = {
    "sac": Recipe(steps=2_000_000, envs=256),
    "td3": Recipe(steps=2_000_000, envs=256),
    "sb3-ppo": Recipe(5_000_000, 1024, _SB3_PPO),
    "sb3-sac": Recipe(2_000_000, 128, _SB3_OFF_POLICY),
    "sb3-td3": Recipe(2_000_000, 128, _SB3_OFF_POLICY),
}
"""By learner, for a task that is not listed with it."""
FALLBACK = Recipe(steps=4_000_000, envs=1024)


def default_algo(task: str, residual: bool = False) -> str:
    return RESIDUAL_ALGO if residual else DEFAULT_ALGOS.get(task, FALLBACK_ALGO)


def recipe(task: str, algo: str) -> Recipe:
    return RECIPES.get((task, algo), FALLBACKS.get(algo, FALLBACK))
