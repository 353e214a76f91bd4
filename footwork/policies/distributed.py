"""The processes that share one run. With only one, each of these changes nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor, distributed

from footwork.errors import UserError

TIMEOUT = timedelta(minutes=10)
"""How long to wait for the slowest rank, which may be compiling its physics."""


def count() -> int:
    """The number of ranks in the run."""
    return distributed.get_world_size() if _joined() else 1


def index() -> int:
    """This process's rank."""
    return distributed.get_rank() if _joined() else 0


def is_first() -> bool:
    """Whether this is the first rank, also after torchrun's process group has ended."""
    return not index() and os.environ.get("RANK", "0") == "0"


def mean_(values: Tensor) -> Tensor:
    """In place. Every rank ends with the same bits."""
    if _joined():
        distributed.all_reduce(values)
        values /= count()
    return values


def max_(values: Tensor) -> Tensor:
    """Replace values with their maximum over the ranks."""
    if _joined():
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values


def any_of(flag: bool) -> bool:
    """It also waits for every rank to get here."""
    return bool(max_(torch.tensor(float(flag))))


def local_count() -> int:
    """Return the number of ranks on this machine, which share its cores."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def own_device(name: str) -> str:
    """Return this rank's device: under torchrun, `cuda` means the GPU of its local rank."""
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" and _launched() else name


def find_device(name: str) -> torch.device:
    """Return the torch device of this name, if the machine has it."""
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"unknown device {name!r}; choose from: cpu, cuda, cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise UserError(f"there is no {name}, as torch finds {found} CUDA devices here; use --device cpu")
    return device


def own_seed(seed: int) -> int:
    """Return this rank's seed. The first rank keeps the run's."""
    return int(np.random.SeedSequence(seed, spawn_key=(index(),)).generate_state(1)[0]) if index() else seed


def own_share(envs: int) -> int:
    """Return how many of the run's environments this rank simulates."""
    if envs % count():
        raise UserError(f"{count()} ranks cannot share {envs} environments; give --envs a multiple")
    return envs // count()


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join torchrun's process group, unless the caller has, and make `device` the current CUDA device.

    NCCL and the GPU simulators both take the current device.
    """
    on_gpu, joining = device.type == "cuda", _launched() and not _joined()
    with torch.cuda.device(device) if on_gpu else nullcontext():
        if joining:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=TIMEOUT)
        try:
            yield
        finally:
            if joining:
                distributed.destroy_process_group()


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
