"""A dataset's Parquet, JSON Lines, PNG and MP4 files, whose faults become one-line errors."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from footwork.errors import UserError
from footwork.formats.dataset.layout import damaged, require


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Report an error of the code inside as damage to this file."""
    try:
        yield
    except UserError:
        raise
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        TypeError,
        KeyError,
        OverflowError,
        RecursionError,
    ) as error:
        raise damaged(path, error) from error


def open_table(path: Path, columns: Sequence[str]) -> pq.ParquetFile:
    """Open a Parquet file that must have these columns."""
    with blaming(path):
        file = pq.ParquetFile(require(path), page_checksum_verification=True)
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise damaged(path, f"it has no column {missing[0]!r}")
        return file


def read_lines(path: Path, fields: dict[str, type]) -> list[dict[str, Any]]:
    """Read these fields of each row of a JSON Lines file, as these types."""
    with blaming(path):
        rows = [json.loads(line) for line in require(path).read_bytes().splitlines() if line.strip()]
        if empty := [name for row in rows for name in fields if row[name] is None]:
            raise ValueError(f"a {empty[0]} is null")
        return [{name: kind(row[name]) for name, kind in fields.items()} for row in rows]


def episode_rows(path: Path, columns: Sequence[str], episodes: Sequence[int]) -> Iterator[pa.Table]:
    """The rows of each episode, reading only the row groups that hold them."""
    with blaming(path), open_table(path, ["episode_index", "frame_index", *columns]) as file:
        owner = file.read(["episode_index"]).column(0).to_numpy()
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        group_of_row = np.repeat(np.arange(len(sizes)), sizes)
        first_rows, order = np.cumsum([0, *sizes]), np.argsort(owner, kind="stable")
        starts, ends = (np.searchsorted(owner[order], episodes, side) for side in ("left", "right"))
        held: dict[int, pa.Table] = {}
        for start, end in zip(starts, ends):
            rows, parts = order[start:end], []
            groups = np.unique(group_of_row[rows]).tolist()
            held = {x: held.get(x) or file.read_row_group(x, ["frame_index", *columns]) for x in groups}
            for group, table in held.items():
                own = rows[group_of_row[rows] == group] - first_rows[group]
                parts.append(table.slice(own[0], own[-1] + 1 - own[0]).take(own - own[0]))
            yield pa.concat_tables(parts).sort_by("frame_index") if parts else pa.table({})


def numbers(rows: pa.Table, key: str) -> np.ndarray:
    """A column as (T, size) float32, with NaN for an empty cell."""
    return np.array(rows[key].to_pylist(), np.float32).reshape(len(rows), -1)


def to_png(frame: np.ndarray) -> bytes:
    """Encode an RGB image as PNG."""
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def from_image(data: bytes | None, source: Path) -> np.ndarray:
    """Decode a PNG or JPEG image to RGB."""
    try:
        with Image.open(io.BytesIO(data or b""), formats=("PNG", "JPEG")) as image:
            return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise damaged(source, "one of its images is not a whole PNG or JPEG") from error


def from_video(path: Path, times_s: np.ndarray, tolerance_s: float) -> Iterator[np.ndarray]:
    """Decode the video's frame at each of the rising `times_s`."""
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
