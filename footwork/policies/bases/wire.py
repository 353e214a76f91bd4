"""openpi's messages: msgpack, in which an array is a map with keys of bytes. Nothing is ever unpickled."""

import re
from typing import Any

import msgpack
import numpy as np


def pack(message: dict[str, Any]) -> bytes:
    return bytes(msgpack.packb(message, default=_as_map))


def unpack(data: bytes) -> dict:
    """Arrays stay maps until `numbers` is asked for one, so whatever else a server sends does no harm."""
    try:
        message = msgpack.unpackb(data, strict_map_key=False)
    except (msgpack.UnpackException, ValueError, TypeError) as error:
        raise ValueError("bytes that are not msgpack") from error
    if not isinstance(message, dict):
        raise ValueError(f"a msgpack {type(message).__name__} in place of a map")
    return message


def numbers(value: Any) -> np.ndarray:
    """From an array's map, or from nested lists."""
    try:
        if isinstance(value, dict):
            if not re.fullmatch(r"[<>|=]?[fiu][1248]", value[b"dtype"]):
                raise TypeError(value[b"dtype"])
            value = np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
        array = np.asarray(value)
        if array.dtype.kind not in "fiu":
            raise TypeError(array.dtype)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError("actions that are not an array of numbers") from error
    return array.astype(np.float64)


def _as_map(array: np.ndarray) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
