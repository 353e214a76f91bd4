"""Torch's thread count, and learning on a thread of its own beside the thread that collects."""

from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

import torch

from footwork.policies.algorithms.workers import MAX_THREADS, Workers, single_threaded_pool

T = TypeVar("T")


def share_threads(threads: int, device: torch.device) -> tuple[int, int]:
    """Split the threads between collection and learning. A learner on a GPU needs only one."""
    learning = max(1, min(threads // 2, MAX_THREADS)) if device.type == "cpu" else 1
    return max(1, threads - learning), learning


class Overlap:
    """Runs collection and learning at the same time, and waits for both, so timing changes no result.

    Each side starts with its share of the threads, and the one that finishes first lends them to the other.
    Collection stays on the caller's thread, to which a simulator's or a renderer's context may be bound.
    """

    def __init__(self, device: torch.device, workers: Workers | None = None, simulator: Any = None) -> None:
        """`workers` are the learner's. `simulator` borrows threads if it has a `threads` attribute."""
        self._device, self._workers = device, workers or Workers(device)
        self._simulator = simulator if hasattr(simulator, "threads") else SimpleNamespace(threads=0)
        self._learner = single_threaded_pool(1, "learner")
        # On the default stream, each step's action would queue behind a whole update.
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    def run(self, collect: Callable[[], None], learn: Callable[[], T], threads: int | None = None) -> T:
        """Run both jobs on this many threads, by default torch's count, and return the result of `learn`."""
        threads = threads or torch.get_num_threads()
        if threads == 1 and self._stream is None:
            collect()
            return learn()
        self._workers.threads = share = share_threads(threads, self._device)[1]
        own = self._simulator.threads
        self._synchronize()
        with torch_threads(1):
            learning = self._learner.submit(self._learn, learn, own + share)
            try:
                collect()
                self._workers.threads = threads
            finally:
                wait([learning])
                self._simulator.threads = own
                self._synchronize()
        return learning.result()

    def _learn(self, learn: Callable[[], T], simulator_threads_after: int) -> T:
        try:
            if self._stream is None:
                return learn()
            with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
                return learn()
        finally:
            self._simulator.threads = simulator_threads_after

    def _synchronize(self) -> None:
        if self._stream is not None:
            torch.cuda.synchronize(self._device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count for a block. Use 1 around physics: idle OpenMP workers spin on its cores."""
    before = torch.get_num_threads()
    if count != before:  # setting it empties oneDNN's caches
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)
