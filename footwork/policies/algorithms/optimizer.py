"""Adam and SOAP, over one flat buffer of tied weights."""

import math
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from footwork.policies import distributed
from footwork.policies.algorithms.base import State
from footwork.policies.algorithms.workers import Workers
from footwork.policies.networks.backward import Gradients, autograd
from footwork.policies.networks.symmetry import Tie, Tied

SHAMPOO_BETA = 0.97
"""The decay per step of SOAP's gradient covariances."""
PRECONDITION_FREQUENCY = 16
"""Steps between updates of SOAP's eigenbases. An update costs several times as much as a step."""


class Optimizer:
    """AdamW with gradient clipping, which keeps tied weights equal.

    The modules' weights become views of `weights`, so the modules must be on their device already.
    """

    def __init__(
        self,
        *modules: nn.Module,
        max_norm: float = math.inf,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        workers: Workers | None = None,
    ) -> None:
        self.max_norm, self.betas, self.weight_decay = max_norm, betas, weight_decay
        arrays = [part for module in modules for part in module.modules() if isinstance(part, Tied)]
        self.parameters = [array.value for array in arrays]
        self.tie = Tie.join([array.tie for array in arrays])
        self.weights = flatten(self.parameters)
        self.exp_avg, self.exp_avg_sq = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.count, self.skipped = self.weights.new_zeros(()), self.weights.new_zeros(())
        self.workers = workers or Workers(self.weights.device)
        self._gradient = torch.zeros_like(self.weights)
        parts = self._gradient.split([weight.numel() for weight in self.parameters])
        self._parts: Gradients = {
            weight: part.view_as(weight) for weight, part in zip(self.parameters, parts)
        }

    def gradient(self, loss: Tensor | Iterable[Gradients]) -> Tensor:
        """Compute the flat gradient, averaged over the ranks and with that of the mirrored batch.

        `loss` is a scalar for autograd, or the gradients of its terms. The next call overwrites the result.
        """
        self._gradient.zero_()
        for term in [autograd(loss, self.parameters)] if isinstance(loss, Tensor) else loss:
            torch._foreach_add_([self._parts[weight] for weight in term], list(term.values()))
        return self.tie.average_(distributed.mean_(self._gradient))

    def step(self, loss: Tensor | Iterable[Gradients], rate: float) -> None:
        """Take one gradient step. A gradient that is not finite changes nothing but `skipped`."""
        gradient = self.gradient(loss)
        norm = torch.linalg.vector_norm(gradient)
        found_inf = (norm * 0).isnan().float()
        self.skipped += found_inf
        self._descend(gradient, (norm / self.max_norm).clamp(min=1), found_inf, rate)
        # The kernel's vector body and scalar tail may round tied weights differently.
        self.tie.average_(self.weights)

    def _descend(self, gradient: Tensor, grad_scale: Tensor, found_inf: Tensor, rate: float) -> None:
        # The fused kernel clips and skips by itself, so a GPU never waits for Python to decide.
        self._adam(self.weights, gradient, rate, grad_scale=grad_scale, found_inf=found_inf)
        self.count -= found_inf

    def _adam(self, values: Tensor, gradient: Tensor, rate: float, **guards: Any) -> None:
        # torch.optim's wrapper of this kernel costs more than it does, and a second to import the compiler.
        self.count += 1
        torch._fused_adamw_(
            [values],
            [gradient],
            [self.exp_avg],
            [self.exp_avg_sq],
            [],
            [self.count],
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
        """Return the live state, under the keys that checkpoints use."""
        return {
            "momentum": self.exp_avg,
            "power": self.exp_avg_sq,
            "count": self.count,
            "skipped": self.skipped,
        }


class Preconditioner:
    """SOAP's gradient covariances and their eigenbases, for the weight matrix at `span` of a flat vector."""

    def __init__(self, span: slice, weight: Tensor) -> None:
        self.span, self.shape = span, weight.shape
        self.covariances = [weight.new_zeros(size, size) for size in self.shape]
        self.bases = [torch.eye(size, device=weight.device) for size in self.shape]

    def part(self, flat: Tensor) -> Tensor:
        """View this matrix's part of a flat vector."""
        return flat.as_strided(self.shape, (self.shape[1], 1), flat.storage_offset() + self.span.start)

    def update_preconditioner(self, gradient: Tensor) -> None:
        """Add a gradient to the moving averages of the row and column covariances."""
        matrix, (rows, columns) = self.part(gradient), self.covariances
        rows.addmm_(matrix, matrix.T, beta=SHAMPOO_BETA, alpha=1 - SHAMPOO_BETA)
        columns.addmm_(matrix.T, matrix, beta=SHAMPOO_BETA, alpha=1 - SHAMPOO_BETA)

    def project(self, flat: Tensor) -> None:
        """Rotate this matrix's part of a flat vector into the eigenbasis, in place."""
        matrix, (left, right) = self.part(flat), self.bases
        torch.mm(left.T @ matrix, right, out=matrix)

    def project_back(self, flat: Tensor) -> None:
        """Undo `project`, in place."""
        matrix, (left, right) = self.part(flat), self.bases
        torch.mm(left @ matrix, right.T, out=matrix)

    def update_basis(self, exp_avg: Tensor, exp_avg_sq: Tensor) -> None:
        """Update the eigenbases by one power iteration, and rotate Adam's moments with them."""
        rotations = []
        for covariance, basis in zip(self.covariances, self.bases):
            stretched = covariance @ basis
            largest_first = (basis * stretched).sum(0).argsort(descending=True, stable=True)
            rotated = torch.linalg.qr(stretched[:, largest_first]).Q
            rotations.append(basis.T @ rotated)
            basis.copy_(rotated)
        left, right = rotations
        torch.mm(left.T @ self.part(exp_avg), right, out=self.part(exp_avg))
        torch.mm(left.square().T @ self.part(exp_avg_sq), right.square(), out=self.part(exp_avg_sq))

    def tensors(self) -> State:
        """Return the live state, under the keys that checkpoints use."""
        names = ("row_covariance", "column_covariance", "row_basis", "column_basis")
        return dict(zip(names, (*self.covariances, *self.bases)))


class Soap(Optimizer):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

    Adam scales each weight by itself, but a layer's gradients are correlated. In the eigenbasis they are
    nearly independent, so Adam steps further for the same change in the output. Biases get plain Adam.
    """

    @cached_property
    def preconditioners(self) -> list[Preconditioner]:
        """The preconditioner of each weight matrix."""
        ends = accumulate(weight.numel() for weight in self.parameters)
        return [
            Preconditioner(slice(end - weight.numel(), end), weight.detach())
            for weight, end in zip(self.parameters, ends)
            if weight.dim() == 2
        ]

    def _descend(self, gradient: Tensor, grad_scale: Tensor, found_inf: Tensor, rate: float) -> None:
        if found_inf:
            return
        gradient /= grad_scale
        steps, layers = int(self.count), self.preconditioners
        new_basis = steps < PRECONDITION_FREQUENCY or steps % PRECONDITION_FREQUENCY == 0

        def project(layer: Preconditioner) -> None:
            layer.update_preconditioner(gradient)
            if new_basis:
                layer.update_basis(self.exp_avg, self.exp_avg_sq)
            layer.project(gradient)

        self.workers.run("new basis" if new_basis else "project", [partial(project, x) for x in layers])
        change = torch.zeros_like(gradient)
        self._adam(change, gradient, rate)
        self.workers.run("project back", [partial(x.project_back, change) for x in layers])
        # Ranks on different kinds of processor would round their eigenbases differently, and drift apart.
        self.weights.mul_(1 - rate * self.weight_decay).add_(distributed.mean_(change))

    def tensors(self) -> State:
        return super().tensors() | {"axes": {str(i): x.tensors() for i, x in enumerate(self.preconditioners)}}


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters into one buffer and return it."""
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat
