"""Whole columns of a recording, sent to Rerun at once."""

from dataclasses import dataclass

import numpy as np
import rerun as rr

TIMELINE = "time"


def entity(parent: str, index: int, name: str) -> str:
    """Return a child's entity path. The index keeps the order, and keeps empty or equal names apart."""
    return f"{parent}/{rr.escape_entity_path_part(f'{index:02}_{name}')}"


@dataclass(frozen=True)
class Canvas:
    """A Rerun stream, with the time of each step of a recording."""

    stream: rr.RecordingStream
    time_s: np.ndarray  # of each step

    def fixed(self, path: str, *archetypes: rr.AsComponents) -> None:
        """Log data that does not change over time."""
        self.stream.log(path, *archetypes, static=True)

    def moving(self, path: str, columns: rr.ComponentColumnList, steps: np.ndarray | None = None) -> None:
        """Send a row for every step, or only for `steps`."""
        time_s = self.time_s if steps is None else self.time_s[steps]
        self.stream.send_columns(path, [rr.TimeColumn(TIMELINE, duration=time_s)], columns)
