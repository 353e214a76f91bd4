"""Joining the other processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import torch
from torch import distributed

from footwork.errors import UserError
from footwork.policies import ranks

PATIENCE = timedelta(minutes=10)
"""For the slowest rank, which may be compiling its physics."""


def neighbours() -> int:
    """The ranks on this machine, which share its cores."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def own_device(name: str) -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" and _launched() else name


def own_seed(seed: int) -> int:
    """The first rank keeps the run's."""
    if not ranks.index():
        return seed
    return int(np.random.SeedSequence(seed, spawn_key=(ranks.index(),)).generate_state(1)[0])


def own_share(envs: int) -> int:
    if envs % ranks.count():
        raise UserError(f"{ranks.count()} ranks cannot share {envs} environments; give --envs a multiple")
    return envs // ranks.count()


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """A group that the caller has made already is used as it is."""
    if not _launched() or distributed.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ
