"""Meta-World's tasks with a new layout in every episode, and their scripted experts.

    export PYTHONPATH=examples
    footwork demos gym:metaworld_tasks:push-v3 --policy examples/metaworld_tasks.py:push_v3 --episodes 10

Meta-World's own ids hold 50 fixed layouts, and take seconds to make. docs/gymnasium.md has the rest.
"""

import warnings

import gymnasium
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
from metaworld.policies import ENV_POLICY_MAP

warnings.filterwarnings("ignore", "Constant.s. may be too high")  # the experts leave clipping to the task


class MetaWorld(gymnasium.Env):
    """One task with its goal in the observation and the v2 rewards. An action lasts `repeat` steps."""

    def __init__(self, name, repeat=3):
        self.task, self.repeat = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{name}-goal-observable"](), repeat
        self.task._freeze_rand_vec, self.task.seeded_rand_vec = False, True
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (39,), np.float64)
        self.action_space = self.task.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.task.np_random = self.np_random
        return self.task.reset()

    def step(self, action):
        for _ in range(self.repeat - 1):  # the physics of a step, without its observation and reward
            self.task.set_xyz_action(action[:3])
            self.task.do_simulation([action[3], -action[3]], self.task.frame_skip)
        return self.task.step(action)


def expert_of(name):
    """Meta-World's scripted policy, for a batch of observations."""
    script = ENV_POLICY_MAP[name]()
    return lambda observation: np.stack([script.get_action(row) for row in observation])


for name in ENV_POLICY_MAP:
    globals()[name.replace("-", "_")] = expert_of(name)
    if name not in gymnasium.registry:
        gymnasium.register(name, MetaWorld, max_episode_steps=50, kwargs={"name": name})
