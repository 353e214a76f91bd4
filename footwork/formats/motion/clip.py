"""A motion clip: as its file gave it (`Motion`), and as policy files and checkpoints carry it (`Clip`)."""

import base64
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TextIO

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from footwork.errors import UserError

LONGEST_S = 600
MOST_FRAMES = 150_000
MOST_BYTES = 256 * 2**20  # of a CSV file, or of one unpacked array
MOST_COLUMNS = 1000
FPS_RANGE = (1, 2000)
DEFAULT_FPS = 30.0
LARGEST_VALUE = 1e6  # far past any length or angle, and far short of an overflow
QUAT_NORM_TOLERANCE = 0.05  # allows for two decimals, and for linear interpolation
CLIP_COMMAND = "clip"
"""The command of a policy with several clips: 0 stands, and n plays the nth once."""
ROOT = 7
"""Columns before the joints: the root's position, and its quaternion with w first."""


class BadFrame(UserError):
    """A fault in one frame, which a reader may rename after its place in the file."""

    def __init__(self, frame: int, fault: str) -> None:
        super().__init__(f"row {frame + 1} (frame {frame}): {fault}")
        self.frame, self.fault = frame, fault


@dataclass(frozen=True, eq=False)
class Motion:
    """A motion clip with one row a frame, at its own frame rate and in its own order of joints.

    Units are metres and radians, and z is up. Quaternions are normalized, and their signs made continuous.
    """

    name: str
    fps: float
    joint_names: tuple[str, ...] | None
    root_pos_w: np.ndarray  # (frames, 3)
    root_quat_w: np.ndarray  # (frames, 4), wxyz
    joint_pos: np.ndarray  # (frames, joints)
    body_pos_w: np.ndarray | None = None
    """(frames, bodies, 3), in any order. It only helps to tell the joints' order, and is never a target."""
    fps_assumed: bool = False
    """True if neither the file nor the caller gave a frame rate."""
    human_bones_w: np.ndarray | None = None
    """(frames, bones, 2, 3): both ends of each bone of the human that it was retargeted from, to draw."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fps", checked_fps(self.fps))
        frames = len(self.root_pos_w)
        check_frames(frames, self.fps)
        self._keep("root_pos_w", (frames, 3))
        self._keep("root_quat_w", (frames, 4))
        if self.joint_names is not None:
            object.__setattr__(self, "joint_names", tuple(map(str, self.joint_names)))
            if twice := [name for name, count in Counter(self.joint_names).items() if count > 1]:
                raise UserError(f"the joint {twice[0]!r} is named twice; keep one of its columns")
        self._keep("joint_pos", (frames, None if self.joint_names is None else len(self.joint_names)))
        if self.body_pos_w is not None:
            self._keep("body_pos_w", (frames, None, 3))
        if self.human_bones_w is not None:
            self._keep("human_bones_w", (frames, None, 2, 3))
        object.__setattr__(self, "root_quat_w", _continuous_unit(self.root_quat_w))

    def __repr__(self) -> str:
        joints = self.joint_pos.shape[1]
        return f"<Motion {self.name!r}: {self.frames} frames of {joints} joints at {self.fps:g} fps>"

    def _keep(self, field: str, shape: tuple[int | None, ...]) -> None:
        array = np.array(getattr(self, field), np.float64)
        if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape)):
            wanted = str(shape).replace("None", "any")
            raise UserError(f"{field} has shape {array.shape}, but must have {wanted}")
        if (bad := ~(np.abs(array) <= LARGEST_VALUE)).any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            names = self.joint_names if field == "joint_pos" else None
            what = names[place[1]] if names else f"{field}[{place[1]}]"
            raise BadFrame(int(place[0]), f"{what} is {array[place]:g}; mend the frame or cut it out")
        object.__setattr__(self, field, array)

    @property
    def frames(self) -> int:
        """The number of frames."""
        return len(self.root_pos_w)

    @property
    def duration_s(self) -> float:
        """The time from the first frame to the last."""
        return (self.frames - 1) / self.fps


def checked_fps(fps: float) -> float:
    """Return a frame rate as a float, or refuse one that is out of range."""
    if not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise UserError(f"the frame rate must be from {FPS_RANGE[0]} to {FPS_RANGE[1]} a second, not {fps:g}")
    return float(fps)


def check_length(frames: int, fps: float | None = None) -> None:
    """Refuse a clip with too many frames or, given its frame rate, one that lasts too long."""
    if frames > MOST_FRAMES:
        raise BadFrame(MOST_FRAMES, f"a clip may have {MOST_FRAMES:,} frames; cut it shorter")
    if fps is not None and frames - 1 > LONGEST_S * fps:
        fault = f"a clip may last {LONGEST_S} s, and at {fps:g} frames a second this one goes on"
        raise BadFrame(int(LONGEST_S * fps) + 1, f"{fault}; cut it shorter, or give its true frame rate")


def check_frames(frames: int, fps: float) -> None:
    """Refuse a whole clip that is too long or too short."""
    check_length(frames, fps)
    if frames < 2:
        raise UserError(f"a clip needs at least 2 frames, and this has {frames}")


def check_size(path: Path) -> None:
    """Refuse a file that is too large to be read whole."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"it is larger than {MOST_BYTES >> 20} MB; cut the clip shorter")


def open_text(path: Path) -> TextIO:
    """Open a clip's text in whichever of UTF-8, 16 and 32 it has, unless the file is too large."""
    check_size(path)
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="replace")


def _continuous_unit(quat: np.ndarray) -> np.ndarray:
    norm = np.linalg.norm(quat, axis=1)
    if (bad := np.abs(norm - 1) > QUAT_NORM_TOLERANCE).any():
        fault = f"the root's quaternion has length {norm[bad][0]:.3g}, not 1"
        raise BadFrame(int(bad.argmax()), f"{fault}; a frame is a position, a quaternion, then joint angles")
    flips = np.r_[quat[0, 0] < 0, (quat[1:] * quat[:-1]).sum(1) < 0]
    return quat / (norm * (-1.0) ** np.cumsum(flips))[:, None]


class Clip(BaseModel):
    """A reference motion with a row for each control step. It starts standing at the origin, facing +x."""

    model_config = ConfigDict(frozen=True)

    name: str
    steps: PositiveInt
    first: PositiveInt
    last: PositiveInt
    """The rows from `first` to `last` are the motion itself. The others blend from and to standing."""
    poses: str = Field(repr=False)
    """Base64 of little-endian float32 rows: the root, and then the joints in the policy's order."""

    @staticmethod
    def of(name: str, rows: np.ndarray, first: int, last: int) -> "Clip":
        """Encode rows of the root's pose and the joint angles as a clip."""
        poses = base64.b64encode(rows.astype("<f4").tobytes()).decode()
        return Clip(name=name, steps=len(rows), first=first, last=last, poses=poses)

    @property
    def rows(self) -> np.ndarray:
        """The decoded poses, (steps, ROOT + joints)."""
        values = np.frombuffer(base64.b64decode(self.poses, validate=True), "<f4")
        return values.reshape(self.steps, -1).astype(float)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        rows = self.rows
        if not (self.first <= self.last < self.steps and rows.shape[1] > ROOT and np.isfinite(rows).all()):
            raise ValueError("a clip needs finite poses, with first and last among them")
        if np.abs(np.linalg.norm(rows[:, 3:ROOT], axis=1) - 1).max() > 0.01:
            raise ValueError("a clip needs unit quaternions")
        return self
