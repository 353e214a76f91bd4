"""Adam and SOAP, over one flat buffer of tied weights."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from footwork.policies import distributed
from footwork.policies.algorithms.base import State
from footwork.policies.algorithms.workers import Workers
from footwork.policies.networks.backward import Gradients, autograd
from footwork.policies.networks.symmetry import Blocks, Tie, Tied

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
        self._arrays = arrays = [
            part for module in modules for part in module.modules() if isinstance(part, Tied)
        ]
        tied = {array.value for array in arrays}
        arrays += [Tied.around(x) for module in modules for x in module.parameters() if x not in tied]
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
        return self.tie.average_(self._sum(loss))

    def _sum(self, loss: Tensor | Iterable[Gradients]) -> Tensor:
        self._gradient.zero_()
        for term in [autograd(loss, self.parameters)] if isinstance(loss, Tensor) else loss:
            torch._foreach_add_([self._parts[weight] for weight in term], list(term.values()))
        return distributed.mean_(self._gradient)

    def step(self, loss: Tensor | Iterable[Gradients], rate: float) -> None:
        """Take one gradient step. A gradient that is not finite changes nothing but `skipped`."""
        gradient = self.gradient(loss)
        norm = torch.linalg.vector_norm(gradient)
        found_inf = (norm * 0).isnan().float()
        self.skipped += found_inf
        # The fused kernel clips and skips by itself, so a GPU never waits for Python to decide.
        grad_scale = (norm / self.max_norm).clamp(min=1)
        self._adam(self.weights, gradient, rate, grad_scale=grad_scale, found_inf=found_inf)
        self.count -= found_inf
        # The kernel's vector body and scalar tail may round tied weights differently.
        self.tie.average_(self.weights)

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
    """SOAP's gradient covariances and their eigenbases, for the weight matrix at `span` of a flat vector.

    It may also be a stack of matrices, each of which gets its own.
    """

    def __init__(self, span: slice, weight: Tensor) -> None:
        self.span, self.shape = span, weight.shape
        self.covariances = [weight.new_zeros(*self.shape[:-2], size, size) for size in self.shape[-2:]]
        self.bases = [x.new_ones(x.shape[:-1]).diag_embed() for x in self.covariances]
        self._strides, stacked = weight.contiguous().stride(), weight.dim() == 3
        # matmul would choose between these too, but takes as long as they do on a small block.
        self._mm = torch.bmm if stacked else torch.mm
        self._addmm: Callable[..., Tensor] = Tensor.baddbmm_ if stacked else Tensor.addmm_

    def part(self, flat: Tensor) -> Tensor:
        """View this matrix's part of a flat vector."""
        return flat.as_strided(self.shape, self._strides, flat.storage_offset() + self.span.start)

    def update_preconditioner(self, gradient: Tensor) -> None:
        """Add a gradient to the moving averages of the row and column covariances."""
        matrix, (rows, columns) = self.part(gradient), self.covariances
        self._addmm(rows, matrix, matrix.mT, beta=SHAMPOO_BETA, alpha=1 - SHAMPOO_BETA)
        self._addmm(columns, matrix.mT, matrix, beta=SHAMPOO_BETA, alpha=1 - SHAMPOO_BETA)

    def project(self, flat: Tensor) -> None:
        """Rotate this matrix's part of a flat vector into the eigenbasis, in place."""
        self._multiply(self.bases[0].mT, flat, self.bases[1])

    def project_back(self, flat: Tensor) -> None:
        """Undo `project`, in place."""
        self._multiply(self.bases[0], flat, self.bases[1].mT)

    def _multiply(self, left: Tensor, flat: Tensor, right: Tensor) -> None:
        matrix = self.part(flat)
        self._mm(self._mm(left, matrix), right, out=matrix)

    def update_basis(self, exp_avg: Tensor, exp_avg_sq: Tensor) -> None:
        """Update the eigenbases by one power iteration, and rotate Adam's moments with them."""
        rotations = []
        for covariance, basis in zip(self.covariances, self.bases):
            stretched = covariance @ basis
            largest_first = (basis * stretched).sum(-2, keepdim=True).argsort(descending=True, stable=True)
            rotated = torch.linalg.qr(stretched.gather(-1, largest_first.expand_as(stretched))).Q
            rotations.append(basis.mT @ rotated)
            basis.copy_(rotated)
        left, right = rotations
        self._multiply(left.mT, exp_avg, right)
        self._multiply(left.square().mT, exp_avg_sq, right.square())

    def tensors(self) -> State:
        """Return the live state, under the keys that checkpoints use."""
        names = ("row_covariance", "column_covariance", "row_basis", "column_basis")
        return dict(zip(names, (*self.covariances, *self.bases)))


class Soap(Optimizer):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

    Adam scales each weight by itself, but a layer's gradients are correlated. In the eigenbasis they are
    nearly independent, so Adam steps further for the same change in the output. Biases get plain Adam.
    A tied matrix is taken as its two `Blocks`, for a quarter of the arithmetic.
    """

    def __init__(
        self,
        *modules: nn.Module,
        max_norm: float = math.inf,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        workers: Workers | None = None,
    ) -> None:
        super().__init__(*modules, max_norm=max_norm, betas=betas, weight_decay=weight_decay, workers=workers)
        self._lay_out(split=True)

    def _lay_out(self, split: bool) -> None:
        self._blocks = blocks = Blocks(self._arrays, split)
        self.exp_avg, self.exp_avg_sq = (self.weights.new_zeros(blocks.size) for _ in range(2))
        ends = accumulate(shape.numel() for shape in blocks.shapes)
        self.preconditioners = [
            Preconditioner(slice(end - shape.numel(), end), self.weights.new_empty(shape))
            for shape, end in zip(blocks.shapes, ends)
            if len(shape) > 1
        ]
        """The preconditioner of each weight matrix."""

    def lay_out_as(self, saved: State) -> None:
        """Get ready to load this state. Older checkpoints have whole matrices, and go on with them."""
        bases = [layer.get("row_basis") for layer in saved.get("axes", {}).values()]
        self._lay_out(split=any(isinstance(basis, Tensor) and basis.dim() == 3 for basis in bases))

    def step(self, loss: Tensor | Iterable[Gradients], rate: float) -> None:
        gradient = self._blocks.pack(self._sum(loss))
        norm = float(torch.linalg.vector_norm(gradient))
        if not math.isfinite(norm):
            self.skipped += 1
            return
        gradient /= max(1.0, norm / self.max_norm)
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
        if self.weight_decay:
            self.weights *= 1 - rate * self.weight_decay
        # Ranks on different kinds of processor would round their eigenbases differently, and drift apart.
        self.weights += self._blocks.unpack(distributed.mean_(change))

    def tensors(self) -> State:
        return super().tensors() | {"axes": {str(i): x.tensors() for i, x in enumerate(self.preconditioners)}}


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters into one buffer and return it."""
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat
