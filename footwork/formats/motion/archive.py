"""Clips in NPZ files: mjlab's, BeyondMimic's, Holosoma's and our own. Quaternions are wxyz in all."""

import io
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from footwork.errors import UserError
from footwork.formats.motion.clip import DEFAULT_FPS, MOST_BYTES, MOST_COLUMNS, ROOT, Motion, check_length

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)


def read_npz(path: Path, fps: float | None) -> Motion:
    """Read a clip from an NPZ file. `fps` replaces the file's frame rate."""
    try:
        with zipfile.ZipFile(path) as file:
            return _motion(_Arrays(file), path.stem, fps)
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError("it is damaged or is not an NPZ file; save or download it again") from error


def npz_bytes(motion: Motion) -> bytes:
    """Encode a clip as a compressed NPZ file."""
    fields = ("fps", "root_pos_w", "root_quat_w", "joint_pos", "joint_names", "body_pos_w")
    arrays = {name: np.asarray(x) for name in fields if (x := getattr(motion, name)) is not None}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


class _Arrays:
    """Unpacks an array only when asked, and only after its header has shown it to be of a sane size."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.keys = [name.removesuffix(".npy") for name in file.namelist() if name.endswith(".npy")]

    def numbers(self, key: str, ndim: int) -> np.ndarray:
        array = self._read(key, "fiu", "numbers")
        if array.ndim != ndim or 0 in array.shape[1:]:
            axes = ("frames, values", "frames, bodies, values")[ndim - 2]
            raise UserError(f"{key} has shape {array.shape}, but must have ({axes})")
        if array.shape[1] > MOST_COLUMNS:
            raise UserError(
                f"{key} has shape {array.shape}, but may be {MOST_COLUMNS:,} wide; put frames first"
            )
        return array

    def names(self, key: str) -> tuple[str, ...] | None:
        if key not in self.keys:
            return None
        names = self._read(key, "US", "text")
        if names.size > MOST_COLUMNS:
            raise UserError(f"{key} has {names.size:,} names, and the most is {MOST_COLUMNS:,}")
        return tuple(names.astype(str).ravel().tolist())

    def fps(self) -> float | None:
        if "fps" not in self.keys:
            return None
        fps = self._read("fps", "fiu", "a number")
        if fps.size != 1:
            raise UserError(f"fps has {fps.size} values, but must have one")
        return float(fps.item())

    def _read(self, key: str, kinds: str, wanted: str) -> np.ndarray:
        if key not in self.keys:
            held = ", ".join(map(repr, self.keys[:12])) or "nothing"
            raise UserError(f"it has no {key}, only {held}; give a clip of mjlab or Holosoma, or a CSV file")
        if self._file.getinfo(f"{key}.npy").compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks the other kinds without a bound.
            raise UserError(f"{key} is not compressed as NumPy does it; save it with numpy.savez")
        with self._file.open(f"{key}.npy") as stream:
            start = io.BytesIO(stream.read(2**14))  # the header states its own length, which may be a lie
            first = npy.read_magic(start) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(start)
            if dtype.hasobject:
                raise UserError(f"{key} is pickled, and unpickling can run code; save it as a plain array")
            if dtype.kind not in kinds:
                raise UserError(f"{key} must hold {wanted}, not {dtype.name}")
            check_length(shape[0] if shape else 0)
            if math.prod(shape) * max(dtype.itemsize, 8) > MOST_BYTES:
                raise UserError(f"{key} unpacks to more than {MOST_BYTES >> 20} MB; cut the clip shorter")
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)


def _motion(arrays: _Arrays, name: str, fps: float | None) -> Motion:
    joint_names = arrays.names("joint_names")
    key = "qpos" if "qpos" in arrays.keys and "joint_pos" not in arrays.keys else "joint_pos"
    joints = arrays.numbers(key, 2)
    bodies = arrays.numbers("body_pos_w", 3) if "body_pos_w" in arrays.keys else None
    if "root_pos_w" in arrays.keys:
        pos, quat = arrays.numbers("root_pos_w", 2), arrays.numbers("root_quat_w", 2)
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
    return Motion(
        name, DEFAULT_FPS if fps is None else fps, joint_names, pos, quat, joints, bodies, fps is None
    )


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
