"""The --env flags of a command that learns its task from its other arguments."""

from collections.abc import Mapping
from typing import Any

from pydantic.fields import FieldInfo

from footwork.cli.flags import Options, parse, without_flags
from footwork.formats import overrides
from footwork.formats.settings import Settings


def without_env(args: list[str]) -> list[str]:
    return without_flags(args, lambda flag: flag.startswith("--env."))


def env_changes(
    command: str, cls: type[Options], args: list[str], defaults: Settings, others: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """To the task's settings, by dotted keys. `others` are changes that came from flags of their own."""
    _, given = parse(command, cls, args, {"env": (FieldInfo(), defaults)})
    changes = {key.removeprefix("env."): value for key, value in given.items()} | dict(others)
    overrides.apply(defaults, changes, lambda key: overrides.flag(f"env.{key}"))  # to name a bad one's flag
    return changes
