"""ROS 2's messages as DDS types, with ROS's names and field order, and their conversion to a `State`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from footwork.errors import optional
from footwork.sim2real.runtime.driver import State

with optional("hardware"):
    from cyclonedds.idl import IdlStruct
    from cyclonedds.idl.annotations import final
    from cyclonedds.idl.types import array, float64, int32, sequence, uint32

if TYPE_CHECKING:
    Strings = list[str]
    Numbers = list[float]
    Covariance = list[float]
else:
    Strings, Numbers, Covariance = sequence[str], sequence[float64], array[float64, 9]


@final
@dataclass
class Time(IdlStruct, typename="builtin_interfaces::msg::dds_::Time_"):
    """builtin_interfaces/Time."""

    sec: int32 = 0
    nanosec: uint32 = 0

    @property
    def seconds(self) -> float:
        """The stamp as one number."""
        return self.sec + self.nanosec / 1e9


@final
@dataclass
class Header(IdlStruct, typename="std_msgs::msg::dds_::Header_"):
    """std_msgs/Header."""

    stamp: Time = field(default_factory=Time)
    frame_id: str = ""


@final
@dataclass
class String(IdlStruct, typename="std_msgs::msg::dds_::String_"):
    """std_msgs/String."""

    data: str


@final
@dataclass
class Vector3(IdlStruct, typename="geometry_msgs::msg::dds_::Vector3_"):
    """geometry_msgs/Vector3."""

    x: float64 = 0.0
    y: float64 = 0.0
    z: float64 = 0.0


@final
@dataclass
class Quaternion(IdlStruct, typename="geometry_msgs::msg::dds_::Quaternion_"):
    """geometry_msgs/Quaternion."""

    x: float64
    y: float64
    z: float64
    w: float64


@final
@dataclass
class Twist(IdlStruct, typename="geometry_msgs::msg::dds_::Twist_"):
    """geometry_msgs/Twist."""

    linear: Vector3
    angular: Vector3


@final
@dataclass
class TwistStamped(IdlStruct, typename="geometry_msgs::msg::dds_::TwistStamped_"):
    """geometry_msgs/TwistStamped."""

    header: Header
    twist: Twist


@final
@dataclass
class JointState(IdlStruct, typename="sensor_msgs::msg::dds_::JointState_"):
    """sensor_msgs/JointState."""

    header: Header
    name: Strings
    position: Numbers
    velocity: Numbers
    effort: Numbers


@final
@dataclass
class Imu(IdlStruct, typename="sensor_msgs::msg::dds_::Imu_"):
    """sensor_msgs/Imu. A covariance that starts with -1 says that the sensor does not give that quantity."""

    header: Header
    orientation: Quaternion
    orientation_covariance: Covariance
    angular_velocity: Vector3
    angular_velocity_covariance: Covariance
    linear_acceleration: Vector3
    linear_acceleration_covariance: Covariance


def header_at(time_ns: int) -> Header:
    """Make a header with this stamp."""
    return Header(Time(*divmod(time_ns, 1_000_000_000)))


class Unusable(ValueError):
    """The error for a message that lacks something, which it names in a few words."""


def by_joint(message: JointState, joints: Sequence[str], field: str) -> np.ndarray:
    """Positions, velocities or efforts in the order of `joints`. Other joints are ignored."""
    names, values = list(message.name), getattr(message, field)
    for joint in joints:
        if names.count(joint) != 1:
            raise Unusable(f"its JointState names {joint!r} {names.count(joint)} times")
    if len(values) != len(names):
        raise Unusable(f"its JointState has {len(values)} values of {field} for {len(names)} joints")
    return np.array([values[names.index(joint)] for joint in joints])


def joint_state(message: JointState, joints: Sequence[str]) -> State:
    """Convert a JointState to a state in the order of `joints`."""
    torque = by_joint(message, joints, "effort") if len(message.effort) == len(message.name) else None
    return State(
        by_joint(message, joints, "position"),
        by_joint(message, joints, "velocity"),
        torque,
        robot_time_s=message.header.stamp.seconds,
    )


def with_imu(state: State, message: Imu) -> State:
    """Add an Imu message's readings to a state."""
    if -1 in (message.orientation_covariance[0], message.angular_velocity_covariance[0]):
        raise Unusable("its Imu has no orientation or no angular velocity, so it needs a filter")
    turn, spin, push = message.orientation, message.angular_velocity, message.linear_acceleration
    return state._replace(
        imu_quat=np.array([turn.w, turn.x, turn.y, turn.z]),
        imu_gyro=np.array([spin.x, spin.y, spin.z]),
        imu_accel=np.array([push.x, push.y, push.z]),
    )
