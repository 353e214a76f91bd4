"""What a dataset holds: its episodes, where its files are, and `meta/info.json`, which describes them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from footwork.errors import UserError
from footwork.formats.settings import file
from footwork.formats.settings.file import fault_of

Version = Literal["v3.0", "v2.1"]
VERSION: Version = "v3.0"
INFO, STATS, TASKS, EPISODES = "meta/info.json", "meta/stats.json", "meta/tasks.parquet", "meta/episodes"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V2_TASKS, V2_EPISODES, V2_STATS = "meta/tasks.jsonl", "meta/episodes.jsonl", "meta/episodes_stats.jsonl"
V2_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
STATE, ACTION, IMAGE_PREFIX = "observation.state", "action", "observation.images."
BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
QPOS, COMMAND = "simulation.qpos", "simulation.command"
"""The extras from which a simulated episode can be played again. LeRobot's policies ignore them."""
ENVIRONMENT_STATE = "observation.environment_state"
ENVIRONMENT_READINGS = ("object_pos", "object_yaw", "object_seen")
"""The object tracker's readings that footwork lays end to end in that column."""
INTERVENTION = "intervention"
SOURCE, SOURCE_SETTINGS = "meta/footwork_task.txt", "meta/footwork_settings.json"
_MAX_INFO_BYTES = 16 << 20


class Feature(BaseModel):
    """The description of one column or video."""

    model_config = ConfigDict(extra="allow")

    dtype: str
    shape: tuple[int, ...]
    names: Any = None

    @property
    def labels(self) -> list[str] | None:
        """The names of its elements, which older datasets nest under a key such as `motors`."""
        names = self.names
        if isinstance(names, dict) and len(names) == 1:
            (names,) = names.values()
        return [str(name) for name in names] if isinstance(names, list) and names else None

    @property
    def colour_size(self) -> tuple[int, int] | None:
        """Height and width, if it is a colour camera."""
        if self.dtype not in ("image", "video") or len(self.shape) != 3:
            return None
        # The axes' names are often wrong in published datasets, so the shape decides.
        first, second, third = self.shape
        return (first, second) if third == 3 else (second, third) if first == 3 else None


class Info(BaseModel):
    """The contents of `meta/info.json`."""

    model_config = ConfigDict(allow_inf_nan=False)

    codebase_version: str = VERSION
    robot_type: str | None = None
    total_episodes: NonNegativeInt
    total_frames: NonNegativeInt
    total_tasks: NonNegativeInt
    chunks_size: int = 1000
    data_files_size_in_mb: int | float = 100
    video_files_size_in_mb: int | float = 200
    fps: PositiveInt | PositiveFloat
    splits: dict[str, str] = {}
    data_path: str = DATA_PATH
    video_path: str | None = None
    features: dict[str, Feature]

    @property
    def is_v2(self) -> bool:
        """Whether each episode has files of its own, and the lists under meta are JSON Lines."""
        return self.codebase_version.startswith("v2.")


def read_info(folder: Path) -> Info:
    """Read and check a dataset's `meta/info.json`."""
    path = folder / INFO
    if not path.is_file():
        raise UserError(
            f"{folder} is not a LeRobot dataset: it has no {INFO}; give the folder that holds meta and data"
        )
    try:
        if path.stat().st_size > _MAX_INFO_BYTES:
            raise ValueError(f"it is over {_MAX_INFO_BYTES >> 20} MB")
        fields = json.loads(path.read_bytes())
        version = str(fields.get("codebase_version", "")) if isinstance(fields, dict) else ""
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not version.startswith(("v2.", "v3.")):
        raise UserError(
            f"{path} gives the codebase_version {version!r}, and footwork reads v3.0, v2.1 and v2.0"
        )
    try:
        info = Info.model_validate(fields)
    except ValidationError as error:
        raise damaged(path, fault_of(error, Info)) from error
    for key, feature in info.features.items():
        if key.startswith(IMAGE_PREFIX) and not re.fullmatch(r"image|video|(float|u?int)\d+", feature.dtype):
            raise damaged(path, f"{key} has the dtype {feature.dtype!r}, not image or video")
    return info


def recorded_task(folder: Path) -> str | None:
    """The name of the task that `footwork demos` recorded a dataset on, if it did."""
    data = path.read_bytes() if (path := folder / SOURCE).is_file() else b""
    return data.decode(json.detect_encoding(data), "replace")[:200].strip() or None


def recorded_settings(folder: Path) -> dict[str, Any]:
    """The changes to that task's settings with which it was recorded, by dotted keys."""
    return file.read(path) if (path := folder / SOURCE_SETTINGS).is_file() else {}


def is_ours(folder: Path, info: Info, robot: str) -> bool:
    """Whether footwork wrote a dataset. LeRobot gives a robot another type, such as so101_follower."""
    return recorded_task(folder) is not None or (info.robot_type == robot and info.video_path is None)


def file_in(folder: Path, template: str, **fields: int | str) -> Path:
    """The path that one of the dataset's own templates gives, which must stay in its folder."""
    # Not str.format, which would let a stranger's template read attributes or pad to any width.
    relative = re.sub(
        r"\{(\w+)(?::0(\d)d)?\}", lambda m: str(fields.get(m[1], m[0])).zfill(int(m[2] or 0)), template
    )
    # Links are followed, since a download from the hub consists of them. Windows's rules are the stricter.
    as_windows = PureWindowsPath(relative)
    if as_windows.anchor or ".." in as_windows.parts or "\0" in relative:
        raise UserError(f"{folder} names the file {relative!r}, which is outside it; correct {INFO}")
    return folder / relative


def require(path: Path) -> Path:
    """The path, or an error if the dataset lacks that file."""
    if not path.is_file():
        raise UserError(f"{path} is missing; copy or download the whole dataset again")
    return path


def damaged(path: Path, cause: object) -> UserError:
    """The error for a file of the dataset that cannot be read."""
    first_line = str(cause).strip().partition("\n")[0][:200]
    return UserError(f"{path} is cut short or damaged ({first_line}); copy or record the dataset again")


@dataclass(frozen=True)
class Demonstration:
    """One demonstrated episode, in our units. Each array has a row for each control step."""

    instruction: str
    joint_pos: np.ndarray
    """(T, J), in radians, as read before the step."""
    joint_target: np.ndarray
    """(T, J), in radians."""
    images: Mapping[str, np.ndarray]
    """By camera: (T, height, width, 3), 8-bit RGB, as seen before the step."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Other float columns, (T, size), such as the simulator's state."""
    intervention: np.ndarray | None = None
    """(T,) booleans: where a supervisor had taken over from a policy. None if no policy drove."""
