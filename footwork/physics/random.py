"""Counter-based random numbers: each is a hash of its place, so none depends on what others have drawn."""

from typing import Any

import torch
from torch import Tensor

ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))
"""The shifts and factors of the 32-bit hash known as lowbias32."""
SPACING = 0x9E3779B9
"""Between the elements of a stream: 2**32 over the golden ratio."""


def signed(word: int) -> int:
    """The int32 that has the lowest 32 bits of a number."""
    return (word + 2**31) % 2**32 - 2**31


def _mixed(x: Any) -> Any:
    for shift, factor in ROUNDS:
        x = x ^ (x >> shift) & (2 ** (32 - shift) - 1)
        x = x * signed(factor) if factor > 1 else x
    return x


def key_of(seed: int, step: int) -> int:
    """The key of all numbers that are drawn in one step."""
    key = 0
    for word in (seed >> 32, seed, step >> 32, step):
        key = signed(_mixed(signed(key + word + SPACING)))
    return key


def uniform(key: int, stream: int, envs: Tensor, first: int, count: int) -> Tensor:
    """Numbers from 0 to 1, (len(envs), count): these elements of each environment's stream."""
    seeds = _mixed(_mixed(envs.int() + key) ^ signed(stream))
    places = torch.arange(first, first + count, dtype=torch.int32, device=envs.device) * signed(SPACING)
    return (_mixed(seeds[:, None] + places) >> 8 & 2**24 - 1) * 2.0**-24
