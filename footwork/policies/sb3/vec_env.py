"""An `Environment` as Stable-Baselines3 wants it."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from footwork.tasks.interface import Environment, Spaces


def boxes(spaces: Spaces) -> tuple[Box, Box]:
    return Box(-np.inf, np.inf, (spaces.actor,), np.float32), Box(-1, 1, (spaces.action,), np.float32)


class Running(VecEnv):
    """The episodes belong to the training run, so `reset` only looks. The critic sees what the actor sees."""

    def __init__(self, env: Environment) -> None:
        self.env, self.num_envs = env, env.num_envs
        super().__init__(env.num_envs, *boxes(env.spaces))

    def reset(self) -> np.ndarray:
        return self.env.observations.actor.numpy(force=True).copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = torch.tensor(actions, device=self.env.device)

    def step_wait(self) -> VecEnvStepReturn:
        step = self.env.step(self._actions)
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": x} for x in step.truncated.tolist()]
        ended = (step.terminated | step.truncated).numpy(force=True)
        for i in np.flatnonzero(ended):
            infos[i]["terminal_observation"] = step.final.actor[i].numpy(force=True)
        return self.reset(), step.reward.numpy(force=True), ended, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("a training run's environment is set by its settings")

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[Any]:
        raise NotImplementedError("a training run's environment is set by its settings")

    def close(self) -> None:
        pass
