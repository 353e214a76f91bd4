"""Running statistics that bring each input to zero mean and unit spread."""

import torch
from torch import Tensor, nn

from footwork.policies import ranks
from footwork.policies.symmetry import Tie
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
        if ranks.count() > 1:
            own, change = change, ranks.mean_(change.clone())
            variance = ranks.mean_(variance + (own - change).square())
        # A batch that overflows float32 would spoil the statistics for good.
        sound = variance.isfinite()
        change, variance = change.where(sound, 0), variance.where(sound, self.variance)

        added = len(rows) * ranks.count()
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
