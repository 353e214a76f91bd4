"""The control loop's log. A thread does the writing, so that a slow or full disk never holds a command up."""

import math
import threading
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import MAX_INPUT_SIZE, Event, LogWriter, layout_of
from footwork.formats.policy_set import columns_of, merged_commands
from footwork.sim2real.runtime.driver import Driver, State
from footwork.sim2real.runtime.link import Job

_FLUSH_S = 0.02
_MAX_WAITING_BYTES = 40 << 20


class _Spool:
    """The least of a file that the MCAP writer needs."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; choose another --log") from error
        self.failure: str | None = None
        self._waiting: deque[bytes] = deque()
        self._size = self._written = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        if not self.failure and self._size - self._written > _MAX_WAITING_BYTES:
            self.failure = "the disk is too slow"
        if not self.failure:
            self._waiting.append(data)
        self._size += len(data)

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _drain(self) -> None:
        try:
            with self._file:
                closing = False
                while not closing:
                    closing = self._closing.wait(_FLUSH_S)
                    data = b"".join([self._waiting.popleft() for _ in range(len(self._waiting))])
                    self._file.write(data)
                    self._file.flush()
                    self._written += len(data)
        except OSError as error:
            self.failure = error.strerror or str(error)


class Recorder:
    """Writes a run's log, or does nothing if the job has none."""

    def __init__(self, job: Job, driver: Driver, first: State) -> None:
        self._path = job.log
        if job.log is None:
            return
        readings = {k: np.size(x) for k, x in first._asdict().items() if x is not None and k != "arrived_s"}
        others = {
            name: math.prod(shape) for name, shape in job.all_inputs.items() if name not in State._fields
        }
        commands = merged_commands([member.info for member in job.policies])
        self._columns = [columns_of(member.info, commands) for member in job.policies]
        if job.others:
            others |= {"policy": 1, "command": len(commands)}
        self._absent = {
            name: np.full(size, np.nan) for name, size in others.items() if size <= MAX_INPUT_SIZE
        }
        run = {
            "driver": type(driver).__name__,
            "period_s": driver.description.period_s,
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            **{name: getattr(job, name) for name in ("dry_run", "lockstep", "excite", "policy_path")},
        }
        if job.others:
            run |= {"blend_s": job.blend_s, "recover": job.policies[-1].name if job.recovers else None}
        self._spool = _Spool(job.log)
        self._header = job.info, run, layout_of(job.info, readings, others), job.policies

    @cached_property
    def _writer(self) -> LogWriter:
        """Made for the first record, since the run's clock starts only once the driver has control."""
        return LogWriter(self._spool, *self._header)  # type: ignore[arg-type]

    @property
    def failure(self) -> str | None:
        """Why the log has stopped growing."""
        return self._spool.failure if self._path else None

    def add(self, channel: str, time_s: float, values: Mapping[str, Any]) -> None:
        """Log a row of states, sent or ticks."""
        if self._path:
            self._writer.add(channel, time_s, values)

    def tick(self, time_s: float, policy: int, values: Mapping[str, Any]) -> None:
        """Log a policy's step. Of several, with NaN for the commands and inputs that only others take."""
        if self._path and len(self._columns) > 1:
            command = self._absent["command"].copy()
            command[self._columns[policy]] = values.get("command", np.nan)
            values = {**self._absent, **values, "command": command, "policy": policy}
        self.add("ticks", time_s, values)

    def event(self, event: Event) -> None:
        """Log a change of mode or policy, a fault or a note."""
        if self._path:
            self._writer.event(event)

    def close(self, keep: bool = True) -> None:
        """Finish the file, and delete it unless `keep` is set."""
        if self._path:
            self._writer.finish()
            self._spool.close()
            if not keep:
                self._path.unlink(missing_ok=True)
