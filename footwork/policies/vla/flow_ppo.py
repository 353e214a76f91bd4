"""PPO through the VLA's flow, as in piRL: flow steps become Gaussian, and their chain is the action."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Generator, Tensor, nn

from footwork.formats.settings import Amounts, Settings
from footwork.policies.algorithms.base import Discount, Fraction, State, tensors_of
from footwork.policies.algorithms.ppo import gae
from footwork.policies.networks.actor import Normalizer
from footwork.policies.networks.symmetry import unchanged
from footwork.policies.vla.descent import Descent
from footwork.policies.vla.flow import FlowHead

CRITIC_SIZES = (192, 128)
NOISE_NETWORK_SIZE = 64
MOST_LOG_RATIO = 1.0
ANCHOR = 0.3
"""The weight that holds the rest of a chunk in place, which no noise explores and so no reward corrects."""


class FlowSettings(Settings):
    """The hyperparameters of PPO through a flow. One of its steps is the followed part of one chunk."""

    noise: Literal["sde", "learnt"] = "learnt"
    """sde is Flow-SDE, whose noise follows a schedule. learnt is Flow-Noise, in which a network sets it."""
    noise_level: NonNegativeFloat = 0.7
    """Flow-SDE's factor on the noise."""
    noisy_steps: Literal["last", "random", "all"] = "last"
    """The flow steps that are noisy. piRL has a random one for Flow-SDE and all for Flow-Noise, but a small
    head removes most of the noise of an earlier step, which then explores nothing."""
    noise_rank: PositiveInt = 7
    """The noise lies along this many of the main motions of a chunk's followed rows. PPO needs samples in
    proportion to their number."""
    learnt_std: Amounts = (0.12, 0.35)
    """The range of Flow-Noise's standard deviations. The demonstrations' own is 1."""
    learning_rate: PositiveFloat = 5e-4
    """The head's largest step size. It falls to zero over the run, and is lower while updates pass max_kl."""
    critic_learning_rate: PositiveFloat = 3e-3
    """The critic's step size."""
    critic_warmup: NonNegativeInt = 1
    """Iterations in which only the critic learns."""
    max_kl: PositiveFloat = 0.15
    """The KL divergence that an iteration aims to stay under. At twice this, its updates stop."""
    clip: PositiveFloat = 0.3
    """PPO's limit on the change of a chain's probability."""
    gamma: Discount = 0.88
    """The discount for each chunk."""
    gae_lambda: Fraction = 0.5
    """The lambda of GAE: advantages trust the critic at 0, and the sampled rewards at 1."""
    epochs: PositiveInt = 3
    """Passes over each iteration's chunks."""
    minibatch: PositiveInt = 512
    """The chunks in each update."""


class Chain(NamedTuple):
    """The S noisy steps of each of B flows."""

    steps: Tensor
    """(B, S): which they are."""
    before: Tensor
    after: Tensor
    """(B, S, size): the flow's point before and after each."""
    log_prob: Tensor


class NoisyFlow(nn.Module):
    """A flow head as a stochastic policy. Its noise lies along the main motions of the followed rows."""

    basis: Tensor
    """(size, rank), orthonormal: those motions, as directions of the flow."""

    def __init__(self, head: FlowHead, settings: FlowSettings, follow_steps: int) -> None:
        super().__init__()
        self.head, self.settings = head, settings
        followed = nn.functional.normalize(head.colouring[: follow_steps * head.joints])
        basis = torch.linalg.svd(followed, full_matrices=False).Vh[: settings.noise_rank].T
        self.register_buffer("basis", basis.contiguous())
        self.spreads = None
        if settings.noise == "learnt":
            sizes = (head.seen.in_features + head.steps, NOISE_NETWORK_SIZE, basis.shape[1])
            self.spreads = nn.Sequential(nn.Linear(*sizes[:2]), nn.SiLU(), nn.Linear(*sizes[1:]))

    def transition(self, inputs: Tensor, point: Tensor, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The point after a plain step; and for a noisy one, the mean and the spread along `basis`."""
        s, count = self.settings, self.head.steps
        end, time, dt = self.head.end(inputs, point, step), step[:, None] / count, 1 / count
        plain = point + (end - point) / (count - step[:, None])
        if self.spreads is not None:
            fraction = self.spreads(torch.cat([inputs, torch.eye(count)[step]], 1)).sigmoid()
            return plain, plain, s.learnt_std[0] + (s.learnt_std[1] - s.learnt_std[0]) * fraction
        # The drift takes out as much of the noise that is left as the step adds, which keeps the marginals.
        noise, variance = (point - time * end) / (1 - time), s.noise_level**2 * dt / time.clamp(min=dt)
        drift = (noise @ self.basis * variance / 2) @ self.basis.T
        return plain, plain - drift, (variance * (1 - time)).sqrt().expand(-1, self.basis.shape[1])

    def sample(self, inputs: Tensor, noise: Tensor, generator: Generator) -> tuple[Tensor, Chain]:
        """Integrate from `noise` with noisy steps. Return the flow's end, and the chain."""
        count, last, points, log_probs = len(noise), self.head.steps - 1, [noise], []
        steps = {
            "last": torch.full((count, 1), last),
            "random": torch.randint(last + 1, (count, 1), generator=generator),
            "all": torch.arange(last + 1).expand(count, -1),
        }[self.settings.noisy_steps]
        for step in range(last + 1):
            plain, mean, std = self.transition(inputs, points[-1], torch.full((count,), step))
            drawn = std * torch.randn(std.shape, generator=generator)
            points.append(
                torch.where((steps == step).any(1, keepdim=True), mean + drawn @ self.basis.T, plain)
            )
            log_probs.append(_log_density(drawn, std))
        path, rows = torch.stack(points, 1), torch.arange(count)[:, None]
        log_prob = torch.stack(log_probs, 1)[rows, steps].sum(1)
        return points[-1], Chain(steps, path[rows, steps], path[rows, steps + 1], log_prob)

    def evaluate(self, inputs: Tensor, chain: Chain) -> tuple[Tensor, Tensor]:
        """Under the present weights: the chain's log-probability, and its squared distance off `basis`."""
        inputs = inputs.repeat_interleave(chain.steps.shape[1], 0)
        _, mean, std = self.transition(inputs, chain.before.flatten(0, 1), chain.steps.flatten())
        apart = chain.after.flatten(0, 1) - mean
        along = apart @ self.basis
        results = _log_density(along, std), (apart - along @ self.basis.T).square().sum(1)
        log_prob, strayed = (x.view(chain.steps.shape).sum(1) for x in results)
        return log_prob, strayed


def _log_density(apart: Tensor, std: Tensor) -> Tensor:
    return (-0.5 * (apart / std).square() - std.log() - 0.5 * math.log(2 * math.pi)).sum(1)


class Experience(NamedTuple):
    """Whole episodes of one task, as (T, N, ...) for T chunks."""

    inputs: Tensor
    chains: Chain
    privileged: Tensor
    """(T + 1, N, size): the critic's observations, and last those after the final chunk."""
    rewards: Tensor
    running: Tensor
    """Whether the episode had not yet ended when the chunk began."""
    terminated: Tensor


class FlowPPO:
    """PPO on a `NoisyFlow`, with a privileged critic for each task."""

    def __init__(self, policy: NoisyFlow, critic_sizes: Sequence[int], generator: Generator) -> None:
        """`critic_sizes` are those of the tasks' privileged observations."""
        self.policy, self.settings, self.generator = policy, policy.settings, generator
        self.critics = nn.ModuleList(_critic(size) for size in critic_sizes)
        self._actor = Descent(policy.parameters())
        self._critics = [Descent(x.parameters()) for x in self.critics]
        self._iterations, self._rate_factor = torch.zeros(()), torch.ones(())

    def learn(self, tasks: Sequence[Experience], progress: float) -> dict[str, float]:
        """Learn from an `Experience` of each task, at this fraction of the run, and return metrics."""
        s, parts, value_losses = self.settings, [], []
        for critic, optimizer, x in zip(self.critics, self._critics, tasks):
            advantages, value_loss = self._advantages(critic, optimizer, x)
            value_losses.append(value_loss)
            parts.append([values[x.running] for values in (x.inputs, advantages, *x.chains)])
        metrics = {"value_loss": sum(value_losses) / len(value_losses)}
        self._iterations += 1
        if self._iterations <= s.critic_warmup:
            return metrics
        samples, kl = [torch.cat(x) for x in zip(*parts)], 0.0
        rate = s.learning_rate * float(self._rate_factor) * (1 - progress + 0.02)
        for rows in self._minibatches(len(samples[0])):
            inputs, advantages, *chain = (x[rows] for x in samples)
            log_prob, strayed = self.policy.evaluate(inputs, Chain(*chain))
            change = log_prob - chain[-1]
            # Both are bounded, since a few views far from the demonstrations have huge changes.
            ratio = change.clamp(max=MOST_LOG_RATIO).exp()
            if (kl := change.abs().clamp(max=2 * MOST_LOG_RATIO).square().mean().item() / 2) > 2 * s.max_kl:
                break
            gain = torch.min(ratio * advantages, ratio.clamp(1 - s.clip, 1 + s.clip) * advantages)
            (ANCHOR * strayed - gain).mean().backward()
            self._actor.step(rate)
        self._rate_factor.mul_(0.75 if kl > s.max_kl else 1.15).clamp_(max=1)
        return metrics | {"kl": kl, "learning_rate": rate}

    def tensors(self) -> State:
        """Return the live state, for a checkpoint."""
        return {
            "policy": tensors_of(self.policy),
            "critics": tensors_of(self.critics),
            "optimizers": {str(i): x.tensors() for i, x in enumerate([self._actor, *self._critics])},
            "iterations": self._iterations,
            "rate_factor": self._rate_factor,
        }

    def _advantages(self, critic: nn.Module, optimizer: Descent, x: Experience) -> tuple[Tensor, float]:
        """Standardized advantages, and the loss of the critic, which then learns from the same steps."""
        s, observations = self.settings, x.privileged[:-1][x.running]
        critic.get_submodule("0").update(observations)  # type: ignore[operator]
        with torch.no_grad():
            values = critic(x.privileged)[..., 0]
        ended = ~torch.cat([x.running[1:], torch.zeros_like(x.running[:1])])
        advantages = gae(x.rewards, values[:-1], values[1:] * ~x.terminated, ended, s.gamma, s.gae_lambda)
        returns = (advantages + values[:-1])[x.running]
        for rows in self._minibatches(len(returns)):
            (critic(observations[rows])[:, 0] - returns[rows]).square().mean().backward()
            optimizer.step(s.critic_learning_rate)
        counted = advantages[x.running]
        standardized = (advantages - counted.mean()) / (counted.std(correction=0) + 1e-6)
        return standardized, counted.square().mean().item()

    def _minibatches(self, count: int) -> list[Tensor]:
        parts = max(1, round(count / self.settings.minibatch))
        orders = (torch.randperm(count, generator=self.generator) for _ in range(self.settings.epochs))
        return [rows for order in orders for rows in order.tensor_split(parts)]


def _critic(size: int) -> nn.Module:
    first, second = CRITIC_SIZES
    layers = (nn.Linear(size, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 1))
    return nn.Sequential(Normalizer(unchanged(size)), *layers)
