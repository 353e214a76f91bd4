"""The topics that a robot and its policy share."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from footwork.formats.settings import Settings

_NAME = re.compile(r"/?[A-Za-z_]\w{0,99}(/[A-Za-z_]\w{0,99}){0,9}", re.ASCII)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("write it as a ROS 2 name, such as /robot/joint_states")
    return name


_Name = Annotated[str, AfterValidator(_checked)]


class Topics(Settings):
    namespace: _Name | None = None
    """Goes before each topic that does not start with a slash."""
    state_topic: _Name = "joint_states"
    """JointState from the robot, with positions and velocities."""
    imu_topic: _Name = "imu"
    """Imu from a robot that walks, with its orientation."""
    target_topic: _Name = "joint_commands"
    """JointState to the robot: the target positions."""
    gains_topic: _Name = "joint_gains"
    """JointState to the robot: kp in place of positions, and kd in place of velocities."""
    twist_topic: _Name = "cmd_vel"
    """The velocity to walk at."""
    twist_type: Literal["Twist", "TwistStamped"] = "Twist"
    """Which of the two that topic has."""
    signal_topic: _Name = "footwork/signal"
    """String from the operator: stand, run, stop or emergency."""
    rate: int = Field(200, ge=10, le=1000)
    """How many states the robot publishes in a second."""

    def on_dds(self, topic: str) -> str:
        inside = self.namespace and not topic.startswith("/")
        return "rt/" + (f"{self.namespace}/{topic}" if inside else topic).removeprefix("/")
