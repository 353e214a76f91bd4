"""A Gymnasium environment in which the learner only corrects a frozen base policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.external_policy import FrozenPolicy
from footwork.formats.policy_file import BaseInfo, anonymous
from footwork.tasks.adapters.gym import GymEnvironment
from footwork.tasks.interface import Observations, Spaces, Step


def in_unit_range(action: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Bring actions from the environment's bounds to -1 to 1, and clip them."""
    return (2 * (action - low) / (high - low) - 1).clamp(-1, 1)


class ResidualEnvironment:
    """The learner observes the base's action too, and adds at most `bound` of half the action's range."""

    device = torch.device("cpu")

    def __init__(self, env: GymEnvironment, base: FrozenPolicy, bound: float) -> None:
        self.env, self.base, self.num_envs, self._bound = env, base, env.num_envs, bound
        self.actions, self.report, self.close = env.actions, env.report, env.close
        self._low, self._high = (
            torch.tensor(x).float().flatten() for x in (env.actions.low, env.actions.high)
        )
        size = env.spaces.actor + env.spaces.action
        self.spaces = Spaces(size, size, env.spaces.action)
        self.info = BaseInfo(
            name=anonymous(base.name),
            sha256=base.sha256,
            follow_steps=1,
            bound=(bound * (self._high - self._low).double() / 2).numpy().round(9).tolist(),
        )
        self._state = np.zeros((env.num_envs, base.state_size), np.float32)
        self.observations = Observations(*(self._with_base(env.observations.actor, slice(None)),) * 2)

    def step(self, action: Tensor) -> Step:
        """Run one step with the base's actions plus the residual's."""
        base_action = self.observations.actor[:, -self.spaces.action :]
        step = self.env.step(base_action + self._bound * action.cpu().clamp(-1, 1))
        final = self._with_base(step.final.actor, slice(None))
        now = final.clone()
        if ended := list(self.env.ended):
            self._state[ended] = 0
            now[ended] = self._with_base(step.observations.actor[ended], ended)
        self.observations = Observations(now, now)
        return step._replace(observations=self.observations, final=Observations(final, final))

    def state_dict(self) -> dict[str, Any]:
        """The environment's state, and what the policy file will say of the base."""
        return self.env.state_dict() | {"base": self.info.model_dump(mode="json")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave, on the same base."""
        if state["base"]["sha256"] != self.info.sha256:
            raise UserError(f"the run was trained on another base than {self.base.name}; give that as --base")
        self.env.load_state_dict(state)

    def _with_base(self, observation: Tensor, ids: Any) -> Tensor:
        action, self._state[ids] = self.base.act(observation.numpy(), self._state[ids], self.spaces.action)
        return torch.cat([observation, in_unit_range(torch.from_numpy(action), self._low, self._high)], 1)
