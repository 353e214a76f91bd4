"""The learner's threads, which share whole jobs, such as the gradient of one shard of a minibatch.

Torch's own OpenMP threads split every operation and spin between them, so they lose on small networks and
collapse beside a busy process. These sleep while idle, and nobody waits for one that has not begun. The
jobs never depend on the number of threads, so neither do the results.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

T = TypeVar("T")

MAX_THREADS = 8
"""More threads than this would only queue for the GIL."""
SHARD_STEPS = 512
"""The fewest steps in a shard of a minibatch. Below this, Python costs as much as the arithmetic."""
TRIAL_INTERVAL = 32
"""One call in this many is made the slower way, to notice when the machine's load has changed."""


class Timing:
    """Moving averages of how long a kind of work takes alone and with helpers, to choose the faster."""

    def __init__(self) -> None:
        self._calls, self._mean_s = 0, {False: 0.0, True: 0.0}

    def wants_help(self) -> bool:
        """Tell whether the next call should use helpers."""
        self._calls += 1
        trial = self._calls % (2 if self._calls < TRIAL_INTERVAL // 2 else TRIAL_INTERVAL) == 0
        return (self._mean_s[True] < self._mean_s[False]) != trial

    def record(self, helped: bool, taken_s: float) -> None:
        """Add the duration of one call."""
        mean_s = self._mean_s[helped] or taken_s
        self._mean_s[helped] = mean_s + 0.2 * (min(taken_s, 3 * mean_s) - mean_s)


class Workers:
    """A thread pool that helps its caller with independent jobs, wherever that has proved faster."""

    def __init__(self, device: torch.device) -> None:
        self.threads = 1
        """How many threads may work, the caller's included. It may change at any time."""
        self._on_cpu = device.type == "cpu"
        self._pool = single_threaded_pool(MAX_THREADS - 1, "worker")
        self._timings: dict[str, Timing] = defaultdict(Timing)

    def shards(self, steps: int, sequences: int, least: int = SHARD_STEPS) -> list[slice]:
        """Split a minibatch's sequences, which hold `steps` in all, into shards of `least` steps or more."""
        count = max(1, min(steps // least, sequences, MAX_THREADS)) if self._on_cpu else 1
        return [slice(i * sequences // count, (i + 1) * sequences // count) for i in range(count)]

    def run(self, kind: str, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Run jobs, and return their results in order. Calls of one `kind` should take about as long."""
        helpers = min(self.threads, len(jobs), MAX_THREADS) - 1
        if helpers < 1 or not self._on_cpu:
            return [job() for job in jobs]
        timing, began_s = self._timings[kind], time.perf_counter()
        helped = timing.wants_help()
        results = self._share(jobs, helpers) if helped else [job() for job in jobs]
        timing.record(helped, time.perf_counter() - began_s)
        return results

    def _share(self, jobs: Sequence[Callable[[], T]], helpers: int) -> list[T]:
        waiting, results, with_grad = deque(enumerate(jobs)), {}, torch.is_grad_enabled()

        def work() -> None:
            with torch.set_grad_enabled(with_grad):
                while True:
                    try:
                        index, job = waiting.popleft()
                    except IndexError:
                        return
                    results[index] = job()

        futures = [self._pool.submit(work) for _ in range(helpers)]
        try:
            work()
        finally:
            begun = [future for future in futures if not future.cancel()]
            wait(begun)
        for future in begun:
            future.result()
        return [results[index] for index in range(len(jobs))]


def single_threaded_pool(size: int, name: str) -> ThreadPoolExecutor:
    """Make a pool whose threads each run torch without OpenMP. Submit while torch's thread count is 1."""
    # A thread adopts the process's count when it first asks for it.
    return ThreadPoolExecutor(size, name, initializer=torch.get_num_threads)
