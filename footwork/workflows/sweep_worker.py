"""A sweep's worker, which takes the runs that nobody has, one at a time.

Workers with one folder keep out of each other's runs by file locks, which a killed process lets go at once.
Workers with different folders go by heartbeats in the study, which each times by its own clock.
"""

import errno
import logging
import shutil
import socket
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from footwork.errors import UserError, one_line
from footwork.formats.files import write_bytes
from footwork.workflows.sweep_results import RESULT, run_name
from footwork.workflows.sweep_space import Point, describe
from footwork.workflows.sweep_study import Study
from footwork.workflows.training.folder import RunFolder

log = logging.getLogger(__name__)

HEARTBEAT_S = 30.0
SILENT_S = 300.0
"""After this long without a heartbeat, a run in another folder counts as abandoned."""
SETTLE_S = 0.5
"""Of workers that claim a run within this time, the last to write has it."""
POLL_S = 2.0
_CLAIM = "claim/"
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def lock(folder: Path, name: str, timeout_s: float = -1) -> filelock.BaseFileLock:
    """A lock among the workers that share a sweep's folder."""
    return filelock.FileLock(folder / ".locks" / f"{name}.lock", timeout=timeout_s)


@dataclass(frozen=True)
class Worker:
    """Trains a sweep's runs until all have ended, here or elsewhere."""

    study: Study
    folder: Path
    folder_id: str
    """Tells this folder from another machine's folder of the same path."""
    seeds: list[int]
    remote: bool
    """Whether workers with other folders may share the study."""
    add_trial: Callable[[], bool]
    """Adds a trial to the study, or returns False if it has them all."""
    run: Callable[[Point, RunFolder], dict[str, Any]]
    """Trains or resumes a run, and returns its metrics."""
    on_result: Callable[[], object]
    _heard: dict[str, tuple[dict[str, Any], float]] = field(default_factory=dict, init=False)
    """By run, another worker's latest claim, and when this worker first read it."""

    def forget_failures(self) -> None:
        """Put the failed runs back among those to do."""
        for key, result in self.study.notes().items():
            if key.startswith(RESULT) and result and "error" in result:
                self.study.note(_CLAIM + key.removeprefix(RESULT), {})
                self.study.note(key, None)

    def work(self) -> None:
        """Return when every run has a result."""
        waiting = False
        while True:
            notes = self.study.notes()
            runs = {
                run_name(number, seed): point | {"seed": seed}
                for number, point in self.study.points().items()
                for seed in self.seeds
                if not notes.get(RESULT + run_name(number, seed))
            }
            # A run that has died twice may be what kills its worker, so it must not hold up the others.
            last = [name for name in runs if notes.get(_CLAIM + name, {}).get("starts", 0) >= 2]
            last.sort(key=lambda name: notes[_CLAIM + name]["starts"])
            if any(self._take(name, runs[name]) for name in runs if name not in last):
                continue
            with lock(self.folder, "sweep"):
                if self.add_trial() or self._has_more_than(runs):
                    continue
            if any(self._take(name, runs[name]) for name in last):
                continue
            if not runs:
                return
            if not waiting:
                log.info("waiting for other workers, which have %s; Ctrl-C loses nothing", ", ".join(runs))
            waiting = True
            time.sleep(POLL_S)

    def _has_more_than(self, runs: dict[str, Point]) -> bool:
        """Whether another worker has added a trial since these runs were listed."""
        notes = self.study.notes()
        names = (run_name(number, seed) for number in self.study.points() for seed in self.seeds)
        return any(name not in runs and not notes.get(RESULT + name) for name in names)

    def _take(self, name: str, point: Point) -> bool:
        held = lock(self.folder, name, 0)
        try:
            held.acquire()
        except filelock.Timeout:
            return False
        try:
            if (claim := self._claim(name)) is None:
                return False
            with self._heartbeat(name, claim):
                result = self._result(RunFolder(self.folder / name), point)
            self.study.note(RESULT + name, result | {"host": socket.gethostname()})
        finally:
            held.release()
        self.on_result()
        return True

    def _claim(self, name: str) -> dict[str, Any] | None:
        notes = self.study.notes()
        before = notes.get(_CLAIM + name, {})
        elsewhere = self.remote and before.get("folder", self.folder_id) != self.folder_id
        if notes.get(RESULT + name) or (elsewhere and self._silence_s(name, before) < SILENT_S):
            return None
        claim = {"folder": self.folder_id, "starts": before.get("starts", 0) + 1, "beat": uuid.uuid4().hex}
        self.study.note(_CLAIM + name, claim)
        if self.remote:
            time.sleep(SETTLE_S)
            return claim if self.study.notes()[_CLAIM + name].get("folder") == self.folder_id else None
        return claim

    def _silence_s(self, name: str, claim: dict[str, Any]) -> float:
        """How long this worker has seen a claim stay the same. Two machines' clocks may not agree."""
        if name not in self._heard or self._heard[name][0] != claim:
            self._heard[name] = claim, time.monotonic()
        return time.monotonic() - self._heard[name][1]

    @contextmanager
    def _heartbeat(self, name: str, claim: dict[str, Any]) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while self.remote and not done.wait(HEARTBEAT_S):
                with suppress(UserError):  # the database may be back before the run ends
                    self.study.note(_CLAIM + name, claim | {"beat": uuid.uuid4().hex})

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(UserError, OSError):  # the run did not kill its worker
                self.study.note(_CLAIM + name, claim | {"starts": 0})

    def _result(self, folder: RunFolder, point: Point) -> dict[str, Any]:
        log.info("%s: %s", folder.path.name, describe(point))
        if not folder.saved():
            shutil.rmtree(folder.path, ignore_errors=True)  # what a kill left before the first checkpoint
        try:
            metrics = self.run(point, folder)
        except (Exception, SystemExit) as error:
            if any(isinstance(x, OSError) and x.errno in _FULL_DISK for x in (error, error.__cause__)):
                raise  # no fault of this trial, and the next would fare the same
            text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            text = "".join(c for c in one_line(text, 500) if c.isprintable())
            write_bytes(folder.path / "error.txt", traceback.format_exc().encode(errors="backslashreplace"))
            log.warning("%s failed: %s", folder.path.name, text)
            return {"error": text}
        (folder.path / "error.txt").unlink(missing_ok=True)
        return {"metrics": metrics}
