"""Twin delayed deterministic policy gradient."""

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor, nn

from footwork import summaries
from footwork.errors import UserError
from footwork.policies.algorithms.base import Discount, Fraction, GpuPreset, State
from footwork.policies.algorithms.off_policy import GPU_SETTINGS, OffPolicy, OffPolicySettings
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.symmetry import Layout


class TD3Settings(OffPolicySettings):
    """The hyperparameters of TD3."""

    min_std: Fraction = 0.05
    """The smallest standard deviation of exploration noise. Each environment has its own."""
    max_std: Fraction = 0.25
    """The largest standard deviation of exploration noise. The environments' are evenly spaced up to it."""
    noise_correlation: Discount = 0.0
    """The correlation of Ornstein-Uhlenbeck exploration noise between steps; 0 gives white noise. Lasting
    noise explores where brief noise does not, as under a base policy that corrects it."""
    target_noise: Fraction = 0.05
    """Target policy smoothing: noise on bootstrapped actions, which keeps the actor off narrow Q peaks."""
    saturation_penalty: NonNegativeFloat = 0.001
    """Weight of the penalty on squared outputs before tanh, where a large one would lose its gradient."""


class TD3(OffPolicy[TD3Settings]):
    """Twin delayed DDPG, with Ornstein-Uhlenbeck exploration noise of another size in each environment."""

    Settings = TD3Settings
    description = summaries.LEARNERS["td3"]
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
        fractions = (torch.randperm(envs, generator=Generator().manual_seed(0)) + 0.5) / envs
        self.stds = (s.min_std + (s.max_std - s.min_std) * fractions)[:, None].to(self.device)
        self.ou_noise = self.zeros(envs, self.env.spaces.action)
        return []

    def _tensors(self) -> State:
        return super()._tensors() | {"wander": self.ou_noise}  # its name in checkpoints

    def _explore(self, output: Tensor) -> Tensor:
        rho = self.settings.noise_correlation
        self.ou_noise.mul_(rho).add_(self.acting_noise(*output.shape), alpha=(1 - rho**2) ** 0.5)
        return (output.tanh() + self.stds * self.ou_noise).clamp_(-1, 1)

    def _next_action(self, output: Tensor, noise: Tensor) -> tuple[Tensor, float]:
        noise = self.settings.target_noise * noise.clamp(-2.5, 2.5)
        return (output.tanh() + noise).clamp_(-1, 1), 0.0

    def _proposal(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        return output.tanh(), self.settings.saturation_penalty * (output * output).sum(1).mean()

    def _exploration_metrics(self) -> dict[str, Tensor]:
        return {"std": self.stds.mean()}
