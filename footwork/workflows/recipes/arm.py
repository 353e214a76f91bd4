"""How the arm's tasks and residuals are trained."""

from footwork.tasks.recipe import OFTEN, Recipe

_ARM = {"gamma": 0.9, "horizon": 1, "batch": 512, "reuse": 20.0, "tau": 0.05, "critic_widths": (192, 128)}
_ARM_TD3 = _ARM | {"max_std": 0.4, "noise_memory": 0.8, "saturation_penalty": 0.003, "actor_every": 1}
_FROM_BASE = {"network.zero_start": True}
_PATIENT = _FROM_BASE | {"n_step": 4, "warmup": 70, "actor_delay": 400, "buffer_size": 300_000}

RESIDUALS = {
    "td3": Recipe(300_000, 128, _ARM_TD3 | _PATIENT, checkpoint_steps=OFTEN),
    "sac": Recipe(
        300_000, 128, _ARM | _PATIENT | {"initial_std": 0.3, "target_std": 0.2}, checkpoint_steps=OFTEN
    ),
    "ppo": Recipe(
        1_000_000,
        256,
        _FROM_BASE | {"gamma": 0.9, "minibatch": 512, "learning_rate": 1e-3},
        checkpoint_steps=OFTEN,
    ),
}
RECIPES = {
    ("so101-reach", "ppo"): Recipe(1_500_000, 512, {"gamma": 0.9, "minibatch": 1024, "initial_std": 0.3}),
    ("so101-pick", "sac"): Recipe(
        600_000, 128, _ARM | {"initial_std": 0.4, "target_std": 0.2}, checkpoint_steps=OFTEN
    ),
    ("so101-pick", "td3"): Recipe(600_000, 128, _ARM_TD3, checkpoint_steps=OFTEN),
}
