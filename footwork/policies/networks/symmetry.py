"""Left-right symmetry as ties between weights.

If hidden units swap in pairs under the mirror and the weights are tied to match, a mirrored input gives
the mirrored output. The gradient on a mirrored batch is then the mirrored gradient, so averaging the two
equals training on both batches, at no cost per sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from footwork.tasks.interface import Mirror, Spaces


def unchanged(size: int) -> Mirror:
    """Return the identity mirror of a vector."""
    return Mirror.signs(*[1.0] * size)


@dataclass(frozen=True)
class Layout:
    """The sizes and mirrors of the networks' inputs and outputs. Without symmetry, each is the identity."""

    actor: Mirror
    critic: Mirror
    action: Mirror
    symmetric: bool

    @staticmethod
    def of(spaces: Spaces, symmetry: bool) -> "Layout":
        """Build the layout of an environment's spaces."""
        if symmetry and (mirrors := spaces.symmetry):
            return Layout(mirrors.actor, mirrors.critic, mirrors.action, True)
        return Layout(unchanged(spaces.actor), unchanged(spaces.critic), unchanged(spaces.action), False)

    def hidden(self, width: int) -> Mirror:
        """Return a hidden layer's mirror: neighbours swap, with no sign flip, so any activation commutes."""
        if not self.symmetric:
            return unchanged(width)
        return Mirror(tuple(min(i ^ 1, width - 1) for i in range(width)), (1.0,) * width)

    @property
    def action_std(self) -> Mirror:
        """The mirror of the actions' standard deviations."""
        return Mirror(self.action.source, (1.0,) * len(self.action.source))


class Tie(nn.Module):
    """A mirror as tensors, for vectors as long as all of a network's weights."""

    source: Tensor
    sign: Tensor

    def __init__(self, source: Tensor, sign: Tensor) -> None:
        super().__init__()
        self.register_buffer("source", source, persistent=False)
        self.register_buffer("sign", sign, persistent=False)
        self.binds = bool(
            (source != torch.arange(len(source), device=source.device)).any() | (sign < 0).any()
        )

    @staticmethod
    def of(*axes: Mirror) -> "Tie":
        """Build the tie of a flattened array that has one mirror for each axis."""
        source, sign = torch.zeros(1, dtype=torch.long), torch.ones(1)
        for axis in axes:
            source = (source[:, None] * len(axis.source) + torch.tensor(axis.source)).flatten()
            sign = (sign[:, None] * torch.tensor(axis.sign)).flatten()
        return Tie(source, sign)

    @staticmethod
    def join(parts: Sequence["Tie"]) -> "Tie":
        """Concatenate the ties of vectors that are laid end to end."""
        sources, start = [], 0
        for part in parts:
            sources.append(part.source + start)
            start += len(part.source)
        return Tie(torch.cat(sources), torch.cat([part.sign for part in parts]))

    def forward(self, vector: Tensor) -> Tensor:
        return vector.index_select(0, self.source).mul_(self.sign)

    def average_(self, vector: Tensor) -> Tensor:
        """Average a vector with its mirror image, in place. Tied elements come out equal to the bit."""
        return (
            vector.addcmul_(vector.index_select(0, self.source), self.sign).mul_(0.5)
            if self.binds
            else vector
        )


class Tied(nn.Module):
    """An array of weights that equals its own mirror image."""

    def __init__(self, initial: Tensor, *axes: Mirror) -> None:
        super().__init__()
        self.axes, self.tie = axes, Tie.of(*axes)
        # One of each pair is copied to the other: averaging would halve the initial variance.
        flat = initial.flatten()
        flat = torch.where(torch.arange(len(flat)) <= self.tie.source, flat, self.tie(flat))
        self.value = nn.Parameter(self.tie.average_(flat).view_as(initial))

    @staticmethod
    def around(parameter: nn.Parameter) -> "Tied":
        """Hold a parameter of one of torch's own layers, with no ties."""
        array = Tied(parameter.detach().cpu(), *map(unchanged, parameter.shape)).to(parameter.device)
        array.value = parameter
        return array


class Blocks:
    """An orthogonal change of basis in which each tied matrix is two blocks of a quarter of its size.

    A vector is the sum of an even part, which the mirror keeps, and an odd part, which it negates. A tied
    matrix maps even to even and odd to odd. The smaller of its two blocks is padded with zeros.
    """

    def __init__(self, arrays: Sequence[Tied], split: bool = True) -> None:
        """Vectors stay as they are, and so do matrices without a tie, or all of them without `split`."""
        self.shapes: list[torch.Size] = []
        """Each array's shape in the new basis, where they are laid end to end too."""
        places, factors, self.size = [], [], 0
        for array in arrays:
            shape, tie = array.value.shape, array.tie
            if split and tie.binds and len(shape) == 2:
                (row, row_factor), (column, column_factor) = map(_even_and_odd, array.axes)
                shape = torch.Size((2, int(row.max()) + 1, int(column.max()) + 1))
                row = row + torch.tensor([[0], [shape[1]]])
                place = (row[:, :, None] * shape[2] + column[:, None]).flatten(1)
                factor = (row_factor[:, :, None] * column_factor[:, None]).flatten(1)
            else:
                if len(shape) == 4:  # a convolution's kernel is a matrix from patches to channels
                    shape = torch.Size((shape[0], shape.numel() // shape[0]))
                place = torch.stack([torch.arange(shape.numel()), tie.source.cpu()])
                factor = torch.stack([torch.ones(shape.numel()), tie.sign.cpu()]) / 2
            self.shapes.append(shape)
            places.append(place + self.size)
            factors.append(factor)
            self.size += shape.numel()
        # Each weight is a weighted sum of two numbers in the new basis.
        self._places, self._factors = (torch.cat(x, 1).to(arrays[0].value.device) for x in (places, factors))

    def pack(self, flat: Tensor) -> Tensor:
        """Express the arrays' flat vector, averaged with its mirror image, in the new basis."""
        terms = (self._factors * flat).view(-1)
        return flat.new_zeros(self.size).scatter_add_(0, self._places.view(-1), terms)

    def unpack(self, packed: Tensor) -> Tensor:
        """Undo `pack`. Tied elements come out equal to the bit."""
        first, second = packed.index_select(0, self._places.view(-1)).view(2, -1).mul_(self._factors)
        return first.add_(second)


def _even_and_odd(mirror: Mirror) -> tuple[Tensor, Tensor]:
    """Each element's place in a vector's even and odd part, (2, size), and its factor there."""
    source, own = torch.tensor(mirror.source), torch.arange(len(mirror.source))
    sign = torch.tensor([[1.0], [-1.0]]) * torch.tensor(mirror.sign)
    factor = torch.where(own == source, sign.clamp(min=0), 0.5**0.5 * torch.where(own < source, 1, sign))
    place = ((own <= source) & (factor != 0)).cumsum(1).sub_(1).clamp_(min=0)
    return place[:, torch.minimum(own, source)], factor
