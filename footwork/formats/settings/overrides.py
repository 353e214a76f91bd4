"""Changes to nested settings, each named by a dotted key such as `learner.network.kind`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from footwork import renaming
from footwork.errors import UserError, closest
from footwork.formats.settings import Formerly

S = TypeVar("S", bound=BaseModel)


def flatten(values: Mapping[str, Any] | BaseModel, prefix: str = "") -> dict[str, Any]:
    """Flatten nested settings to dotted keys. Keys may already be dotted, or have hyphens as flags do."""
    return dict(leaves(values, prefix))


def leaves(values: Mapping[str, Any] | BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key with its value. A key comes twice if it was spelt in two ways."""
    for name, value in values if isinstance(values, BaseModel) else values.items():
        key = prefix + name.replace("-", "_")
        yield from leaves(value, f"{key}.") if isinstance(value, Mapping | BaseModel) else [(key, value)]


def flag(key: str) -> str:
    """Spell a dotted key as a command-line flag."""
    return "--" + key.replace("_", "-")


def nearest(key: str, known: Iterable[str]) -> str | None:
    """Find the key that was most likely meant: one given without its groups, or else a misspelt one."""
    keys, depth = list(known), key.count(".") + 1
    ends = {".".join(k.split(".")[-depth:]): k for k in reversed(keys)}
    if close := closest(key, [*ends, *keys], cutoff=0.7):
        return close if close in keys else ends[close]
    return nearest(key.partition(".")[2], keys) if depth > 1 else None


def apply(defaults: S, changes: Mapping[str, Any], name: Callable[[str], str] = str) -> S:
    """Copy settings with changes, and validate them. For errors, `name` spells a key as the user did."""
    values = flatten(defaults)
    changes = _by_current_keys(defaults, changes)
    for key in changes:
        if key not in values:
            raise _unknown(key, list(values), name)
    return validate(type(defaults), values | changes, name)


def restore(defaults: S, stored: Mapping[str, Any]) -> S:
    """Apply stored settings. Those that are newer than the file take their `Formerly` values."""
    return apply(defaults, former_values(defaults) | _by_current_keys(defaults, stored))


def former_values(settings: BaseModel, prefix: str = "") -> dict[str, Any]:
    """Return the `Formerly` value of each setting that has one, by dotted keys."""
    values: dict[str, Any] = {}
    for name, field in type(settings).model_fields.items():
        if isinstance(group := getattr(settings, name), BaseModel):
            values |= former_values(group, f"{prefix}{name}.")
        if marker := next((x for x in field.metadata if isinstance(x, Formerly)), None):
            values |= flatten({prefix + name: marker.value})
    return values


def _by_current_keys(settings: BaseModel, values: Mapping[str, Any]) -> dict[str, Any]:
    return {renaming.current_key(settings, key): value for key, value in flatten(values).items()}


def validate(cls: type[S], values: Mapping[str, Any], name: Callable[[str], str] = str) -> S:
    """Build validated settings from values by dotted keys."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *groups, leaf = key.split(".")
        node = nested
        for group in groups:
            node = node.setdefault(group, {})
        node[leaf] = value
    try:
        return cls.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"]))
        key = next((k for k in values if f"{path}.".startswith(f"{k}.")), path)
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if first["type"] == "missing" and key in values:
            reason = "it needs more values"
        given = f" cannot be {_shown(values[key])}" if key in values else ""
        raise UserError(f"{name(key) if key else 'settings'}{given}: {reason}") from None


def _shown(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    return repr(text if len(text) <= 60 else text[:60] + "...")


def _unknown(key: str, known: list[str], name: Callable[[str], str]) -> UserError:
    if inside := [k for k in known if k.startswith(f"{key}.")]:
        return UserError(f"{name(key)} is a group of settings; set one of them, such as {inside[0]!r}")
    close = nearest(key, known)
    hint = f"did you mean {close!r}?" if close else "`footwork train TASK --help` lists the settings"
    return UserError(f"unknown setting {name(key)}; {hint}")
