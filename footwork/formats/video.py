"""The kinds of video file, and the settings of a video."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from footwork.errors import UserError
from footwork.formats.settings import Settings

SUFFIXES = (".mp4", ".gif")
Side = Annotated[int, Field(ge=16, le=4096)]
MOST_GIF_FPS = 50  # browsers slow a faster one down
MOST_GIF_PIXELS = 10**9  # over all its frames, which are in memory at once


def is_video(path: Path | str | None) -> bool:
    """Tell whether a path names a video, by its suffix."""
    return path is not None and Path(path).suffix.lower() in SUFFIXES


class VideoSettings(Settings):
    """How a video is filmed."""

    width: Side | None = None
    """The width in pixels: by default 16/9 of the height."""
    height: Side | None = None
    """The height in pixels: by default 9/16 of the width, or else 720, and 360 for a GIF."""
    fps: Annotated[float, Field(ge=1, le=240)] | None = None
    """Frames a second: by default 30, and 25 for a GIF."""
    speed: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """The playback speed; 0.25 is slow motion."""
    azimuth: float = -55.0
    """Where the camera is, in degrees from the robot's first heading: 0 is ahead of it, -90 on its right."""
    elevation: Annotated[float, Field(ge=0, le=90)] | None = None
    """How far the camera looks down, in degrees: by default 20, and more on terrain or at a fixed base."""
    zoom: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """Above 1 the camera is nearer, and below 1 it is further away."""

    def size(self, path: Path) -> tuple[int, int]:
        """Return the width and height for this file."""
        is_gif = _is_gif(path)
        height = self.height or (2 * round(self.width * 9 / 32) if self.width else 360 if is_gif else 720)
        width = self.width or 2 * round(height * 8 / 9)
        if not is_gif and (width % 2 or height % 2):
            raise UserError(f"H.264 needs an even width and height, not {width} x {height}; change them by 1")
        return width, height

    def frame_rate(self, path: Path) -> float:
        """Return the frames a second for this file."""
        if not _is_gif(path):
            return self.fps or 30.0
        if self.fps and self.fps > MOST_GIF_FPS:
            raise UserError(
                f"a GIF plays at most {MOST_GIF_FPS} frames a second; lower the fps, or save an .mp4"
            )
        return self.fps or 25.0

    def frame_times_s(self, path: Path, seconds: float) -> list[float]:
        """Return the time within a rollout of this length that each frame shows."""
        interval_s, (width, height) = self.speed / self.frame_rate(path), self.size(path)
        count = max(1, round(seconds / interval_s))
        if _is_gif(path) and count * width * height > MOST_GIF_PIXELS:
            raise UserError(
                f"{count} frames of {width} x {height} are too much for a GIF; make it shorter or smaller, "
                "or save an .mp4"
            )
        return [i * interval_s for i in range(count)]


def _is_gif(path: Path) -> bool:
    return path.suffix.lower() == ".gif"
