"""Registry entries, and making one of a user's function in a file, in a module or behind an entry point."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from footwork.errors import UserError
from footwork.formats.files import import_file
from footwork.formats.settings import Settings
from footwork.robots import Robot

if TYPE_CHECKING:
    from footwork.tasks.task import Task

ENTRY_POINT_GROUP = "footwork.tasks"
_OFFERED = ("robot", "settings", "seed")


@dataclass(frozen=True)
class Entry:
    """A registry entry: how to build a task that has a name."""

    description: str
    build: Callable[[Any, Any, int], "Task"]
    """Builds it from a robot, settings of the class of `settings`, and the seed of whatever it generates."""
    robot: str | None
    """The robot to use unless another is named."""
    settings: Settings
    settings_for: Callable[[Robot], Settings] | None = None
    """For a task whose defaults depend on the robot."""
    needs_robot: bool = True
    """If not, it has its own, and `build` gets None unless another is named."""
    takes_robot: bool = True


@cache
def installed() -> dict[str, metadata.EntryPoint]:
    """The tasks that installed packages offer, by name."""
    return {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def load(reference: str, name: str) -> Entry:
    """Run the code that FILE.py:FUNCTION or MODULE:FUNCTION names."""
    source, _, function = reference.rpartition(":")
    module = run_file(Path(source)) if source.endswith(".py") else module_named(source)
    if not callable(make := getattr(module, function, None)):
        raise UserError(f"{source} has no function {function!r}; name the one that returns the Task")
    return entry_of(name, make)


def entry_of(name: str, make: Callable[..., "Task"]) -> Entry:
    """Make an entry of a function. Its parameters' names say what it wants, and their defaults hold."""
    from footwork.tasks.task import Task  # not above, since `footwork list` needs no torch

    parameters = inspect.signature(make).parameters
    defaults = {key: x.default for key, x in parameters.items() if x.default is not x.empty}
    if strays := [key for key in parameters if key not in (*_OFFERED, *defaults)]:
        raise UserError(
            f"{name} needs {strays[0]!r}; give that a default, or ask only for {', '.join(_OFFERED)}"
        )
    settings = defaults.get("settings", None if "settings" in parameters else Settings())
    if not isinstance(settings, Settings):
        raise UserError(f"the settings of {name} need a default: an instance of a subclass of Settings")
    own_robot = defaults.get("robot")

    def build(robot: Any, settings: Settings, seed: int) -> Task:
        offered = dict(zip(_OFFERED, (robot or own_robot, settings, seed)))
        task = make(**{key: value for key, value in offered.items() if key in parameters})
        if not isinstance(task, Task):
            raise UserError(f"{name} returned a {type(task).__name__}; make it return a Task")
        return task

    if isinstance(own_robot, str) or ("robot" in parameters and own_robot is None):
        return Entry(_summary(make), build, own_robot, settings)
    return Entry(_summary(make), build, None, settings, needs_robot=False, takes_robot="robot" in parameters)


def _summary(make: Callable[..., "Task"]) -> str:
    return (inspect.getdoc(make) or "A task of your own").splitlines()[0]


def run_file(path: Path) -> ModuleType:
    """Import a Python file, which can itself import the files beside it."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give a task as FILE.py:FUNCTION")
    return import_file(path, f"footwork_task_{path.stem}")


def module_named(name: str) -> ModuleType:
    """Import the module that a user named."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f"{name!r} is no module and no .py file; give a task as FILE.py:FUNCTION")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UserError(f"there is no module {name}; install it, or give FILE.py:FUNCTION") from error
