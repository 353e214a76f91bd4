"""Slow work beside the control loop: jobs and sensor readings in background threads."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, NamedTuple, TypeVar

from footwork.sim2real.runtime.inputs import Tick

LOCKSTEP_WAIT_S = 25.0
T = TypeVar("T")


class Answer(NamedTuple, Generic[T]):
    """A background job's result, with the times at which it was started and collected."""

    value: T
    asked_s: float
    taken_s: float


class Background(Generic[T]):
    """Runs one job at a time in a thread. A later tick collects the result, in lock step too."""

    def __init__(self) -> None:
        self._job: Future[T] | None = None
        self.asked_s = 0.0

    @property
    def busy(self) -> bool:
        """Whether a job has been started and not yet collected."""
        return self._job is not None

    def start(self, work: Callable[[], T], tick: Tick, after_s: float = 0.0) -> None:
        """Start a job on a thread of its own, at once or this long after the tick."""
        job: Future[T] = Future()

        def run() -> None:
            time.sleep(after_s)
            try:
                job.set_result(work())
            except BaseException as error:
                job.set_exception(error)

        self._job, self.asked_s = job, tick.time_s + after_s
        # Not an executor's thread, which would keep the process alive for as long as a base hangs.
        threading.Thread(target=run, daemon=True).start()
        if tick.lockstep:
            wait([job], LOCKSTEP_WAIT_S)

    def take(self, tick: Tick) -> Answer[T] | None:
        """Collect the job's result, or None unless it has ended. Raises what the job raised."""
        if self._job is None or not self._job.done():
            return None
        job, self._job = self._job, None
        return Answer(job.result(), self.asked_s, tick.time_s)

    def finish(self, timeout_s: float = 2.0) -> None:
        """Wait for the job, so that what it uses is not closed under it."""
        if self._job:
            wait([self._job], timeout_s)


SPARE_S = 0.015
"""A sample is due this long before the tick that takes it."""


class Sampler(Generic[T]):
    """Reads a slow sensor once a step, in a thread.

    Given the time between ticks, it reads just before each, and not just after the last.
    """

    def __init__(self, read: Callable[[], T], max_age_s: float, period_s: float | None) -> None:
        self._read, self._max_age_s, self._period_s, self._took_s = read, max_age_s, period_s, 0.0
        self._work: Background[T] = Background()
        self._latest: Answer[T] | None = None

    def now(self) -> T:
        """Read the sensor in this thread, and note how long that takes."""
        began_s = time.monotonic()
        value = self._read()
        self._took_s = max(time.monotonic() - began_s, 0.9 * self._took_s)
        return value

    def fresh(self, tick: Tick) -> T | None:
        """The latest sample, or None if it is too old or the robot has stopped. Raises what `read` raised."""
        if tick.episode_s is None and tick.mode not in ("passive", "ramp", "ready"):
            return None
        self._latest = self._work.take(tick) or self._latest
        if not self._work.busy:
            self._ask(tick)
        if self._latest is None or tick.time_s - self._latest.asked_s > self._max_age_s:
            return None
        return self._latest.value

    def finish(self) -> None:
        """Wait for a reading that is under way."""
        self._work.finish()

    def _ask(self, tick: Tick) -> None:
        if self._period_s and tick.lockstep:  # the robot waits, so the sensor takes no time
            self._work.start(self.now, tick)
            self._latest = self._work.take(tick) or self._latest
        else:
            wait_s = max((self._period_s or 0.0) - 1.5 * self._took_s - SPARE_S, 0.0)
            self._work.start(self.now, tick, wait_s)
