"""PPO with a guide, as in Refined Policy Distillation (Jülg et al., 2025)."""

import math
from collections.abc import Callable
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from footwork.formats.settings import Settings
from footwork.policies.algorithms.base import Fraction, State
from footwork.policies.algorithms.ppo import PPO, Batch, Extras, PPOSettings
from footwork.policies.networks.backward import Backward
from footwork.tasks.interface import Environment, Step


class GuidanceSettings(Settings):
    """How strongly a guide draws the actor."""

    guide_weight: NonNegativeFloat = 10.0
    """The initial weight of the mean squared error between the actor's mean action and the guide's action."""
    final_guide_fraction: Fraction = 0.0
    """That weight falls along a cosine to this fraction of itself. At 1 it stays."""


class GuidedPPOSettings(GuidanceSettings, PPOSettings):
    """The hyperparameters of PPO with a guide."""


class GuidedPPO(PPO):
    """PPO whose actor also imitates a guide, in the states that it reaches itself. The guide never acts."""

    Settings = GuidedPPOSettings
    settings: GuidedPPOSettings

    def __init__(
        self, env: Environment, settings: GuidedPPOSettings, *, guide: Callable[[Tensor], Tensor], **run: Any
    ) -> None:
        """`guide` gives its actions for the present state, and is told whose episodes have just begun."""
        self.guide = guide
        super().__init__(env, settings, **run)
        self._begun = ~self.zeros(env.num_envs, dtype=torch.bool)

    @property
    def guide_weight(self) -> float:
        """The weight of the guide's term for the rollout that is being learnt from."""
        s, progress = self.settings, min(1.0, self._steps_to_learn_from / max(1, self.total_steps))
        return s.guide_weight * (1 - (1 - s.final_guide_fraction) * (1 - math.cos(math.pi * progress)) / 2)

    def act(self, action: Tensor, memory: Tensor) -> Step:
        step = super().act(action, memory)
        self._begun = step.terminated | step.truncated
        return step

    def _tensors(self) -> State:
        return super()._tensors() | {"begun": self._begun}

    def _extra_storage(self) -> Extras:
        shape = (self.settings.horizon, self.env.num_envs, self.env.spaces.action)
        return super()._extra_storage() | {"guide": self.zeros(*shape)}

    def _observe_extras(self) -> Extras:
        return super()._observe_extras() | {"guide": self.guide(self._begun).clamp(-1, 1)}

    def _through_actor(self, b: Batch, memory: Tensor, steps: int, extras: Extras) -> tuple[Tensor, Backward]:
        mean, backward = super()._through_actor(b, memory, steps, extras)
        error = mean - extras["guide"].flatten(0, 1)
        self._extra_losses["guide_loss"].append(error.square().mean(1).sum())
        gain = 2 * self.guide_weight / (steps * error.shape[1])
        return mean, lambda grad: backward(grad.add(error, alpha=gain))

    def _learn(self) -> dict[str, Tensor | float]:
        metrics = super()._learn()
        return metrics and metrics | {"guide_weight": self.guide_weight}
