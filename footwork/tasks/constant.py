"""Numbers that a term fixes before it knows where its tensors will be."""

from typing import Any

import torch
from torch import Tensor


class Constant:
    """A task is made once, and then run on the simulator's device and traced for export on the CPU."""

    def __init__(self, values: Any, dtype: torch.dtype = torch.float32) -> None:
        self._values = torch.as_tensor(values, dtype=dtype).clone()
        self._copies: dict[torch.device, Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        """On the device of `other`. It is copied there once."""
        device = other.device
        if device not in self._copies:
            self._copies[device] = self._values.to(device)
        return self._copies[device]
