"""How the arm's tasks are trained."""

from footwork.tasks.recipe import OFTEN, Recipe, Recipes
from footwork.tasks.residual import OFF_POLICY, TD3

REACH = Recipes({"ppo": Recipe(1_500_000, 512, {"gamma": 0.9, "minibatch": 1024, "initial_std": 0.3})})
PICK = Recipes(
    {
        "sac": Recipe(
            600_000, 128, OFF_POLICY | {"initial_std": 0.4, "target_std": 0.2}, checkpoint_steps=OFTEN
        ),
        "td3": Recipe(600_000, 128, TD3, checkpoint_steps=OFTEN),
    },
    algo="td3",
)
