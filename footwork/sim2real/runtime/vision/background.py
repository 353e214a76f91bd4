"""Slow work beside the loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, NamedTuple, TypeVar

from footwork.sim2real.runtime.inputs import Tick

LOCKSTEP_WAIT_S = 25.0
T = TypeVar("T")


class Answer(NamedTuple, Generic[T]):
    value: T
    asked_s: float
    taken_s: float


class Background(Generic[T]):
    """One job at a time. Its answer is taken up at a later tick, in lock step as on a robot."""

    def __init__(self) -> None:
        self._job: Future[T] | None = None
        self.asked_s = 0.0

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, work: Callable[[], T], tick: Tick) -> None:
        job: Future[T] = Future()

        def run() -> None:
            try:
                job.set_result(work())
            except BaseException as error:
                job.set_exception(error)

        self._job, self.asked_s = job, tick.time_s
        # Not an executor's thread, which would keep the process alive for as long as a base hangs.
        threading.Thread(target=run, daemon=True).start()
        if tick.lockstep:
            wait([job], LOCKSTEP_WAIT_S)

    def take(self, tick: Tick) -> Answer[T] | None:
        """None unless a job has ended. Raises what it raised."""
        if self._job is None or not self._job.done():
            return None
        job, self._job = self._job, None
        return Answer(job.result(), self.asked_s, tick.time_s)

    def finish(self, timeout_s: float = 2.0) -> None:
        """So that what a job uses is not closed under it."""
        if self._job:
            wait([self._job], timeout_s)
