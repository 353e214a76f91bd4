"""The actor, which is the network that goes on the robot, and its observation normalizer."""

import torch
from torch import Generator, Tensor, nn

from footwork.policies import distributed
from footwork.policies.networks.layers import GRU, MLP, NetworkSettings
from footwork.policies.networks.symmetry import Layout, Tie
from footwork.tasks.interface import Mirror

CLIP = 10.0
SMALLEST_SPREAD = 1e-3


class Normalizer(nn.Module):
    """Only `update` changes the statistics. They are float64; the forward pass is float32."""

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
        rows = inputs.flatten(0, -2)
        # Offsets from one sample are small enough to sum in float32, however large the mean.
        offsets = rows - rows[0]
        centre = offsets.mean(0)
        variance = offsets.sub_(centre).square_().mean(0).double()
        change = rows[0].double() + centre - self.mean
        if distributed.count() > 1:
            own, change = change, distributed.mean_(change.clone())
            variance = distributed.mean_(variance + (own - change).square())
        # A batch that overflows float32 would spoil the statistics for good.
        sound = variance.isfinite()
        change, variance = change.where(sound, 0), variance.where(sound, self.variance)

        added = len(rows) * distributed.count()
        self.count += added
        share = added / self.count
        self.mean += share * change
        self.variance += share * (variance - self.variance + (1 - share) * change.square())

        # Pool the data with its mirror image.
        image = self.tie(self.mean)
        pooled = (self.variance + self.tie(self.variance).abs()) / 2 + ((self.mean - image) / 2).square()
        self.shift.copy_((self.mean + image) / 2)
        # An input that has never varied, such as the last action at the start, keeps its own units.
        self.scale.copy_(torch.where(pooled > 0, 1 / pooled.sqrt().clamp(min=SMALLEST_SPREAD), 1))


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
        self.memory_size = settings.gru_size if settings.kind == "gru" else 0
        self.normalizer = Normalizer(layout.actor)
        units = layout.hidden(self.memory_size)
        self.gru = GRU(layout.actor, units, generator) if self.memory_size else None
        inputs = Mirror.join([layout.actor, units])
        outputs = Mirror.join([layout.action, layout.spread]) if spread else layout.action
        start = 0.0 if settings.zero_init else 0.01
        self.mlp = MLP(
            inputs, outputs, layout, settings.hidden_sizes, settings.activation, generator, head_gain=start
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
