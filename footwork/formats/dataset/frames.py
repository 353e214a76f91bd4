"""Camera frames, to and from PNG and MP4."""

import io
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from footwork.formats.dataset.layout import damaged


def to_png(frame: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def from_image(data: bytes | None, source: Path) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(data or b""), formats=("PNG", "JPEG")) as image:
            return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise damaged(source, "one of its images is not a whole PNG or JPEG") from error


def from_video(path: Path, times_s: np.ndarray, tolerance_s: float) -> Iterator[np.ndarray]:
    """The frame at each of the rising `times_s`."""
    done = 0
    try:
        # Left to guess the format, FFmpeg would follow a playlist to other files.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as video:
            stream = video.streams.video[0]
            video.seek(int(max(times_s[0] - tolerance_s, 0) / (stream.time_base or 1)), stream=stream)
            for frame in video.decode(stream):
                if frame.time is None or frame.time > times_s[done] + tolerance_s:
                    break
                if frame.time >= times_s[done] - tolerance_s:
                    yield frame.to_ndarray(format="rgb24")
                    done += 1
                    if done == len(times_s):
                        return
    except (av.FFmpegError, OSError, IndexError, OverflowError) as error:
        raise damaged(path, getattr(error, "strerror", None) or error) from error
    raise damaged(path, f"it has no frame at {times_s[done]:.3f} s")
