"""footwork's optimizers for the weights of ordinary torch modules, and their schedule."""

import math
from collections.abc import Iterable
from typing import Any

from torch import nn

from footwork.policies.algorithms.base import State
from footwork.policies.algorithms.optimizer import Optimizer, Soap
from footwork.policies.networks.symmetry import Tied, unchanged


class Descent:
    """SOAP, or another `Optimizer`, on the gradients that `backward` left. A kernel counts as a matrix."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], kind: type[Optimizer] = Soap, **options: Any
    ) -> None:
        self._parameters = [x for x in parameters if x.requires_grad]
        values = [(x.flatten(1) if x.dim() > 1 else x).detach().cpu() for x in self._parameters]
        arrays = nn.ModuleList(Tied(x, *map(unchanged, x.shape)) for x in values)
        self._optimizer = kind(
            arrays.to(self._parameters[0].device), max_norm=1.0, betas=(0.9, 0.99), **options
        )
        for own, flat in zip(self._parameters, self._optimizer.parameters):
            own.data = flat.data.view(own.shape)

    def step(self, rate: float) -> None:
        """Take one step, and clear the gradients."""
        pairs = zip(self._parameters, self._optimizer.parameters)
        self._optimizer.step(
            [{x: own.grad.reshape(x.shape) for own, x in pairs if own.grad is not None}], rate
        )
        for own in self._parameters:
            own.grad = None

    def tensors(self) -> State:
        """Return the live state, for a checkpoint."""
        return self._optimizer.tensors()


def cosine(done: float, total: float, warmup: float) -> float:
    """A factor on the learning rate, which rises over `warmup` and then falls to zero at `total`."""
    return min((done + 1) / warmup, 1) * (1 + math.cos(math.pi * min(done / total, 1))) / 2
