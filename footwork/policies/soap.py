"""The axes in which SOAP runs Adam (Vyas et al., 2024).

Adam scales each weight by itself, but the gradients of a layer's weights move together, since its inputs do
and its outputs do. Along the principal axes of those two sides they are nearly independent, so Adam steps
much further there for the same change in what the network computes.
"""

import torch
from torch import Tensor

from footwork.policies.state import State

MEMORY = 0.97
"""Per step, of the covariances."""
TURN_EVERY = 16
"""Steps. Turning the axes costs several times as much as using them."""


class Axes:
    """Of one weight matrix, which lies at `span` in an optimizer's flat vectors."""

    def __init__(self, span: slice, weight: Tensor) -> None:
        self.span, self.shape = span, weight.shape
        self.covariances = [weight.new_zeros(size, size) for size in self.shape]
        self.bases = [torch.eye(size, device=weight.device) for size in self.shape]

    def part(self, flat: Tensor) -> Tensor:
        return flat[self.span].view(self.shape)

    def watch(self, gradient: Tensor) -> None:
        matrix, (rows, columns) = self.part(gradient), self.covariances
        rows.addmm_(matrix, matrix.T, beta=MEMORY, alpha=1 - MEMORY)
        columns.addmm_(matrix.T, matrix, beta=MEMORY, alpha=1 - MEMORY)

    def enter_(self, flat: Tensor) -> None:
        matrix, (left, right) = self.part(flat), self.bases
        torch.mm(left.T @ matrix, right, out=matrix)

    def leave_(self, flat: Tensor) -> None:
        matrix, (left, right) = self.part(flat), self.bases
        torch.mm(left @ matrix, right.T, out=matrix)

    def turn(self, momentum: Tensor, power: Tensor) -> None:
        """Follow the covariances by one power iteration, and take Adam's averages along."""
        overlaps = []
        for covariance, basis in zip(self.covariances, self.bases):
            stretched = covariance @ basis
            largest_first = (basis * stretched).sum(0).argsort(descending=True, stable=True)
            turned = torch.linalg.qr(stretched[:, largest_first]).Q
            overlaps.append(basis.T @ turned)
            basis.copy_(turned)
        left, right = overlaps
        torch.mm(left.T @ self.part(momentum), right, out=self.part(momentum))
        torch.mm(left.square().T @ self.part(power), right.square(), out=self.part(power))

    def tensors(self) -> State:
        names = ("row_covariance", "column_covariance", "row_basis", "column_basis")
        return dict(zip(names, (*self.covariances, *self.bases)))
