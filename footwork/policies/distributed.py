"""The processes that share one run. With only one, each of these changes nothing."""

import torch
from torch import Tensor, distributed


def count() -> int:
    return distributed.get_world_size() if _joined() else 1


def index() -> int:
    return distributed.get_rank() if _joined() else 0


def mean_(values: Tensor) -> Tensor:
    """In place. Every rank ends with the same bits."""
    if _joined():
        distributed.all_reduce(values)
        values /= count()
    return values


def max_(values: Tensor) -> Tensor:
    if _joined():
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values


def any_of(flag: bool) -> bool:
    """It also waits for every rank to get here."""
    return bool(max_(torch.tensor(float(flag))))


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
