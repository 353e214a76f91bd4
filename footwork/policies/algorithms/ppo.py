"""Proximal policy optimization."""

import math
from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from footwork.errors import UserError
from footwork.policies import distributed
from footwork.policies.algorithms.base import (
    Discount,
    Fraction,
    GpuPreset,
    Learner,
    OverlapSettings,
    Spread,
    State,
    tensors_of,
)
from footwork.policies.algorithms.optimizer import Optimizer, Soap
from footwork.policies.networks.actor import Actor, Normalizer
from footwork.policies.networks.layers import MLP, HiddenSizes
from footwork.policies.networks.symmetry import Layout, Tied, unchanged
from footwork.tasks.interface import Observations

# The default learning rate suits this much noise on the network's raw output.
NOMINAL_STD = 0.5
SOAP_BETAS = (0.5, 0.97)
"""Little momentum: a rollout is learned in a few steps, and the next one asks for something else."""
ADAPTIVE_RATES = (1e-5, 1e-2)
LARGEST_WEIGHT = 2.0
"""Of a step that an older policy took. A few unlikely ones would otherwise make up most of a gradient."""


class PPOSettings(OverlapSettings):
    critic_hidden_sizes: HiddenSizes = (128, 128)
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
    optimizer: Literal["adam", "soap"] = "adam"
    """soap learns more from each sample than adam, for a little more time per gradient step."""
    learning_rate: PositiveFloat = 2e-3
    """The optimizer's first step size."""
    schedule: Literal["linear", "adaptive"] = "linear"
    """The learning rate falls to final_lr_fraction, or adapts to hold target_kl."""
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


class Rollout(NamedTuple):
    """Steps (T, N, ...) as they were collected. `seen` is the actor's observation, `known` the critic's."""

    seen: Tensor
    known: Tensor
    """With one more row, for the state after the last step."""
    final: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    first_memory: Tensor


class Batch(NamedTuple):
    """The same, as the losses need them."""

    seen: Tensor
    known: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    ended: Tensor


class PPO(Learner[PPOSettings]):
    Settings = PPOSettings
    description = "Proximal policy optimization: cheap updates, best when simulation is fast"
    gpu_preset = GpuPreset(
        {
            "network": {"hidden_sizes": (512, 256, 128), "activation": "elu"},
            "critic_hidden_sizes": (512, 256, 128),
            "horizon": 24,
            "epochs": 5,
            "minibatch": 24576,
            "gamma": 0.99,
            "gae_lambda": 0.95,
            "learning_rate": 1e-3,
            "optimizer": "adam",
            "clip": 0.2,
            "overlap": True,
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
            layout.critic, unchanged(1), layout, s.critic_hidden_sizes, s.network.activation, self.initializer
        ).to(self.device)
        self.critic_normalizer = Normalizer(layout.critic).to(self.device)
        self.critic_normalizer.update(self.observe().critic)
        self.log_std = Tied(torch.full((spaces.action,), math.log(s.initial_std)), layout.spread)
        self.log_std.to(self.device)
        kind, betas = (Soap, SOAP_BETAS) if s.optimizer == "soap" else (Optimizer, (0.9, 0.999))
        self.optimizer = kind(
            self.actor, self.critic, self.log_std, max_norm=s.max_gradient_norm, betas=betas
        )
        self.rate = torch.tensor(s.learning_rate)

        self.filling = self._storage()
        self.rollout = self._storage() if s.overlap else self.filling
        """The one to learn from."""
        self.acting_log_std = self.log_std.value.detach()
        self.unexplained = self.zeros()
        """The share of the last returns' variance that the critic missed."""

    def _storage(self) -> Rollout:
        spaces, envs = self.env.spaces, self.env.num_envs
        shape = (self.settings.horizon, envs)
        return Rollout(
            seen=self.zeros(*shape, spaces.actor),
            known=self.zeros(self.settings.horizon + 1, envs, spaces.critic),
            final=self.zeros(*shape, spaces.critic),
            actions=self.zeros(*shape, spaces.action),
            log_probs=self.zeros(*shape),
            rewards=self.zeros(*shape),
            terminated=self.zeros(*shape, dtype=torch.bool),
            truncated=self.zeros(*shape, dtype=torch.bool),
            first_memory=torch.zeros_like(self.memory),
        )

    def _tensors(self) -> State:
        waiting = {"rollout": self.rollout._asdict()} if self.settings.overlap else {}
        return super()._tensors() | {
            **waiting,
            "critic": tensors_of(self.critic),
            "critic_normalizer": tensors_of(self.critic_normalizer),
            "log_std": tensors_of(self.log_std),
            "optimizer": self.optimizer.tensors(),
            "rate": self.rate,
        }

    @torch.no_grad()
    def value(self, observations: Observations) -> Tensor:
        return self.critic(self.critic_normalizer(observations.critic.to(self.device)))[:, 0]

    def _publish(self) -> None:
        super()._publish()
        self.acting_log_std = self.log_std.value.detach().clone()

    def _hand_over(self) -> None:
        super()._hand_over()
        self.rollout, self.filling = self.filling, self.rollout

    def _collect(self) -> None:
        r, actor, observations = self.filling, self.acting, self.observe()
        noise = self.acting_noise(*r.actions.shape)
        r.log_probs.copy_(log_density(noise, self.acting_log_std))
        noise *= self.acting_log_std.exp()
        r.first_memory.copy_(self.memory)
        for t in range(self.settings.horizon):
            r.seen[t], r.known[t] = observations
            # Acting in the update's precision makes the probability ratio start at 1.
            mean, memory = actor.step(actor.normalizer(r.seen[t]).to(self.dtype), self.memory)
            r.actions[t] = action = mean + noise[t]
            step = self.act(action, memory)
            r.rewards[t], r.final[t] = step.reward, step.final.critic
            r.terminated[t], r.truncated[t] = step.terminated, step.truncated
            observations = step.observations
        r.known[-1] = observations.critic

    @torch.no_grad()
    def _prepare(self) -> Batch:
        s, r = self.settings, self.rollout
        ended = r.terminated | r.truncated
        seen = self.actor.normalizer(r.seen).to(self.dtype)
        known = self.critic_normalizer(r.known).to(self.dtype)
        values = self.critic(known.flatten(0, 1)).view(known.shape[:2])
        # After a time-out the next row is a new episode's, so the value comes from the final state.
        following = values[1:].masked_fill(ended, 0)
        final = self.critic_normalizer(r.final[r.truncated]).to(self.dtype)
        following[r.truncated] = self.critic(final)[:, 0]

        log_probs, weights = r.log_probs, torch.ones_like(r.log_probs)
        if s.overlap:
            # An older policy acted. Ratios are clipped around today's, and each step counts by how likely
            # today's policy was to take it.
            log_probs = self._log_probs(self.actor.unroll(seen, r.first_memory, ended), r.actions)
            weights = (log_probs - r.log_probs).exp().clamp(max=LARGEST_WEIGHT)
        traces = weights.clamp(max=1)
        advantages = gae(r.rewards, values[:-1], following, ended, s.gamma, s.gae_lambda, traces)
        returns = values[:-1] + traces * advantages
        self.unexplained = advantages.var(correction=0) / (returns.var(correction=0) + 1e-8)
        advantages = weights * (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return Batch(seen, known[:-1], r.actions, log_probs, advantages, returns, ended)

    def _log_probs(self, mean: Tensor, actions: Tensor) -> Tensor:
        log_std = self.log_std.value
        return log_density((actions - mean) * (-log_std).exp(), log_std)

    def _learn(self) -> dict[str, Tensor | float]:
        s, r = self.settings, self.rollout
        if not self._steps_to_learn_from:  # with overlap, the first rollout is only being collected
            return {}
        if s.schedule == "linear":
            self.rate.fill_(s.learning_rate * self.decay())
        batches = self.minibatches(list(self._prepare()), r.first_memory, s.minibatch, s.epochs)
        means = torch.stack([self._update(*batch) for batch in batches]).mean(0)
        policy_loss, value_loss, kl, clipped = distributed.mean_(means)
        if s.schedule == "adaptive":
            factor = 1 / 1.5 if kl > 2 * s.target_kl else 1.5 if kl < s.target_kl / 2 else 1
            self.rate.mul_(factor).clamp_(*ADAPTIVE_RATES)

        # Only now: the epochs must see the inputs as the rollout's policy saw them.
        self.actor.normalizer.update(r.seen)
        self.critic_normalizer.update(r.known[:-1])
        return {
            "reward": r.rewards.mean(),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "explained_variance": 1 - self.unexplained,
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
        log_ratio = self._log_probs(mean, actions) - old_log_probs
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
    rewards: Tensor,
    values: Tensor,
    following: Tensor,
    ended: Tensor,
    gamma: float,
    lam: float,
    traces: Tensor | None = None,
) -> Tensor:
    """Generalized advantages (T, N). `following` is the value of the state that each step led to.

    `traces` say how much of each step's advantage counts for the steps before it, as in V-trace.
    """
    advantages = rewards + gamma * following - values
    carried = gamma * lam * ~ended
    if traces is not None:
        carried[:-1] *= traces[1:]
    for t in reversed(range(len(rewards) - 1)):
        advantages[t].addcmul_(carried[t], advantages[t + 1])
    return advantages
