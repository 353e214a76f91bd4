"""How each task is trained by default."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    steps: int
    envs: int
    learner: dict[str, Any] = field(default_factory=dict)
    """Changes to the learner's default settings, nested or by dotted keys."""
    env: dict[str, Any] = field(default_factory=dict)
    """The same for the task's settings."""
    checkpoint_steps: int = 1_000_000


ALGOS = {"so101-pick": "td3"}
"""For tasks whose default learner is not the fallback."""
FALLBACK_ALGO = "ppo"
RESIDUAL_ALGO = "td3"
DEMONSTRATIONS = 150
BACKENDS = {"so101-pick": "mujoco"}
"""For tasks that lanes does not cover."""

_SHORT_PPO = {"critic_widths": (128, 64), "learning_rate": 1.3e-3, "final_rate": 0.2, "entropy": 0.005}
_LONG_PPO = {"precision": "auto", "gamma": 0.98, "final_rate": 0.15, "entropy": 0.006}
_OFF_POLICY = {"precision": "auto", "critic_widths": (192, 128), "reuse": 5.0, "horizon": 2}
# These learners need fewer steps, so the ramps are shorter. Their own smoothness does most against buzzing.
_OFF_POLICY_WALK = {
    "randomization.push_ramp_steps": (200_000, 900_000),
    "jerk_ramp_steps": 900_000,
    "rewards.action_jerk": -0.05,
}
_ARM = {"gamma": 0.9, "horizon": 1, "batch": 512, "reuse": 20.0, "tau": 0.05, "critic_widths": (192, 128)}
_ARM_TD3 = _ARM | {"max_std": 0.4, "noise_memory": 0.8, "saturation_penalty": 0.003, "actor_every": 1}
_FROM_BASE = {"network.zero_start": True}
_PATIENT = _FROM_BASE | {"n_step": 4, "warmup": 70, "actor_delay": 400, "buffer_size": 300_000}
_OFTEN = 100_000

RESIDUALS = {
    "td3": Recipe(300_000, 128, _ARM_TD3 | _PATIENT, checkpoint_steps=_OFTEN),
    "sac": Recipe(
        300_000, 128, _ARM | _PATIENT | {"initial_std": 0.3, "target_std": 0.2}, checkpoint_steps=_OFTEN
    ),
    "ppo": Recipe(
        1_000_000,
        256,
        _FROM_BASE | {"gamma": 0.9, "minibatch": 512, "learning_rate": 1e-3},
        checkpoint_steps=_OFTEN,
    ),
}
GYMNASIUM = "gym:"
"""Stands for every Gymnasium environment."""
ISAACLAB = "isaaclab:"
"""The same for Isaac Lab's."""
_GYM_PPO = {
    "network": {"widths": (64, 64), "activation": "tanh"},
    "critic_widths": (64, 64),
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "horizon": 256,
    "epochs": 10,
    "minibatch": 128,
    "learning_rate": 6e-4,
    "final_rate": 0.3,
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
    "reuse": 64.0,
    "tau": 0.02,
    "warmup": 250,
    "buffer_size": 1_000_000,
}
RECIPES = {
    (GYMNASIUM, "ppo"): Recipe(1_000_000, 4, _GYM_PPO, {"reward_gamma": 0.99}),
    (GYMNASIUM, "sac"): Recipe(
        300_000, 8, _GYM_OFF_POLICY | {"initial_std": 0.6, "target_std": 0.15}, checkpoint_steps=_OFTEN
    ),
    (GYMNASIUM, "td3"): Recipe(300_000, 8, _GYM_OFF_POLICY, checkpoint_steps=_OFTEN),
    (GYMNASIUM, "distill"): Recipe(1_000_000, 64),
    (GYMNASIUM, "sb3-ppo"): Recipe(1_000_000, 8),
    (GYMNASIUM, "sb3-sac"): Recipe(300_000, 1, checkpoint_steps=_OFTEN),
    (GYMNASIUM, "sb3-td3"): Recipe(300_000, 1, checkpoint_steps=_OFTEN),
    # With env.action_limit, the noise starts at 1 in the environment's units, as its tasks expect.
    (ISAACLAB, "ppo"): Recipe(20_000_000, 1024, _ISAACLAB_PPO),
    ("so101-reach", "ppo"): Recipe(1_500_000, 512, {"gamma": 0.9, "minibatch": 1024, "initial_std": 0.3}),
    ("so101-pick", "sac"): Recipe(
        600_000, 128, _ARM | {"initial_std": 0.4, "target_std": 0.2}, checkpoint_steps=_OFTEN
    ),
    ("so101-pick", "td3"): Recipe(600_000, 128, _ARM_TD3, checkpoint_steps=_OFTEN),
    ("go2-walk", "ppo"): Recipe(3_600_000, 1024, _SHORT_PPO),
    ("go2-walk", "sac"): Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.015}, _OFF_POLICY_WALK),
    ("go2-walk", "td3"): Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.003}, _OFF_POLICY_WALK),
    ("go2-walk", "distill"): Recipe(4_800_000, 1024, {"teacher": _SHORT_PPO, "teacher_share": 0.75}),
    ("go2-rough", "ppo"): Recipe(
        14_000_000,
        1024,
        _LONG_PPO | {"learning_rate": 9e-4, "network.widths": (192, 128), "critic_widths": (192, 128)},
    ),
    ("g1-walk", "ppo"): Recipe(14_000_000, 1024, _LONG_PPO | {"learning_rate": 1e-3}),
}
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
    return RESIDUAL_ALGO if residual else ALGOS.get(task, FALLBACK_ALGO)


def recipe(task: str, algo: str) -> Recipe:
    return RECIPES.get((task, algo), FALLBACKS.get(algo, FALLBACK))
