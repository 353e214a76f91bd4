"""Commands whose flags depend on a driver or a front that another of their flags names."""

import inspect
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import create_model

from footwork.cli.flags import Options, parse
from footwork.formats import overrides
from footwork.formats.settings import Settings

T = TypeVar("T", bound=Options)


def value_of(flag: str, args: list[str]) -> str | None:
    """A look at one flag, before the others are known. As in parsing, the last one counts."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return next((value for word, value in reversed(list(pairwise(words))) if word == flag), None)


def parse_with(
    command: str, options: type[T], groups: Sequence[type[Settings]], args: list[str]
) -> tuple[T, list[Any]]:
    """The options, and an instance of each group, whose fields are flags beside the options' own."""
    fields: dict[str, Any] = {
        name: (field.annotation, field) for group in groups for name, field in group.model_fields.items()
    }
    joined = create_model(options.__name__, __base__=options, __doc__=inspect.getdoc(options), **fields)
    parsed, _ = parse(command, joined, args)
    given = {name: getattr(parsed, name) for name in parsed.model_fields_set}
    return parsed, [
        overrides.validate(group, {k: x for k, x in given.items() if k in group.model_fields}, overrides.flag)
        for group in groups
    ]
