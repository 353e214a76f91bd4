"""The command-line parser. A flag is the dotted key of a setting, and the settings validate its text."""

import argparse
import inspect
import json
import os
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, create_model
from pydantic.fields import FieldInfo

from footwork import renaming
from footwork.errors import UserError
from footwork.formats.settings import Settings, overrides
from footwork.formats.settings.overrides import flag

Described = tuple[FieldInfo, Any]
"""A setting's field and its default value."""
FLAG = re.compile(r"(--|-(?!inf|nan)[A-Za-z])[^\s=]*(=|$)")
_NUMBER = re.compile(r"[-+]?([\d.][\d._]*(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_METAVARS = {bool: "{True,False}", int: "INT", float: "FLOAT", Path: "PATH"}


class Options(Settings):
    """A command's own options. Its docstring heads the help, and its booleans take no value."""

    positional: ClassVar[str | None] = None
    """The field that is given without a flag."""
    more_positional: ClassVar[str | None] = None
    """The field that takes any further such words, if the command has a use for several."""
    as_json: bool = False
    """Print only JSON on standard output."""

    @classmethod
    def recognizes(cls, word: str) -> bool:
        """Whether a word that follows a flag's values looks like the positional argument."""
        return os.path.exists(word)  # noqa: PTH110 (it never raises)


T = TypeVar("T", bound=Options)


class Fields(dict[str, Described]):
    """Settings by name, with the models that they came from, which know their old names."""

    def __init__(self, fields: Mapping[str, Described], *models: BaseModel) -> None:
        super().__init__(fields)
        self.models = (*getattr(fields, "models", ()), *models)

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Described]]:
        """Yield each setting that is not a group, by its dotted key."""
        for name, (field, default) in self.items():
            if isinstance(default, BaseModel):
                yield from fields_of(default).leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, (field, default)

    def key_of(self, word: str) -> str:
        """Translate a flag to the dotted key that its setting has today."""
        name, _, rest = word.removeprefix("--").replace("-", "_").partition(".")
        renames = (renaming.current_key(model, name) for model in self.models)
        name = next((x for x in (name, *renames) if x.partition(".")[0] in self), name)
        return f"{name}.{renaming.current_key(self.get(name, (None, None))[1], rest)}" if rest else name


def fields_of(model: BaseModel | type[BaseModel]) -> Fields:
    """List the settings of a class with their defaults, or those of an instance with its values."""
    if isinstance(model, BaseModel):
        shown = {name: field for name, field in type(model).model_fields.items() if field.repr}
        return Fields({name: (field, getattr(model, name)) for name, field in shown.items()}, model)
    return Fields({name: (x, x.default) for name, x in model.model_fields.items()}, model.model_construct())


def parse(
    command: str,
    options: type[T],
    args: list[str],
    settings: Mapping[str, Described] | None = None,
    *,
    partial: bool = False,
) -> tuple[T, dict[str, Any]]:
    """Parse a command line into its options, and the text given for any of `settings` by dotted keys.

    Where some flags depend on others, as a task's do on the task, parse first with `partial`: it passes over
    unknown flags and --help.
    """
    own, others = fields_of(options), Fields({} if settings is None else settings)
    # pydantic's models have a method called json, so the field cannot have the flag's name.
    names = {"json" if name == "as_json" else name: name for name in own}
    rest = {name: x for name, x in others.items() if name not in names}
    fields = Fields({key: own[name] for key, name in names.items()} | rest, *own.models, *others.models)
    if wants_help(args) and not partial:
        show_help(command, options, fields)
    given = read(command, options, args, fields, partial)
    chosen = {name: given.pop(key) for key, name in names.items() if key in given}
    chosen |= {key: given.pop(key) for key in list(given) if "." in key and key.partition(".")[0] in own}
    if options.positional and options.positional not in chosen and own[options.positional][0].is_required():
        raise UserError(f"`footwork {command}` needs {options.positional.upper()}; add --help to see how")
    for key, value in chosen.items():
        if value == "":
            name = key.upper() if key == options.positional else flag(key)
            raise UserError(f"{name} is empty; give a value")
    return overrides.validate(options, chosen, flag), given


def parse_with(
    command: str, options: type[T], groups: Sequence[type[Settings]], args: list[str]
) -> tuple[T, list[Any]]:
    """Parse the options and an instance of each group, such as a driver's settings, from one line."""
    fields: dict[str, Any] = {
        name: (field.annotation, field) for group in groups for name, field in group.model_fields.items()
    }
    joined = create_model(options.__name__, __base__=options, __doc__=inspect.getdoc(options), **fields)
    parsed, _ = parse(command, joined, args, Fields({}, *(group.model_construct() for group in groups)))
    given = {name: getattr(parsed, name) for name in parsed.model_fields_set}
    return parsed, [
        overrides.validate(group, {k: x for k, x in given.items() if k in group.model_fields}, flag)
        for group in groups
    ]


def value_of(flag: str, args: list[str]) -> str | None:
    """Look up one flag's value before the other flags are known. As in parsing, the last one counts."""
    return next((words[0] for word, words in reversed(_split(args)) if word == flag and words), None)


def wants_help(args: list[str]) -> bool:
    """Whether the command line asks for help."""
    return "-h" in args or "--help" in args


def report(options: Options, values: Mapping[str, Any], text: str) -> None:
    """Print a command's result: `values` with --json, or else `text`."""
    with suppress(BrokenPipeError):  # the work is done, so its exit status must still get out
        print(json.dumps(values, indent=2, default=str) if options.as_json else text)


def read(
    command: str, options: type[Options], args: list[str], fields: Fields, partial: bool = False
) -> dict[str, Any]:
    """Give each word of a command line to its setting, by dotted keys."""
    unflagged = (options.positional, options.more_positional)
    known = {key: field for key, (field, _) in fields.leaves() if key not in unflagged}
    listed = f"`footwork {command} --help` lists the options"
    given: dict[str, Any] = {}
    free: list[str] = []
    open_ended: list[list[str]] = []  # the words of each flag that may have swallowed the positional argument
    for word, words in _split(args):
        if word == "--":
            free += words
        elif (key := fields.key_of(word)) not in known:
            if not partial:
                close = overrides.nearest(key.lstrip("_"), known)
                raise UserError(f"unknown flag {word}; {f'did you mean {flag(close)}?' if close else listed}")
            open_ended.append(words if "." in key else ["", *words])  # it may be a misspelt switch
        elif _is_switch(options, key):
            given[key] = True
            free += words
        elif metavar(known[key].annotation)[1]:
            given[key] = words
            open_ended.append(words)
        elif words:
            given[key] = None if words[0] == "None" else words[0]
            free += words[1:]
        else:
            raise UserError(f"{word} needs a value; `footwork {command} --help` shows what it takes")
    if options.positional and (free := free or _reclaim(options, open_ended)):
        given[options.positional] = free.pop(0)
    if free and options.more_positional:
        if "" in free:
            raise UserError(f"{str(options.positional).upper()} is empty; give a value")
        given[options.more_positional] = free
    elif free:
        raise UserError(f"unexpected argument {free[0]!r}; {listed}")
    return {key: tuple(x) if isinstance(x, list) else x for key, x in given.items()}


def _split(args: list[str]) -> list[tuple[str, list[str]]]:
    """Pair each flag with the words that follow it. Words that follow no flag go with `--`."""
    pairs: list[tuple[str, list[str]]] = [("--", [])]
    for index, word in enumerate(args):
        if word == "--":
            return [*pairs, (word, args[index + 1 :])]
        is_first_value = index > 0 and not pairs[-1][1]  # such as the -x of --forward -x
        if FLAG.match(word) and (word.startswith("--") or word == "-h" or not is_first_value):
            name, equals, value = word.partition("=")
            pairs.append((name, [value] if equals else []))
        else:
            pairs[-1][1].append(word)
    return pairs


def _reclaim(options: type[Options], open_ended: list[list[str]]) -> list[str]:
    """Take the positional argument back from the end of a flag's values, if one of them ends with it."""
    likely = [words for words in reversed(open_ended) if len(words) > 1 and not _NUMBER.fullmatch(words[-1])]
    found = [words for words in likely if options.recognizes(words[-1])]
    if options.model_fields[str(options.positional)].is_required():
        found += [words for words in likely if _NUMBER.fullmatch(words[-2])] + likely
    return [found[0].pop()] if found else []


def _is_switch(options: type[Options], key: str) -> bool:
    return key == "json" or (key in options.model_fields and options.model_fields[key].annotation is bool)


def metavar(annotation: Any) -> tuple[str, bool]:
    """Say how a value of a type looks in the help, and whether it is several words."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "{" + ",".join(map(str, parts)) + "}", False
    if origin in (tuple, list):
        return " ".join("..." if part is ... else metavar(part)[0] for part in parts), True
    if parts:  # annotated, or optional
        return metavar(parts[0])
    return _METAVARS.get(annotation, "NAME"), False


def show_help(command: str, options: type[Options], fields: Fields) -> None:
    """Print a command's help, with a section for each group of settings, and exit."""
    positional = (options.positional or "").upper() + "..." * bool(options.more_positional)
    page = argparse.ArgumentParser(
        usage=f"footwork {command} {positional}".rstrip() + " [OPTIONS]",
        description=inspect.getdoc(options),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add(section: Any, group: Fields, prefix: str) -> None:
        for name, (field, default) in group.items():
            key, about = prefix + name, (field.description or "").replace("%", "%%")
            if isinstance(default, BaseModel):
                inner = page.add_argument_group(f"{flag(key)[2:]} options", field.description)
                add(inner, fields_of(default), f"{key}.")
            elif key == options.positional:
                section.add_argument(key.upper(), help=about)
            elif key == options.more_positional:
                section.add_argument("...", help=about)
            elif _is_switch(options, key):
                section.add_argument(flag(key), action="store_true", help=about)
            else:
                shown = " ".join(map(str, default)) if isinstance(default, tuple) else str(default)
                if shown not in ("", "None", "PydanticUndefined"):
                    about += f" (default: {shown.replace('%', '%%')})"
                section.add_argument(flag(key), metavar=metavar(field.annotation)[0], help=about)

    add(page, fields, "")
    page.print_help()
    page.exit()
