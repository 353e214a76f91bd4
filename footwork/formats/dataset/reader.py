"""Reads a dataset as demonstrations, one episode at a time."""

import itertools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from footwork.errors import UserError
from footwork.formats.dataset import layout
from footwork.formats.dataset.files import blaming, episode_rows, from_image, from_video, numbers, open_table
from footwork.formats.dataset.layout import (
    ACTION,
    BOOKKEEPING,
    COMMAND,
    IMAGE_PREFIX,
    QPOS,
    STATE,
    Demonstration,
    damaged,
)
from footwork.formats.dataset.units import Arm, Units, check_units, from_lerobot, joint_order
from footwork.formats.vla.images import resized

MAX_EPISODE_BYTES = 8 << 30
"""Of one camera's decoded frames."""
_Entry = dict[str, Any]
"""An episode's row in the list under meta."""


class Dataset:
    """A dataset that footwork or LeRobot wrote. `units` are those of its joints, which it does not record."""

    def __init__(self, folder: Path, arm: Arm, units: Units = "degrees") -> None:
        self.folder, self._arm, self._units = Path(folder), arm, units
        self._warned = False
        self._info = layout.read_info(self.folder)
        features = self._info.features
        self.fps = self._info.fps
        sizes = {key: size for key, feature in features.items() if (size := feature.colour_size)}
        self._camera_keys = {
            key.removeprefix(IMAGE_PREFIX).removeprefix("observation."): key for key in sizes
        }
        self.cameras = {camera: sizes[key] for camera, key in self._camera_keys.items()}
        """The height and width of each colour camera."""
        self._videos = [key for key in sizes if features[key].dtype == "video"]
        self._extras = [
            key
            for key, feature in features.items()
            if feature.dtype.startswith("float") and key not in (STATE, ACTION, *BOOKKEEPING)
        ]
        self._joints = {key: self._joint_columns(key) for key in (STATE, ACTION)}
        self._entries = self._read_entries()
        self._tasks = self._read_tasks()
        for path in {self._data_file(entry) for entry in self._entries}:
            open_table(path, [STATE, ACTION]).close()

    def __len__(self) -> int:
        """The number of episodes."""
        return len(self._entries)

    def episodes(
        self, image_size: tuple[int, int] | None = None, images: bool = True
    ) -> Iterator[Demonstration]:
        """The episodes in order, with each image stretched to `image_size`: a height and a width."""
        sizes = {name: image_size or size for name, size in self.cameras.items()} if images else {}
        keys = [self._camera_keys[camera] for camera in sizes]
        for entry, key in itertools.product(self._entries, set(keys) & set(self._videos)):
            layout.require(self._video_file(entry, key))  # now, and not after an hour of decoding
        columns = [STATE, ACTION, "timestamp", "task_index", *self._extras, *set(keys) - set(self._videos)]
        for path, group in itertools.groupby(self._entries, self._data_file):
            entries = list(group)
            for entry, rows in zip(
                entries, episode_rows(path, columns, [x["episode_index"] for x in entries])
            ):
                with blaming(path):
                    episode = self._episode(entry, rows, sizes)
                yield episode

    def _episode(self, entry: _Entry, rows: pa.Table, sizes: dict[str, tuple[int, int]]) -> Demonstration:
        if len(rows) != entry["length"] or not len(rows):
            raise ValueError(f"episode {entry['episode_index']} has {len(rows)} of {entry['length']} steps")
        task = rows["task_index"][0].as_py()
        if task not in self._tasks:
            raise damaged(self.folder / layout.TASKS, f"it has no task {task}")
        extras = {key: numbers(rows, key) for key in self._extras}
        if QPOS in extras and layout.recorded_task(self.folder):  # a task with no commands has no column
            extras.setdefault(COMMAND, np.zeros((len(rows), 0), np.float32))
        return Demonstration(
            instruction=self._tasks[task],
            joint_pos=self._radians(entry, rows, STATE),
            joint_target=self._radians(entry, rows, ACTION),
            images={camera: self._frames(entry, rows, camera, size) for camera, size in sizes.items()},
            extras=extras,
        )

    def _radians(self, entry: _Entry, rows: pa.Table, key: str) -> np.ndarray:
        values, where = numbers(rows, key), f"{key} of episode {entry['episode_index']}"
        if values.shape[1:] != self._info.features[key].shape:
            raise ValueError(f"{where} has not the size that {layout.INFO} gives")
        values = values[:, self._joints[key]]
        if not np.isfinite(values).all():
            raise ValueError(f"{where} holds a number that is not finite")
        doubt = check_units(values, self._arm, self._units, f"{where} in {self.folder}")
        if doubt and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning(doubt)
        return from_lerobot(values, self._arm, self._units)

    def _frames(self, entry: _Entry, rows: pa.Table, camera: str, size: tuple[int, int]) -> np.ndarray:
        key, shape = self._camera_keys[camera], (len(rows), *size, 3)
        if math.prod(shape) > MAX_EPISODE_BYTES:
            raise UserError(
                f"episode {entry['episode_index']} of {self.folder} has over {MAX_EPISODE_BYTES >> 30} GB "
                f"of frames from {camera}; read it at a smaller image size"
            )
        if key in self._videos:
            times_s = entry[f"videos/{key}/from_timestamp"] + rows["timestamp"].to_numpy().astype(np.float64)
            decoded = from_video(self._video_file(entry, key), times_s, tolerance_s=0.25 / self.fps)
        else:
            source = self._data_file(entry)
            decoded = (from_image(cell.as_py()["bytes"], source) for cell in rows[key])
        result = np.empty(shape, np.uint8)
        for step, frame in enumerate(decoded):
            result[step] = resized(frame, size)
        return result

    def _joint_columns(self, key: str) -> list[int]:
        feature, count = self._info.features.get(key), len(self._arm.joint_names)
        if feature is None:
            raise UserError(
                f"{self.folder} has no column {key}; use a dataset of joint positions and targets"
            )
        names = feature.labels or self._arm.lerobot_names  # unnamed joints can only be taken in order
        if feature.shape != (len(names),):
            raise UserError(
                f"{key} in {self.folder} has the shape {feature.shape} and "
                f"{len(feature.labels or [])} names; use a dataset of the {count} joints of {self._arm.name}"
            )
        return joint_order(names, self._arm, f"{key} in {self.folder}")

    def _read_entries(self) -> list[_Entry]:
        columns = ["episode_index", "length", "data/chunk_index", "data/file_index"]
        for key in self._videos:
            columns += [f"videos/{key}/{name}" for name in ("chunk_index", "file_index", "from_timestamp")]
        if not self._info.total_episodes:
            raise UserError(f"{self.folder} has no episodes; record some first")
        entries: list[_Entry] = []
        # The pattern passes over the ._ files that macOS leaves in archives.
        for path in (self.folder / layout.EPISODES).glob("*/[!.]*.parquet"):
            with blaming(path), open_table(path, columns) as file:
                entries += file.read(columns).drop_null().to_pylist()
        found = len({entry["episode_index"] for entry in entries})
        if not found == len(entries) == self._info.total_episodes:
            raise damaged(
                self.folder / layout.EPISODES,
                f"it lists {len(entries)} episodes, and {layout.INFO} counts {self._info.total_episodes}",
            )
        return sorted(entries, key=lambda entry: entry["episode_index"])

    def _read_tasks(self) -> dict[int, str]:
        path = self.folder / layout.TASKS
        with blaming(path), open_table(path, ["task_index"]) as file:
            table = file.read().to_pydict()
            # The second is what pandas calls an index without a name, as in the first v3.0 datasets.
            texts = table["task"] if "task" in table else table["__index_level_0__"]
            return {index: str(text) for index, text in zip(table["task_index"], texts)}

    def _data_file(self, entry: _Entry) -> Path:
        place = {name: entry[f"data/{name}"] for name in ("chunk_index", "file_index")}
        return layout.file_in(self.folder, self._info.data_path, **place)

    def _video_file(self, entry: _Entry, key: str) -> Path:
        if self._info.video_path is None:
            raise damaged(self.folder / layout.INFO, "it names videos, but no video_path")
        place = {name: entry[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        return layout.file_in(self.folder, self._info.video_path, video_key=key, **place)
