"""The network that goes on the robot."""

import torch
from torch import Generator, Tensor, nn

from footwork.policies.networks import GRU, MLP, NetworkSettings
from footwork.policies.normalizer import Normalizer
from footwork.policies.symmetry import Layout
from footwork.tasks.interface import Mirror


class Deployable(nn.Module):
    """`forward(observation, memory)` gives the action and the next memory. It is pure, and can be traced."""

    memory_size = 0


class Actor(Deployable):
    """Raw observations to actions. The methods beside `forward` serve learners."""

    def __init__(
        self,
        layout: Layout,
        settings: NetworkSettings,
        generator: Generator,
        *,
        gain: float = 1.0,
        squash: bool = False,
        spread: bool = False,
    ) -> None:
        """Outputs are multiplied by `gain`. `squash` bounds actions by tanh; `spread` adds an output each."""
        super().__init__()
        self.gain, self.squash = gain, squash
        self.action_size = len(layout.action.source)
        self.memory_size = settings.memory if settings.kind == "gru" else 0
        self.normalizer = Normalizer(layout.actor)
        units = layout.hidden(self.memory_size)
        self.gru = GRU(layout.actor, units, generator) if self.memory_size else None
        inputs = Mirror.join([layout.actor, units])
        outputs = Mirror.join([layout.action, layout.spread]) if spread else layout.action
        start = 0.0 if settings.zero_start else 0.01
        self.mlp = MLP(
            inputs, outputs, layout, settings.widths, settings.activation, generator, head_gain=start
        )

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The action without noise, and the next memory. A memory of zeros starts an episode."""
        output, memory = self.step(self.normalizer(observation), memory)
        action = output[:, : self.action_size]
        return action.tanh() if self.squash else action, memory

    def step(self, normalized: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs before any squashing, and the next memory."""
        if self.gru is not None:
            memory = self.gru(normalized, memory)
        return self.read(normalized, memory), memory

    def unroll(self, normalized: Tensor, memory: Tensor, ended: Tensor) -> Tensor:
        """`step`'s outputs over sequences (T, B, inputs), given the memory before the first step."""
        if self.gru is not None:
            memory = self.gru.unroll(normalized, memory, ended).flatten(0, 1)
        return self.read(normalized.flatten(0, 1), memory).unflatten(0, normalized.shape[:2])

    def read(self, normalized: Tensor, memory: Tensor) -> Tensor:
        """The outputs, from a memory that has already taken in this observation."""
        if self.gru is not None:
            normalized = torch.cat([normalized, memory.to(normalized.dtype)], 1)
        return self.gain * self.mlp(normalized)
