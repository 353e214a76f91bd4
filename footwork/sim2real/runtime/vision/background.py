"""Slow work beside the control loop: background jobs, and HTTP requests to cameras and trackers."""

import http.client
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

from footwork.errors import UserError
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


TIMEOUT_S = 30.0
"""Only so that a thread ends. The loop notices long before that nothing has come."""
MAX_BYTES = 32 << 20


class _SameServer(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *answer: Any) -> Any:  # type: ignore[override]
        if urlsplit(answer[-1]).netloc != urlsplit(request.full_url).netloc:
            raise OSError(f"it redirects to {shown(answer[-1])!r}, which the rig file does not name")
        return super().redirect_request(request, *answer)


def fetch(url: str) -> bytes:
    """Get the body of an HTTP address, through no proxy and from no other server."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), _SameServer)
    try:
        with direct.open(url, timeout=TIMEOUT_S) as response:
            data: bytes = response.read(MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise UserError(f"{shown(url)} does not answer ({reason}); check it, and its address") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{shown(url)} sends over {MAX_BYTES >> 20} MB at once; check its address")
    return data


def shown(source: int | str) -> str:
    """Strip the password and query from an address, since messages go into the log."""
    scheme, mark, rest = str(source).partition("://")
    return scheme + mark + rest.rpartition("@")[2].partition("?")[0]
