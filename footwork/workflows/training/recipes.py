"""The recipes that no task declares: general ones, and those for Gymnasium and Isaac Lab environments."""

from dataclasses import replace
from typing import Any

from footwork.errors import unknown
from footwork.formats.settings import overrides
from footwork.policies import ALGOS
from footwork.tasks import registry
from footwork.tasks.recipe import OFTEN, Recipe, Recipes
from footwork.tasks.residual import RECIPES as RESIDUAL_RECIPES

GYMNASIUM, ISAACLAB = registry.GYM, registry.ISAACLAB
RESIDUAL_ALGO = "td3"

_GYM_PPO = {
    "network": {"hidden_sizes": (64, 64), "activation": "tanh"},
    "critic_hidden_sizes": (64, 64),
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "horizon": 256,
    "epochs": 10,
    "minibatch": 128,
    "learning_rate": 6e-4,
    "final_lr_fraction": 0.3,
    "initial_std": 0.9,  # with less, a hopper settles for a few hops
    "entropy": 0.0,
}
_ISAACLAB_PPO = {
    # An observation may have no bounds. A ReLU critic then extrapolates at time-outs, and feeds on itself.
    "network.activation": "tanh",
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "learning_rate": 1e-3,
    "initial_std": 0.25,
}
_GYM_OFF_POLICY = {
    "gamma": 0.99,
    "horizon": 1,
    "batch": 256,
    "replay_ratio": 64.0,
    "tau": 0.02,
    "warmup": 250,
    "buffer_size": 1_000_000,
}
RECIPES = {
    (GYMNASIUM, "ppo"): Recipe(1_000_000, 4, _GYM_PPO, {"reward_gamma": 0.99}),
    (GYMNASIUM, "sac"): Recipe(
        300_000, 8, _GYM_OFF_POLICY | {"initial_std": 0.6, "target_std": 0.15}, checkpoint_steps=OFTEN
    ),
    (GYMNASIUM, "td3"): Recipe(300_000, 8, _GYM_OFF_POLICY, checkpoint_steps=OFTEN),
    (GYMNASIUM, "distill"): Recipe(1_000_000, 64),
    (GYMNASIUM, "sb3-ppo"): Recipe(1_000_000, 8),
    (GYMNASIUM, "sb3-sac"): Recipe(300_000, 1, checkpoint_steps=OFTEN),
    (GYMNASIUM, "sb3-td3"): Recipe(300_000, 1, checkpoint_steps=OFTEN),
    # With env.action_limit, the noise starts at 1 in the environment's units, as its tasks expect.
    (ISAACLAB, "ppo"): Recipe(20_000_000, 1024, _ISAACLAB_PPO),
}
"""By a task's name, or by the prefix of a library's environments, and by learner."""

_GYM_RESIDUAL = _GYM_OFF_POLICY | {
    "network.zero_init": True,
    "critic_hidden_sizes": (128, 128),
    "gamma": 0.9,
    "tau": 0.05,
    "warmup": 200,
    "critic_warmup": 500,
    "buffer_size": 200_000,
}
_GYM_RESIDUAL_TD3 = {"min_std": 0.1, "max_std": 0.4, "noise_correlation": 0.7, "saturation_penalty": 0.003}
_GYM_RESIDUAL_PPO = {
    "optimizer": "soap",
    "network.zero_init": True,
    "horizon": 32,
    "epochs": 4,
    "minibatch": 256,
    "gamma": 0.95,
    "gae_lambda": 0.8,
    "learning_rate": 1.5e-3,
    "max_kl": 0.05,
    "clip": 0.3,
    "initial_std": 0.4,
    "entropy": 0.0,
}
GYM_RESIDUAL_RECIPES = {
    "td3": Recipe(100_000, 8, _GYM_RESIDUAL | _GYM_RESIDUAL_TD3, checkpoint_steps=OFTEN),
    "sac": Recipe(
        100_000, 8, _GYM_RESIDUAL | {"initial_std": 0.3, "target_std": 0.2}, checkpoint_steps=OFTEN
    ),
    "ppo": Recipe(100_000, 16, _GYM_RESIDUAL_PPO),
}
"""For `footwork finetune` on a Gymnasium environment, by learner."""

_TWIN_PPO = {
    "optimizer": "soap",
    "overlap": True,
    "network.hidden_sizes": (128, 64),
    "critic_hidden_sizes": (128, 64),
    "horizon": 8,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.985,
    "gae_lambda": 0.85,
    "learning_rate": 2.5e-3,
    "clip": 0.3,
    "initial_std": 0.35,
    "entropy": 0.003,
}
# Their steps are of 8 to 15 ms, and a fall takes a hundred of them.
_BALANCING = {"horizon": 32, "gamma": 0.995, "gae_lambda": 0.95, "initial_std": 0.6}


def _for_twin(steps: int, envs: int, changes: dict[str, Any]) -> Recipe:
    learner = _TWIN_PPO | changes
    return Recipe(steps, envs, learner, {"reward_gamma": learner["gamma"]})


TWIN_RECIPES = {
    ("gym:Ant-v5", "ppo"): _for_twin(4_000_000, 512, {}),
    ("gym:HalfCheetah-v5", "ppo"): _for_twin(4_000_000, 512, {"gamma": 0.97, "initial_std": 0.6}),
    ("gym:Hopper-v5", "ppo"): _for_twin(3_000_000, 256, _BALANCING),
    ("gym:Walker2d-v5", "ppo"): _for_twin(4_000_000, 256, _BALANCING),
    ("gym:Humanoid-v5", "ppo"): _for_twin(
        3_000_000, 256, _BALANCING | {"horizon": 16, "gamma": 0.99, "gae_lambda": 0.9}
    ),
}
"""In place of `RECIPES` with the lanes backend, which steps a whole batch at once."""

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
"""By learner, for a task that declares no recipe for it."""
FALLBACK = Recipe(steps=4_000_000, envs=1024)

PIXEL_ENVS = 256
# An image costs far more than a step, so each is learnt from in small minibatches.
_PIXELS = {"optimizer": "soap", "overlap": False, "symmetry": False, "epochs": 2, "minibatch": 256}
# Imitation moves the policy further than a trust region allows, and needs no wide exploration.
_GUIDED_PIXELS = {
    "horizon": 4,
    "epochs": 1,
    "minibatch": 128,
    "learning_rate": 3e-3,
    "max_kl": None,
    "initial_std": 0.2,
    "guide_weight": 30.0,
    "final_guide_fraction": 0.3,
}
GUIDED_PIXEL_STEPS = 1 / 8
"""The fraction of its recipe's steps that a task is trained for from pixels with a guide."""


def for_pixels(recipe: Recipe, guided: bool) -> Recipe:
    """Adapt a task's recipe for PPO to learning from pixels."""
    learner = overrides.flatten(recipe.learner) | _PIXELS | (_GUIDED_PIXELS if guided else {})
    return replace(recipe, envs=min(recipe.envs, PIXEL_ENVS), learner=learner, checkpoint_steps=OFTEN)


def choose(
    task: str, declared: Recipes, algo: str | None, residual: bool = False, backend: str | None = None
) -> tuple[str, Recipe]:
    """Return the learner and its recipe, for a task of this name with these declared recipes."""
    if algo is None:
        algo = RESIDUAL_ALGO if residual else declared.algo
    if residual:
        known = {
            **(GYM_RESIDUAL_RECIPES if task.startswith(GYMNASIUM) else RESIDUAL_RECIPES),
            **declared.residual,
        }
    else:
        names = (task, task.partition(":")[0] + ":")
        table = RECIPES | TWIN_RECIPES if backend == "lanes" else RECIPES
        named = {learner: x for (name, learner), x in table.items() if name in names}
        known = {**dict.fromkeys(ALGOS, FALLBACK), **FALLBACKS, **declared.train, **named}
    if algo not in (learners := known.keys() & ALGOS.keys()):
        raise unknown("learner", algo, learners)
    return algo, known[algo]
