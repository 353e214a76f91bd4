"""Generate docs/reference/ from the code. Run it as `python -m tests.docs.reference`."""

import importlib
import inspect
import re
from collections import defaultdict
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, cached_property
from types import FunctionType
from typing import Any, NamedTuple

from pydantic_core import PydanticUndefined

from footwork.cli import flags
from footwork.cli.dispatch import COMMANDS
from footwork.formats.settings.overrides import flag
from footwork.policies.registry import ALGOS, LEARNERS, learner_for
from footwork.sim2real.drivers.registry import DRIVERS
from footwork.sim2real.emulator.registry import PROTOCOLS
from footwork.tasks import registry, rewards
from footwork.tasks.adapters import external
from footwork.workflows.vla.gym_demos import CloningSettings
from tests.docs.pages import anchor
from tests.frozen.surface import PACKAGES, ROOT, parser_of

FOLDER, COMMAND = ROOT / "docs/reference", "python -m tests.docs.reference"
BY_RECIPE = ("algo", "steps", "envs", "checkpoint_steps")
OWN_SECTION = ("env.", "learner.", "base_settings.", "json")
EXCEPTIONS = "Where defaults differ, the first line has the usual one, and further lines name the exceptions."
parser = cache(parser_of)


class Row(NamedTuple):
    """One flag: how it is written, its default, and its help."""

    usage: str
    default: str
    about: str


def prose(text: str | None) -> str:
    """Put a docstring on one line, and escape what Markdown would take for markup."""
    parts = " ".join((text or "").split()).split("`")
    parts[::2] = [re.sub(r"([*<])", r"\\\1", x) for x in parts[::2]]
    return "`".join(parts)


def paragraphs(thing: Any) -> str:
    return "\n\n".join(map(prose, (inspect.getdoc(thing) or "").split("\n\n")))


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(x.replace("|", r"\|") for x in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def shown(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(shown, value))
    if value is None or value is PydanticUndefined or value == {}:
        return ""
    return f"{value:g}" if isinstance(value, float) else str(value)


def rows_of(fields: flags.Fields, prefix: str = "", options: Any = flags.Options) -> dict[str, Row]:
    """The flags of some settings, by their dotted keys."""
    rows = {}
    for key, (field, default) in fields.leaves(prefix):
        if key in (options.positional, options.more_positional):
            usage = key.upper() if key == options.positional else f"{options.positional.upper()}..."
        elif field.annotation is bool and key in options.model_fields:
            usage, default = flag(key), None
        else:
            usage = f"{flag(key)} {flags.metavar(field.annotation)[0]}"
        rows[key] = Row(f"`{usage}`", shown(default), prose(field.description))
    return rows


def flag_table(rows: Any) -> str:
    return table(["Flag", "Default", "Meaning"], list(rows))


def command_rows(line: str) -> dict[str, Row]:
    _, options, fields = parser(f"footwork {line}")
    rows = {k: x for k, x in rows_of(fields, "", options).items() if not k.startswith(OWN_SECTION)}
    if "learner" in fields:
        rows |= {key: rows[key]._replace(default="By the task") for key in BY_RECIPE}
    return rows


def command_section(line: str, like: str | None = None) -> list[str]:
    """A command's flags, without those that it shares with the command line `like`."""
    rows, shared = command_rows(line), command_rows(like) if like else {}
    _, options, fields = parser(f"footwork {line}")
    parts = [f"### {line}"] if " " in line else [f"## {line}", paragraphs(options)]
    if like and not line.startswith(like):
        missing = listed(flag(key) for key in shared if key not in rows)
        parts.append(
            f"It also takes the flags of [`{like}`](#{like}){f', except {missing}' * bool(missing)}."
        )
    if "base_settings" in fields and " " not in line:
        parts.append("[`--base-settings.*`](#base-settings) says how to open a base policy.")
    own = [row for key, row in rows.items() if shared.get(key) != row]
    return parts + [flag_table(own)] * bool(own)


def commands_page() -> list[str]:
    variants = {
        "deploy": [f"deploy --driver {name}" for name in DRIVERS],
        "emulate": [f"emulate --protocol {name}" for name in PROTOCOLS],
    }
    parts = [
        "# Command-line flags",
        "Every command also takes `--help` and `--json`. The `--env.*` flags are in "
        "[Task settings](tasks.md), and the `--learner.*` flags in [Learner settings](learners.md). "
        "[Using the commands](../commands.md) has examples.",
        table(["Command", "Purpose"], [[f"[`{name}`](#{name})", x] for name, x in COMMANDS.items()]),
    ]
    for name in COMMANDS:
        parts += command_section(name, "train" if name in ("sweep", "finetune") else None)
        for line in variants.get(name, ()):
            parts += command_section(line, name)
        if name == "imitate":
            cloning = rows_of(flags.fields_of(CloningSettings()))
            parts += ["### imitate on a Gymnasium environment", flag_table(cloning.values())]
        if name == "finetune":
            parts += [
                "### finetune --method flow or dagger",
                "These methods take only the flags below, and `--env.*`.",
                flag_table(x for key, x in command_rows("finetune --method flow").items() if key != "preset"),
            ]
    base = flags.fields_of(parser("footwork eval")[2]["base_settings"][1])
    return [
        *parts,
        "## Base settings",
        "These say how to open a [base policy](../bases.md) or a guide that footwork did not train.",
        flag_table(rows_of(base, "base_settings.").values()),
    ]


def merged(by_owner: dict[str, Row]) -> Row:
    """One row for a flag that several tasks or learners have: the commonest default, and then the others."""
    owners = defaultdict(list)
    for owner, row in by_owner.items():
        owners[row.default].append(owner)
    usual, *others = sorted(owners, key=lambda x: -len(owners[x]))
    cells = [usual or "None" * bool(others), *(f"{listed(owners[x])}: {x or None}" for x in others)]
    return next(iter(by_owner.values()))._replace(default="<br>".join(cells))


def task_sections(owners: dict[str, dict[str, Row]]) -> list[str]:
    """An index by task, and a table for each group of flags. Tasks with the same group share its table."""
    groups = defaultdict(dict)
    for owner, rows in owners.items():
        for prefix in dict.fromkeys(key.rpartition(".")[0] for key in rows):
            own = {key: x for key, x in rows.items() if key.rpartition(".")[0] == prefix}
            groups[prefix, tuple((x.usage, x.about) for x in own.values())][owner] = own
    links, parts = defaultdict(list), []
    for (prefix, _), members in groups.items():
        first, *others = members
        heading = f"`{flag(prefix)}.*` of {first}" + " and others" * bool(others)
        for owner in members:
            links[owner].append(f"[{prefix.partition('.')[2] or 'general'}](#{anchor(heading)})")
        rows = [merged({owner: x[key] for owner, x in members.items()}) for key in members[first]]
        parts += [f"## {heading}", *[f"These apply to {listed(members)}."] * bool(others), flag_table(rows)]
    return [table(["Task", "Groups of settings"], [[f"`{x}`", ", ".join(links[x])] for x in owners]), *parts]


def task_rows(task: str, group: str) -> dict[str, Row]:
    """The flags in one group of `footwork train TASK`, with the values that the task's recipe gives them."""
    rows = rows_of(parser(f"footwork train {task}")[2])
    return {key: row for key, row in rows.items() if key.startswith(group)}


def tasks_page() -> list[str]:
    owners = {
        task: {k: x for k, x in task_rows(task, "env.").items() if not k.startswith("env.rewards.")}
        for task in registry.TASKS
    }
    for prefix in (registry.GYM, registry.ISAACLAB):
        owners[f"{prefix}ID"] = rows_of(flags.fields_of(external.default_settings(f"{prefix}ID")), "env.")
    return [
        "# Task settings",
        "These are the `--env.*` flags, with their defaults under each task's default learner. The weights "
        "`--env.rewards.*` are in [Reward weights](rewards.md). A task's defaults can depend on its robot, "
        "as those of `walk` do, so see `footwork train TASK --robot ROBOT --help` for another robot.",
        EXCEPTIONS,
        *task_sections(owners),
    ]


def learners_page() -> list[str]:
    owners = {name: rows_of(flags.fields_of(x.Settings()), "learner.") for name, x in ALGOS.items()}
    parts = [
        "# Learner settings",
        "These are the `--learner.*` flags, with each learner's own defaults. A task's [recipe](#recipes) "
        "changes some of them. [Learners](../learners.md) explains the methods.",
        EXCEPTIONS + " The teacher of `distill` takes every setting of `ppo`, as `--learner.teacher.*`.",
    ]
    by_flag, groups = defaultdict(dict), defaultdict(list)
    for name, rows in owners.items():
        for key, row in rows.items():
            if not key.startswith("learner.teacher."):
                by_flag[row.usage, row.about, name in LEARNERS][name] = row
    for members in by_flag.values():
        groups[tuple(members)].append(merged(members))
    for names in sorted(groups, key=lambda x: (x[0] not in LEARNERS, -len(x))):
        parts += [f"## Settings of {', '.join(names)}", flag_table(groups[names])]
    for name, variant in (("--pixels", {"pixels": True}), ("--guide", {"guided": True})):
        rows = rows_of(flags.fields_of(learner_for("ppo", **variant).Settings()), "learner.")
        added = [row for key, row in rows.items() if key not in owners["ppo"]]
        parts += [f"## Further settings of ppo with `{name}`", flag_table(added)]
    recipes = []
    for task in registry.TASKS:
        run = {key: row.default for key, row in task_rows(task, "").items()}
        usual = owners[run["algo"]]
        changes = [f"{flag(k.partition('.')[2])[2:]} {run[k]}" for k in usual if run[k] != usual[k].default]
        recipes.append(
            [f"`{task}`", f"`{run['algo']}`", f"{int(run['steps']):,}", run["envs"], listed(changes)]
        )
    head = ["Task", "Learner", "Steps", "Environments", "Changes to the learner's defaults"]
    return [
        *parts,
        "## Recipes",
        "This is what `footwork train TASK` runs with no flags.",
        table(head, recipes),
    ]


def signature(name: str, function: Any) -> str:
    """A call's parameters and defaults. Their types are left to the source, which keeps this short."""
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name not in ("self", "cls")]
    return f"`{name}{inspect.Signature(bare)}`"


def rewards_page() -> list[str]:
    parts = [
        "# Reward weights",
        "Weights are per second, and a penalty has a negative weight. [Rewards](../rewards.md) has the "
        "formulas and the reasons. Set a weight with its flag, as in `--env.rewards.action-rate -0.2`.",
    ]
    families, fixed = defaultdict(dict), []
    for task in registry.TASKS:
        if rows := task_rows(task, "env.rewards."):
            families[tuple(rows)][task] = rows
        else:
            weights = (f"`{name}` {x.weight:g}" for name, x in registry.make(task).rewards.items())
            fixed.append([f"`{task}`", ", ".join(weights)])
    for keys, tasks in families.items():
        first = next(iter(tasks.values()))
        rows = [
            [f"`{key.rpartition('.')[2]}`", *(x[key].default for x in tasks.values()), first[key].about]
            for key in keys
        ]
        parts += [f"## {', '.join(tasks)}", table(["Term", *(f"`{x}`" for x in tasks), "Meaning"], rows)]
    terms = [
        [signature(name, x), prose(x.__doc__)]
        for name, x in vars(rewards).items()
        if inspect.isfunction(x) and x.__module__ == rewards.__name__ and name[0] != "_"
    ]
    return [
        *parts,
        "## Tasks for an arm",
        "These weights have no flags. [Tasks for an arm](../tabletop.md#rewards) has their formulas.",
        table(["Task", "Terms and weights"], fixed),
        "## Terms for your own task",
        "These are in `footwork.tasks.rewards`. A function of `world` is a term itself, "
        "and any other returns one.",
        table(["Function", "Meaning"], terms),
    ]


def class_section(cls: type) -> list[str]:
    """A class's docstring, its fields or else its constructor, and a table of its methods and properties."""
    own = [x for x in reversed(cls.__mro__) if x.__module__.startswith("footwork")]
    names = cls.__members__ if issubclass(cls, Enum) else [k for x in own for k in inspect.get_annotations(x)]
    parts = [paragraphs(cls)]
    if fields := [name for name in dict.fromkeys(names) if name[0] != "_"]:
        parts.append(f"Its attributes are {listed(fields)}.")
    if any("__init__" in vars(x) for x in own) and not (is_dataclass(cls) or inspect.isabstract(cls)):
        parts.insert(0, signature(cls.__name__, cls.__init__))
    rows = [
        [signature(name, x) if inspect.isfunction(x) else f"`{name}`", prose(x.__doc__)]
        for name, x in {name: x for base in own for name, x in vars(base).items()}.items()
        if (name == "__call__" or name[0] != "_")
        and isinstance(x, FunctionType | property | cached_property)
        and x.__doc__
    ]
    return parts + [table(["Member", "Meaning"], rows)] * bool(rows)


def python_page() -> list[str]:
    parts = [
        "# Python API",
        "These are the names that footwork's packages export. [Using the commands](../commands.md#python) "
        "has an example, and [Your own task](../tasks.md) describes `footwork.tasks`.",
    ]
    packages = [importlib.import_module(name) for name in PACKAGES]
    exported, results = {name for x in packages for name in x.__all__}, {}
    for package in packages:
        parts.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            if isinstance(thing := getattr(package, name), type):
                parts += [f"### {name}", *class_section(thing)]
            elif callable(thing):
                result, returns = inspect.signature(thing).return_annotation, ""
                if isinstance(result, type) and result.__module__.startswith("footwork"):
                    heading = result.__name__ + " objects" * (result.__name__ not in exported)
                    returns, results[heading] = f" returns [`{result.__name__}`](#{anchor(heading)}).", result
                parts += [f"### {name}", signature(name, thing) + returns, paragraphs(thing)]
    parts.append("## Results")
    for heading in sorted(results.keys() - exported):
        parts += [f"### {heading}", *class_section(results[heading])]
    return parts


PAGES = {
    "commands.md": commands_page,
    "tasks.md": tasks_page,
    "learners.md": learners_page,
    "rewards.md": rewards_page,
    "python.md": python_page,
}


def text_of(name: str) -> str:
    """A page as the code now gives it."""
    notice = f"<!-- Generated by `{COMMAND}`. Edit the code's docstrings, not this page. -->"
    return "\n\n".join([notice, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (FOLDER / name).write_text(text_of(name), "utf-8")
