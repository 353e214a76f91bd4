"""Settings files, in JSON or TOML. They may be partial, and written by hand."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from footwork.errors import UserError, unknown
from footwork.formats.files import write_bytes

MAX_BYTES = 1 << 20
_RULES = {
    True: "correct it to valid JSON, which has no comments, decimal commas or trailing commas",
    False: 'correct it to valid TOML, such as key = 0.5, key = true or key = "text"',
}


def write(path: Path, values: Mapping[str, Any]) -> None:
    """Write settings as JSON, atomically."""
    write_bytes(path, (json.dumps(values, indent=2) + "\n").encode())


def read(path: Path) -> dict[str, Any]:
    """Read a settings file's values. Its text decides between JSON and TOML, whatever the file is called."""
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
        raise UserError(f"cannot parse {path}: {error}{_quoted(text, error)}; {_RULES[is_json]}") from error
    if not isinstance(values, dict):
        raise UserError(f'{path} must hold one object of settings, such as {{"seed": 1}}')
    return values


def fault_of(error: ValidationError, kind: type[BaseModel]) -> str:
    """Describe a validation error in one line. A misspelt key comes first, as it leaves one missing."""
    first = min(error.errors(), key=lambda x: x["type"] != "extra_forbidden")
    place, reason = list(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        key = place.pop()
        reason = str(unknown("key", key, _keys_at(kind, place)))
    return ": ".join([*place, reason])


def _keys_at(kind: Any, place: list[str]) -> list[str]:
    if isinstance(kind, type) and not get_args(kind) and issubclass(kind, BaseModel):
        fields = kind.model_fields
        return _keys_at(fields[place[0]].annotation, place[1:]) if place else list(fields)
    is_optional = type(None) in get_args(kind)  # else a dict or a tuple, which takes a step of the place
    return [key for part in get_args(kind) for key in _keys_at(part, place if is_optional else place[1:])]


def _quoted(text: str, error: Exception) -> str:
    """The line that the parser names, with the characters that look like others spelt out."""
    found = re.search(r"line (\d+),? column", str(error))
    return ", in " + ascii(text.split("\n")[int(found[1]) - 1].strip()[:100]) if found else ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"{key!r} is given twice")
        values[key] = value
    return values
