"""How other libraries' environments are trained."""

from footwork.tasks.recipe import OFTEN, Recipe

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
