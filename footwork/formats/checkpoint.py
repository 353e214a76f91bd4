"""A run's settings and state in one safetensors file: the arrays, and JSON in the metadata for the rest."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from footwork.errors import UserError
from footwork.formats.files import replacing

SUFFIX = ".safetensors"
FORMAT = 1
METADATA_KEY = "footwork.checkpoint"
_ARRAY = "$array"  # marks where an array goes in the JSON


class DamagedCheckpoint(UserError):
    """A checkpoint that is incomplete, or fails its checksums."""

    def __init__(self, path: Path, remedy: str = "use another checkpoint") -> None:
        super().__init__(f"{path} is cut short, damaged or not a footwork checkpoint; {remedy}")
        self.path = path


def save(path: Path, settings: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    """Write a checkpoint atomically. `state` is nested dicts of JSON values and of arrays or tensors."""
    arrays: dict[str, np.ndarray] = {}

    def outline(node: Any, name: str) -> Any:
        if isinstance(node, Mapping):
            return {key: outline(value, f"{name}/{key}") for key, value in node.items()}
        if not hasattr(node, "__array__"):
            return node
        name = name[1:]
        while name in arrays:  # keys may hold slashes themselves
            name += "'"
        arrays[name] = np.require(np.asarray(node), requirements="C")
        return {_ARRAY: name, "crc32": _checksum(arrays[name])}

    contents = {"settings": settings, "state": outline(state, "")}
    header = json.dumps({"format": FORMAT, "crc32": _checksum(contents), **contents})
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, temporary, {METADATA_KEY: header})
        except SafetensorError as error:
            raise UserError(f"cannot write {path} ({error}); check the disk's free space") from error
        temporary.chmod(mode)  # safetensors makes files that only their owner can read


class Checkpoint:
    """An open checkpoint. Arrays are read only when asked for, since a replay buffer can take gigabytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UserError(f"there is no file {path}; give the path of a checkpoint")
        try:
            path.open("rb").close()  # safetensors calls every failure to open a missing file
            self._file = safe_open(path, framework="numpy")
            header = json.loads((self._file.metadata() or {})[METADATA_KEY])
            version = header["format"]
        except OSError as error:
            raise UserError(
                f"cannot read {path}: {error.strerror or error}; check its permissions"
            ) from error
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DamagedCheckpoint(path) from error
        if isinstance(version, int) and version > FORMAT:
            raise UserError(
                f"{path} has format {version}, and this footwork reads {FORMAT}; upgrade footwork"
            )
        contents = {key: header.get(key) for key in ("settings", "state")}
        if version != FORMAT or header.get("crc32") != _checksum(contents):
            raise DamagedCheckpoint(path)
        self.settings: dict[str, Any] = contents["settings"]
        self._state = contents["state"]

    def __contains__(self, key: str) -> bool:
        return isinstance(self._state, dict) and key in self._state

    def read(self, *keys: str) -> Any:
        """Return the state with its NumPy arrays, or only the part under these keys."""
        try:
            node = self._state
            for key in keys:
                node = node[key]
            return self._fill(node)
        except (SafetensorError, KeyError, TypeError) as error:
            raise DamagedCheckpoint(self.path) from error

    def _fill(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if _ARRAY not in node:
            return {key: self._fill(value) for key, value in node.items()}
        array = self._file.get_tensor(node[_ARRAY])
        if _checksum(array) != node["crc32"]:
            raise DamagedCheckpoint(self.path)
        return array


def _checksum(contents: np.ndarray | dict[str, Any]) -> int:
    if isinstance(contents, dict):
        return zlib.crc32(json.dumps(contents).encode())
    return zlib.crc32(contents.reshape(-1).view(np.uint8).data, zlib.crc32(contents.dtype.str.encode()))
