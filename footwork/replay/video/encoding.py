"""Writing frames as an MP4 or a GIF, atomically."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import track

from footwork.errors import UserError
from footwork.formats.files import replacing
from footwork.formats.video import SUFFIXES, is_video

GIF_COLOURS = 127  # one more marks the pixels that did not change
PALETTE_FRAMES = 12


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float, count: int | None = None) -> None:
    """Write 8-bit RGB frames of one size. `count` is for the progress bar, which only a terminal shows."""
    if not is_video(path):
        raise UserError(f"videos are known by their suffix; make {path} end in {' or '.join(SUFFIXES)}")
    if path.is_dir():
        raise UserError(f"cannot write {path}, which is a folder; choose another path")
    console = Console(stderr=True)
    shown = track(
        frames, "Rendering", count, console=console, transient=True, disable=not console.is_terminal
    )
    try:
        with replacing(path) as temporary:
            (_write_gif if path.suffix.lower() == ".gif" else _write_mp4)(temporary, iter(shown), fps)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error


def _write_mp4(path: Path, frames: Iterator[np.ndarray], fps: float) -> None:
    """H.264 in yuv420p with its index first, which is what browsers, slides and phones play."""
    first = next(frames)
    # With `file:`, since FFmpeg would read a colon in a name as a protocol.
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "18", "preset": "fast"})
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709; players guess otherwise
        for pixels in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())


def _write_gif(path: Path, frames: Iterator[np.ndarray], fps: float) -> None:
    """One palette for the whole video and no dithering, so that nothing flickers and the file is small."""
    first, spool = next(frames), path.with_suffix(".rgb")  # the palette needs a first pass
    with spool.open("wb") as file:
        file.writelines(pixels.tobytes() for pixels in chain([first], frames))
    video = np.memmap(spool, np.uint8, "r").reshape(-1, *first.shape)
    sample = video[:: max(1, len(video) // PALETTE_FRAMES)].reshape(-1, 3)
    # Colours count by the root of their frequency, or a small red cube would lose to the floor's greys.
    packed, counts = np.unique(sample @ np.array([1, 1 << 8, 1 << 16], np.uint32), return_counts=True)
    weighted = np.repeat(packed.astype("<u4"), np.sqrt(counts).astype(int)).view(np.uint8).reshape(1, -1, 4)
    palette = Image.fromarray(weighted[..., :3]).quantize(GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    images = (Image.fromarray(x).quantize(palette=palette, dither=Image.Dither.NONE) for x in video)
    # A GIF counts in hundredths of a second. Rounding the times, not the delays, keeps its speed true.
    delays_ms = 10 * np.diff(np.round(100 * np.arange(len(video) + 1) / fps))
    next(images).save(path, "GIF", save_all=True, append_images=images, duration=delays_ms.tolist(), loop=0)
