"""How the walking tasks are trained."""

from footwork.workflows.recipes.base import Recipe

_SHORT_PPO = {"critic_widths": (128, 64), "learning_rate": 1.3e-3, "final_rate": 0.2, "entropy": 0.005}
_LONG_PPO = {"precision": "auto", "gamma": 0.98, "final_rate": 0.15, "entropy": 0.006}
_OFF_POLICY = {"precision": "auto", "critic_widths": (192, 128), "reuse": 5.0, "horizon": 2}
# These learners need fewer steps, so the ramps are shorter. Their own smoothness does most against buzzing.
_OFF_POLICY_WALK = {
    "randomization.push_ramp_steps": (200_000, 900_000),
    "jerk_ramp_steps": 900_000,
    "rewards.action_jerk": -0.05,
}
RECIPES = {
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
