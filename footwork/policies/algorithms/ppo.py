"""Proximal policy optimization."""

import math
from collections import defaultdict
from functools import partial
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor
from torch.nn import functional

from footwork import summaries
from footwork.errors import UserError
from footwork.formats.settings import Formerly
from footwork.policies import distributed
from footwork.policies.algorithms.base import (
    Discount,
    Fraction,
    GpuPreset,
    Learner,
    OverlapSettings,
    State,
    Std,
    tensors_of,
)
from footwork.policies.algorithms.buffer import ACTOR_OBS, CRITIC_OBS
from footwork.policies.algorithms.optimizer import Optimizer, Soap
from footwork.policies.networks.actor import CHUNK_ROWS, Actor, Normalizer
from footwork.policies.networks.backward import Backward, Gradients, through_actor, through_mlp
from footwork.policies.networks.layers import MLP, HiddenSizes
from footwork.policies.networks.symmetry import Layout, Tied, unchanged
from footwork.tasks.interface import Observations

# The default learning rate suits this much noise on the network's raw output.
NOMINAL_STD = 0.5
SOAP_BETAS = (0.5, 0.97)
"""SOAP gets little momentum, since a rollout is learned in a few steps and the next one differs."""
ADAPTIVE_RATES = (1e-5, 1e-2)
MAX_IMPORTANCE_WEIGHT = 2.0
"""Without this bound, a few unlikely steps of an older policy would make up most of a gradient."""
SHARD_STEPS = 1024
"""The fewest steps in a shard of a minibatch. The actor and the critic are separate jobs already."""

Extras = dict[str, Tensor]
"""What a variant of PPO keeps of each step beside the rollout, such as images, by name."""


class PPOSettings(OverlapSettings):
    """The hyperparameters of PPO."""

    critic_hidden_sizes: HiddenSizes = (128, 128)
    """The sizes of the critic's hidden layers."""
    horizon: PositiveInt = 16
    """Steps that each environment takes in one iteration."""
    epochs: PositiveInt = 3
    """Passes over each rollout."""
    minibatch: PositiveInt = 2048
    """The minibatch size in steps, rounded so that the rollout splits evenly."""
    gamma: Discount = 0.97
    """The discount factor."""
    gae_lambda: Fraction = 0.9
    """The lambda of GAE: advantages trust the critic at 0, and the sampled rewards at 1."""
    td_clip: Annotated[PositiveFloat | None, Formerly(None)] = None
    """The actor's advantages take TD errors only up to this many times their mean size. The large ones are
    mostly luck, such as a push, and would drown the rest. The critic still learns from them whole."""
    optimizer: Literal["adam", "soap"] = "adam"
    """soap learns more from each sample than adam, for a little more time per gradient step."""
    learning_rate: PositiveFloat = 2e-3
    """The initial learning rate."""
    schedule: Literal["linear", "adaptive"] = "linear"
    """The learning rate falls to final_lr_fraction, or adapts to hold target_kl."""
    target_kl: PositiveFloat = 0.01
    """The KL divergence from the rollout's policy that the adaptive schedule aims for."""
    max_kl: Annotated[PositiveFloat | None, Formerly(None)] = None
    """The linear schedule's rate is held back while the KL divergence is above this, which falls as the rate
    does. As the actions' noise shrinks, the same rate would otherwise change the policy more and more."""
    clip: PositiveFloat = 0.2
    """The clip range of the surrogate loss: how far a probability ratio may leave 1 and still gain."""
    entropy: NonNegativeFloat = 0.003
    """The coefficient of the entropy bonus."""
    entropy_decay: Annotated[bool, Formerly(False)] = False
    """Whether that coefficient falls as the linear learning rate does: to explore first, and then refine."""
    initial_std: Std = 0.2
    """The initial standard deviation of the actions."""
    min_std: Std = 0.01
    """The lower bound on the actions' standard deviation."""
    bound_penalty: NonNegativeFloat = 0.1
    """Weight of the penalty on mean actions outside [-1, 1], where clipping hides them from the reward."""
    max_gradient_norm: PositiveFloat = 1.0
    """The norm to which gradients are clipped."""


class Rollout(NamedTuple):
    """One iteration's steps, (T, N, ...), as they were collected."""

    actor_obs: Tensor
    critic_obs: Tensor
    """With one more row, for the state after the last step."""
    final_critic_obs: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    first_memory: Tensor


class Batch(NamedTuple):
    """A rollout as the losses need it, with normalized observations, advantages and returns."""

    actor_obs: Tensor
    critic_obs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    ended: Tensor


class PPO(Learner[PPOSettings]):
    """Proximal policy optimization, with GAE and an asymmetric actor-critic."""

    Settings = PPOSettings
    description = summaries.LEARNERS["ppo"]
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
        self.log_std = Tied(torch.full((spaces.action,), math.log(s.initial_std)), layout.action_std)
        self.log_std.to(self.device)
        kind, betas = (Soap, SOAP_BETAS) if s.optimizer == "soap" else (Optimizer, (0.9, 0.999))
        self.optimizer = kind(
            self.actor,
            self.critic,
            self.log_std,
            max_norm=s.max_gradient_norm,
            betas=betas,
            workers=self.workers,
        )
        self.rate = torch.tensor(s.learning_rate)

        self.filling = self._storage()
        self.rollout = self._storage() if s.overlap else self.filling
        """The rollout to learn from. With overlap, `filling` is collected meanwhile."""
        self._filling_extras = self._extra_storage()
        self._extras = self._extra_storage() if s.overlap else self._filling_extras
        self._extra_losses: dict[str, list[Tensor]] = defaultdict(list)
        """By name, a variant's further losses in this iteration: each shard's sum over its steps."""
        self._actor_obs, self._critic_obs = (self.zeros(*x.shape, dtype=self.dtype) for x in self.rollout[:2])
        """The rollout's normalized observations."""
        self.acting_log_std = self.log_std.value.detach()
        self.unexplained_variance = self.zeros()
        """The fraction of the last returns' variance that the critic missed."""

    def _storage(self) -> Rollout:
        spaces, envs = self.env.spaces, self.env.num_envs
        shape = (self.settings.horizon, envs)
        return Rollout(
            actor_obs=self.zeros(*shape, spaces.actor),
            critic_obs=self.zeros(self.settings.horizon + 1, envs, spaces.critic),
            final_critic_obs=self.zeros(*shape, spaces.critic),
            actions=self.zeros(*shape, spaces.action),
            log_probs=self.zeros(*shape),
            rewards=self.zeros(*shape),
            terminated=self.zeros(*shape, dtype=torch.bool),
            truncated=self.zeros(*shape, dtype=torch.bool),
            first_memory=torch.zeros_like(self.memory),
        )

    def _extra_storage(self) -> Extras:
        """Allocate a variant's extras, each (T, N, ...)."""
        return {}

    def _observe_extras(self) -> Extras:
        """The extras of the present state, each (N, ...). It is called once before each step."""
        return {}

    def _actor_inputs(self, actor: Actor, normalized: Tensor, extras: Extras) -> Tensor:
        """What the actor's layers take, from some steps' normalized observations and their extras."""
        return normalized

    def _through_actor(self, b: Batch, memory: Tensor, steps: int, extras: Extras) -> tuple[Tensor, Backward]:
        """A shard's mean actions, and their backward pass, to which a variant adds its own losses."""
        return through_actor(self.actor, b.actor_obs, memory, b.ended)

    @property
    def _shard_steps(self) -> int:
        return SHARD_STEPS

    def _tensors(self) -> State:
        keys = (ACTOR_OBS, CRITIC_OBS, "final", *Rollout._fields[3:])
        waiting = {"rollout": dict(zip(keys, self.rollout)) | self._extras} if self.settings.overlap else {}
        return super()._tensors() | {
            **waiting,
            "critic": tensors_of(self.critic),
            "critic_normalizer": tensors_of(self.critic_normalizer),
            "log_std": tensors_of(self.log_std),
            "optimizer": self.optimizer.tensors(),
            "rate": self.rate,
        }

    def load_state_dict(self, state: State) -> None:
        if isinstance(self.optimizer, Soap):
            self.optimizer.lay_out_as(state.get("optimizer", {}))
        super().load_state_dict(state)

    @torch.no_grad()
    def value(self, observations: Observations) -> Tensor:
        return self.critic(self.critic_normalizer(observations.critic.to(self.device)))[:, 0]

    def _publish(self) -> None:
        super()._publish()
        self.acting_log_std = self.log_std.value.detach().clone()

    def _hand_over(self) -> None:
        super()._hand_over()
        self.rollout, self.filling = self.filling, self.rollout
        self._extras, self._filling_extras = self._filling_extras, self._extras

    def _collect(self) -> None:
        r, actor, observations = self.filling, self.acting, self.observe()
        noise = self.acting_noise(*r.actions.shape)
        r.log_probs.copy_(log_density(noise, self.acting_log_std))
        noise *= self.acting_log_std.exp()
        r.first_memory.copy_(self.memory)

        def choose(t: int, now: Observations, envs: slice) -> Tensor:
            r.actor_obs[t, envs], r.critic_obs[t, envs] = now.actor[envs], now.critic[envs]
            # Acting in the update's precision makes the probability ratio start at 1.
            normalized = actor.normalizer(r.actor_obs[t, envs]).to(self.dtype)
            extras = {name: x[t, envs] for name, x in self._filling_extras.items()}
            mean, memory = actor.step(self._actor_inputs(actor, normalized, extras), self.memory[envs])
            r.actions[t, envs] = mean + noise[t, envs]
            return memory

        # With overlap, the workers are busy learning.
        count, least = self.env.num_envs, self._shard_steps
        shards = [slice(None)] if self.settings.overlap else self.workers.shards(count, count, least)
        for t in range(self.settings.horizon):
            for name, x in self._observe_extras().items():
                self._filling_extras[name][t] = x
            memories = self.workers.run("act", [partial(choose, t, observations, envs) for envs in shards])
            step = self.act(r.actions[t].clone(), torch.cat(memories))
            r.rewards[t], r.final_critic_obs[t] = step.reward, step.final.critic
            r.terminated[t], r.truncated[t] = step.terminated, step.truncated
            observations = step.observations
        r.critic_obs[-1] = observations.critic

    @torch.no_grad()
    def _prepare(self) -> Batch:
        """Compute the rollout's advantages and returns."""
        s, r = self.settings, self.rollout
        ended = r.terminated | r.truncated
        envs = self.env.num_envs
        width = max(1, 2 * CHUNK_ROWS // s.horizon) if self.device.type == "cpu" else envs
        jobs = [partial(self._evaluate, slice(i, i + width), ended) for i in range(0, envs, width)]
        log_probs, values = (torch.cat(x, 1) for x in zip(*self.workers.run("prepare", jobs)))

        # After a truncation the next row is a new episode's, so the value comes from the final state.
        next_values = values[1:].masked_fill(ended, 0)
        # In float32, since oneDNN would compile a bfloat16 kernel for each new number of rows.
        next_values[r.truncated] = self.critic(self.critic_normalizer(r.final_critic_obs[r.truncated]))[:, 0]
        # Where an older policy acted, ratios are clipped around the current one, and steps are weighted.
        weights = (log_probs - r.log_probs).exp().clamp(max=MAX_IMPORTANCE_WEIGHT)
        traces = weights.clamp(max=1)
        advantages = gae(r.rewards, values[:-1], next_values, ended, s.gamma, s.gae_lambda, traces)
        returns = values[:-1] + traces * advantages
        self.unexplained_variance = advantages.var(correction=0) / (returns.var(correction=0) + 1e-8)
        if s.td_clip:
            errors = r.rewards + s.gamma * next_values - values[:-1]
            bound = s.td_clip * errors.abs().mean()
            rewards = r.rewards + errors.clamp(-bound, bound) - errors
            advantages = gae(rewards, values[:-1], next_values, ended, s.gamma, s.gae_lambda, traces)
        advantages = weights * (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return Batch(self._actor_obs, self._critic_obs[:-1], r.actions, log_probs, advantages, returns, ended)

    def _evaluate(self, envs: slice, ended: Tensor) -> tuple[Tensor, Tensor]:
        """Normalize some environments' observations. Return their current log probabilities and values."""
        r, log_std = self.rollout, self.log_std.value
        self._critic_obs[:, envs] = critic_obs = self.critic_normalizer(r.critic_obs[:, envs]).to(self.dtype)
        values = through_mlp(self.critic, critic_obs.flatten(0, 1))[0].view(critic_obs.shape[:2])
        self._actor_obs[:, envs] = actor_obs = self.actor.normalizer(r.actor_obs[:, envs]).to(self.dtype)
        if not self.settings.overlap:
            return r.log_probs[:, envs], values
        extras = {name: x[:, envs] for name, x in self._extras.items()}
        inputs = self._actor_inputs(self.actor, actor_obs, extras)
        mean = self.actor.unroll(inputs, r.first_memory[envs], ended[:, envs])
        return log_density((r.actions[:, envs] - mean) * (-log_std).exp(), log_std), values

    @torch.no_grad()
    def _learn(self) -> dict[str, Tensor | float]:
        s, r = self.settings, self.rollout
        if not self._steps_to_learn_from:  # with overlap, the first rollout is only being collected
            return {}
        highest = s.learning_rate * self.decay()
        if s.schedule == "linear":
            self.rate.fill_(min(highest, float(self.rate)) if s.max_kl else highest)
        self._extra_losses.clear()
        columns = [*self._prepare(), *self._extras.values()]
        batches = self.minibatches(columns, r.first_memory, s.minibatch, s.epochs)
        means = torch.stack([self._update(*batch) for batch in batches]).mean(0)
        policy_loss, value_loss, kl, clip_fraction = distributed.mean_(means)
        if s.schedule == "adaptive":
            factor = 1 / 1.5 if kl > 2 * s.target_kl else 1.5 if kl < s.target_kl / 2 else 1
            self.rate.mul_(factor).clamp_(*ADAPTIVE_RATES)
        elif s.max_kl and kl > 0:
            self.rate.mul_(min(max(s.max_kl * self.decay() / float(kl), 0.5), 2) ** 0.1).clamp_(max=highest)

        # The normalizers change last, since the epochs must see the inputs as the rollout's policy did.
        self.actor.normalizer.update(r.actor_obs)
        self.critic_normalizer.update(r.critic_obs[:-1])
        return {
            "reward": r.rewards.mean(),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "explained_variance": 1 - self.unexplained_variance,
            "kl": kl,
            "clip_fraction": clip_fraction,
            "std": self.log_std.value.detach().exp().mean(),
            "learning_rate": self.rate,
            "skipped_updates": self.optimizer.skipped,
            # An exact sum, since the shards' threads finish in any order.
            **{
                name: math.fsum(torch.stack(sums).tolist()) / (s.epochs * r.rewards.numel())
                for name, sums in sorted(self._extra_losses.items())
            },
        }

    def _update(self, *batch: Tensor) -> Tensor:
        """Take one gradient step. Return both losses, the KL divergence and the clip fraction."""
        steps, log_std = batch[0].shape[:2].numel(), self.log_std.value
        size = len(Batch._fields)
        shards = [
            (Batch(*shard[:size]), memory, dict(zip(self._extras, shard[size:])))
            for *shard, memory in self.shards(batch, self._shard_steps)
        ]
        jobs = [partial(self._policy_term, b, memory, steps, extras) for b, memory, extras in shards]
        jobs += [partial(self._value_term, b, steps) for b, _, _ in shards]
        gradients, sums = zip(*self.workers.run("gradients", jobs))
        entropy = self.settings.entropy * (self.decay() if self.settings.entropy_decay else 1)
        entropy_bonus: Gradients = {log_std: torch.full_like(log_std, -entropy)}
        self.optimizer.step([*gradients, entropy_bonus], float(self.rate))
        # Clamping the weight, and not its use, lets the gradient lift it off the floor again.
        log_std.clamp_(math.log(self.settings.min_std), 0)
        return torch.stack(sums).sum(0) / steps

    def _policy_term(self, b: Batch, memory: Tensor, steps: int, extras: Extras) -> tuple[Gradients, Tensor]:
        """A shard's gradient of the clipped surrogate loss and the bound penalty, and its metrics' sums."""
        s, log_std, advantages = self.settings, self.log_std.value, b.advantages.flatten()
        mean, backward = self._through_actor(b, memory, steps, extras)
        inverse_std = (-log_std).exp()
        noise = (b.actions.flatten(0, 1) - mean).mul_(inverse_std)
        log_ratio = log_density(noise, log_std) - b.log_probs.flatten()
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - s.clip, 1 + s.clip)
        gain = ratio * advantages
        surrogate = torch.min(gain, clipped * advantages)

        # The loss is the mean of bound_penalty * |excess|² - surrogate. A clipped surrogate has no gradient.
        d_log_prob = gain.masked_fill(surrogate < gain, 0).div_(-steps)
        d_noise = noise * d_log_prob[:, None]
        excess = mean - mean.clamp(-1, 1)
        gradients = backward((d_noise * inverse_std).add_(excess, alpha=2 * s.bound_penalty / steps))
        gradients[log_std] = (d_noise * noise).sum(0) - d_log_prob.sum()
        metrics = [-surrogate, torch.zeros_like(ratio), ratio - 1 - log_ratio, (ratio != clipped).float()]
        return gradients, torch.stack(metrics).sum(1)

    def _value_term(self, b: Batch, steps: int) -> tuple[Gradients, Tensor]:
        """A shard's gradient of the critic's mean squared error, and its metrics' sums."""
        values, backward = through_mlp(self.critic, b.critic_obs.flatten(0, 1))
        error = values.sub_(b.returns.reshape(-1, 1))
        return backward(error * (2 / steps)), functional.pad(error.square().sum(0), (1, 2))


def log_density(noise: Tensor, log_std: Tensor) -> Tensor:
    """Return the log density, less a constant, of an action `noise` standard deviations from its mean."""
    return -0.5 * (noise * noise).sum(-1) - log_std.sum()


def gae(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    ended: Tensor,
    gamma: float,
    lam: float,
    traces: Tensor | None = None,
) -> Tensor:
    """Compute generalized advantage estimates (T, N). `next_values` are of the states that steps led to.

    `traces` say how much of each step's advantage counts for the steps before it, as in V-trace.
    """
    advantages = rewards + gamma * next_values - values
    carried = gamma * lam * ~ended
    if traces is not None:
        carried[:-1] *= traces[1:]
    for t in reversed(range(len(rewards) - 1)):
        advantages[t].addcmul_(carried[t], advantages[t + 1])
    return advantages
