"""Soft actor-critic."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Generator, Tensor, nn
from torch.nn import functional

from footwork import summaries
from footwork.policies.algorithms.base import GpuPreset, State, tensors_of
from footwork.policies.algorithms.off_policy import GPU_SETTINGS, OffPolicy, OffPolicySettings
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.symmetry import Layout, Tied, unchanged

MIN_LOG_STD = -5.0


class SACSettings(OffPolicySettings):
    """The hyperparameters of SAC."""

    initial_std: Annotated[float, Field(ge=0.01, lt=1)] = 0.2
    """The initial standard deviation of the actions."""
    target_std: Annotated[float, Field(ge=0.01, le=0.45)] = 0.12
    """The target entropy, as a standard deviation on every action. The temperature adapts to reach it."""
    initial_temperature: PositiveFloat = 0.002
    """The initial temperature (alpha): the weight of entropy against scaled rewards."""


class SAC(OffPolicy[SACSettings]):
    """Soft actor-critic, with a tanh-squashed Gaussian policy and a learned temperature."""

    Settings = SACSettings
    description = summaries.LEARNERS["sac"]
    gpu_preset = GpuPreset(
        GPU_SETTINGS
        | {
            "network": {"hidden_sizes": (512, 256, 128), "activation": "silu"},
            "critic_hidden_sizes": (768, 384, 192),
            "batch": 8192,
            "replay_ratio": 16.0,
            "policy_delay": 4,
            "tau": 0.125,
            "buffer_size": 4096 * 1024,
            "initial_temperature": 0.001,
        },
        envs=4096,
        steps=100_000_000,
    )

    @classmethod
    def build_actor(cls, settings: SACSettings, layout: Layout, generator: Generator) -> Actor:
        return Actor(layout, settings.network, generator, gain=0.5, squash=True, with_std=True)

    def _build_exploration(self) -> list[nn.Module]:
        s = self.settings
        self.log_temperature = Tied(torch.tensor([math.log(s.initial_temperature)]), unchanged(1))
        # The output of 0 that a new actor gives maps to initial_std.
        self.std_offset = -math.log(MIN_LOG_STD / math.log(s.initial_std) - 1)
        self.std = self.zeros()
        return [self.log_temperature.to(self.device)]

    def _tensors(self) -> State:
        return super()._tensors() | {"log_temperature": tensors_of(self.log_temperature)}

    @property
    def temperature(self) -> Tensor:
        """The current weight of entropy, known as alpha."""
        return self.log_temperature.value.detach().exp()[0]

    def _split(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log of the standard deviation, before tanh."""
        mean, raw_std = output.chunk(2, 1)
        return mean, MIN_LOG_STD * (self.std_offset - raw_std).sigmoid()

    def _sample(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Sample an action, and estimate how far the policy's entropy exceeds the target."""
        mean, log_std = self._split(output)
        raw = mean + log_std.exp() * noise
        # The log of tanh's slope, in a form that stays finite where tanh saturates.
        log_slope = 2 * (math.log(2) + raw - functional.softplus(2 * raw))
        return raw.tanh(), (log_std + log_slope - math.log(self.settings.target_std)).sum(1)

    def _explore(self, output: Tensor) -> Tensor:
        mean, log_std = self._split(output)
        std = log_std.exp()
        self.std = std.mean()
        return (mean + std * self.acting_noise(*mean.shape)).tanh()

    def _next_action(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        # Entropy is counted from its target, since that of small noise is negative and would reward falling.
        action, surplus = self._sample(output, noise)
        return action, self.temperature * surplus

    def _proposal(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        action, surpluses = self._sample(output, noise)
        surplus = surpluses.mean()
        return action, self.log_temperature.value[0] * surplus.detach() - self.temperature * surplus

    def _exploration_metrics(self) -> dict[str, Tensor]:
        return {"std": self.std, "temperature": self.temperature}
