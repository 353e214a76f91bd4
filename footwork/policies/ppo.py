"""Proximal policy optimization."""

import math
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from footwork.errors import UserError
from footwork.policies import ranks
from footwork.policies.actor import Actor
from footwork.policies.learner import Discount, Fraction, GpuPreset, Learner, LearnerSettings, Spread
from footwork.policies.networks import MLP, Widths
from footwork.policies.normalizer import Normalizer
from footwork.policies.optimizer import Optimizer
from footwork.policies.state import State, tensors_of
from footwork.policies.symmetry import Layout, Tied, unchanged
from footwork.tasks.interface import Observations

# The default learning rate suits this much noise on the network's raw output.
NOMINAL_STD = 0.5
ADAPTIVE_RATES = (1e-5, 1e-2)


class PPOSettings(LearnerSettings):
    critic_widths: Widths = (128, 128)
    """The critic's hidden layers."""
    horizon: PositiveInt = 16
    """Steps that each environment takes in one iteration."""
    epochs: PositiveInt = 3
    """Passes over each rollout."""
    minibatch: PositiveInt = 2048
    """Steps in one gradient step, rounded so that the rollout splits evenly."""
    gamma: Discount = 0.97
    """The discount per step."""
    gae_lambda: Fraction = 0.9
    """Advantages trust the critic at 0, and the sampled rewards at 1."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's first step size."""
    schedule: Literal["linear", "adaptive"] = "linear"
    """The learning rate falls to final_rate, or adapts to hold target_kl."""
    target_kl: PositiveFloat = 0.01
    """The divergence from the rollout's policy that the adaptive schedule aims for."""
    clip: PositiveFloat = 0.2
    """How far an action's probability ratio may leave 1 and still gain."""
    entropy: NonNegativeFloat = 0.003
    """Weight of the bonus for exploring."""
    initial_std: Spread = 0.2
    """Exploration noise at the start, in action units."""
    min_std: Spread = 0.01
    """The floor under the exploration noise."""
    bound_penalty: NonNegativeFloat = 0.1
    """Weight of the penalty on mean actions outside [-1, 1], where clipping hides them from the reward."""
    max_gradient_norm: PositiveFloat = 1.0
    """Longer gradients are shortened to this."""


class PPO(Learner[PPOSettings]):
    Settings = PPOSettings
    description = "Proximal policy optimization: cheap updates, best when simulation is fast"
    gpu_preset = GpuPreset(
        {
            "network": {"widths": (512, 256, 128), "activation": "elu"},
            "critic_widths": (512, 256, 128),
            "horizon": 24,
            "epochs": 5,
            "minibatch": 24576,
            "gamma": 0.99,
            "gae_lambda": 0.95,
            "learning_rate": 1e-3,
            "schedule": "adaptive",
            "entropy": 0.01,
        },
        envs=4096,
        steps=100_000_000,
    )

    @classmethod
    def build_actor(cls, settings: PPOSettings, layout: Layout, generator: Generator) -> Actor:
        return Actor(layout, settings.network, generator, gain=settings.initial_std / NOMINAL_STD)

    def _build(self) -> None:
        s, layout, spaces = self.settings, self.layout, self.env.spaces
        if s.min_std > s.initial_std:
            raise UserError(f"min_std ({s.min_std}) is above initial_std ({s.initial_std}); lower min_std")
        self.critic = MLP(
            layout.critic, unchanged(1), layout, s.critic_widths, s.network.activation, self.initializer
        ).to(self.device)
        self.critic_normalizer = Normalizer(layout.critic).to(self.device)
        self.critic_normalizer.update(self.observe().critic)
        self.log_std = Tied(torch.full((spaces.action,), math.log(s.initial_std)), layout.spread)
        self.log_std.to(self.device)
        self.optimizer = Optimizer(self.actor, self.critic, self.log_std, max_norm=s.max_gradient_norm)
        self.rate = torch.tensor(s.learning_rate)

        shape = (s.horizon, self.env.num_envs)
        self.seen = self.zeros(*shape, spaces.actor)
        self.known = self.zeros(s.horizon + 1, self.env.num_envs, spaces.critic)
        self.final = self.zeros(*shape, spaces.critic)
        self.actions = self.zeros(*shape, spaces.action)
        self.rewards = self.zeros(*shape)
        self.terminated = self.zeros(*shape, dtype=torch.bool)
        self.truncated = self.zeros(*shape, dtype=torch.bool)

    def _tensors(self) -> State:
        return super()._tensors() | {
            "critic": tensors_of(self.critic),
            "critic_normalizer": tensors_of(self.critic_normalizer),
            "log_std": tensors_of(self.log_std),
            "optimizer": self.optimizer.tensors(),
            "rate": self.rate,
        }

    @torch.no_grad()
    def value(self, observations: Observations) -> Tensor:
        return self.critic(self.critic_normalizer(observations.critic.to(self.device)))[:, 0]

    def _collect(self) -> None:
        noise = self.noise(*self.actions.shape)
        self.log_probs = log_density(noise, self.log_std.value)
        noise *= self.log_std.value.exp()
        self.first_memory, observations = self.memory, self.observe()
        for t in range(self.settings.horizon):
            self.seen[t], self.known[t] = observations
            # Acting in the update's precision makes the probability ratio start at 1.
            mean, memory = self.actor.step(self.actor.normalizer(self.seen[t]).to(self.dtype), self.memory)
            self.actions[t] = action = mean + noise[t]
            step = self.act(action, memory)
            self.rewards[t], self.final[t] = step.reward, step.final.critic
            self.terminated[t], self.truncated[t] = step.terminated, step.truncated
            observations = step.observations
        self.known[-1] = observations.critic

    def _learn(self) -> dict[str, Tensor | float]:
        s, ended = self.settings, self.terminated | self.truncated
        with torch.no_grad():
            seen = self.actor.normalizer(self.seen).to(self.dtype)
            known = self.critic_normalizer(self.known).to(self.dtype)
            values = self.critic(known.flatten(0, 1)).view(known.shape[:2])
            # After a time-out the next row is a new episode's, so the value comes from the final state.
            following = values[1:].masked_fill(ended, 0)
            final = self.critic_normalizer(self.final[self.truncated]).to(self.dtype)
            following[self.truncated] = self.critic(final)[:, 0]
            advantages = gae(self.rewards, values[:-1], following, ended, s.gamma, s.gae_lambda)
            returns = advantages + values[:-1]
            spread = advantages.std(correction=0)
            advantages = (advantages - advantages.mean()) / (spread + 1e-8)

        if s.schedule == "linear":
            self.rate.fill_(s.learning_rate * self.decay())
        rollout = [seen, known[:-1], self.actions, self.log_probs, advantages, returns, ended]
        batches = self.minibatches(rollout, self.first_memory, s.minibatch, s.epochs)
        means = torch.stack([self._update(*batch) for batch in batches]).mean(0)
        policy_loss, value_loss, kl, clipped = ranks.mean_(means)
        if s.schedule == "adaptive":
            factor = 1 / 1.5 if kl > 2 * s.target_kl else 1.5 if kl < s.target_kl / 2 else 1
            self.rate.mul_(factor).clamp_(*ADAPTIVE_RATES)

        # Only now: the epochs must see the inputs as the rollout's policy saw them.
        self.actor.normalizer.update(self.seen)
        self.critic_normalizer.update(self.known[:-1])
        return {
            "reward": self.rewards.mean(),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "explained_variance": 1 - spread.square() / (returns.var(correction=0) + 1e-8),
            "kl": kl,
            "clipped_share": clipped,
            "std": self.log_std.value.detach().exp().mean(),
            "learning_rate": self.rate,
            "skipped_updates": self.optimizer.skipped,
        }

    def _update(self, *batch: Tensor) -> Tensor:
        """One gradient step. Returns both losses, the divergence and the share of clipped ratios."""
        seen, known, actions, old_log_probs, advantages, returns, ended, memory = batch
        s, log_std = self.settings, self.log_std.value

        mean = self.actor.unroll(seen, memory, ended)
        log_ratio = log_density((actions - mean) * (-log_std).exp(), log_std) - old_log_probs
        ratio = log_ratio.exp()
        policy_loss = -torch.min(ratio * advantages, ratio.clamp(1 - s.clip, 1 + s.clip) * advantages).mean()
        value_loss = (self.critic(known.flatten(0, 1))[:, 0] - returns.flatten()).square().mean()
        excess = mean - mean.detach().clamp(-1, 1)
        bound_loss = (excess * excess).sum() / ratio.numel()
        loss = policy_loss + value_loss + s.bound_penalty * bound_loss - s.entropy * log_std.sum()
        self.optimizer.step(loss, float(self.rate))

        with torch.no_grad():
            # Clamping the weight, and not its use, lets the gradient lift it off the floor again.
            log_std.clamp_(math.log(s.min_std), 0)
            kl = (ratio - 1 - log_ratio).mean()
            return torch.stack([policy_loss, value_loss, kl, ((ratio - 1).abs() > s.clip).float().mean()])


def log_density(noise: Tensor, log_std: Tensor) -> Tensor:
    """Of a Gaussian action that lies `noise` standard deviations from its mean, less a constant."""
    return -0.5 * (noise * noise).sum(-1) - log_std.sum()


def gae(
    rewards: Tensor, values: Tensor, following: Tensor, ended: Tensor, gamma: float, lam: float
) -> Tensor:
    """Generalized advantages (T, N). `following` is the value of the state that each step led to."""
    advantages = rewards + gamma * following - values
    carried = gamma * lam * ~ended
    for t in reversed(range(len(rewards) - 1)):
        advantages[t].addcmul_(carried[t], advantages[t + 1])
    return advantages
