"""Whole columns of a recording, sent to Rerun at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import rerun as rr

from footwork.formats.recording import Recording
from footwork.replay import geometry

TIMELINE = "time"


def entity(parent: str, index: int, name: str) -> str:
    """Return a child's entity path. The index keeps the order, and keeps empty or equal names apart."""
    return f"{parent}/{rr.escape_entity_path_part(f'{index:02}_{name}')}"


def scalars(values: np.ndarray) -> list[rr.ComponentColumn]:
    """Return `rr.Scalars.columns` of one series, at a fraction of its cost, which a live stream feels."""
    return [rr.ComponentColumn(rr.Scalars.descriptor_scalars(), rr.components.ScalarBatch(values))]


def poses(pos: np.ndarray, quat: np.ndarray) -> list[rr.ComponentColumn]:
    """Return `rr.Transform3D.columns` of positions and wxyz quaternions, at a fraction of its cost."""
    parts, kind = rr.components, rr.Transform3D
    return [
        rr.ComponentColumn(kind.descriptor_translation(), parts.Translation3DBatch(pos)),
        rr.ComponentColumn(kind.descriptor_quaternion(), parts.RotationQuatBatch(quat[:, [1, 2, 3, 0]])),
    ]


@dataclass(frozen=True)
class Canvas:
    """A Rerun stream, with the time of each step of a recording."""

    stream: rr.RecordingStream
    time_s: np.ndarray  # of each step
    first_chunk: bool = True
    """False for the later chunks of a live stream, whose static data and views have been sent."""
    live_bounds: tuple[np.ndarray, np.ndarray] | None = None
    """Only in a live stream: the robot's bounding box, which must not change from chunk to chunk."""

    @property
    def live(self) -> bool:
        """Whether more steps will follow these."""
        return self.live_bounds is not None

    def robot_bounds(self, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """Return two corners of the robot's bounding box, in the base's frame."""
        return self.live_bounds or geometry.robot_bounds(recording)

    def robot_size_m(self, recording: Recording) -> float:
        """Return the diagonal of the robot's bounding box."""
        low, high = self.robot_bounds(recording)
        return float(np.linalg.norm(high - low))

    def fixed(self, path: str, *archetypes: rr.AsComponents) -> None:
        """Log data that does not change over time."""
        if self.first_chunk:
            self.stream.log(path, *archetypes, static=True)

    def moving(
        self, path: str, columns: Iterable[rr.ComponentColumn], steps: np.ndarray | None = None
    ) -> None:
        """Send a row for every step, or only for `steps`."""
        times = self._times if steps is None else rr.TimeColumn(TIMELINE, duration=self.time_s[steps])
        self.stream.send_columns(path, [times], columns)

    @cached_property
    def _times(self) -> rr.TimeColumn:
        return rr.TimeColumn(TIMELINE, duration=self.time_s)
