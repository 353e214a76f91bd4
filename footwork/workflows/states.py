"""Checkpoints hold NumPy arrays; learners and environments hold tensors."""

from typing import Any

import numpy as np
import torch


def as_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: as_arrays(value) for key, value in state.items()}
    return state.numpy(force=True) if isinstance(state, torch.Tensor) else state


def as_tensors(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: as_tensors(value) for key, value in state.items()}
    return torch.from_numpy(state) if isinstance(state, np.ndarray) else state
