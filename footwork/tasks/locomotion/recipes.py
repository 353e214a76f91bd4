"""Recipes of the walking tasks."""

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
    "learning_rate": 3e-3,
    "clip": 0.35,
    "initial_std": 0.3,
    "entropy": 0.02,
}
_TEACHER = {
    "critic_hidden_sizes": (128, 64),
    "learning_rate": 1.3e-3,
    "final_lr_fraction": 0.2,
    "entropy": 0.005,
}
_OFF_POLICY = {"precision": "auto", "critic_hidden_sizes": (192, 128), "replay_ratio": 5.0, "horizon": 2}
_LONG_PPO = {"precision": "auto", "gamma": 0.98, "final_lr_fraction": 0.15, "entropy": 0.006}
_WIDER = {"network.hidden_sizes": (192, 128), "critic_hidden_sizes": (192, 128)}

QUADRUPED = Recipes(
    {
        "ppo": Recipe(2_000_000, 2048, _QUICK_PPO),
        "sac": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.015}),
        "td3": Recipe(1_800_000, 512, _OFF_POLICY | {"smoothness": 0.003}),
        "distill": Recipe(4_800_000, 1024, {"teacher": _TEACHER, "teacher_fraction": 0.75}),
    }
)
"""For more than two feet, on flat ground."""
BIPED = Recipes({"ppo": Recipe(14_000_000, 1024, _LONG_PPO | {"learning_rate": 1e-3})})
ROUGH = Recipes({"ppo": Recipe(14_000_000, 1024, _LONG_PPO | _WIDER | {"learning_rate": 9e-4})})
