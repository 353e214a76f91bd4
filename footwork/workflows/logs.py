"""TensorBoard logs, written directly: torch's writer is slow to import and starts a thread."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from footwork.formats.atomic import naming


class Logs:
    def __init__(self, folder: Path, steps: int) -> None:
        """Points after `steps`, from a run that died before its next checkpoint, are marked as void."""
        folder.mkdir(parents=True, exist_ok=True)
        # A name of its own, since the last file may end in half a record.
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{steps:012d}"
        self._append(file_version="brain.Event:2")
        self._append(step=steps + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, steps: int, figures: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in figures.items()]
        self._append(step=steps, summary=Summary(value=values))

    def _append(self, **fields: object) -> None:
        with naming(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
