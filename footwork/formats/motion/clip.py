"""A motion clip as its file gave it: at its own frame rate, and in its own order of joints."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from footwork.errors import UserError

LONGEST_S = 600
MOST_FRAMES = 150_000
MOST_BYTES = 256 * 2**20  # of a CSV file, or of one unpacked array
MOST_COLUMNS = 1000
FPS_RANGE = (1, 2000)
DEFAULT_FPS = 30.0
LARGEST_VALUE = 1e6  # far past any length or angle, and far short of an overflow
QUAT_NORM_TOLERANCE = 0.05  # allows for two decimals, and for linear interpolation


class BadFrame(UserError):
    """A fault in one frame, which a reader may rename after its place in the file."""

    def __init__(self, frame: int, fault: str) -> None:
        super().__init__(f"row {frame + 1} (frame {frame}): {fault}")
        self.frame, self.fault = frame, fault


@dataclass(frozen=True, eq=False)
class Motion:
    """Metres and radians, z up, one row a frame. Quaternions are normalized, and never change sign."""

    name: str
    fps: float
    joint_names: tuple[str, ...] | None
    root_pos_w: np.ndarray  # (frames, 3)
    root_quat_w: np.ndarray  # (frames, 4), wxyz
    joint_pos: np.ndarray  # (frames, joints)
    body_pos_w: np.ndarray | None = None
    """(frames, bodies, 3), in any order. Only evidence for which joint is which, never a target."""
    fps_assumed: bool = False
    """Neither the file nor the caller gave a frame rate."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fps", checked_fps(self.fps))
        frames = len(self.root_pos_w)
        check_length(frames, self.fps)
        if frames < 2:
            raise UserError(f"a clip needs at least 2 frames, and this has {frames}")
        self._keep("root_pos_w", (frames, 3))
        self._keep("root_quat_w", (frames, 4))
        if self.joint_names is not None:
            object.__setattr__(self, "joint_names", tuple(map(str, self.joint_names)))
            if twice := [name for name, count in Counter(self.joint_names).items() if count > 1]:
                raise UserError(f"the joint {twice[0]!r} is named twice; keep one of its columns")
        self._keep("joint_pos", (frames, None if self.joint_names is None else len(self.joint_names)))
        if self.body_pos_w is not None:
            self._keep("body_pos_w", (frames, None, 3))
        object.__setattr__(self, "root_quat_w", _continuous_unit(self.root_quat_w))

    def _keep(self, field: str, shape: tuple[int | None, ...]) -> None:
        array = np.array(getattr(self, field), np.float64)
        if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape)):
            wanted = str(shape).replace("None", "any")
            raise UserError(f"{field} has shape {array.shape}, but must have {wanted}")
        if (bad := ~(np.abs(array) <= LARGEST_VALUE)).any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            named = field == "joint_pos" and self.joint_names
            what = self.joint_names[place[1]] if named and self.joint_names else f"{field}[{place[1]}]"
            raise BadFrame(int(place[0]), f"{what} is {array[place]:g}; mend the frame or cut it out")
        object.__setattr__(self, field, array)

    @property
    def frames(self) -> int:
        return len(self.root_pos_w)

    @property
    def duration_s(self) -> float:
        """From the first frame to the last."""
        return (self.frames - 1) / self.fps


def checked_fps(fps: float) -> float:
    if not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise UserError(f"the frame rate must be from {FPS_RANGE[0]} to {FPS_RANGE[1]} a second, not {fps:g}")
    return float(fps)


def check_length(frames: int, fps: float | None = None) -> None:
    if frames > MOST_FRAMES:
        raise BadFrame(MOST_FRAMES, f"a clip may have {MOST_FRAMES:,} frames; cut it shorter")
    if fps is not None and frames - 1 > LONGEST_S * fps:
        fault = f"a clip may last {LONGEST_S} s, and at {fps:g} frames a second this one goes on"
        raise BadFrame(int(LONGEST_S * fps) + 1, f"{fault}; cut it shorter, or give its true frame rate")


def _continuous_unit(quat: np.ndarray) -> np.ndarray:
    norm = np.linalg.norm(quat, axis=1)
    if (bad := np.abs(norm - 1) > QUAT_NORM_TOLERANCE).any():
        fault = f"the root's quaternion has length {norm[bad][0]:.3g}, not 1"
        raise BadFrame(int(bad.argmax()), f"{fault}; a frame is a position, a quaternion, then joint angles")
    flips = np.r_[quat[0, 0] < 0, (quat[1:] * quat[:-1]).sum(1) < 0]
    return quat / (norm * (-1.0) ** np.cumsum(flips))[:, None]
