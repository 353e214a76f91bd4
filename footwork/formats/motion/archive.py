"""Clips in NPZ files: mjlab's, BeyondMimic's, Holosoma's and our own, in wxyz, and GMR's, in xyzw."""

import io
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion.arrays import Arrays, opened
from footwork.formats.motion.clip import DEFAULT_FPS, ROOT, Motion


def read_npz(path: Path, fps: float | None) -> Motion:
    """Read a clip from an NPZ file. `fps` replaces the file's frame rate."""
    with opened(path) as arrays:
        return motion_in(arrays, path.stem, fps)


def npz_bytes(motion: Motion) -> bytes:
    """Encode a clip as a compressed NPZ file."""
    fields = ("fps", "root_pos_w", "root_quat_w", "joint_pos", "joint_names", "body_pos_w", "human_bones_w")
    arrays = {name: np.asarray(x) for name in fields if (x := getattr(motion, name)) is not None}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def motion_in(arrays: Arrays, name: str, fps: float | None) -> Motion:
    """Tell the arrays' layout, and make a clip of them."""
    joint_names = arrays.names("joint_names")
    key = next((x for x in ("joint_pos", "qpos", "dof_pos") if x in arrays.keys), "joint_pos")
    joints = arrays.numbers(key, 2)
    bodies = arrays.numbers("body_pos_w", 3) if "body_pos_w" in arrays.keys else None
    if "root_pos_w" in arrays.keys:
        pos, quat = arrays.numbers("root_pos_w", 2), arrays.numbers("root_quat_w", 2)
    elif key == "dof_pos":
        pos, quat = arrays.numbers("root_pos", 2), np.roll(arrays.numbers("root_rot", 2), 1, axis=1)
    elif key == "qpos" or _starts_with_root(joints, joint_names, bodies):
        pos, quat, joints = _split_qpos(joints, joint_names)
    else:
        bodies, quats = arrays.numbers("body_pos_w", 3), arrays.numbers("body_quat_w", 3)
        if quats.shape[:2] != bodies.shape[:2]:
            raise UserError(f"body_quat_w has shape {quats.shape}, but body_pos_w has {bodies.shape}")
        root = _root_body(bodies, arrays.names("body_names"))
        pos, quat = bodies[:, root], quats[:, root]
    if fps is None:
        fps = arrays.fps()
        if key == "qpos" and fps and 0 < fps < 1:  # Holosoma's converter takes the period under this name
            fps = round(1 / fps, 3)
    human = None
    if "human_bones_w" in arrays.keys:
        human = arrays.read("human_bones_w", "f", "numbers")
    rate = DEFAULT_FPS if fps is None else fps
    return Motion(name, rate, joint_names, pos, quat, joints, bodies, fps is None, human)


def _starts_with_root(joints: np.ndarray, names: tuple[str, ...] | None, bodies: np.ndarray | None) -> bool:
    """Tell Holosoma's `joint_pos`, which is MuJoCo's qpos, from mjlab's, which has only the joints."""
    if names is not None:
        return joints.shape[1] - len(names) in (ROOT, 2 * ROOT)
    return bodies is None or _is_quat(joints[:, 3:ROOT])


def _split_qpos(qpos: np.ndarray, names: tuple[str, ...] | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split qpos into the root's position, its quaternion and the joints, dropping any object's pose."""
    quat_first = _is_quat(qpos[:, :4]) and not _is_quat(qpos[:, 3:ROOT])  # as OmniRetarget has it
    pos, quat = (qpos[:, 4:ROOT], qpos[:, :4]) if quat_first else (qpos[:, :3], qpos[:, 3:ROOT])
    joints = qpos[:, ROOT:]
    if names is not None:
        carries = joints.shape[1] == len(names) + ROOT
    else:
        carries = _is_quat(joints[:, -ROOT:-3] if quat_first else joints[:, -4:])
    return pos, quat, joints[:, :-ROOT] if carries else joints


def _is_quat(columns: np.ndarray) -> bool:
    """Tell whether most rows are unit quaternions, so that a damaged frame does not change the layout."""
    with np.errstate(all="ignore"):
        unit = np.abs(np.linalg.norm(columns, axis=1) - 1) < 1e-5
    return columns.shape[1] == 4 and 2 * int(unit.sum()) > len(unit)


def _root_body(bodies: np.ndarray, names: tuple[str, ...] | None) -> int:
    """Pick the pelvis by name, or else the first body but the world. The review checks the choice."""
    if names is not None and len(names) == bodies.shape[1] and "pelvis" in names:
        return names.index("pelvis")
    return int(bodies.shape[1] > 1 and not bodies[:, 0].any())
