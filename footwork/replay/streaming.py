"""Draws a rollout while it happens, a chunk at a time, with the code that draws a whole recording."""

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.recording import Recording
from footwork.replay import geometry
from footwork.replay.canvas import Canvas
from footwork.replay.overlays import TRAIL_S, draw_overlays
from footwork.replay.viewer import FOLLOWER, draw_panels
from footwork.replay.world import draw_ground, draw_world

PLOTS_EVERY_S = 0.2  # a message costs the same whatever its rows, and the plots have the most messages
GROUND_EVERY = 0.5  # how far the robot moves before the ground is drawn around it again, in robot sizes


class Streamer:
    """Sends consecutive chunks of one rollout to a Rerun stream, such as `open_stream`'s.

    A chunk is a `Recording` of one step or more. The first brings the scene and the layout, in which
    `banner` is a view of the caller's own, above the rest.
    """

    def __init__(self, stream: rr.RecordingStream, banner: rrb.View | None = None) -> None:
        self.stream, self._banner = stream, banner
        self.time_s = 0.0
        """The time of the next step, on the timeline `canvas.TIMELINE`."""
        self._bounds: tuple[np.ndarray, np.ndarray] | None = None
        self._recent: Recording | None = None
        self._unplotted = 0
        self._follower = geometry.Follower()
        self._ground_centre_w = np.full(3, np.inf)

    def send(self, chunk: Recording) -> None:
        """Draw the next steps. The cost is by the call, so chunks of 40 ms or more are best."""
        first = self._recent is None
        self._bounds = self._bounds or geometry.robot_bounds(chunk)
        kept = round(TRAIL_S / chunk.control_dt) + 1
        self._recent = chunk if self._recent is None else self._recent.cut(-kept).followed_by(chunk)
        self.time_s += chunk.steps * chunk.control_dt
        canvas = self._canvas(chunk, first)
        draw_world(canvas, chunk)
        draw_overlays(canvas, chunk, self._recent)
        path_w = self._follower.follow(chunk)
        canvas.moving(FOLLOWER, rr.Transform3D.columns(translation=path_w))
        size_m = canvas.robot_size_m(chunk)
        if chunk.scene.ground and np.linalg.norm(path_w[-1] - self._ground_centre_w) > GROUND_EVERY * size_m:
            draw_ground(canvas, chunk.scene.ground, path_w, size_m)
            self._ground_centre_w = path_w[-1]
        self._unplotted += chunk.steps
        if first or self._unplotted * chunk.control_dt >= PLOTS_EVERY_S:
            self._plot(first)

    def flush(self) -> None:
        """Plot the steps that are still waiting. Call it after the last chunk."""
        self._plot(first=False)

    def _plot(self, first: bool) -> None:
        if self._recent is not None and self._unplotted:
            waiting, self._unplotted = self._recent.cut(-self._unplotted), 0
            draw_panels(self._canvas(waiting, first), waiting, self._banner)

    def _canvas(self, newest: Recording, first: bool) -> Canvas:
        time_s = self.time_s + newest.control_dt * np.arange(-newest.steps, 0)
        return Canvas(self.stream, time_s, first, self._bounds)
