"""How to make a task that has a name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from footwork.formats.settings import Settings
from footwork.robots import Robot
from footwork.tasks.task import Task


@dataclass(frozen=True)
class Entry:
    description: str
    build: Callable[[Any, Any, int], Task]
    """From a robot, settings of the same class as `settings`, and the seed of whatever it generates."""
    robot: str | None
    """The one to use unless another is named."""
    settings: Settings
    settings_for: Callable[[Robot], Settings] | None = None
    """For a task whose defaults depend on the robot."""
    needs_robot: bool = True
    """If not, it has its own, and `build` gets None unless another is named."""
    takes_robot: bool = True
