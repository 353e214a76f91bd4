"""A robot's motion clips, in CSV and NPZ files and GMR's pickles, and human motion, in BVH and SMPL files."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.files import write_bytes
from footwork.formats.motion.archive import npz_bytes, read_npz
from footwork.formats.motion.arrays import opened
from footwork.formats.motion.clip import LONGEST_S, Motion, checked_fps
from footwork.formats.motion.pickled import read_pickle
from footwork.formats.motion.skeleton import Skeleton
from footwork.formats.motion.smpl import holds_smpl, read_smpl
from footwork.formats.motion.table import csv_bytes, read_csv

__all__ = [
    "LONGEST_S",
    "Motion",
    "Skeleton",
    "check_destination",
    "is_human",
    "is_motion",
    "read_human",
    "read_motion",
    "write_motion",
]

SUFFIXES = (".npz", ".csv", ".tsv", ".txt")
PICKLES = (".pkl", ".pickle")
HUMAN = (".bvh", ".fbx")
_ENCODERS = {".npz": npz_bytes, ".csv": csv_bytes}
_FROM_FBX = (
    "FBX is not read; convert it in Blender, with File > Import > FBX, "
    "and then, with the armature selected, File > Export > Motion Capture (.bvh)"
)
_FROM_TORCH = (
    "a torch file is a pickle, which can run code; for GVHMR's, run: "
    "numpy.savez('motion.npz', **torch.load(FILE, weights_only=True)['smpl_params_global'])"
)


def is_motion(path: Path | str) -> bool:
    """Tell by its suffix whether a path is meant as a robot's or a human's motion, readable or not."""
    return Path(path).suffix.lower() in (*SUFFIXES, *PICKLES, *HUMAN)


def is_human(path: Path | str) -> bool:
    """Tell whether a file is meant as human motion, by its suffix or by the names of its arrays."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".npz":
        with suppress(OSError, UserError), opened(path) as arrays:
            return holds_smpl(arrays)
    return path.suffix.lower() in HUMAN


def read_motion(path: Path | str, fps: float | None = None, *, unpickle: bool = False) -> Motion:
    """Read a robot's clip from a CSV or NPZ file or, with `unpickle`, from GMR's pickle.

    `fps` replaces the file's frame rate, which defaults to 30.
    """
    path = Path(path).expanduser()
    suffix, quoted = path.suffix.lower(), shlex.quote(str(path))
    with _reading(path, fps, "a clip, as .csv or .npz"):
        if is_human(path):
            remedy = f"run: footwork retarget {quoted} --robot g1 --out clip.npz"
            raise UserError(f"it is a human's motion, and not yet a robot's; {remedy}")
        if suffix in PICKLES and not unpickle:
            remedy = f"if you trust it, run: footwork replay {quoted} --unpickle --save-clip clip.npz"
            raise UserError(f"it is pickled, and unpickling can run code; {remedy}")
        if suffix in PICKLES:
            return read_pickle(path, fps)
        if suffix not in SUFFIXES:
            raise UserError("clips are known by their suffix; give a .csv or an .npz file")
        if path.stat().st_size == 0:
            raise UserError("the file is empty, without even a row 1; export the clip again")
        return read_npz(path, fps) if suffix == ".npz" else read_csv(path, fps)


def read_human(path: Path | str, fps: float | None = None) -> Skeleton:
    """Read human motion from a BVH file, or from SMPL's parameters in an NPZ file.

    `fps` replaces the file's frame rate.
    """
    from footwork.formats.motion.bvh import read_bvh  # SciPy is slow to import

    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    with _reading(path, fps, "human motion, as .bvh or SMPL's .npz"):
        if suffix == ".bvh":
            return read_bvh(path, fps)
        if suffix in (".pt", ".pth"):
            raise UserError(_FROM_TORCH)
        if suffix != ".npz":
            raise UserError("human motion is known by its suffix; give a .bvh file, or SMPL's as .npz")
        with opened(path) as arrays:
            return read_smpl(arrays, path.stem, fps)


@contextmanager
def _reading(path: Path, fps: float | None, wanted: str) -> Iterator[None]:
    """Check what every reader needs, and put the path before any error."""
    if fps is not None:
        checked_fps(fps)
    try:
        if not path.is_file():
            raise UserError(f"there is no such file; give the path of {wanted}")
        if path.suffix.lower() == ".fbx":
            raise UserError(_FROM_FBX)
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}; check the file") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def check_destination(path: Path | str, source: Path | str | None = None) -> None:
    """Refuse a path that `write_motion` would refuse, or that is the file from which the clip is made."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in _ENCODERS:
        raise UserError(f"clips are known by their suffix; make {path} end in .npz or .csv")
    with suppress(OSError):
        if source is not None and path.samefile(Path(source).expanduser()):
            raise UserError(f"{path} is the file that is being read; write the clip to another")


def write_motion(motion: Motion, path: Path | str) -> None:
    """Write a clip as .npz or .csv. `read_motion` gives the same clip back, named after the file."""
    check_destination(path)
    path = Path(path).expanduser()
    try:
        write_bytes(path, _ENCODERS[path.suffix.lower()](motion))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error
