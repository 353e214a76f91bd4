"""Clips in GMR's pickles: a dictionary with the arrays that its NPZ form has."""

import codecs
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion.archive import motion_in
from footwork.formats.motion.arrays import opened
from footwork.formats.motion.clip import Motion, check_size

_KEYS = ("fps", "root_pos", "root_rot", "dof_pos", "joint_names")
_NUMPY = ("ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer")


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            home = "numeric" if name == "_frombuffer" else "multiarray"  # NumPy 1 had them elsewhere
            return super().find_class(f"numpy._core.{home}", name)
        if (module, name) == ("_codecs", "encode"):  # the bytes of protocol 2
            return lambda text, _: codecs.encode(text, "latin1")
        remedy = "save root_pos, root_rot, dof_pos and fps with numpy.savez"
        raise UserError(f"it holds a {f'{module}.{name}'[:80]}, and only NumPy's arrays are read; {remedy}")


def read_pickle(path: Path, fps: float | None) -> Motion:
    """Read a clip from a pickle, which may hold only NumPy's arrays and Python's plain values."""
    check_size(path)
    archive = io.BytesIO()
    try:
        saved = _ArraysOnly(io.BytesIO(path.read_bytes())).load()
        if not isinstance(saved, dict) or "dof_pos" not in saved:
            raise UserError("it is not GMR's dictionary of root_pos, root_rot and dof_pos; give one of those")
        np.savez(archive, **{key: saved[key] for key in _KEYS if saved.get(key) is not None})
    except (UserError, OSError):
        raise
    except Exception as error:  # a damaged pickle can raise any kind
        raise UserError("it is damaged or is not a pickle; save or download it again") from error
    with opened(archive) as arrays:
        return motion_in(arrays, path.stem, fps)
