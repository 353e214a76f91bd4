"""Writing files safely: atomic writes, names that overwrite nothing, and the cache folder."""

import importlib.util
import itertools
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from footwork.errors import UserError

CACHE_VARIABLE = "FOOTWORK_CACHE"


def cache_folder(kind: str) -> Path:
    """Return the cache folder for one kind of file that footwork can make again."""
    import platformdirs  # not on a robot's computer, which needs the rest of this module

    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("footwork")) / kind


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; it becomes `path` only if the block succeeds.

    It is in a folder of its own, which also takes any temporary file that a library makes beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".footwork-{uuid.uuid4().hex[:8]}.partial")
    temporary = scratch / path.name
    try:
        with naming(path):
            scratch.mkdir()
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically, so that a crash leaves either the old one or the whole new one."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of killed writes. No other process may be writing to the folder."""
    for scratch in folder.glob(".footwork-*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make any OSError name `path`: that of a full disk names no file, and a temporary name is no help."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def unused(path: Path) -> Path:
    """Return `path`, or else the first free one of name-2, name-3 and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(x for x in itertools.chain([path], numbered) if not os.path.lexists(x))


def check_free(path: Path) -> None:
    """Refuse a path that exists or cannot be written. Call it first, so that no work is done in vain."""
    if os.path.lexists(path):
        raise UserError(f"{path} exists already; move it, or give another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"cannot write {path}, as {folder} is not a folder that you may write; give another")


def write_new(path: Path, data: bytes) -> Path:
    """Write a new file and return its path, which is the next free one if `path` was taken meanwhile."""
    path = unused(path)
    write_bytes(path, data)
    return path


def import_file(path: Path, name: str) -> ModuleType:
    """Run a Python file that the user named as the module `name`. It can import the files beside it."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
