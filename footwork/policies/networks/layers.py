"""Layers with tied weights, drawn from a given generator.

Matrix products run in the dtype of their input, so a bfloat16 input selects mixed precision. Weights,
hidden states and outputs stay float32.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Generator, Tensor, nn
from torch.nn import functional

from footwork.formats.settings import Settings
from footwork.policies.networks.symmetry import Layout, Tied
from footwork.tasks.interface import Mirror

HiddenSizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "elu": functional.elu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class NetworkSettings(Settings):
    """The actor's architecture."""

    kind: Literal["mlp", "gru"] = "mlp"
    """Whether the actor is recurrent (gru) or feed-forward (mlp)."""
    hidden_sizes: HiddenSizes = (128, 128)
    """The sizes of the actor's hidden layers."""
    gru_size: PositiveInt = 64
    """The size of the GRU's hidden state, which the hidden layers read beside the observation."""
    activation: Literal["relu", "elu", "silu", "tanh"] = "relu"
    """The activation function of the actor and the critic. On a CPU, relu is by far the cheapest."""
    zero_init: bool = False
    """Initialize the output layer to zero, as a residual policy needs."""


class Linear(nn.Module):
    """A linear layer whose weights are tied so that it commutes with the mirror."""

    def __init__(self, inputs: Mirror, outputs: Mirror, generator: Generator, gain: float = 1.0) -> None:
        super().__init__()
        rows, columns = len(outputs.source), len(inputs.source)
        drawn = (2 * torch.rand(rows, columns + 1, generator=generator) - 1) * gain / columns**0.5
        self.weight = Tied(drawn[:, 1:], outputs, inputs)
        self.bias = Tied(drawn[:, 0], outputs)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.value.to(x.dtype), self.bias.value.to(x.dtype))


class LayerNorm(nn.Module):
    """Layer normalization with tied weights."""

    def __init__(self, units: Mirror) -> None:
        super().__init__()
        self.shape = (len(units.source),)
        self.weight = Tied(torch.ones(self.shape), units)
        self.bias = Tied(torch.zeros(self.shape), units)

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.shape, *self.weight_and_bias_for(x))

    def weight_and_bias_for(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the parameters in the dtype that suits this input."""
        # Only the CPU kernel takes float32 weights with a bfloat16 input.
        dtype = torch.float32 if x.is_cpu else x.dtype
        return self.weight.value.to(dtype), self.bias.value.to(dtype)


class MLP(nn.Module):
    """A multilayer perceptron with tied weights."""

    def __init__(
        self,
        inputs: Mirror,
        outputs: Mirror,
        layout: Layout,
        hidden_sizes: Sequence[int],
        activation: str,
        generator: Generator,
        *,
        head_gain: float = 1.0,
        layer_norm: bool = False,
        float32_head: bool = True,
    ) -> None:
        """Without `float32_head`, the output layer runs in the input's dtype too, which suits logits."""
        super().__init__()
        self.float32_head = float32_head
        self.activation = ACTIVATIONS[activation]
        self.layers = nn.ModuleList()
        for units in map(layout.hidden, hidden_sizes):
            linear = Linear(inputs, units, generator)
            self.layers.append(nn.Sequential(linear, LayerNorm(units)) if layer_norm else linear)
            inputs = units
        self.head = Linear(inputs, outputs, generator, head_gain)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, inputs) to (B, outputs)."""
        for layer in self.layers:
            x = self.activation(layer(x))
        return self.head(x.float() if self.float32_head else x).float()

    @cached_property
    def weights_and_biases(self) -> list[tuple[Tensor, Tensor]]:
        """The parameters of each linear layer, from the input to the output."""
        return [(x.weight.value, x.bias.value) for x in self.modules() if isinstance(x, Linear)]

    @cached_property
    def norms(self) -> list[LayerNorm | None]:
        """Each hidden layer's LayerNorm, if it has one."""
        return [x for x in self.modules() if isinstance(x, LayerNorm)] or [None] * len(self.layers)


class GRU(nn.Module):
    """A gated recurrent unit with tied weights. `memory` is its hidden state."""

    def __init__(self, inputs: Mirror, units: Mirror, generator: Generator) -> None:
        super().__init__()
        gates = Mirror.join([units] * 3)
        self.size = len(units.source)
        self.from_input = Linear(inputs, gates, generator)
        self.from_memory = Linear(units, gates, generator)

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        return self._advance(self.from_input(x), memory)

    def unroll(self, x: Tensor, memory: Tensor, ended: Tensor) -> Tensor:
        """Return the hidden state after each of T steps. It is reset after a step that `ended`."""
        memories = []
        for input_gates, not_ended in zip(self.from_input(x), (~ended)[..., None].float()):
            memories.append(self._advance(input_gates, memory))
            memory = memories[-1] * not_ended
        return torch.stack(memories)

    def _advance(self, input_gates: Tensor, memory: Tensor) -> Tensor:
        sizes = [2 * self.size, self.size]
        gates, from_input = input_gates.float().split(sizes, 1)
        hidden_gates, from_hidden = self.from_memory(memory.to(input_gates.dtype)).float().split(sizes, 1)
        reset, update = (gates + hidden_gates).sigmoid().split([self.size, self.size], 1)
        candidate = (from_input + reset * from_hidden).tanh()
        return candidate + update * (memory - candidate)
