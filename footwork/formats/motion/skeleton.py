"""Human motion as a file gave it: a tree of joints, and their rotations frame by frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from footwork.formats.motion.clip import check_frames, checked_fps

MOST_POSES = 8_000_000
"""The limit on frames times joints."""


@dataclass(frozen=True, eq=False)
class Skeleton:
    """An animated skeleton, in its file's own unit and axes. A parent comes before its children."""

    name: str
    fps: float
    joint_names: tuple[str, ...]
    parents: tuple[int, ...]  # -1 for the root
    offsets: np.ndarray  # (joints, 3), from the parent and in its frame
    quat_xyzw: np.ndarray  # (frames, joints, 4), relative to the parent
    translations: Mapping[int, np.ndarray]
    """(frames, 3) for each joint that has them, in place of its offset."""
    fps_assumed: bool = False
    """True if neither the file nor the caller gave a frame rate."""

    def __post_init__(self) -> None:
        check_frames(self.frames, checked_fps(self.fps))

    @property
    def frames(self) -> int:
        """The number of frames."""
        return len(self.quat_xyzw)

    def lineage(self, joint: int) -> list[int]:
        """Return the joints from the root down to this one."""
        joints = [joint]
        while self.parents[joints[-1]] >= 0:
            joints.append(self.parents[joints[-1]])
        return joints[::-1]

    def posed(
        self, frames: np.ndarray, joints: Sequence[int] | None = None
    ) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
        """Run forward kinematics for these joints and their ancestors, or for all.

        Returns each joint's positions (frames, 3) and rotation matrices (frames, 3, 3) in the world.
        """
        from scipy.spatial.transform import Rotation  # slow to import, and a robot's computer lacks it

        wanted = range(len(self.parents)) if joints is None else {x for j in joints for x in self.lineage(j)}
        pos, rot = {-1: np.zeros((len(frames), 3))}, {-1: np.tile(np.eye(3), (len(frames), 1, 1))}
        for joint in sorted(wanted):
            parent = self.parents[joint]
            offset = self.translations[joint][frames] if joint in self.translations else self.offsets[joint]
            pos[joint] = pos[parent] + (rot[parent] @ offset[..., None])[..., 0]
            rot[joint] = rot[parent] @ Rotation.from_quat(self.quat_xyzw[frames, joint]).as_matrix()
        del pos[-1], rot[-1]
        return pos, rot
