"""Streaming a running robot into Rerun, for `play`, `emulate` and `deploy`.

A background process does all of the drawing, so this imports neither Rerun, MuJoCo nor torch.
"""

import copy
import logging
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.recording import Recording, Scene
from footwork.workflows.background import Background

log = logging.getLogger(__name__)

Viewer = Literal["rerun", "web"]
PORT_HELP = (
    "The web page's port on 127.0.0.1; the data take the next. By default the first free pair from 9090."
)
START_S = 120.0
CLOSE_S, SAVE_S = 2.0, 120.0
_NO_SCENE = Scene((), None)


class Destination(NamedTuple):
    """Where a stream goes: to Rerun's window, to a web page or, with no viewer, to a file."""

    viewer: Viewer | None
    port: int | None = None
    """The web page's. The data take the next one."""
    save: Path | None = None


class RealRobot(NamedTuple):
    """A robot of which only the sensor readings are known."""

    info: PolicyInfo
    policy_path: str | None


class Frame(NamedTuple):
    """What is new for the viewer."""

    time_s: float
    """Of its first step."""
    steps: Any
    """A `Recording` or, of a real robot, one step's readings by name. None if only the status is new."""
    status: str = ""
    push_w: np.ndarray | None = None
    """The point at which the operator pushes the robot, and the force as a fraction of its weight, (2, 3)."""


def destination_of(viewer: str | None, port: int | None) -> Destination | None:
    """Check the options that choose a viewer. None means that there is none."""
    if port is not None and viewer != "web":
        raise UserError("--viewer-port is the port of the web page; add --viewer web, or leave it out")
    if port is not None and not 1024 <= port < 65535:
        raise UserError(f"--viewer-port must be from 1024 to 65534, not {port}")
    match viewer:
        case None:
            return None
        case "rerun" | "web":
            return Destination(viewer, port)
    raise unknown("viewer", str(viewer), ("rerun", "web"))


class LiveStream:
    """A stream to Rerun whose `send` neither waits nor raises. A stuck viewer only loses frames."""

    def __init__(self, destination: Destination, robot: Recording | RealRobot, hint: str = "") -> None:
        """Open the viewer on a simulation's first steps, or on a real robot. `hint` is for the banner."""
        self._saves = destination.save is not None
        self.dropped = 0
        """The number of frames for which the viewer was too far behind."""
        self.error: UserError | None = None
        """Once it is closed, why the viewer failed, if it did."""
        self.drawing = Background("footwork.workflows.stream_drawing:draw", destination, robot, hint)
        try:
            ready = self.drawing.receive(START_S)
            if not isinstance(ready, list):
                raise ready or UserError("the viewer did not start; see its error above, or choose another")
        except BaseException:
            self.drawing.close(0.0)
            raise
        for line in ready:
            log.warning("%s", line)  # a level that shows without any set-up, since it says where to look

    @property
    def closed(self) -> bool:
        """Whether the viewer has gone, as when its window was closed."""
        return self.drawing.gone.is_set()

    def send(self, frame: Frame) -> None:
        """Pass a frame on to the viewer."""
        if self.closed:
            return
        if isinstance(frame.steps, Recording):
            frame = frame._replace(steps=copy.copy(frame.steps))
            frame.steps.scene = _NO_SCENE  # its meshes went with the first steps
        self.dropped += not self.drawing.post(frame)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.drawing.close(SAVE_S if self._saves else CLOSE_S)
        self.error = self.drawing.receive()


def joined(chunks: list[Recording]) -> Recording:
    """Join consecutive chunks of a rollout. Halving keeps that fast for thousands."""
    half = len(chunks) // 2
    return joined(chunks[:half]).followed_by(joined(chunks[half:])) if half else chunks[0]
