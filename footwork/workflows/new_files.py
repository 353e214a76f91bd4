"""Reports are written to new files, and never over old ones."""

import itertools
import os
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.atomic import write_bytes


def unused(path: Path) -> Path:
    """`path`, or else the first free one of name-2, name-3 and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(x for x in itertools.chain([path], numbered) if not os.path.lexists(x))


def check_free(path: Path) -> None:
    """Call before the work, so that it is not done in vain."""
    if os.path.lexists(path):
        raise UserError(f"{path} exists already; move it, or give another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"cannot write {path}, as {folder} is not a folder that you may write; give another")


def write_new(path: Path, data: bytes) -> Path:
    """Returns where it went: under the next free name, if another program took this one meanwhile."""
    path = unused(path)
    write_bytes(path, data)
    return path
