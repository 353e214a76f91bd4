"""DAgger on the VLA's head: flow matching on a growing store of a teacher's chunks, and RLIF's weights."""

from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor, nn

from footwork.formats.settings import Settings
from footwork.policies.algorithms.base import Discount, State, tensors_of
from footwork.policies.vla.descent import Descent, cosine
from footwork.policies.vla.flow import FlowHead

WARMUP = 30
MOST_WEIGHT = 5.0
_VALUE_SIZE, _VALUE_UPDATES, _VALUE_RATE = 64, 150, 5e-3


class DaggerSettings(Settings):
    """The hyperparameters of on-policy distillation, and of learning from takeovers."""

    updates: PositiveInt = 3000
    """Gradient steps in all, which are spread over the run."""
    batch: PositiveInt = 512
    """The chunks in each update."""
    learning_rate: PositiveFloat = 2e-3
    """SOAP's largest step size. It falls to zero along a cosine."""
    weight_decay: NonNegativeFloat = 0.02
    """The weight decay of the head."""
    noise: NonNegativeFloat = 0.02
    """Noise on the head's inputs, whose own spread is about 1, so that it cannot memorize few samples."""
    takeover_penalty: NonNegativeFloat = 0.0
    """RLIF's penalty on the step before a takeover, such as 3. With it, all steps of a dataset with takeovers
    are imitated, each weighted by the exponential of its advantage. Without, only the supervisor's are."""
    gamma: Discount = 0.9
    """The discount of that penalty for each control step."""


class Lessons(NamedTuple):
    """B views with the chunks that the head should give."""

    inputs: Tensor
    points: Tensor
    """The chunks as ends of the flow."""
    weights: Tensor
    """(B, chunk): how much each row counts."""


class Dagger:
    """Flow matching on all lessons so far."""

    def __init__(self, head: FlowHead, settings: DaggerSettings, generator: Generator) -> None:
        self.head, self.settings, self.generator = head, settings, generator
        self.lessons = Lessons(*(torch.zeros(0, x) for x in (head.seen.in_features, head.size, head.chunk)))
        self._descent = Descent(head.parameters(), weight_decay=settings.weight_decay)
        self._updates = torch.zeros((), dtype=torch.long)

    def add(self, lessons: Lessons) -> None:
        """Store those of the lessons that count and are finite."""
        kept = (lessons.weights[:, 0] > 0) & torch.cat(lessons, 1).isfinite().all(1)
        self.lessons = Lessons(*(torch.cat([old, new[kept]]) for old, new in zip(self.lessons, lessons)))

    def learn(self, progress: float) -> dict[str, float]:
        """Take the updates that are due at this fraction of the run, and return metrics."""
        s, losses, count = self.settings, [], len(self.lessons.inputs)
        for done in range(int(self._updates), round(min(progress, 1) * s.updates) if count else 0):
            rows = torch.randint(count, (s.batch,), generator=self.generator)
            inputs, points, weights = (x[rows] for x in self.lessons)
            inputs = inputs + s.noise * torch.randn(inputs.shape, generator=self.generator)
            (loss := self.head.matching_loss(inputs, points, weights, self.generator)).backward()
            self._descent.step(s.learning_rate * cosine(done, s.updates, WARMUP))
            self._updates += 1
            losses.append(loss.item())
        return {"lessons": count} | ({"loss": sum(losses) / len(losses)} if losses else {})

    def tensors(self) -> State:
        """Return the live state, for a checkpoint."""
        own = {"lessons": self.lessons._asdict(), "updates": self._updates}
        return own | {"head": tensors_of(self.head), "optimizer": self._descent.tensors()}


def advantage_weights(
    inputs: list[Tensor],
    interventions: list[Tensor],
    settings: DaggerSettings,
    horizon: int,
    generator: Generator,
) -> list[Tensor]:
    """Each step's weight under RLIF's reward, by advantage-weighted regression. Lists are by episode.

    The reward is the penalty on the policy's last step before a takeover, and nothing else. So a chunk counts
    for less if a takeover came sooner after it than is usual from such a view, whoever drove.
    """
    returns = []
    for taken in interventions:
        rewards = -(taken[1:] & ~taken[:-1]).float()
        so_far = torch.zeros(len(taken))
        for t in reversed(range(len(rewards))):
            so_far[t] = rewards[t] + settings.gamma * so_far[t + 1]
        returns.append(so_far)
    value, weights = _fitted(torch.cat(inputs), torch.cat(returns), generator), []
    for seen, actual in zip(inputs, returns):
        surprise = actual - value(seen)[:, 0]
        # The rewards over the horizon, and the value after it, less the value before it.
        later = torch.cat([surprise[horizon:], torch.zeros(min(horizon, len(seen)))])
        advantages = surprise - settings.gamma**horizon * later
        weights.append((settings.takeover_penalty * advantages).exp().clamp(max=MOST_WEIGHT))
    return weights


def _fitted(inputs: Tensor, returns: Tensor, generator: Generator) -> nn.Module:
    """A value function that is too small to memorize the episodes."""
    with torch.random.fork_rng([]):
        torch.manual_seed(generator.initial_seed())
        value = nn.Sequential(nn.Linear(inputs.shape[1], _VALUE_SIZE), nn.SiLU(), nn.Linear(_VALUE_SIZE, 1))
    descent = Descent(value.parameters())
    for done in range(_VALUE_UPDATES):
        rows = torch.randint(len(inputs), (512,), generator=generator)
        (value(inputs[rows])[:, 0] - returns[rows]).square().mean().backward()
        descent.step(_VALUE_RATE * cosine(done, _VALUE_UPDATES, 10))
    return value.requires_grad_(False)
