"""The arrays of an NPZ file, read within limits and without unpickling."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from footwork.errors import UserError
from footwork.formats.motion.clip import MOST_BYTES, MOST_COLUMNS, check_length

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)
"""What zipfile and NumPy raise on a damaged NPZ file."""


class Arrays:
    """Unpacks an array only when asked, and only after its header has shown it to be of a sane size."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.keys = [name.removesuffix(".npy") for name in file.namelist() if name.endswith(".npy")]

    def numbers(self, key: str, ndim: int) -> np.ndarray:
        """Read an array of numbers with a row for each frame."""
        array = self.read(key, "fiu", "numbers")
        if array.ndim != ndim or 0 in array.shape[1:]:
            axes = ("frames, values", "frames, bodies, values")[ndim - 2]
            raise UserError(f"{key} has shape {array.shape}, but must have ({axes})")
        if array.shape[1] > MOST_COLUMNS:
            raise UserError(
                f"{key} has shape {array.shape}, but may be {MOST_COLUMNS:,} wide; put frames first"
            )
        return array

    def names(self, key: str) -> tuple[str, ...] | None:
        """Read a list of names, if the file has it."""
        if key not in self.keys:
            return None
        names = self.read(key, "US", "text")
        if names.size > MOST_COLUMNS:
            raise UserError(f"{key} has {names.size:,} names, and the most is {MOST_COLUMNS:,}")
        return tuple(names.astype(str).ravel().tolist())

    def fps(self, key: str = "fps") -> float | None:
        """Read the frame rate, if the file has it."""
        if key not in self.keys:
            return None
        fps = self.read(key, "fiu", "a number")
        if fps.size != 1:
            raise UserError(f"{key} has {fps.size} values, but must have one")
        return float(fps.item())

    def listed(self) -> str:
        """Name the first few arrays, for a message."""
        return ", ".join(map(repr, self.keys[:12])) or "nothing"

    def read(self, key: str, kinds: str, wanted: str) -> np.ndarray:
        """Read an array whose dtype is of one of NumPy's `kinds`, which `wanted` describes."""
        if key not in self.keys:
            remedy = "give a clip of mjlab, Holosoma or GMR, or a CSV file"
            raise UserError(f"it has no {key}, only {self.listed()}; {remedy}")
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


@contextmanager
def opened(source: Path | io.BytesIO) -> Iterator[Arrays]:
    """Open an NPZ file. Damage that shows within the block becomes a UserError."""
    try:
        with zipfile.ZipFile(source) as file:
            yield Arrays(file)
    except UserError:
        raise
    except DAMAGE as error:
        raise UserError("it is damaged or is not an NPZ file; save or download it again") from error
