"""The driver for a robot on ROS 2 topics."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    MotorCommand,
    OperatorInput,
    Response,
    State,
    responses,
)

_NAME = re.compile(r"/?[A-Za-z_]\w{0,99}(/[A-Za-z_]\w{0,99}){0,9}", re.ASCII)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("write it as a ROS 2 name, such as /robot/joint_states")
    return name


_Name = Annotated[str, AfterValidator(_checked)]


class Topics(settings.Settings):
    """The names of the topics that a robot and its policy share."""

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
    """Twist from a joystick, for the commands whose axes are forward, left and turn."""
    twist_type: Literal["Twist", "TwistStamped"] = "Twist"
    """Which of the two that topic has."""
    signal_topic: _Name = "footwork/signal"
    """String from the operator: stand, run, stop or emergency."""
    rate: int = Field(200, ge=10, le=1000)
    """How many states the robot publishes in a second."""

    def on_dds(self, topic: str) -> str:
        """The DDS name of a ROS 2 topic."""
        inside = self.namespace and not topic.startswith("/")
        return "rt/" + (f"{self.namespace}/{topic}" if inside else topic).removeprefix("/")


_LISTEN_S = 0.3


class Settings(Topics):
    """The flags of `deploy --driver ros2`."""

    interface: str | None = None
    """The network interface that leads to the robot, such as enp3s0; lo for the emulator."""
    domain: int | None = Field(None, ge=0, le=232)
    """The robot's ROS_DOMAIN_ID."""
    robot: str | None = None
    """Which robot it is, such as go2. No topic says, and many share their joints' names."""
    variant: str | None = None
    """Which variant of it, such as 29dof. If this is given, a policy for another is refused."""
    imu_body: str | None = None
    """The link that carries the IMU, if that is not the root link."""
    timeout: float = Field(10.0, gt=0, le=600)
    """The seconds to wait for the robot when connecting."""


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver, without connecting."""
    return Ros2Driver(settings, info)


def describe(settings: Settings, info: PolicyInfo) -> Description:
    """Describe the robot. One that footwork knows gets up and lies down as with its own driver."""
    if settings.robot is None:
        raise UserError(f"no topic says which robot it is; if it is a {info.robot}, add --robot {info.robot}")
    legged = _has_floating_base(info)
    safe = Response.DAMP if legged and info.control_mode == "pd" else Response.HOLD
    unknown = Description(
        robot=settings.robot,
        joint_names=info.joint_names,
        control_mode=info.control_mode,
        responses=responses(safe),
        period_s=0.0,
        rests_as_found=not legged,
        at_rest=safe,
        needs_support=legged,
    )
    robot = MODELS[settings.robot].description if settings.robot in MODELS else unknown
    return replace(
        robot,
        variant=settings.variant,
        imu_body=settings.imu_body,
        period_s=1 / settings.rate,
        streams=True,
        stale_s=max(robot.stale_s, 5 / settings.rate),
    )


def _has_floating_base(info: PolicyInfo) -> bool:
    return info.balances or info.tilt_limit is not None


class Ros2Driver(Driver):
    """The driver for any robot that publishes its joints and takes position targets."""

    def __init__(self, settings: Settings, info: PolicyInfo) -> None:
        if settings.interface is None or settings.domain is None:
            raise UserError(
                "there is no default network; give --interface, and the ROS_DOMAIN_ID as --domain"
            )
        with optional("hardware"):
            from footwork.sim2real.drivers.dds import LOOPBACKS
        self._settings, self._address = settings, (settings.interface, settings.domain)
        self._has_imu = _has_floating_base(info)
        self.description = replace(describe(settings, info), allows_lockstep=settings.interface in LOOPBACKS)

    def open(self) -> None:
        from footwork.sim2real.drivers.ros2.node import Node

        self._node = Node(*self._address, self._settings, self.description.joint_names, self._has_imu)
        if not self._node.wait_for_robot(self._settings.timeout):
            interface, domain = self._address
            raise UserError(
                f"the robot on {interface}, domain {domain}, gives no state: {self._node.lacking}; "
                "check the topics' names, and that its node runs"
            )

    def take_control(self) -> None:
        self._node.hears_rival()
        time.sleep(_LISTEN_S)
        if self._node.hears_rival():
            raise UserError(f"another node is publishing on {self._settings.target_topic}; stop it first")
        self.reclaim()

    def reclaim(self) -> None:
        if not self._node.advertise(self._settings.timeout):
            raise UserError(f"nothing subscribes to {self._settings.target_topic}; check --target-topic")

    def read(self, timeout_s: float) -> State | None:
        return self._node.state(timeout_s)

    def write(self, command: MotorCommand) -> None:
        self._node.send(command)

    def faults(self) -> Mapping[Fault, str]:
        if self._node.advertised and self._node.hears_rival():
            return {Fault.RIVAL_SENDER: f"another node published on {self._settings.target_topic}"}
        return {}

    def orders(self) -> OperatorInput:
        return self._node.orders()

    def close(self) -> None:
        if hasattr(self, "_node"):
            self._node.close()
