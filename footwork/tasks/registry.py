"""The task registry: built-in tasks and the user's, by name. Importing it loads no family, and no torch."""

import importlib
import importlib.util
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from footwork.errors import UserError, unknown

if TYPE_CHECKING:
    from footwork.formats.settings import Settings
    from footwork.robots import Robot
    from footwork.tasks.entry import Entry
    from footwork.tasks.task import Task

FAMILIES = {
    "locomotion": ("go2-walk", "go2-rough", "go2-run", "go2-getup", "g1-walk", "t1-walk"),
    "tracking": ("g1-track",),
    "manipulation": ("so101-reach", "so101-pick", "so101-stack", "so101-push", "lift", "stack", "push"),
    "hand": ("leap-spin",),
}
"""Each folder of built-in tasks, with those of its tasks that come with a robot.

A folder's `family.py` has its `TASKS`, and its `scenarios.py`, if there is one, its `SCENARIOS` for `check`.
With a line for each task in the `SUMMARIES` of its `__init__.py`, a family is listed without being imported.
"""
GYM, ISAACLAB = "gym:", "isaaclab:"


def _family(folder: str, module: str = "family") -> Any:
    path = f"footwork.tasks.{folder}.{module}"
    return importlib.import_module(path) if importlib.util.find_spec(path) else None


def _summaries(folder: str) -> dict[str, str]:
    declared = getattr(importlib.import_module(f"footwork.tasks.{folder}"), "SUMMARIES", None)
    return declared or {name: x.description for name, x in _family(folder).TASKS.items()}


class _Entries(MutableMapping[str, "Entry"]):
    """The built-in tasks with or without a robot of their own. A family is imported when it is needed."""

    def __init__(self, with_robot: bool) -> None:
        self._with_robot = with_robot
        self._added: dict[str, Entry] = {}

    def _folders(self) -> dict[str, str]:
        if self._with_robot:
            return {name: folder for folder, names in FAMILIES.items() for name in names}
        return {name: x for x in FAMILIES for name in _summaries(x) if name not in FAMILIES[x]}

    def summaries(self) -> dict[str, str]:
        """A line about each task."""
        built_in = {name: _summaries(folder)[name] for name, folder in self._folders().items()}
        return built_in | {name: x.description for name, x in self._added.items()}

    def __getitem__(self, name: str) -> "Entry":
        return self._added.get(name) or _family(self._folders()[name]).TASKS[name]

    def __setitem__(self, name: str, entry: "Entry") -> None:
        self._added[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._added[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders() | self._added)

    def __len__(self) -> int:
        return len(self._folders() | self._added)

    def __or__(self, other: Mapping[str, "Entry"]) -> dict[str, "Entry"]:
        return {**self, **other}


TASKS, FOR_ANY_ROBOT = _Entries(with_robot=True), _Entries(with_robot=False)
_named: dict[str, "Entry"] = {}
_given: dict[str, str] = {}


def is_external(task: str) -> bool:
    """Whether the name is that of a Gymnasium or Isaac Lab environment, which has no `Entry`."""
    return task.startswith((GYM, ISAACLAB))


def named(task: str) -> str:
    """Register the task that a user gave, and return its name, which `entry` knows from then on.

    FILE.py:FUNCTION runs that code. So call this on what the user gave, and never on what a file says.
    """
    from footwork.tasks.entry import load

    name = name_of(task)
    if ":" in task and not is_external(task):
        _named[name] = load(task, name)
    _given[name] = task
    return name


def as_given(name: str) -> str:
    """The task as the user gave it, with its folder, for a command that they can run again."""
    return _given.get(name, name)


def name_of(task: str) -> str:
    """The task's name without any folder, since policy files carry it."""
    prefix = ISAACLAB if task.startswith(ISAACLAB) else ""
    source, colon, function = task.removeprefix(prefix).rpartition(":")
    return prefix + Path(source).name + colon + function if source.endswith(".py") else task


def check_named(name: str) -> None:
    """Refuse a task that would run code, as gym:MODULE:ID does too, unless the user has named it."""
    if ":" in name.removeprefix(GYM) and name not in _given:
        raise UserError(
            f"the task {name} is code, which runs only if you name it; give it on the command line, "
            "after --task, or after `train` to resume"
        )


def names() -> list[str]:
    """The names of all tasks: built in, installed as entry points, and given by the user."""
    from footwork.tasks.entry import installed

    return list(dict.fromkeys([*TASKS, *FOR_ANY_ROBOT, *installed(), *_named]))


def entry(name: str) -> "Entry":
    """The registry's entry for a task."""
    from footwork.tasks.entry import entry_of, installed

    if found := ChainMap(_named, TASKS, FOR_ANY_ROBOT).get(name):
        return found
    if name in installed():
        return entry_of(name, installed()[name].load())
    check_named(name)
    if is_external(name):
        raise UserError(f"{name} is another library's, and has no robot; it can be trained and scored")
    if name.endswith(".py"):
        raise UserError(f"name the function in {name} that returns the Task, as {name}:FUNCTION")
    raise unknown("task", name, names())


def _scenario_tables() -> Iterator[Mapping[str, Any]]:
    return (getattr(_family(folder, "scenarios"), "SCENARIOS", {}) for folder in FAMILIES)


def scenarios() -> list[str]:
    """The names of the built-in scenarios for `check`."""
    return [name for table in _scenario_tables() for name in table]


def scenario(name: str) -> Any:
    """The factory of the built-in scenario for `check` that has this name, or None."""
    return next((table[name] for table in _scenario_tables() if name in table), None)


def robot_for(name: str, robot: str | None) -> "Robot | None":
    """Load the robot that is named, or else the task's. None if the task makes its own."""
    from footwork import robots

    found = entry(name)
    if robot and not found.takes_robot:
        raise UserError(f"{name} makes its own robot; leave out --robot, or give it a parameter `robot`")
    if not (source := robot or found.robot) and found.needs_robot:
        raise UserError(f"{name} has no robot of its own; name one with --robot")
    return robots.load(source) if source else None


def default_settings(name: str, robot: str | None = None) -> "Settings":
    """The task's default settings, for the named robot where they depend on it."""
    found = entry(name)
    chosen = robot_for(name, robot) if robot and found.settings_for else None
    return found.settings_for(chosen) if chosen and found.settings_for else found.settings


def make(name: str, settings: "Settings | None" = None, *, robot: str | None = None, seed: int = 0) -> "Task":
    """Build a task by its name."""
    chosen = robot_for(name, robot)
    return replace(entry(name).build(chosen, settings or default_settings(name, robot), seed), name=name)
