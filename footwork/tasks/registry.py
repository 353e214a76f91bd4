"""The built-in tasks, by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from footwork import robots
from footwork.errors import unknown
from footwork.formats.settings import Settings
from footwork.robots import Robot
from footwork.tasks.locomotion.presets import HUMANOID, QUADRUPED_ON_TERRAIN
from footwork.tasks.locomotion.rough import rough
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import walk
from footwork.tasks.manipulation.pick import pick
from footwork.tasks.manipulation.reach import reach
from footwork.tasks.manipulation.settings import PickSettings, ReachSettings
from footwork.tasks.task import Task


@dataclass(frozen=True)
class Entry:
    description: str
    build: Callable[[Robot, Any, int], Task]
    """From a robot, settings of the same class as `settings`, and the seed of whatever it generates."""
    robot: str
    settings: Settings


TASKS = {
    "go2-walk": Entry("A Unitree Go2 follows velocity commands on flat ground", walk, "go2", WalkSettings()),
    "go2-rough": Entry("The same on stairs, slopes and rough ground", rough, "go2", QUADRUPED_ON_TERRAIN),
    "g1-walk": Entry("A Unitree G1 (29 joints) follows velocity commands", walk, "g1", HUMANOID),
    "so101-reach": Entry("An SO-101 arm brings its fingers to a goal", reach, "so101", ReachSettings()),
    "so101-pick": Entry("It puts the named one of three cubes on a target", pick, "so101", PickSettings()),
}


def entry(name: str) -> Entry:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def make(name: str, settings: Settings | None = None, *, robot: str | None = None, seed: int = 0) -> Task:
    found = entry(name)
    return replace(
        found.build(robots.load(robot or found.robot), settings or found.settings, seed), name=name
    )
