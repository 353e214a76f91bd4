"""The ROS 2 driver's flags, and the topics that it shares with the emulator."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from footwork.errors import UserError
from footwork.formats import settings

_NAME = re.compile(r"/?[A-Za-z_]\w{0,99}(/[A-Za-z_]\w{0,99}){0,9}", re.ASCII)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("write it as a ROS 2 name, such as /robot/joint_states")
    return name


def _split_names(given: Any) -> Any:
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list | tuple):
        return given
    return tuple(name for word in words for name in re.findall(r"[^\s,]+", str(word)))


_Name = Annotated[str, AfterValidator(_checked)]
TargetType = Literal["JointState", "Float64MultiArray", "JointTrajectory"]
_CONTROLLER_TOPICS = {
    "Float64MultiArray": "forward_position_controller/commands",
    "JointTrajectory": "joint_trajectory_controller/joint_trajectory",
}


class Topics(settings.Settings):
    """The names of the topics that a robot and its policy share."""

    namespace: _Name | None = None
    """Goes before each topic that does not start with a slash."""
    state_topic: _Name = "joint_states"
    """JointState from the robot, with positions and velocities."""
    imu_topic: _Name = "imu"
    """Imu from a robot that walks. With a ros2_control target, imu_sensor_broadcaster/imu by default."""
    target_type: TargetType = "JointState"
    """What the robot takes: Float64MultiArray for ros2_control's forward command controller, JointTrajectory
    for its joint trajectory controller, or JointState for a node of your own."""
    target_topic: _Name = "joint_commands"
    """The target positions. For ros2_control, forward_position_controller/commands or
    joint_trajectory_controller/joint_trajectory by default."""
    joint_order: Annotated[tuple[str, ...], BeforeValidator(_split_names)] = ()
    """The controller's `joints`, in order, with spaces or commas. A Float64MultiArray needs it."""
    gains_topic: _Name = "joint_gains"
    """JointState that goes with JointState targets: kp in place of positions, and kd of velocities."""
    twist_topic: _Name = "cmd_vel"
    """Twist or TwistStamped from a joystick, for the commands whose axes are forward, left and turn."""
    twist_type: Literal["Twist", "TwistStamped"] = "Twist"
    """Which of the two the emulator publishes. The driver listens for both."""
    signal_topic: _Name = "footwork/signal"
    """String from the operator: stand, run, stop, emergency, next, recover, or switch and a policy."""
    description_topic: _Name | None = "robot_description"
    """The URDF, for the joint limits of a robot that is not built in. None leaves it unread."""
    rate: int = Field(200, ge=10, le=1000)
    """How many states the robot publishes in a second."""

    @model_validator(mode="before")
    @classmethod
    def _with_ros2_control_names(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and (topic := _CONTROLLER_TOPICS.get(str(given.get("target_type")))):
            return {"target_topic": topic, "imu_topic": "imu_sensor_broadcaster/imu", **given}
        return given

    @property
    def takes_gains(self) -> bool:
        """Whether gains go with the targets. ros2_control's controllers take none."""
        return self.target_type == "JointState"

    @property
    def controller_node(self) -> str:
        """The full name of the ros2_control controller to which the targets' topic belongs."""
        return self.on_dds(self.target_topic).removeprefix("rt").rpartition("/")[0] or "/"

    def check_joint_order(self, joints: Sequence[str]) -> None:
        """Raise `UserError` unless `joint_order` has each of these joints once, or is not needed."""
        if not self.joint_order and self.target_type == "Float64MultiArray":
            raise UserError(
                "a Float64MultiArray names no joints, and a wrong order would swap them; give --joint-order, "
                f"as `ros2 param get {self.controller_node} joints` prints it"
            )
        for name in (*self.joint_order, *joints) if self.joint_order else ():
            if name not in joints or self.joint_order.count(name) != 1:
                raise UserError(
                    f"--joint-order has {name!r} {self.joint_order.count(name)} times; it must have each of "
                    f"these once, in the controller's order, and no others: {', '.join(sorted(joints))}"
                )

    def on_dds(self, topic: str) -> str:
        """The DDS name of a ROS 2 topic."""
        inside = self.namespace and not topic.startswith("/")
        return "rt/" + (f"{self.namespace}/{topic}" if inside else topic).removeprefix("/")


class Settings(Topics):
    """The flags of `deploy --driver ros2`."""

    interface: str | None = None
    """The network interface that leads to the robot, such as enp3s0, or lo on the same computer."""
    domain: int | None = Field(None, ge=0, le=232)
    """The robot's ROS_DOMAIN_ID."""
    robot: str | None = None
    """Which robot it is, such as go2. No topic says, and many share their joints' names."""
    variant: str | None = None
    """Which variant of it, such as 23dof_rev_1_0. If this is given, a policy with other joints is refused."""
    imu_body: str | None = None
    """The link that carries the IMU, if that is not the root link."""
    wheels: Annotated[tuple[str, ...], BeforeValidator(_split_names)] = ()
    """The joints whose speed the robot takes from the targets' `velocity`, with spaces or commas."""
    timeout: float = Field(10.0, gt=0, le=600)
    """The seconds to wait for the robot when connecting."""
    skip_controller_check: bool = False
    """Do not ask a ros2_control controller for its joints, by which a wrong --joint-order is refused."""
    max_kp: PositiveFloat | None = None
    """Refuse a policy with a higher kp, in N m/rad."""
    max_kd: PositiveFloat | None = None
    """Refuse a policy with a higher kd, in N m s/rad."""
    max_joint_speed: PositiveFloat | None = None
    """A joint that stays faster than this, in rad/s, is a fault."""
