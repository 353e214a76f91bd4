"""Flags for settings. tyro splits the command line and draws the help; the settings judge the values."""

import dataclasses
import io
import re
import typing
from collections.abc import Callable, Container, Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import tyro
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.overrides import flag
from footwork.formats.settings import Settings

Fields = Mapping[str, tuple[FieldInfo, Any]]
"""Each field's description and its default value."""
_UNSET = "\0"  # no command line can hold it
_FLAG = re.compile(r"--|-(?!inf|nan)[A-Za-z]")
_METAVARS = {bool: "{True,False}", int: "INT", float: "FLOAT", Path: "PATH"}


class Options(Settings):
    """A command's own options. Its docstring heads the help, and its booleans take no value."""

    positional: ClassVar[str | None] = None
    as_json: bool = False
    """Print only JSON on standard output."""


T = TypeVar("T", bound=Options)


def parse(command: str, options: type[T], args: list[str], settings: Fields | None = None) -> tuple[T, dict]:
    """The options, and the text given for any of the `settings`, by dotted keys."""
    # pydantic's models have a method called json, so the field cannot have the flag's name.
    own = {"json" if name == "as_json" else name: x for name, x in fields_of(options).items()}
    fields = own | {name: x for name, x in (settings or {}).items() if name not in own}
    switches = [name for name, (field, _) in own.items() if field.annotation is bool]
    outline = _outline(fields, options.positional, switches)
    parsed, strays = _split(outline, f"footwork {command}", options.__doc__, args)
    values = overrides.flatten(dataclasses.asdict(parsed))
    if strays:
        raise _stray(strays, [key for key in values if key != options.positional], command)
    given = {key: None if x == "None" else x for key, x in values.items() if x not in (_UNSET, (_UNSET,))}
    if options.positional and options.positional not in given and own[options.positional][0].is_required():
        raise UserError(f"`footwork {command}` needs {options.positional.upper()}; add --help to see how")
    chosen = {"as_json" if key == "json" else key: given.pop(key) for key in own if key in given}
    for key, value in chosen.items():
        if value == "":
            raise UserError(
                f"{key.upper() if key == options.positional else flag(key)} is empty; give a value"
            )
    return overrides.validate(options, chosen, flag), given


def without_flags(args: list[str], dropped: Callable[[str], bool], always: Container[str] = ()) -> list[str]:
    """The command line without some flags and their values, but with the words in `always`."""
    kept, keeping = [], True
    for word in args:
        if _FLAG.match(word):
            keeping = not dropped(word.partition("=")[0])
        if keeping or word in always:
            kept.append(word)
    return kept


def fields_of(model: BaseModel | type[BaseModel]) -> Fields:
    if isinstance(model, BaseModel):
        shown = {name: field for name, field in type(model).model_fields.items() if field.repr}
        return {name: (field, getattr(model, name)) for name, field in shown.items()}
    return {name: (field, field.default) for name, field in model.model_fields.items()}


def _outline(fields: Fields, positional: str | None = None, switches: Container[str] = ()) -> type:
    """A dataclass of the same shape that takes any text, and shows which fields were given."""
    members: list[Any] = []
    for name, (field, default) in fields.items():
        kind: Any
        unset: Any
        about = field.description or ""
        if isinstance(default, BaseModel):
            group = _outline(fields_of(default))
            group.__doc__ = about or " "
            members.append((name, group, dataclasses.field(default_factory=group)))
            continue
        metavar, many = _metavar(field.annotation)
        kind, unset = (tuple[str, ...], (_UNSET,)) if many else (str, _UNSET)
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        hint = "" if default is None or name == positional or name in switches else f"(default: {shown})"
        if name in switches:
            kind, unset, metavar = tyro.conf.FlagCreatePairsOff[bool], False, None
        elif name == positional:
            kind, metavar = tyro.conf.Positional[str], name.upper()
        details = tyro.conf.arg(metavar=metavar, help=about, help_behavior_hint=hint)
        members.append((name, Annotated[kind, details], dataclasses.field(default=unset)))
    return dataclasses.make_dataclass("Flags", members)


def _metavar(annotation: Any) -> tuple[Any, bool]:
    """How a value looks in the help, and whether it is several words."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "{" + ",".join(map(str, parts)) + "}", False
    if origin in (tuple, list):
        return " ".join("..." if part is ... else _metavar(part)[0] for part in parts), True
    if parts:  # annotated, or optional
        return _metavar(parts[0])
    return _METAVARS.get(annotation, "NAME"), False


def _split(outline: type, prog: str, description: str | None, args: list[str]) -> tuple[Any, list[str]]:
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            return tyro.cli(outline, prog=prog, description=description, args=args, return_unknown_args=True)
    except SystemExit as stop:
        if not stop.code:  # after --help
            raise
    # Any text is accepted, so all that tyro can object to is a flag without one.
    words = re.findall(r"--[\w.-]*\w", re.sub(r"\x1b\[[\d;]*m", "", complaint.getvalue()))
    culprit = next((word for word in words if word != "--help"), "a flag")
    raise UserError(f"{culprit} needs a value; `{prog} --help` shows what it takes")


def _stray(strays: list[str], known: list[str], command: str) -> UserError:
    listed = f"`footwork {command} --help` lists the options"
    word = next((word for word in strays if _FLAG.match(word)), None)
    if word is None:
        return UserError(f"unexpected argument {strays[0]!r}; {listed}")
    word = word.partition("=")[0]
    close = overrides.nearest(word.lstrip("-").replace("-", "_"), known)
    return UserError(f"unknown flag {word}; {f'did you mean {flag(close)}?' if close else listed}")
