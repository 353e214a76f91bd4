"""What a robot is, and the built-in robots."""

from collections.abc import Callable

from footwork.errors import unknown
from footwork.robots.g1 import g1
from footwork.robots.go2 import go2
from footwork.robots.robot import Joint, Robot, Servo
from footwork.robots.so101 import so101

__all__ = ["ROBOTS", "Joint", "Robot", "Servo", "g1", "go2", "load", "so101"]

ROBOTS: dict[str, Callable[[], Robot]] = {"go2": go2, "g1": g1, "so101": so101}


def load(name: str) -> Robot:
    """The built-in robot of this name."""
    if name not in ROBOTS:
        raise unknown("robot", name, ROBOTS)
    return ROBOTS[name]()
