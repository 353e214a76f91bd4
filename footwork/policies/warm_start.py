"""Warm starts: a trained actor's weights put into a new learner, and held while its critic catches up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from footwork.policies import distributed
from footwork.policies.algorithms.base import Learner, State, load_into, tensors_of
from footwork.policies.algorithms.distill import Distill
from footwork.policies.algorithms.off_policy import OffPolicy
from footwork.policies.algorithms.ppo import PPO
from footwork.policies.networks.actor import Actor, Normalizer
from footwork.policies.networks.layers import Linear, NetworkSettings
from footwork.policies.networks.symmetry import Layout, Tied
from footwork.tasks.interface import Spaces

Layer = tuple[Tensor, Tensor]
"""A linear layer's weight and bias."""
PPO_CRITIC = ("critic", "critic_normalizer")
OFF_POLICY_CRITIC = ("critics", "targets", "critic_normalizer", "peak_return")
"""The keys of a learner's state that make up its critic."""


STRANGE_SPREAD = 1.5
"""An input whose RMS is this many of its old standard deviations is beyond what the network has seen."""


class Mapping(NamedTuple):
    """An affine map between vectors: element i is `gain[i]` times element `source[i]`, plus `offset[i]`."""

    source: Tensor
    """-1 where there is no such element."""
    gain: Tensor
    offset: Tensor

    def __call__(self, vectors: Tensor, missing: Tensor | float = 0.0) -> Tensor:
        """Map a batch of vectors."""
        source, gain, offset = (x.to(vectors.device) for x in self)
        return torch.where(source >= 0, vectors[:, source] * gain + offset, missing)


@dataclass(frozen=True)
class Weights:
    """An actor's architecture, normalizer and weights, whatever learner trained it."""

    network: NetworkSettings
    shift: Tensor
    scale: Tensor
    gru: list[Layer]
    """From the input and from the hidden state, or nothing."""
    layers: list[Layer]
    """The last gives the action, before any tanh."""
    squash: bool

    @staticmethod
    def of(actor: Actor, network: NetworkSettings) -> "Weights":
        """Take the weights of an actor that was built with these settings."""
        *hidden, head = _layers(actor.mlp)
        weight, bias = (actor.gain * x[: actor.action_size] for x in head)
        shift, scale, gru = actor.normalizer.shift, actor.normalizer.scale, _layers(actor.gru)
        return Weights(network, shift, scale, gru, [*hidden, (weight, bias)], actor.squash)

    def actor(self, layout: Layout | None = None) -> Actor:
        """Build a frozen actor with these weights, by default without symmetry."""
        layout = layout or Layout.of(Spaces(len(self.shift), 1, len(self.layers[-1][1])), False)
        actor = Actor(layout, self.network, Generator(), squash=self.squash).requires_grad_(False)
        self._write(actor)
        return actor

    def mapped(self, inputs: Mapping, size: int, outputs: Mapping) -> "Weights":
        """Rearrange for `size` new inputs, which `inputs` turns into the old ones, and for new outputs.

        An input or an output that is new has zero weights. An old input with no source stays at its mean.
        """
        shift, scale = torch.zeros(size), torch.ones(size)
        spread = torch.zeros(len(self.shift), size)  # from the new normalized inputs to the old ones
        constant = torch.zeros(len(self.shift))
        for old, new in enumerate(inputs.source.tolist()):
            if new >= 0:
                gain = inputs.gain[old]
                centre = (self.shift[old] - inputs.offset[old]) / gain
                if not spread[:, new].any():  # else an older frame that shares this input came second
                    shift[new], scale[new] = centre, self.scale[old] * gain.abs()
                spread[old, new] = self.scale[old] * gain / scale[new]
                constant[old] = self.scale[old] * gain * (shift[new] - centre)

        def first(layer: Layer) -> Layer:
            from_inputs, from_memory = layer[0].tensor_split([len(self.shift)], 1)
            return torch.cat([from_inputs @ spread, from_memory], 1), layer[1] + from_inputs @ constant

        weight, bias = self.layers[-1]
        head = outputs._replace(offset=0 * outputs.offset)(weight.T).T, outputs(bias[None])[0]
        gru = [first(self.gru[0]), self.gru[1]] if self.gru else []
        layers = [first(self.layers[0]), *self.layers[1:-1], head]
        return replace(self, shift=shift, scale=scale, gru=gru, layers=layers)

    def is_symmetric(self, layout: Layout) -> bool:
        """Whether the weights already have the ties that this layout's symmetry would force on them."""
        actor = self.actor(layout)
        tied = [(x.value.flatten(), x.tie) for x in actor.modules() if isinstance(x, Tied)]
        tied.append((self.shift, actor.normalizer.tie))
        even = torch.allclose(self.scale, actor.normalizer.tie(self.scale).abs(), 1e-3)
        return even and all(torch.allclose(x, tie(x), 1e-3, 1e-5) for x, tie in tied)

    def fits(self, network: NetworkSettings) -> bool:
        """Whether an actor with these settings can take the weights. A GRU that it adds starts unused."""
        return all(getattr(network, key) == x for key, x in self.architecture.items() if x != "mlp")

    @property
    def architecture(self) -> dict[str, object]:
        """The network settings that the weights depend on."""
        return self.network.model_dump(exclude={"zero_init"} if self.gru else {"zero_init", "gru_size"})

    @torch.no_grad()
    def copy_into(self, actor: Actor) -> None:
        """Overwrite the weights of an actor that `fits`. SAC's standard deviations start afresh."""
        self._write(actor)
        _tie(actor)

    def _write(self, actor: Actor) -> None:
        weight, bias = (x / actor.gain for x in self.layers[-1])
        live = (_layers(actor.gru) if self.gru else []) + _layers(actor.mlp)
        for targets, layer in zip(live, [*self.gru, *self.layers[:-1], (weight, bias)], strict=True):
            for target, source in zip(targets, layer):
                target.zero_()[tuple(map(slice, source.shape))].copy_(source)
        set_statistics(actor.normalizer, self.shift, self.scale)


def _tie(module: nn.Module) -> None:
    for tied in module.modules():
        if isinstance(tied, Tied):
            tied.tie.average_(tied.value.detach().view(-1))


def _layers(module: nn.Module | None) -> list[Layer]:
    parts = module.modules() if module is not None else ()
    return [(x.weight.value.detach(), x.bias.value.detach()) for x in parts if isinstance(x, Linear)]


def set_statistics(normalizer: Normalizer, shift: Tensor, scale: Tensor) -> None:
    """Give a normalizer this shift and scale, and the running statistics that would lead to them."""
    normalizer.shift.copy_(shift)
    normalizer.scale.copy_(scale)
    normalizer.mean.copy_(shift)
    normalizer.variance.copy_(scale.double() ** -2)


def fit_strange_inputs(learner: Learner[Any]) -> None:
    """Measure anew the inputs that now lie far outside their old spread, such as the preview of a new clip.

    The weights stay, so each input keeps its effect from one standard deviation to the next.
    """
    normalizer, now = learner.actor.normalizer, Normalizer(learner.layout.actor).to(learner.device)
    now.update(learner.observe().actor)
    spread = now.variance.sqrt().float().hypot(now.mean.float() - normalizer.shift) * normalizer.scale
    strange = spread.maximum(normalizer.tie(spread).abs()) > STRANGE_SPREAD
    scale = now.scale.minimum(normalizer.scale)
    set_statistics(
        normalizer, now.shift.where(strange, normalizer.shift), scale.where(strange, normalizer.scale)
    )


def reinforcement_learner(learner: Learner[Any]) -> Learner[Any]:
    """Return the learner that has the critic: for distillation, the teacher."""
    return learner.teacher if isinstance(learner, Distill) else learner


def copy_critic(learner: Learner[Any], saved: State) -> bool:
    """Take the critic from another learner's state, if it is of the same kind and size."""
    state, keys = learner._tensors(), PPO_CRITIC if isinstance(learner, PPO) else OFF_POLICY_CRITIC
    live = {key: state[key] for key in keys}
    if _shapes(live) != _shapes({key: saved.get(key) for key in keys}):
        return False
    load_into(live, saved)
    for key in keys:
        if isinstance(part := getattr(learner, key), nn.Module):
            _tie(part)
    return True


def _shapes(state: object) -> object:
    return (
        {k: _shapes(x) for k, x in state.items()} if isinstance(state, dict) else getattr(state, "shape", 0)
    )


@torch.no_grad()
def set_noise(learner: Learner[Any], std: Tensor) -> None:
    """Set the standard deviation of each action, for a learner that keeps it apart from the actor."""
    if isinstance(learner, PPO):
        log_std = std.to(learner.device).clamp(learner.settings.min_std, 1).log()
        learner.log_std.value.copy_(learner.log_std.tie.average_(log_std))


def critic_warmup_steps(learner: Learner[Any]) -> int:
    """Return the environment steps in which a new critic learns the values of a fixed policy."""
    s, envs = learner.settings, learner.env.num_envs * distributed.count()
    lookahead = 3 / (1 - s.gamma)  # rewards beyond it are discounted to a twentieth
    if isinstance(learner, OffPolicy):
        updates = max(500, lookahead / s.n_step / s.tau)
        return math.ceil(envs * max(lookahead, s.warmup) + updates * s.batch / s.replay_ratio)
    return math.ceil(envs * max(lookahead, 10 * s.horizon))


@contextmanager
def restrained(learner: Learner[Any], fraction: float) -> Iterator[None]:
    """Let the actor keep only this fraction of what it learns in a block. The critic keeps all."""
    modules = [learner.actor, *([learner.log_std] if isinstance(learner, PPO) else [])]
    live = [x.detach() for module in modules for x in module.parameters()]
    if not fraction:
        live += tensors_of(learner.actor.normalizer).values()
    before = [x.clone() for x in live]
    try:
        yield
    finally:
        for now, then in zip(live, before):
            now.copy_(then + fraction * (now - then) if fraction else then)
