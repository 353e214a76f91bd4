"""The VLA's head: a flow from noise to an action chunk, given features and joint positions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

FEATURE_SCALE = 3.0
SHRINKAGE = 0.1
"""This much of the noise is independent from number to number, and the rest is correlated as the data is."""
_LEAST_SPREAD_RAD = 0.01


class FlowHead(nn.Module):
    """It predicts the flow's end, not its velocity. Time runs from 0, noise, to 1 in `steps` steps.

    A point of the flow is a chunk's offsets from the present joint positions, whitened. So unit noise is a
    smooth motion, and the first rows of a chunk depend only on the first numbers of a point.
    """

    joint_mean: Tensor
    joint_spread: Tensor
    offset_mean: Tensor
    colouring: Tensor
    """Lower triangular: from a point of the flow to offsets in radians, less their mean."""

    def __init__(
        self, features: int, joints: int, chunk: int, hidden_sizes: Sequence[int], steps: int
    ) -> None:
        super().__init__()
        self.chunk, self.joints, self.size, self.steps = chunk, joints, chunk * joints, steps
        self.register_buffer("joint_mean", torch.zeros(joints))
        self.register_buffer("joint_spread", torch.ones(joints))
        self.register_buffer("offset_mean", torch.zeros(self.size))
        self.register_buffer("colouring", torch.eye(self.size))
        self.seen = nn.Linear(features + joints, hidden_sizes[0])
        self.noisy = nn.Linear(self.size + steps, hidden_sizes[0])
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([*hidden_sizes, self.size]))

    @staticmethod
    def of(weights: Mapping[str, Tensor]) -> "FlowHead":
        """Build the head that has this `state_dict`."""
        joints, size = len(weights["joint_mean"]), len(weights["offset_mean"])
        layers = sum(name.startswith("layers.") for name in weights) // 2
        hidden_sizes = [weights[f"layers.{i}.weight"].shape[1] for i in range(layers)]
        features, steps = weights["seen.weight"].shape[1] - joints, weights["noisy.weight"].shape[1] - size
        with torch.random.fork_rng([]):
            head = FlowHead(features, joints, size // joints, hidden_sizes, steps)
        head.load_state_dict(weights)
        return head

    def fit(self, joint_pos: Tensor, chunks: Tensor) -> None:
        """Take the statistics of the training data, (N, J) and (N, chunk, J)."""
        offsets = (chunks - joint_pos[:, None]).flatten(1).double()
        spread = offsets.std(0, correction=0).clamp(min=_LEAST_SPREAD_RAD)
        standard = (offsets - offsets.mean(0)) / spread
        correlation = ((1 - SHRINKAGE) * standard.T @ standard / len(standard)).fill_diagonal_(1)
        self.colouring.copy_(spread[:, None] * torch.linalg.cholesky(correlation))
        self.offset_mean.copy_(offsets.mean(0))
        self.joint_mean.copy_(joint_pos.mean(0))
        self.joint_spread.copy_(joint_pos.std(0, correction=0).clamp(min=_LEAST_SPREAD_RAD))

    def inputs(self, features: Tensor, joint_pos: Tensor) -> Tensor:
        """All that the head knows of a view, as one vector."""
        return torch.cat([FEATURE_SCALE * features, (joint_pos - self.joint_mean) / self.joint_spread], 1)

    def end(self, inputs: Tensor, point: Tensor, step: Tensor) -> Tensor:
        """Predict the flow's end from its `point` before each row's `step`, (B,) whole numbers."""
        is_at = step[:, None] == torch.arange(self.steps, device=step.device)
        hidden = self.seen(inputs) + self.noisy(torch.cat([point, is_at.float()], 1))
        for layer in self.layers:
            hidden = layer(functional.silu(hidden))
        return hidden

    def forward(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """Integrate the flow from `noise` to its end."""
        point, zero = noise, torch.zeros_like(noise[:, 0]).long()
        for step in range(self.steps):
            point = point + (self.end(inputs, point, zero + step) - point) / (self.steps - step)
        return point

    def targets(self, point: Tensor, joint_pos: Tensor) -> Tensor:
        """The action chunk (B, chunk, J) that the flow's end stands for."""
        offsets = functional.linear(point, self.colouring, self.offset_mean)
        return joint_pos[:, None] + offsets.reshape(-1, self.chunk, self.joints)

    def point_of(self, chunks: Tensor, joint_pos: Tensor) -> Tensor:
        """The inverse of `targets`."""
        offsets = (chunks - joint_pos[:, None]).flatten(1) - self.offset_mean
        return torch.linalg.solve_triangular(self.colouring.T, offsets, upper=True, left=False)

    def matching_loss(self, inputs: Tensor, clean: Tensor, weights: Tensor, generator: Generator) -> Tensor:
        """The flow-matching loss towards the points `clean`, with (B, chunk) or (B, 1) weights on rows."""
        step = torch.randint(self.steps, (len(clean),), generator=generator).to(clean.device)
        noise = torch.randn(clean.shape, generator=generator).to(clean.device)
        missed = self.end(inputs, noise.lerp(clean, step[:, None] / self.steps), step) - clean
        # In each offset's own standard deviations: whitened, the jitter that nobody can predict would rule.
        errors = (missed @ functional.normalize(self.colouring).T).square()
        weights = weights.expand(-1, self.chunk)
        return (errors.unflatten(1, (self.chunk, -1)).mean(2) * weights).sum() / weights.sum().clamp(min=1e-6)
