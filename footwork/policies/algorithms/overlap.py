"""Torch's thread count, and learning on a thread of its own beside the thread that collects."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")


def share_threads(threads: int, device: torch.device) -> tuple[int, int]:
    """Split the threads between collection and learning. A learner on a GPU needs only one."""
    learning = max(1, threads // 2) if device.type == "cpu" else 1
    return max(1, threads - learning), learning


class Overlap:
    """Runs collection and learning at the same time, and waits for both, so timing changes no result.

    Collection stays on the caller's thread, to which a simulator's or a renderer's context may be bound.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._worker = device, ThreadPoolExecutor(1, "learner")
        # On the default stream, each step's action would queue behind a whole update.
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    def run(self, collect: Callable[[], None], learn: Callable[[], T]) -> T:
        """Run both jobs, and return the result of `learn`."""
        threads = torch.get_num_threads()
        if threads == 1 and self._stream is None:
            collect()
            return learn()
        self._synchronize()
        learning = self._worker.submit(self._learn, learn, share_threads(threads, self._device)[1])
        try:
            collect()
        finally:
            wait([learning])
            self._synchronize()
            torch.set_num_threads(threads)  # new threads start with the count that any thread set last
        return learning.result()

    def _learn(self, learn: Callable[[], T], threads: int) -> T:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        if self._stream is None:
            return learn()
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            return learn()

    def _synchronize(self) -> None:
        if self._stream is not None:
            torch.cuda.synchronize(self._device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count for a block. Use 1 around physics: idle OpenMP workers spin on its cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
