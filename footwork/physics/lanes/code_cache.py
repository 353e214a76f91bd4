"""Compiled kernels on disk. The cache may be missing, damaged or read-only; that only costs time."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from footwork.formats import cache
from footwork.formats.atomic import write_bytes
from footwork.version import VERSION

MAX_FILES = 256
_SOURCES = sorted(Path(__file__).parent.parent.rglob("*.py"))
ENGINE_VERSION = hashlib.sha256(VERSION.encode() + b"".join(path.read_bytes() for path in _SOURCES)).digest()
"""With the source as it was on import, so that an edited engine never meets its old code."""


def folder() -> Path:
    return cache.folder("lanes")


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """A file is a checksum over its name and its code, then the code."""
    name = hashlib.sha256(ENGINE_VERSION + key.encode()).hexdigest()
    path = folder() / f"{name}.bin"

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(name.encode() + code).digest()

    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    code = build()
    with contextlib.suppress(OSError):
        write_bytes(path, checksum(code) + code)
        for old in sorted(folder().glob("*.bin"), key=lambda file: file.stat().st_mtime)[:-MAX_FILES]:
            old.unlink()
    return code
