"""Motion clips, and the CSV and NPZ files that hold them. Nothing is unpickled."""

from pathlib import Path

from footwork.errors import UserError
from footwork.formats.files import write_bytes
from footwork.formats.motion.archive import npz_bytes, read_npz
from footwork.formats.motion.clip import LONGEST_S, Motion, checked_fps
from footwork.formats.motion.table import csv_bytes, read_csv

__all__ = ["LONGEST_S", "Motion", "is_motion", "read_motion", "write_motion"]

SUFFIXES = (".npz", ".csv", ".tsv", ".txt")
PICKLES = (".pkl", ".pickle")


def is_motion(path: Path | str) -> bool:
    """Tell by its suffix whether a path is meant as a motion clip, readable or not."""
    return Path(path).suffix.lower() in (*SUFFIXES, *PICKLES)


def read_motion(path: Path | str, fps: float | None = None) -> Motion:
    """Read a clip from a CSV or NPZ file. `fps` replaces the file's frame rate, which defaults to 30."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if fps is not None:
        checked_fps(fps)
    try:
        if not path.is_file():
            raise UserError("there is no such file; give the path of a clip, as .csv or .npz")
        if suffix in PICKLES:
            raise UserError("it is pickled, and unpickling can run code; export the clip as CSV")
        if suffix not in SUFFIXES:
            raise UserError("clips are known by their suffix; give a .csv or an .npz file")
        if path.stat().st_size == 0:
            raise UserError("the file is empty, without even a row 1; export the clip again")
        return read_npz(path, fps) if suffix == ".npz" else read_csv(path, fps)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}; check the file") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def write_motion(motion: Motion, path: Path | str) -> None:
    """Write a clip as .npz or .csv. `read_motion` gives the same clip back, named after the file."""
    path = Path(path).expanduser()
    encode = {".npz": npz_bytes, ".csv": csv_bytes}.get(path.suffix.lower())
    if encode is None:
        raise UserError(f"clips are known by their suffix; make {path} end in .npz or .csv")
    try:
        write_bytes(path, encode(motion))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error
