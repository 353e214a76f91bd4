"""Twin delayed deterministic policy gradient."""

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor, nn

from footwork.errors import UserError
from footwork.policies.algorithms.base import Discount, Fraction, GpuPreset, State
from footwork.policies.algorithms.off_policy import GPU_SETTINGS, OffPolicy, OffPolicySettings
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.symmetry import Layout


class TD3Settings(OffPolicySettings):
    min_std: Fraction = 0.05
    """Exploration noise in the calmest environment, in action units."""
    max_std: Fraction = 0.25
    """Exploration noise in the wildest environment. The others are spread evenly between the two."""
    noise_correlation: Discount = 0.0
    """How much of one step's exploration noise is left in the next. A lasting error shows its effect
    where a brief one does not, as under a base policy that takes it back."""
    target_noise: Fraction = 0.05
    """Noise on bootstrapped actions, which keeps the actor off narrow peaks in the critics."""
    saturation_penalty: NonNegativeFloat = 0.001
    """Weight of the penalty on squared outputs before tanh, where a large one would lose its gradient."""


class TD3(OffPolicy[TD3Settings]):
    Settings = TD3Settings
    description = "Twin delayed DDPG: few environment steps, with a deterministic actor and fixed noise"
    gpu_preset = GpuPreset(
        GPU_SETTINGS
        | {
            "network": {"hidden_sizes": (512, 256, 128)},
            "critic_hidden_sizes": (1024, 512, 256),
            "q_reduction": "min",
            "batch": 32768,
            "replay_ratio": 64.0,
            "weight_decay": 0.1,
            "buffer_size": 1024 * 10240,
            "min_std": 0.001,
            "max_std": 0.4,
        },
        envs=1024,
        steps=50_000_000,
    )

    @classmethod
    def build_actor(cls, settings: TD3Settings, layout: Layout, generator: Generator) -> Actor:
        return Actor(layout, settings.network, generator, gain=0.5, squash=True)

    def _build_exploration(self) -> list[nn.Module]:
        s, envs = self.settings, self.env.num_envs
        if s.min_std > s.max_std:
            raise UserError(f"min_std ({s.min_std}) is above max_std ({s.max_std}); lower min_std")
        # Shuffled, since a task may order its environments, for instance by terrain.
        shares = (torch.randperm(envs, generator=Generator().manual_seed(0)) + 0.5) / envs
        self.stds = (s.min_std + (s.max_std - s.min_std) * shares)[:, None].to(self.device)
        self.wander = self.zeros(envs, self.env.spaces.action)
        return []

    def _tensors(self) -> State:
        return super()._tensors() | {"wander": self.wander}

    def _explore(self, output: Tensor) -> Tensor:
        kept = self.settings.noise_correlation
        self.wander.mul_(kept).add_(self.acting_noise(*output.shape), alpha=(1 - kept**2) ** 0.5)
        return (output.tanh() + self.stds * self.wander).clamp_(-1, 1)

    def _next_action(self, output: Tensor) -> tuple[Tensor, float]:
        noise = self.settings.target_noise * self.noise(*output.shape).clamp_(-2.5, 2.5)
        return (output.tanh() + noise).clamp_(-1, 1), 0.0

    def _proposal(self, output: Tensor) -> tuple[Tensor, Tensor]:
        return output.tanh(), self.settings.saturation_penalty * (output * output).sum(1).mean()

    def _exploration_metrics(self) -> dict[str, Tensor]:
        return {"std": self.stds.mean()}
