"""Adam and SOAP, over one flat buffer of tied weights."""

import math
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from footwork.policies import distributed
from footwork.policies.algorithms.base import State
from footwork.policies.networks.symmetry import Tie, Tied


class Optimizer:
    """Makes the modules' weights views of `weights`, so the modules must be on their device already."""

    def __init__(
        self,
        *modules: nn.Module,
        max_norm: float = math.inf,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
    ) -> None:
        self.max_norm, self.betas, self.weight_decay = max_norm, betas, weight_decay
        arrays = [part for module in modules for part in module.modules() if isinstance(part, Tied)]
        self.parameters = [array.value for array in arrays]
        self.tie = Tie.join([array.tie for array in arrays])
        self.weights = flatten(self.parameters)
        self.momentum, self.power = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.count, self.skipped = self.weights.new_zeros(()), self.weights.new_zeros(())

    def gradient(self, loss: Tensor) -> Tensor:
        """The flat gradient that the batch and its mirror image would give together."""
        parts = torch.autograd.grad(loss, self.parameters)
        return self.tie.average_(distributed.mean_(torch.cat([part.flatten() for part in parts])))

    def step(self, loss: Tensor, rate: float) -> None:
        """Descend once. A gradient that is not finite changes nothing but `skipped`."""
        gradient = self.gradient(loss)
        norm = gradient.norm()
        broken = (~norm.isfinite()).float()
        self.skipped += broken
        self._descend(gradient, (norm / self.max_norm).clamp(min=1), broken, rate)
        # The kernel's vector body and scalar tail may round partners differently.
        self.tie.average_(self.weights)

    def _descend(self, gradient: Tensor, excess: Tensor, broken: Tensor, rate: float) -> None:
        # The fused kernel clips and skips by itself, so a GPU never waits for Python to decide.
        self._adam(self.weights, gradient, rate, grad_scale=excess, found_inf=broken)

    def _adam(self, values: Tensor, gradient: Tensor, rate: float, **guards: Any) -> None:
        adamw(
            [values],
            [gradient],
            [self.momentum],
            [self.power],
            [],
            [self.count],
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
            **guards,
        )

    def tensors(self) -> State:
        return {"momentum": self.momentum, "power": self.power, "count": self.count, "skipped": self.skipped}


class Soap(Optimizer):
    """Adam along each weight matrix's principal axes. Vectors are treated as Adam treats them."""

    @cached_property
    def axes(self) -> list["Axes"]:
        ends = accumulate(weight.numel() for weight in self.parameters)
        return [
            Axes(slice(end - weight.numel(), end), weight.detach())
            for weight, end in zip(self.parameters, ends)
            if weight.dim() == 2
        ]

    def _descend(self, gradient: Tensor, excess: Tensor, broken: Tensor, rate: float) -> None:
        if broken:
            return
        gradient /= excess
        steps = int(self.count)
        for axes in self.axes:
            axes.watch(gradient)
            if steps < TURN_EVERY or steps % TURN_EVERY == 0:
                axes.turn(self.momentum, self.power)
            axes.enter_(gradient)
        change = torch.zeros_like(gradient)
        self._adam(change, gradient, rate)
        for axes in self.axes:
            axes.leave_(change)
        # Ranks on different kinds of processor would round their axes differently, and drift apart.
        self.weights.mul_(1 - rate * self.weight_decay).add_(distributed.mean_(change))

    def tensors(self) -> State:
        return super().tensors() | {"axes": {str(i): axes.tensors() for i, axes in enumerate(self.axes)}}


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters into one buffer and return it."""
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat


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
