"""How the walking tasks are trained."""

from footwork.tasks.recipe import Recipe

_SHORT_PPO = {"critic_widths": (128, 64), "learning_rate": 1.3e-3, "final_rate": 0.2, "entropy": 0.005}
_LONG_PPO = {"precision": "auto", "gamma": 0.98, "final_rate": 0.15, "entropy": 0.006}
_OFF_POLICY = {"precision": "auto", "critic_widths": (192, 128), "reuse": 5.0, "horizon": 2}
# These learners need fewer steps, so the ramps are shorter. Their own smoothness does most against buzzing.
_OFF_POLICY_WALK = {
    "randomization.push_ramp_steps": (200_000, 900_000),
    "jerk_ramp_steps": 900_000,
    "rewards.action_jerk": -0.05,
}
# Many environments and short rollouts make each operation large and keep the updates frequent.
_QUICK_PPO = {
    "optimizer": "soap",
    "overlap": True,
    "network.widths": (128, 64),
    "critic_widths": (128, 64),
    "horizon": 4,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.95,
    "gae_lambda": 0.65,
    "learning_rate": 3e-3,
    "clip": 0.35,
    "initial_std": 0.3,
    "entropy": 0.02,
}
_QUICK_WALK = {
    "randomization.push_ramp_steps": (0, 700_000),
    "jerk_ramp_steps": 1_000_000,
    "rewards.action_jerk": -0.2,
    "rewards.alive": 3.5,  # or the costs of this much noise would sink most early rewards to the floor
    "rewards.speed": 3.0,
}
_QUADRUPED = {
    "ppo": Recipe(3_600_000, 1024, _SHORT_PPO),
    "sac": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.015}, _OFF_POLICY_WALK),
    "td3": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.003}, _OFF_POLICY_WALK),
    "distill": Recipe(4_800_000, 1024, {"teacher": _SHORT_PPO, "teacher_share": 0.75}),
}
RECIPES = {
    **{(task, algo): recipe for task in ("walk", "go2-walk") for algo, recipe in _QUADRUPED.items()},
    ("go2-walk", "ppo"): Recipe(2_000_000, 2048, _QUICK_PPO, _QUICK_WALK),
    ("go2-rough", "ppo"): Recipe(
        14_000_000,
        1024,
        _LONG_PPO | {"learning_rate": 9e-4, "network.widths": (192, 128), "critic_widths": (192, 128)},
    ),
    ("g1-walk", "ppo"): Recipe(14_000_000, 1024, _LONG_PPO | {"learning_rate": 1e-3}),
}
