"""Writes that leave either the old file or the whole new one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def remove_leftovers(folder: Path) -> None:
    """Of writes that were killed. No other process may be writing to the folder."""
    for scratch in folder.glob(".footwork-*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file, and a temporary name tells the user nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
