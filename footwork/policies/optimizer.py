"""Adam over one flat buffer of tied weights."""

import math

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from footwork.policies import ranks
from footwork.policies.state import State
from footwork.policies.symmetry import Tie, Tied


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
        return self.tie.average_(ranks.mean_(torch.cat([part.flatten() for part in parts])))

    def step(self, loss: Tensor, rate: float) -> None:
        """Descend once. A gradient that is not finite changes nothing but `skipped`."""
        gradient = self.gradient(loss)
        norm = gradient.norm()
        broken = (~norm.isfinite()).float()
        self.skipped += broken
        # The fused kernel clips and skips by itself, so a GPU never waits for Python to decide.
        adamw(
            [self.weights],
            [gradient],
            [self.momentum],
            [self.power],
            [],
            [self.count],
            fused=True,
            grad_scale=(norm / self.max_norm).clamp(min=1),
            found_inf=broken,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        # The kernel's vector body and scalar tail may round partners differently.
        self.tie.average_(self.weights)

    def tensors(self) -> State:
        return {"momentum": self.momentum, "power": self.power, "count": self.count, "skipped": self.skipped}


def flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters into one buffer and return it."""
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat
