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
from footwork.formats.dataset.files import (
    blaming,
    episode_rows,
    from_image,
    from_video,
    numbers,
    open_table,
    read_lines,
)
from footwork.formats.dataset.layout import (
    ACTION,
    BOOKKEEPING,
    COMMAND,
    IMAGE_PREFIX,
    INTERVENTION,
    QPOS,
    STATE,
    Demonstration,
    damaged,
)
from footwork.formats.dataset.units import (
    WHICH_UNITS,
    Arm,
    Units,
    are_degrees,
    check_pinned,
    check_units,
    from_lerobot,
    joint_order,
    read_sweeps_deg,
)
from footwork.formats.vla.images import resized

log = logging.getLogger(__name__)

MAX_EPISODE_BYTES = 8 << 30
"""Of one camera's decoded frames."""
_Entry = dict[str, Any]
"""An episode's row in the list under meta."""


class Dataset:
    """A dataset that footwork or LeRobot wrote."""

    def __init__(
        self, folder: Path, arm: Arm, units: Units | None = None, calibration: Path | None = None
    ) -> None:
        """LeRobot does not record its `units`. `calibration` is the recorded arm's file."""
        self._arm = arm.with_sweeps(read_sweeps_deg(calibration, arm)) if calibration else arm
        self.folder, self._units, self._warned = Path(folder), units, False
        self._info = layout.read_info(self.folder)
        self._ours = layout.is_ours(self.folder, self._info, arm.name)
        self._tasks_file = self.folder / (layout.V2_TASKS if self._info.is_v2 else layout.TASKS)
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
            if feature.dtype.startswith("float") and key not in (STATE, ACTION, INTERVENTION, *BOOKKEEPING)
        ]
        self.has_interventions = INTERVENTION in features
        """Whether a policy drove, and a column says where a supervisor took over."""
        self._joints = {key: self._joint_columns(key) for key in (STATE, ACTION)}
        self._entries = self._read_entries()
        self._tasks = self._read_tasks()
        for path in {self._data_file(entry) for entry in self._entries}:
            open_table(path, [STATE, ACTION]).close()
        if arm.name == "so101" and (self._info.robot_type or "").startswith("so100"):
            log.warning(
                "%s was recorded as an SO-100, whose links and gripper differ from an SO-101's", folder
            )
        if not (self._ours or calibration or units == "radians"):
            scaled = "joints are" if units == "range" else "gripper is"
            log.warning("without the arm's calibration, the %s scaled by the model's limits instead", scaled)

    def __len__(self) -> int:
        """The number of episodes."""
        return len(self._entries)

    def episodes(
        self, image_size: tuple[int, int] | None = None, images: bool = True
    ) -> Iterator[Demonstration]:
        """The episodes in order, with each image stretched to `image_size`: a height and a width."""
        self._check_for_range_units()
        sizes = {name: image_size or size for name, size in self.cameras.items()} if images else {}
        keys = [self._camera_keys[camera] for camera in sizes]
        for entry, key in itertools.product(self._entries, set(keys) & set(self._videos)):
            layout.require(self._video_file(entry, key))  # now, and not after an hour of decoding
        columns = [STATE, ACTION, "timestamp", "task_index", *self._extras, *set(keys) - set(self._videos)]
        columns += [INTERVENTION] * self.has_interventions
        for path, group in itertools.groupby(self._entries, self._data_file):
            entries = list(group)
            for entry, rows in zip(
                entries, episode_rows(path, columns, [x["episode_index"] for x in entries])
            ):
                with blaming(path):
                    episode = self._episode(entry, rows, sizes)
                yield episode

    def _check_for_range_units(self) -> None:
        """Look at all episodes, since only some may reach a joint's end."""
        if self._units not in (None, "degrees"):
            return
        parts: dict[str, list[np.ndarray]] = {STATE: [], ACTION: []}
        for path in dict.fromkeys(map(self._data_file, self._entries)):
            with blaming(path), open_table(path, list(parts)) as file:
                rows = file.read(list(parts))
                for key, found in parts.items():
                    found.append(self._joint_values(rows, key, key))
        state, action = map(np.concatenate, parts.values())
        both = np.concatenate([state, action])
        self._warn_once(check_pinned(both, self._arm, self._units, str(self.folder), self._ours))
        if not (self._units or self._ours or are_degrees(state, self._arm) or are_degrees(action, self._arm)):
            raise UserError(
                f"{self.folder} does not record its joints' units; state the units: {WHICH_UNITS}"
            )

    def _warn_once(self, doubt: str | None) -> None:
        if doubt and not self._warned:
            self._warned = True
            log.warning(doubt)

    def _episode(self, entry: _Entry, rows: pa.Table, sizes: dict[str, tuple[int, int]]) -> Demonstration:
        if len(rows) != entry["length"] or not len(rows):
            raise ValueError(f"episode {entry['episode_index']} has {len(rows)} of {entry['length']} steps")
        task = rows["task_index"][0].as_py()
        if task not in self._tasks:
            raise damaged(self._tasks_file, f"it has no task {task}")
        extras = {key: numbers(rows, key) for key in self._extras}
        if QPOS in extras and layout.recorded_task(self.folder):  # a task with no commands has no column
            extras.setdefault(COMMAND, np.zeros((len(rows), 0), np.float32))
        return Demonstration(
            instruction=self._tasks[task],
            joint_pos=self._radians(entry, rows, STATE),
            joint_target=self._radians(entry, rows, ACTION),
            images={camera: self._frames(entry, rows, camera, size) for camera, size in sizes.items()},
            extras=extras,
            intervention=numbers(rows, INTERVENTION)[:, 0] > 0 if self.has_interventions else None,
        )

    def _radians(self, entry: _Entry, rows: pa.Table, key: str) -> np.ndarray:
        where = f"{key} of episode {entry['episode_index']}"
        values = self._joint_values(rows, key, where)
        self._warn_once(check_units(values, self._arm, self._units, f"{where} in {self.folder}"))
        return from_lerobot(values, self._arm, self._units)

    def _joint_values(self, rows: pa.Table, key: str, where: str) -> np.ndarray:
        values = numbers(rows, key)
        if values.shape[1:] != self._info.features[key].shape:
            raise ValueError(f"{where} has not the size that {layout.INFO} gives")
        values = values[:, self._joints[key]]
        if not np.isfinite(values).all():
            raise ValueError(f"{where} holds a number that is not finite")
        return values

    def _frames(self, entry: _Entry, rows: pa.Table, camera: str, size: tuple[int, int]) -> np.ndarray:
        key, shape = self._camera_keys[camera], (len(rows), *size, 3)
        if math.prod(shape) > MAX_EPISODE_BYTES:
            raise UserError(
                f"episode {entry['episode_index']} of {self.folder} has over {MAX_EPISODE_BYTES >> 30} GB "
                f"of frames from {camera}; read it at a smaller image size"
            )
        if key in self._videos:
            times_s = entry.get(f"videos/{key}/from_timestamp", 0) + rows["timestamp"].to_numpy().astype(
                np.float64
            )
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
        if not self._info.total_episodes:
            raise UserError(f"{self.folder} has no episodes; record some first")
        if self._info.is_v2:
            listing = self.folder / layout.V2_EPISODES
            entries = read_lines(listing, {"episode_index": int, "length": int})
        else:
            listing, entries = self.folder / layout.EPISODES, []
            columns = ["episode_index", "length", "data/chunk_index", "data/file_index"]
            for key in self._videos:
                columns += [f"videos/{key}/{x}" for x in ("chunk_index", "file_index", "from_timestamp")]
            # The pattern passes over the ._ files that macOS leaves in archives.
            for path in listing.glob("*/[!.]*.parquet"):
                with blaming(path), open_table(path, columns) as file:
                    entries += file.read(columns).drop_null().to_pylist()
        found = len({entry["episode_index"] for entry in entries})
        if not found == len(entries) == self._info.total_episodes:
            raise damaged(
                listing,
                f"it lists {len(entries)} episodes, and {layout.INFO} counts {self._info.total_episodes}",
            )
        return sorted(entries, key=lambda entry: entry["episode_index"])

    def _read_tasks(self) -> dict[int, str]:
        path = self._tasks_file
        if self._info.is_v2:
            return {x["task_index"]: x["task"] for x in read_lines(path, {"task_index": int, "task": str})}
        with blaming(path), open_table(path, ["task_index"]) as file:
            table = file.read().to_pydict()
            # The second is what pandas calls an index without a name, as in the first v3.0 datasets.
            texts = table["task"] if "task" in table else table["__index_level_0__"]
            if None in texts:
                raise ValueError("a task is null")
            return {index: str(text) for index, text in zip(table["task_index"], texts)}

    def _data_file(self, entry: _Entry) -> Path:
        return layout.file_in(self.folder, self._info.data_path, **self._place(entry, "data"))

    def _video_file(self, entry: _Entry, key: str) -> Path:
        if self._info.video_path is None:
            raise damaged(self.folder / layout.INFO, "it names videos, but no video_path")
        place = self._place(entry, f"videos/{key}")
        return layout.file_in(self.folder, self._info.video_path, video_key=key, **place)

    def _place(self, entry: _Entry, prefix: str) -> dict[str, int]:
        """The numbers that go into the template of an episode's file."""
        if self._info.is_v2:
            index = entry["episode_index"]
            return {"episode_index": index, "episode_chunk": index // max(self._info.chunks_size, 1)}
        return {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
