"""The distributional critics of SAC and TD3."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Generator, Tensor, nn

from footwork.policies.networks.backward import Gradients, Pass
from footwork.policies.networks.layers import MLP
from footwork.policies.networks.symmetry import Layout, unchanged
from footwork.tasks.interface import Mirror

VALUE_RANGE = 5.0
# Useful actions span about a third of their range, while observations are normalized.
ACTION_GAIN = 3.0


class Critics(nn.Module):
    """Two Q networks, each a categorical distribution (C51) over returns within ±VALUE_RANGE."""

    atoms: Tensor

    def __init__(
        self, layout: Layout, hidden_sizes: Sequence[int], activation: str, atoms: int, generator: Generator
    ) -> None:
        super().__init__()
        inputs = Mirror.join([layout.critic, layout.action])
        sizes = (inputs, unchanged(atoms), layout, hidden_sizes)
        self.twins = nn.ModuleList(
            MLP(*sizes, activation, generator, head_gain=0.1, layer_norm=True, float32_head=False)
            for _ in range(2)
        )
        self.register_buffer("atoms", torch.linspace(-VALUE_RANGE, VALUE_RANGE, atoms), persistent=False)

    def forward(self, normalized: Tensor, action: Tensor) -> Tensor:
        """Return both critics' logits, (2, B, atoms)."""
        inputs = _inputs(normalized, action)
        return torch.stack([twin(inputs) for twin in self.twins])

    def _passes(self, normalized: Tensor, action: Tensor) -> tuple[list[Pass], Tensor]:
        inputs = _inputs(normalized, action)
        passes = [Pass(cast(MLP, twin), inputs) for twin in self.twins]
        return passes, torch.stack([x.output for x in passes])

    @torch.no_grad()
    def cross_entropy(
        self, normalized: Tensor, action: Tensor, target: Tensor, scale: float
    ) -> tuple[Gradients, Tensor]:
        """Return the gradients and the value of both critics' summed cross-entropy, times `scale`."""
        (first, second), logits = self._passes(normalized, action)
        log_probs = logits.log_softmax(2)
        loss = (target * log_probs).sum() * -scale
        grad = log_probs.exp_().sub_(target).mul_(scale)
        return first.gradients(grad[0]) | second.gradients(grad[1]), loss

    @torch.no_grad()
    def action_gradient(self, normalized: Tensor, action: Tensor, lower: bool) -> Tensor:
        """Return the gradient for each action of its Q value, which is the mean of `distribution`."""
        (first, second), logits = self._passes(normalized, action)
        probs = logits.softmax(2)
        values = (probs @ self.atoms)[..., None]
        grad, columns = probs.mul_(self.atoms - values), slice(normalized.shape[1], None)
        one, other = first.input_gradient(grad[0], columns), second.input_gradient(grad[1], columns)
        return ACTION_GAIN * (torch.where(values[0] < values[1], one, other) if lower else (one + other) / 2)

    def distribution(self, normalized: Tensor, action: Tensor, lower: bool) -> Tensor:
        """Return probabilities (B, atoms): the critics' mean or, if `lower`, by clipped double Q."""
        first, second = self(normalized, action).softmax(2)
        if lower:
            return torch.where(((first - second).detach() @ self.atoms < 0)[:, None], first, second)
        return (first + second) / 2

    def project(self, probabilities: Tensor, shift: Tensor, discount: Tensor) -> Tensor:
        """Project the distribution of shift + discount * return onto the atoms."""
        top = len(self.atoms) - 1
        moved = torch.addcmul(shift[:, None] + VALUE_RANGE, discount[:, None], self.atoms)
        place = moved.mul_(top / (2 * VALUE_RANGE)).clamp_(0, top)
        # Clamped as integers, so that a NaN spoils the loss, and the step is skipped, but not the index.
        below = place.long().clamp_(0, top - 1)
        upper = place.sub_(below).mul_(probabilities)
        projected = torch.zeros_like(probabilities).scatter_add_(1, below, probabilities - upper)
        projected[:, 1:].scatter_add_(1, below, upper)
        return projected


def _inputs(normalized: Tensor, action: Tensor) -> Tensor:
    return torch.cat([normalized, (ACTION_GAIN * action).to(normalized.dtype)], 1)
