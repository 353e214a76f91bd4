"""Writes demonstrations as a dataset, one episode at a time, with exact normalization statistics."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from footwork.errors import UserError, unknown
from footwork.formats.dataset import layout
from footwork.formats.dataset.files import to_png
from footwork.formats.dataset.layout import (
    ACTION,
    BOOKKEEPING,
    COMMAND,
    IMAGE_PREFIX,
    INTERVENTION,
    STATE,
    Demonstration,
    Feature,
    Info,
    Version,
)
from footwork.formats.dataset.units import Arm, to_lerobot
from footwork.formats.files import new_folder
from footwork.formats.settings import overrides

FILE_BYTES = 100 << 20
"""An episode goes into a new file once the last one holds this much."""
FILES_PER_CHUNK = 1000
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Statistics = dict[str, list]
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def write_dataset(
    folder: Path,
    episodes: Iterable[Demonstration],
    *,
    fps: int,
    arm: Arm,
    task: str | None = None,
    version: Version = layout.VERSION,
    task_settings: Mapping[str, Any] = {},
) -> int:
    """Write a dataset into a new or empty folder, whole or not at all, and count its episodes."""
    if version not in get_args(Version):
        raise unknown("dataset version", version, get_args(Version))
    if not (fps >= 1 and float(fps).is_integer()):
        raise UserError(f"a LeRobot dataset needs a whole number of frames per second, not {fps}")
    with new_folder(Path(folder), last="meta") as partial:
        with closing(_Writer(partial, int(fps), arm, version)) as writer:
            for episode in episodes:
                writer.add(episode)
        if not writer.episodes:
            raise UserError(f"there are no episodes to write, so {folder} was not made")
        writer.describe()
        if task:
            (partial / layout.SOURCE).write_text(task, encoding="utf-8")
        if task_settings:
            (partial / layout.SOURCE_SETTINGS).write_bytes(to_json(overrides.flatten(task_settings)))
    return len(writer.episodes)


class _Writer:
    """Keeps the numbers, for their quantiles, but only histograms of the images."""

    def __init__(self, folder: Path, fps: int, arm: Arm, version: Version) -> None:
        self._folder, self._fps, self._arm, self._is_v2 = folder, fps, arm, version == "v2.1"
        self._episode_stats: list[dict[str, Statistics]] = []
        self.episodes: list[dict[str, Any]] = []
        self._features: dict[str, Feature] = {}
        self._tasks: dict[str, int] = {}
        self._numbers: dict[str, list[np.ndarray]] = defaultdict(list)
        self._histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, 256), np.int64))
        self._file: pq.ParquetWriter | None = None
        self._frames = self._files = self._bytes_in_file = 0

    def add(self, episode: Demonstration) -> None:
        index, length = len(self.episodes), len(episode.joint_pos)
        if not np.size(episode.extras.get(COMMAND, 0)):  # LeRobot has no empty columns
            episode = replace(episode, extras={key: x for key, x in episode.extras.items() if key != COMMAND})
        if problem := _problem(episode, self._arm):
            raise UserError(f"episode {index} cannot be written: {problem}")
        columns = self._columns(episode)
        features = {key: self._feature(key, values) for key, values in columns.items()}
        if self._features and features != self._features:
            raise UserError(f"episode {index} differs from the first in its cameras, columns or their sizes")
        self._features = self._features or features
        chunk, file = self._write(pa.table({key: _to_arrow(columns[key]) for key in self._features}))
        row = {
            "episode_index": index,
            "tasks": [episode.instruction],
            "length": length,
            "data/chunk_index": chunk,
            "data/file_index": file,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        stats = {}
        for key, values in columns.items():
            if features[key].dtype == "image":
                counts = histogram(values)
                self._histograms[key] += counts
                stats[key] = of_images(counts, length)
            else:
                self._numbers[key].append(values)
                stats[key] = of_numbers(values)
        self.episodes.append(row)
        self._episode_stats.append(stats)
        self._frames += length

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def describe(self) -> None:
        """Write everything under meta."""
        (self._folder / layout.INFO).parent.mkdir()
        stats = {key: of_numbers(np.concatenate(x)) for key, x in self._numbers.items()}
        stats |= {key: of_images(x, self._frames) for key, x in self._histograms.items()}
        (self._folder / layout.STATS).write_text(json.dumps(stats, indent=4), encoding="utf-8")
        info = Info(
            robot_type=self._arm.name,
            total_episodes=len(self.episodes),
            total_frames=self._frames,
            total_tasks=len(self._tasks),
            chunks_size=FILES_PER_CHUNK,
            fps=self._fps,
            splits={"train": f"0:{len(self.episodes)}"},
            features=self._features,
        ).model_dump()
        if self._is_v2:
            del info["data_files_size_in_mb"], info["video_files_size_in_mb"]
            info |= {"codebase_version": "v2.1", "data_path": layout.V2_DATA_PATH, "total_videos": 0}
            info["total_chunks"] = self._files // FILES_PER_CHUNK + 1
            self._list_as_lines()
        else:
            self._list_as_tables()
        (self._folder / layout.INFO).write_text(json.dumps(info, indent=4), encoding="utf-8")

    def _list_as_tables(self) -> None:
        rows = [
            row | {f"stats/{key}/{name}": x for key, found in stats.items() for name, x in found.items()}
            for row, stats in zip(self.episodes, self._episode_stats)
        ]
        listing = self._folder / layout.EPISODES / "chunk-000" / "file-000.parquet"
        listing.parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), listing)
        pq.write_table(_task_table(list(self._tasks)), self._folder / layout.TASKS)

    def _list_as_lines(self) -> None:
        lists: dict[str, list[dict[str, Any]]] = {
            layout.V2_EPISODES: [
                {k: x[k] for k in ("episode_index", "tasks", "length")} for x in self.episodes
            ],
            layout.V2_STATS: [{"episode_index": i, "stats": x} for i, x in enumerate(self._episode_stats)],
            layout.V2_TASKS: [{"task_index": i, "task": text} for text, i in self._tasks.items()],
        }
        for name, rows in lists.items():
            (self._folder / name).write_text("".join(json.dumps(x) + "\n" for x in rows), encoding="utf-8")

    def _columns(self, episode: Demonstration) -> dict[str, np.ndarray]:
        steps = np.arange(len(episode.joint_pos), dtype=np.int64)
        task = self._tasks.setdefault(episode.instruction, len(self._tasks))
        return {
            ACTION: to_lerobot(episode.joint_target, self._arm),
            STATE: to_lerobot(episode.joint_pos, self._arm),
            **{IMAGE_PREFIX + camera: frames for camera, frames in episode.images.items()},
            **{key: np.array(values, np.float32) for key, values in episode.extras.items()},
            **({} if episode.intervention is None else {INTERVENTION: episode.intervention.astype(bool)}),
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self.episodes)),
            "index": self._frames + steps,
            "task_index": np.full_like(steps, task),
        }

    def _feature(self, key: str, values: np.ndarray) -> Feature:
        if values.ndim == 4:
            return Feature(dtype="image", shape=values.shape[1:], names=["height", "width", "channels"])
        names = self._arm.lerobot_names if key in (STATE, ACTION) else None
        return Feature(dtype=values.dtype.name, shape=values.shape[1:] or (1,), names=names)

    def _write(self, table: pa.Table) -> tuple[int, int]:
        """The chunk and file that the episode went into, as one row group."""
        if self._bytes_in_file >= (1 if self._is_v2 else FILE_BYTES):  # v2.1 has a file for each episode
            self.close()
            self._files, self._bytes_in_file = self._files + 1, 0
        chunk, file = divmod(self._files, FILES_PER_CHUNK)
        if self._is_v2:  # its loader decodes only the images that the file itself declares
            images = {key: {"_type": "Image"} for key, x in self._features.items() if x.dtype == "image"}
            table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": images}})})
        if self._file is None:
            place = {
                "chunk_index": chunk,
                "file_index": file,
                "episode_chunk": chunk,
                "episode_index": self._files,
            }
            path = layout.file_in(
                self._folder, layout.V2_DATA_PATH if self._is_v2 else layout.DATA_PATH, **place
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = pq.ParquetWriter(path, table.schema, write_page_checksum=True)
        self._file.write_table(table)
        self._bytes_in_file += table.nbytes
        return chunk, file


def _problem(episode: Demonstration, arm: Arm) -> str | None:
    length, joints = len(episode.joint_pos), len(arm.joint_names)
    if not length:
        return "it has no steps"
    if not np.shape(episode.joint_pos) == np.shape(episode.joint_target) == (length, joints):
        return f"its joint positions and targets must both have the shape ({length}, {joints})"
    for camera, frames in episode.images.items():
        if not camera or "/" in camera:
            return f"a camera cannot be named {camera!r}"
        if (
            frames.dtype != np.uint8
            or frames.ndim != 4
            or frames.shape[::3] != (length, 3)
            or not frames.size
        ):
            return f"the camera {camera!r} must give uint8 of shape ({length}, height, width, 3)"
    if episode.intervention is not None and np.shape(episode.intervention) != (length,):
        return f"its interventions must have the shape ({length},)"
    reserved = (STATE, ACTION, INTERVENTION, *BOOKKEEPING, "task", "")
    for key, values in episode.extras.items():
        if key in reserved or key.startswith(IMAGE_PREFIX) or "/" in key:
            return f"an extra column cannot be named {key!r}"
        if np.ndim(values) != 2 or len(values) != length or not np.size(values):
            return f"the column {key!r} must have the shape ({length}, size)"
    numbers = (episode.joint_pos, episode.joint_target, *episode.extras.values())
    return None if all(np.isfinite(x).all() for x in numbers) else "it holds a number that is not finite"


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.ndim == 4:
        return pa.array([{"bytes": to_png(frame), "path": None} for frame in values], _IMAGE)
    flat = pa.array(values.reshape(-1))
    # LeRobot stores a column of size 1 as plain numbers.
    return flat if len(flat) == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _task_table(tasks: list[str]) -> pa.Table:
    """LeRobot reads it with pandas, and takes the instructions from the frame's index."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": json.dumps(pandas)})


def of_numbers(values: np.ndarray) -> Statistics:
    """The statistics of each column of (T,) or (T, size) values."""
    values = values.reshape(len(values), -1).astype(np.float64)
    found = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
    found |= dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0)))
    return {name: x.tolist() for name, x in found.items()} | {"count": [len(values)]}


def histogram(frames: np.ndarray) -> np.ndarray:
    """Count the levels of each colour channel, as (3, 256). Episodes' counts add up to the dataset's."""
    counts = np.zeros((3, 256), np.int64)
    for frame in frames:  # one at a time, since bincount widens what it is given eightfold
        counts += [np.bincount(channel, minlength=256) for channel in frame.reshape(-1, 3).T]
    return counts


def of_images(counts: np.ndarray, frames: int) -> Statistics:
    """The statistics of images from their `histogram`: each is (3, 1, 1), with levels from 0 to 1."""
    levels, pixels, up_to = np.arange(256) / 255, counts[0].sum(), counts.cumsum(axis=1)
    mean = counts @ levels / pixels
    variance = (counts * (levels - mean[:, None]) ** 2).sum(axis=1) / pixels
    found = {"mean": mean, "std": np.sqrt(variance)}
    for name, fraction in ({"min": 0.0, "max": 1.0} | QUANTILES).items():
        found[name] = levels[(up_to >= max(fraction * pixels, 1)).argmax(axis=1)]
    return {name: x.reshape(3, 1, 1).tolist() for name, x in found.items()} | {"count": [frames]}
