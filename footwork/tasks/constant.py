"""Numbers that a term fixes before it knows where its tensors will be."""

from typing import Any

import torch
from torch import Tensor


class Constant:
    """A constant tensor of a term, which runs on the simulator's device and is exported on the CPU."""

    def __init__(self, values: Any, dtype: torch.dtype = torch.float32) -> None:
        self._values = torch.as_tensor(values, dtype=dtype).clone()
        self._copies: dict[torch.device, Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        """The values on the device of `other`, to which they are copied once."""
        device = other.device
        if device not in self._copies:
            self._copies[device] = self._values.to(device)
        return self._copies[device]
