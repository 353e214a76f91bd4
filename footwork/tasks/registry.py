"""Tasks by name: the built-in ones, and the user's."""

from dataclasses import replace
from pathlib import Path

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats.settings import Settings
from footwork.robots import Robot
from footwork.tasks import own
from footwork.tasks.adapters import gym, isaaclab
from footwork.tasks.entry import Entry
from footwork.tasks.hand.settings import SpinSettings
from footwork.tasks.hand.spin import spin
from footwork.tasks.locomotion.presets import HUMANOID, QUADRUPED_ON_TERRAIN, scaled_to
from footwork.tasks.locomotion.rough import rough
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import walk
from footwork.tasks.manipulation.pick import pick
from footwork.tasks.manipulation.reach import reach
from footwork.tasks.manipulation.settings import PickSettings, ReachSettings
from footwork.tasks.task import Task
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.track import track

TASKS = {
    "go2-walk": Entry("A Unitree Go2 follows velocity commands on flat ground", walk, "go2", WalkSettings()),
    "go2-rough": Entry("The same on stairs, slopes and rough ground", rough, "go2", QUADRUPED_ON_TERRAIN),
    "g1-walk": Entry("A Unitree G1 (29 joints) follows velocity commands", walk, "g1", HUMANOID),
    "g1-track": Entry("It follows a motion clip with its whole body", track, "g1", TrackSettings()),
    "so101-reach": Entry("An SO-101 arm brings its fingers to a goal", reach, "so101", ReachSettings()),
    "so101-pick": Entry("It puts the named one of three cubes on a target", pick, "so101", PickSettings()),
    "leap-spin": Entry("A LEAP hand turns an object, by joint readings alone", spin, "leap", SpinSettings()),
}
FOR_ANY_ROBOT = {
    "walk": Entry("Any --robot with feet follows velocity commands", walk, None, WalkSettings(), scaled_to)
}
_named: dict[str, Entry] = {}
_given: dict[str, str] = {}


def is_foreign(task: str) -> bool:
    """Whether it names another library's environment, which has no `Entry`."""
    return task.startswith((gym.PREFIX, isaaclab.PREFIX))


def named(task: str) -> str:
    """The name of the task that a user gave, which `entry` knows from then on.

    FILE.py:FUNCTION runs that code. So call this on what the user gave, and never on what a file says.
    """
    name = name_of(task)
    if ":" in task and not is_foreign(task):
        _named[name] = own.load(task, name)
    _given[name] = task
    return name


def as_given(name: str) -> str:
    """With its folder, for a command that the user can run again."""
    return _given.get(name, name)


def name_of(task: str) -> str:
    """Without any folder, since policy files carry it."""
    prefix = isaaclab.PREFIX if task.startswith(isaaclab.PREFIX) else ""
    source, colon, function = task.removeprefix(prefix).rpartition(":")
    return prefix + Path(source).name + colon + function if source.endswith(".py") else task


def check_named(name: str) -> None:
    """gym:MODULE:ID has Gymnasium import the module, and Isaac Lab's overrides can name any function."""
    if ":" in name.removeprefix(gym.PREFIX) and name not in _given:
        raise UserError(
            f"the task {name} is code, which runs only if you name it; give it on the command line"
        )


def names() -> list[str]:
    return list(dict.fromkeys([*TASKS, *FOR_ANY_ROBOT, *own.installed(), *_named]))


def entry(name: str) -> Entry:
    if found := (_named | FOR_ANY_ROBOT | TASKS).get(name):
        return found
    if name in own.installed():
        return own.entry_of(name, own.installed()[name].load())
    check_named(name)
    if is_foreign(name):
        raise UserError(f"{name} is another library's, and has no robot; it can be trained and scored")
    if name.endswith(".py"):
        raise UserError(f"name the function in {name} that returns the Task, as {name}:FUNCTION")
    raise unknown("task", name, names())


def robot_for(name: str, robot: str | None) -> Robot | None:
    """The one that is named, or else the task's. None if the task makes its own."""
    found = entry(name)
    if robot and not found.takes_robot:
        raise UserError(f"{name} makes its own robot; leave out --robot, or give it a parameter `robot`")
    if not (source := robot or found.robot) and found.needs_robot:
        raise UserError(f"{name} has no robot of its own; name one with --robot")
    return robots.load(source) if source else None


def default_settings(name: str, robot: str | None = None) -> Settings:
    found = entry(name)
    if robot and found.settings_for:
        return found.settings_for(robots.load(robot))
    return found.settings


def make(name: str, settings: Settings | None = None, *, robot: str | None = None, seed: int = 0) -> Task:
    chosen = robot_for(name, robot)
    return replace(entry(name).build(chosen, settings or default_settings(name, robot), seed), name=name)
