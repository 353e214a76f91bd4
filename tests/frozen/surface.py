"""The public names, arguments and flags. `python -m tests.frozen.surface` adds new ones to surface.txt."""

import importlib
import inspect
import re
import textwrap
import typing
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from pydantic import BaseModel

from footwork import renaming
from footwork.cli import flags, main
from footwork.cli.dispatch import COMMANDS
from footwork.errors import UserError
from footwork.formats.settings.overrides import flag
from footwork.policies import ALGOS
from footwork.sim2real.drivers.registry import DRIVERS
from footwork.sim2real.emulator.registry import FRONTS
from footwork.tasks.registry import TASKS
from footwork.tasks.task import Task
from tests.frozen.test_released import renames_of

LISTING, ROOT = Path(__file__).with_name("surface.txt"), Path(__file__).parents[2]
PACKAGES = ("footwork", "footwork.physics", "footwork.robots")
MISREAD = {"--excite.": None, "--env.terrain.kinds": "--env.terrain.kinds=NAME+..."}
"""Words from wrapped lines of the released help: the end of a sentence, and a flag without its values."""
NEW_DEFAULTS = {"(26:backend='lanes')": "(26:backend='cpu')", "(2:units='degrees')": "(2:units=None)"}
"""Defaults that changed on purpose. `cpu` is lanes wherever that runs, so calls that worked give the same. A
dataset is still read in degrees wherever it cannot be in LeRobot's other units, which were misread."""


def read():
    """By a name such as footwork:train, or by a command line, the words that must stay true of it."""
    blocks = (block.partition("\n") for block in re.split(r"\n(?=\S)", LISTING.read_text("utf-8")))
    return {owner: words.split() for owner, _, words in blocks if owner}


def words_of(owner):
    return _flags(owner) if owner.startswith("footwork ") else _members(_found(owner))


def _found(owner):
    module, _, name = owner.partition(":")
    found = getattr(importlib.import_module(module), name, None)
    return importlib.import_module(f"{module}.{name}") if found is None else found


def parser_of(line):
    """What a command line gives the parser when it has chosen its task, learner, driver or front."""
    with patch.object(flags, "show_help", side_effect=SystemExit) as shown, suppress(SystemExit):
        main([*line.split()[1:], "--help"])
    return shown.call_args.args


def _spellings(key, options, field):
    """A flag with how many values it takes, or with each of its choices."""
    values, several = flags.metavar(field.annotation)
    values = re.sub(r"\{.*\}", "NAME", values) if several else values
    if values == "{True,False}" and (key == "json" or key in options.model_fields):
        return [flag(key)]
    choices = values.strip("{}").split(",") if "{" in values else [values.replace(" ", "+")]
    return [f"{flag(key)}={choice}" for choice in choices]


def _flags(line):
    _, options, fields = parser_of(line)
    words = [
        x
        for k, (field, _) in fields.leaves()
        if k not in (options.positional, options.more_positional)
        for x in _spellings(k, options, field)
    ]
    # A task's line stands for its own settings, and a learner's for the learner's.
    group = (
        "--learner." if "--algo" in line else ("--env.", "--motion") if line.split()[-1] in TASKS else None
    )
    return [
        x for x in words if (x.startswith(group) if group else not x.startswith(("--env.", "--learner.")))
    ]


def lost(owner, words):
    """The listed words that no longer hold, under their own name or the one that compat gives them."""
    if owner.startswith("footwork "):
        parser = parser_of(owner)
        return [word for word in words if (x := MISREAD.get(word, word)) and not _is_accepted(x, *parser)]
    thing, now = _found(owner), set(words_of(owner))
    return [word for word in words if not now & {NEW_DEFAULTS.get(word, word), _renamed(word, thing)}]


def _is_accepted(word, command, options, fields):
    """Whether the parser takes the flag with such values, and gives them to its setting, by today's name."""
    name, _, kinds = word.partition("=")
    words = [*["first"] * bool(options.positional), name, *filter(None, kinds.split("+"))]
    try:
        given = flags.read(command, options, words, fields)
    except UserError:
        return False
    ((key, value),) = (item for item in given.items() if item[0] != options.positional)
    head, dot, rest = name[2:].replace("-", "_").partition(".")
    owners = [*fields.models, SimpleNamespace(**{k: default for k, (_, default) in fields.items()})]
    expected = {renaming.current_key(model, head + dot + rest) for model in owners}
    arrived = "+".join(value) if isinstance(value, tuple) else "" if value is True else value
    spellings = _spellings(key, options, dict(fields.leaves())[key][0])
    return key in expected and arrived == kinds and f"{flag(key)}={kinds}".rstrip("=") in spellings


def _renamed(word, thing):
    """A member, a result's field or an argument, by the names in compat's tables."""
    member, bracket, arguments = word.partition("(")
    if word.startswith("()."):
        return "()." + renames_of(_result(thing)).get(word[3:], word[3:])
    member = renames_of(thing).get(member, member)
    names = renames_of(getattr(thing, member, thing)) if bracket else {}
    return member + bracket + re.sub(r"(?<![\w='])\w+", lambda x: names.get(x[0], x[0]), arguments)


def _members(thing):
    if _is_function(thing):
        result = _result(thing)
        classes = reversed(result.__mro__) if isinstance(result, type) else ()
        fields = [name for x in classes for name in inspect.get_annotations(x)]
        return [*_arguments("", thing), *(f"().{name}" for name in fields if not name.startswith("_"))]
    if not isinstance(thing, type):
        return []
    classes = [x for x in reversed(thing.__mro__) if x.__module__.startswith("footwork")]
    own = {k: getattr(thing, k, None) for x in classes for k in (*vars(x), *inspect.get_annotations(x))}
    if issubclass(thing, BaseModel):
        own = dict.fromkeys(thing.model_fields)
    names = [name for name in own if name == "__call__" or not name.startswith("_")]
    words = [x for k in names for x in (_arguments(k, own[k]) if _is_function(own[k]) else [k])]
    is_made_by_hand = isinstance(thing, type) and not issubclass(thing, BaseModel | Enum | Exception)
    return (_arguments("", thing) if is_made_by_hand else []) + words


def _result(function):
    """What it returns. With overloads, that is the first one's result, which may be optional."""
    overloads = typing.get_overloads(function) if inspect.isfunction(function) else ()
    annotation = inspect.signature(overloads[0] if overloads else function).return_annotation
    annotation = (typing.get_args(annotation) or [annotation])[0] if overloads else annotation
    return Task if annotation == "Task" else annotation  # the registry imports it only for type checking


def _is_function(thing):
    return callable(thing) and not isinstance(thing, type)


def _arguments(name, function):
    """Such as (0:run) for the first by place, and (force=False). A new required one changes (needs:...)."""
    given = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    required = [
        x.name for x in given if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]
    words = [f"{name}(needs:{','.join(required)})"]
    for place, x in enumerate(given):
        mark = {x.KEYWORD_ONLY: "", x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, f"{place}:")
        plain = isinstance(x.default, bool | int | float | str | None) and " " not in repr(x.default)
        words.append(f"{name}({mark}{x.name}{f'={x.default!r}' * plain})")
    return words


def _owners():
    """The commands, what the packages export, and what the manual and the examples use."""
    lines = [*COMMANDS, *(f"train {task}" for task in TASKS)]
    lines += [f"train go2-walk --algo {algo}" for algo in ALGOS]
    lines += [f"deploy --driver {driver}" for driver in DRIVERS] + [f"emulate --front {x}" for x in FRONTS]
    names = [f"{module}:{name}" for module in PACKAGES for name in importlib.import_module(module).__all__]
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/*.py"))):
        text = path.read_text("utf-8")
        for module, imported in re.findall(r"from (footwork\S*) import (\([^)]*|.*)", text):
            for name, alias in re.findall(r"(\w+)(?: as (\w+))?", re.sub("#.*", "", imported)):
                names.append(f"{module}:{name}")
                if inspect.ismodule(found := _found(names[-1])):
                    used = re.findall(rf"(?<![\w.]){alias or name}\.(\w+)", text)
                    names += [f"{found.__name__}:{x}" for x in used if hasattr(found, x)]
    return [*(f"footwork {line}" for line in lines), *names]


if __name__ == "__main__":
    listed, lines = read(), []
    for owner in _owners():
        listed[owner] = list(dict.fromkeys([*listed.get(owner, ()), *words_of(owner)]))
    for owner, words in sorted(listed.items()):
        rows = textwrap.wrap(" ".join(words), 106, break_long_words=False, break_on_hyphens=False)
        lines += [owner, *(f"    {row}" for row in rows)]
    LISTING.write_text("\n".join(lines) + "\n", "utf-8")
