"""Recipes of the walking tasks."""

from footwork.robots import Robot
from footwork.tasks.locomotion.gait import has_wheels
from footwork.tasks.recipe import Recipe, Recipes

# Many environments and short rollouts make each operation large and keep the updates frequent.
_QUICK_PPO = {
    "optimizer": "soap",
    "overlap": True,
    "network.hidden_sizes": (128, 64),
    "critic_hidden_sizes": (128, 64),
    "horizon": 4,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.95,
    "gae_lambda": 0.65,
    "td_clip": 5.0,
    "learning_rate": 3e-3,
    "clip": 0.35,
    "initial_std": 0.3,
    "entropy": 0.02,
}
_QUICK_G1_PPO = _QUICK_PPO | {
    "overlap": False,
    "network.hidden_sizes": (192, 128),
    "critic_hidden_sizes": (192, 128),
    "horizon": 8,
    "precision": "auto",
    "gamma": 0.975,  # a biped takes over a second to topple, and must see in time that it needs a step
    "gae_lambda": 0.85,
    "learning_rate": 3e-3,
    "max_kl": 0.07,
    "clip": 0.3,
    "entropy": 0.005,
}
_EARLY_RAMPS = {"jerk_ramp_steps": 4_000_000, "randomization.push_ramp_steps": (1_500_000, 6_000_000)}
_TEACHER = {
    "critic_hidden_sizes": (128, 64),
    "learning_rate": 1.3e-3,
    "final_lr_fraction": 0.2,
    "entropy": 0.005,
}
_OFF_POLICY = {"precision": "auto", "critic_hidden_sizes": (192, 128), "replay_ratio": 5.0, "horizon": 2}
_WIDER = {"network.hidden_sizes": (192, 128), "critic_hidden_sizes": (192, 128)}
_QUADRUPED_PPO = _QUICK_PPO | {"precision": "auto"}

QUADRUPED = Recipes(
    {
        "ppo": Recipe(2_000_000, 2048, _QUADRUPED_PPO),
        "sac": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.015}),
        "td3": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.003}),
        "distill": Recipe(4_800_000, 1024, {"teacher": _TEACHER, "teacher_fraction": 0.75}),
    }
)
"""For the Go2 on flat ground."""
_LATER_RAMPS = {"jerk_ramp_steps": 2_000_000, "randomization.push_ramp_steps": (0, 1_400_000)}
OTHER_QUADRUPED = Recipes({**QUADRUPED.train, "ppo": Recipe(4_000_000, 2048, _QUADRUPED_PPO, _LATER_RAMPS)})
"""For any other robot with more than two feet. In the Go2's steps, it often misses fast commands."""
G1 = Recipes({"ppo": Recipe(24_000_000, 2048, _QUICK_G1_PPO, _EARLY_RAMPS)})
"""For an agile biped. It was tuned only on the G1."""
_STEADY_PPO = _QUICK_PPO | {
    "precision": "auto",
    "horizon": 8,
    "gamma": 0.97,
    "gae_lambda": 0.8,
    "td_clip": 2.5,
    "entropy": 0.008,
}
_LEG_PPO = {"max_kl": 0.1, "td_clip": 5.0, "entropy": 0.01}
_LEG_RAMPS = {"jerk_ramp_steps": 2_000_000, "randomization.push_ramp_steps": (700_000, 2_200_000)}
G1_LEGS = Recipes({"ppo": Recipe(5_000_000, 2048, _STEADY_PPO | _LEG_PPO, _LEG_RAMPS)})
_BIPED_PPO = _LEG_PPO | {"gamma": 0.975, "gae_lambda": 0.85, "max_kl": 0.08}
_BIPED_RAMPS = {"jerk_ramp_steps": 3_000_000, "randomization.push_ramp_steps": (800_000, 3_000_000)}
BIPED = Recipes({"ppo": Recipe(9_000_000, 2048, _STEADY_PPO | _BIPED_PPO, _BIPED_RAMPS)})
"""For a biped's legs alone. It was tuned on the T1."""
WHEELED = Recipes({"ppo": Recipe(4_000_000, 2048, _STEADY_PPO | _LEG_PPO)})
RUNNING = Recipes({"ppo": Recipe(8_000_000, 2048, _STEADY_PPO | {"learning_rate": 2.5e-3})})
_EXPLORING = {"horizon": 16, "gamma": 0.98, "gae_lambda": 0.9, "initial_std": 0.6, "entropy": 0.004}
# The rare step that turns the robot over is what there is to learn, so its TD error is not clipped.
GETUP = Recipes(
    {"ppo": Recipe(7_000_000, 1024, _STEADY_PPO | _EXPLORING | {"learning_rate": 2e-3, "td_clip": None})}
)
_CLIMBING = {"max_kl": 0.06, "gamma": 0.975, "td_clip": 4.0, "entropy": 0.016}
ROUGH = Recipes({"ppo": Recipe(12_000_000, 1024, _STEADY_PPO | _WIDER | _CLIMBING)})


def for_flat_ground(robot: Robot, *, is_agile: bool = False) -> Recipes:
    """Choose the recipes for flat ground. An agile biped moves its whole body, or takes hard pushes."""
    if has_wheels(robot):
        return WHEELED
    if len(robot.feet) != 2:
        return QUADRUPED if robot.name == "go2" else OTHER_QUADRUPED
    return G1 if is_agile else G1_LEGS if robot.name == "g1" else BIPED


def for_terrain(robot: Robot) -> Recipes:
    """Choose the recipes for a robot that walks on generated terrain."""
    return G1 if len(robot.feet) == 2 else ROUGH
