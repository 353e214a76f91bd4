"""The actor, which is the network that goes on the robot, and its observation normalizer."""

from collections.abc import Mapping
from types import MappingProxyType

import torch
from torch import Generator, Tensor, nn

from footwork.policies import distributed
from footwork.policies.networks.layers import GRU, MLP, NetworkSettings
from footwork.policies.networks.symmetry import Layout, Tie
from footwork.tasks.interface import Mirror

CLIP = 10.0
MIN_STD = 1e-3
CHUNK_ROWS = 1024
"""Rows that a CPU takes at a time. Larger temporaries leave its cache, and fault in new pages of memory."""


class Normalizer(nn.Module):
    """Normalizes observations by their running mean and variance, which are kept in float64."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, inputs: Mirror) -> None:
        super().__init__()
        size = len(inputs.source)
        self.tie = Tie.of(inputs)
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.shift).mul_(self.scale).clamp_(-CLIP, CLIP)

    @torch.no_grad()
    def update(self, inputs: Tensor) -> None:
        """Add a batch from every rank to the statistics. Nothing else changes them."""
        rows = inputs.flatten(0, -2)
        # Offsets from one sample are small enough to sum in float32, however large the mean.
        first, sums = rows[0], []
        for chunk in rows.split(CHUNK_ROWS) if rows.is_cpu else [rows]:
            offsets = chunk - first
            sums += [offsets.sum(0), offsets.square_().sum(0)]
        centre, square = torch.stack(sums).double().view(-1, 2, len(first)).sum(0) / len(rows)
        variance = (square - centre.square()).clamp_(min=0)
        change = first + centre - self.mean
        if distributed.count() > 1:
            own, change = change, distributed.mean_(change.clone())
            variance = distributed.mean_(variance + (own - change).square())
        # A batch that overflows float32 would spoil the statistics for good.
        finite = variance.isfinite()
        change, variance = change.where(finite, 0), variance.where(finite, self.variance)

        added = len(rows) * distributed.count()
        self.count += added
        fraction = added / self.count
        self.mean += fraction * change
        self.variance += fraction * (variance - self.variance + (1 - fraction) * change.square())

        # Pool the data with its mirror image.
        mirrored = self.tie(self.mean)
        pooled = (self.variance + self.tie(self.variance).abs()) / 2 + ((self.mean - mirrored) / 2).square()
        self.shift.copy_((self.mean + mirrored) / 2)
        # An input that has never varied, such as the last action at the start, keeps its own units.
        self.scale.copy_(torch.where(pooled > 0, 1 / pooled.sqrt().clamp(min=MIN_STD), 1))


class Deployable(nn.Module):
    """An exportable policy: a pure `forward(observation, memory)` gives the action and the next memory."""

    memory_size = 0
    cameras: Mapping[str, tuple[int, int]] = MappingProxyType({})
    """The height and width of each camera whose images `forward` also takes, as (B, height, width, 3)."""


class Actor(Deployable):
    """The policy network, from raw observations to actions. `memory` is the hidden state of its GRU."""

    def __init__(
        self,
        layout: Layout,
        settings: NetworkSettings,
        generator: Generator,
        *,
        gain: float = 1.0,
        squash: bool = False,
        with_std: bool = False,
    ) -> None:
        """Outputs are multiplied by `gain`. `squash` applies tanh; `with_std` adds a std for each action."""
        super().__init__()
        self.gain, self.squash = gain, squash
        self.action_size = len(layout.action.source)
        self.memory_size = settings.gru_size if settings.kind == "gru" else 0
        self.normalizer = Normalizer(layout.actor)
        units = layout.hidden(self.memory_size)
        self.gru = GRU(layout.actor, units, generator) if self.memory_size else None
        inputs = Mirror.join([layout.actor, units])
        outputs = Mirror.join([layout.action, layout.action_std]) if with_std else layout.action
        head_gain = 0.0 if settings.zero_init else 0.01
        self.mlp = MLP(
            inputs,
            outputs,
            layout,
            settings.hidden_sizes,
            settings.activation,
            generator,
            head_gain=head_gain,
        )

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the deterministic action and the next hidden state. Zeros start an episode."""
        output, memory = self.step(self.normalizer(observation), memory)
        action = output[:, : self.action_size]
        return action.tanh() if self.squash else action, memory

    def step(self, normalized: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs before any squashing, and the next hidden state."""
        if self.gru is not None:
            memory = self.gru(normalized, memory)
        return self.read(normalized, memory), memory

    def unroll(self, normalized: Tensor, memory: Tensor, ended: Tensor) -> Tensor:
        """Return `step`'s outputs over sequences (T, B, inputs), given the initial hidden state."""
        if self.gru is not None:
            memory = self.gru.unroll(normalized, memory, ended).flatten(0, 1)
        return self.read(normalized.flatten(0, 1), memory).unflatten(0, normalized.shape[:2])

    def read(self, normalized: Tensor, memory: Tensor) -> Tensor:
        """Return the outputs, from a hidden state that has already taken in this observation."""
        if self.gru is not None:
            normalized = torch.cat([normalized, memory.to(normalized.dtype)], 1)
        return self.gain * self.mlp(normalized)
