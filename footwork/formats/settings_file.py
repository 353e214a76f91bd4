"""Settings files, in JSON or TOML. They may be partial, and written by hand."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats.atomic import write_bytes

MAX_BYTES = 1 << 20


def write(path: Path, values: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(values, indent=2) + "\n").encode())


def read(path: Path) -> dict[str, Any]:
    """The values as written. The text says which language it is in, whatever the file is called."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; give a JSON or TOML settings file") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for settings; give a JSON or TOML settings file")
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, 16 or 32, with or without a mark
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if not text.strip():
        raise UserError(f"{path} is empty; write settings into it, as JSON or TOML")
    is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
    try:
        values = json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        language = "JSON, which has no comments or trailing commas" if is_json else "TOML"
        raise UserError(f"cannot parse {path}: {error}; correct it to valid {language}") from error
    if not isinstance(values, dict):
        raise UserError(f'{path} must hold one object of settings, such as {{"seed": 1}}')
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"{key!r} is given twice")
        values[key] = value
    return values
