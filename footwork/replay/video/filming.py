"""The frames of a recording's video."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.recording import Recording, Shape
from footwork.formats.video import VideoSettings
from footwork.replay import colours
from footwork.replay.video.camera import Tracking
from footwork.replay.video.encoding import write_video
from footwork.replay.video.renderer import Layer, render
from footwork.replay.video.triangles import Solids

GHOST_RGBA = (*np.divide(colours.COMMANDED, 255), 0.4)
MOST_THREADS = 8


def save_video(recording: Recording, path: Path | str, settings: VideoSettings | None = None) -> None:
    """Render a recording, and write it as an .mp4 or .gif file."""
    path, settings = Path(path), settings or VideoSettings()
    times_s = settings.frame_times_s(path, recording.steps * recording.control_dt)
    film = Film(recording, settings, settings.size(path))
    write_video(path, film.frames(times_s), settings.frame_rate(path), len(times_s))


class Film:
    """Images of a recording at any time, from a camera that follows the robot. `size` is (width, height)."""

    def __init__(self, recording: Recording, settings: VideoSettings, size: tuple[int, int]) -> None:
        shapes = recording.scene.shapes
        if not shapes:
            raise UserError(
                f"{recording.title} has no model of its robot to film; save it as .rrd for its plots"
            )
        self._recording, self._tracking = recording, Tracking(recording, settings, size)
        poses = (recording.body_pos_w, recording.body_quat_w)
        groups: list[tuple[list[Shape], tuple[np.ndarray, np.ndarray]]] = [
            ([shape for shape in shapes if shape.rgba[3] >= 1], poses),
            ([shape for shape in shapes if shape.rgba[3] < 1], poses),
        ]
        if recording.ghost_pos_w is not None and recording.ghost_quat_w is not None:
            ghost = [replace(s, rgba=GHOST_RGBA) for s in shapes if recording.body_names[s.body] != "world"]
            groups.append((ghost, (recording.ghost_pos_w, recording.ghost_quat_w)))
        self._layers = [(Solids(group, recording.scene.meshes), *poses) for group, poses in groups if group]

    def frame(self, time_s: float) -> np.ndarray:
        """Render (height, width, 3) in 8-bit RGB. Poses are interpolated, but not across a reset."""
        recording = self._recording
        place = min(time_s / recording.control_dt + 1e-9, recording.steps - 1)
        step, fraction = int(place), place % 1
        after = step + (step + 1 < recording.steps and not recording.episode_start[step + 1])

        def between(before: np.ndarray, later: np.ndarray) -> np.ndarray:
            return before + fraction * (later - before)

        with np.errstate(all="ignore"):  # a body that diverged is not drawn
            layers = []
            for solids, pos_w, quat_w in self._layers:
                same_side = np.where((quat_w[step] * quat_w[after]).sum(1, keepdims=True) < 0, -1, 1)
                quat = between(quat_w[step], same_side * quat_w[after])
                quat /= np.linalg.norm(quat, axis=1, keepdims=True)
                layers.append(Layer(*solids.posed(between(pos_w[step], pos_w[after]), quat), solids.rgba))
            camera = self._tracking.camera(step, between(*self._tracking.path_w[[step, after]]))
            return render(camera, recording.scene.ground, layers[0], layers[1:])

    def frames(self, times_s: Sequence[float]) -> Iterator[np.ndarray]:
        """Render images in order, on several threads."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(cores, MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(times_s), 4 * threads):  # or all would wait in memory for the encoder
                yield from pool.map(self.frame, times_s[start : start + 4 * threads])
