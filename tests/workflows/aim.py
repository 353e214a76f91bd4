"""A Gymnasium environment with a known answer, far from unit scale and with lopsided bounds."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from footwork.formats.external_policy import ExternalPolicyFile

AIM = "gym:Aim-v0"
MIDDLE, HALF = np.array([3.0, -0.1], np.float32), np.array([2.0, 0.3], np.float32)
_SMALL = {"network": {"hidden_sizes": [32]}}
RECIPES = {
    "ppo": {
        "steps": 12_000,
        "envs": 16,
        "learner": _SMALL | {"horizon": 16, "gamma": 0.5, "learning_rate": 3e-3},
    },
    "sac": {
        "steps": 3000,
        "envs": 16,
        "learner": _SMALL
        | {"critic_hidden_sizes": [32, 32], "gamma": 0.5, "warmup": 10, "learning_rate": 3e-3},
    },
}


class Aim(gymnasium.Env):
    observation_space = Box(-np.inf, np.inf, (2,), np.float32)
    action_space = Box(MIDDLE - HALF, MIDDLE + HALF)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        reward = 1 - float(np.square((action - MIDDLE) / HALF - self.goal).sum())
        return self.look(), reward, False, False, {}

    def look(self):
        self.goal = self.np_random.uniform(-0.6, 0.6, 2).astype(np.float32)
        return 50 + 20 * self.goal


gymnasium.register("Aim-v0", Aim, max_episode_steps=4)


def error_of(policy):
    """In half ranges. An action that ignores the goal has 0.3."""
    goals = np.random.default_rng(0).uniform(-0.6, 0.6, (100, 2))
    return np.abs((ExternalPolicyFile(policy)(50 + 20 * goals) - MIDDLE) / HALF - goals).mean()
