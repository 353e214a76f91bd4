"""ROS 2's messages as DDS types, with ROS's names and field order, and their conversion to a `State`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from footwork.errors import optional
from footwork.sim2real.runtime.driver import State

with optional("ros2"):
    from cyclonedds.idl import IdlStruct
    from cyclonedds.idl.annotations import final
    from cyclonedds.idl.types import array, byte, float64, int32, int64, uint32, uint64

EMULATOR_FRAME = "footwork_emulator"
"""The `frame_id` of a JointState by which the emulator identifies itself."""

if TYPE_CHECKING:
    from builtins import list as sequence

    Strings = list[str]
    Numbers = list[float]
    Covariance = list[float]
else:
    from cyclonedds.idl.types import sequence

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


@final
@dataclass
class MultiArrayDimension(IdlStruct, typename="std_msgs::msg::dds_::MultiArrayDimension_"):
    """std_msgs/MultiArrayDimension."""

    label: str
    size: uint32
    stride: uint32


@final
@dataclass
class MultiArrayLayout(IdlStruct, typename="std_msgs::msg::dds_::MultiArrayLayout_"):
    """std_msgs/MultiArrayLayout, which controllers ignore."""

    dim: sequence[MultiArrayDimension] = field(default_factory=list)
    data_offset: uint32 = 0


@final
@dataclass
class Float64MultiArray(IdlStruct, typename="std_msgs::msg::dds_::Float64MultiArray_"):
    """std_msgs/Float64MultiArray, which a forward command controller takes."""

    layout: MultiArrayLayout
    data: Numbers


@final
@dataclass
class Duration(IdlStruct, typename="builtin_interfaces::msg::dds_::Duration_"):
    """builtin_interfaces/Duration."""

    sec: int32 = 0
    nanosec: uint32 = 0


@final
@dataclass
class JointTrajectoryPoint(IdlStruct, typename="trajectory_msgs::msg::dds_::JointTrajectoryPoint_"):
    """trajectory_msgs/JointTrajectoryPoint."""

    positions: Numbers
    velocities: Numbers = field(default_factory=list)
    accelerations: Numbers = field(default_factory=list)
    effort: Numbers = field(default_factory=list)
    time_from_start: Duration = field(default_factory=Duration)


@final
@dataclass
class JointTrajectory(IdlStruct, typename="trajectory_msgs::msg::dds_::JointTrajectory_"):
    """trajectory_msgs/JointTrajectory, which a joint trajectory controller takes."""

    header: Header
    joint_names: Strings
    points: sequence[JointTrajectoryPoint]


@final
@dataclass
class ParameterValue(IdlStruct, typename="rcl_interfaces::msg::dds_::ParameterValue_"):
    """rcl_interfaces/ParameterValue. Its `type` says which field holds the value, counting from 1."""

    type: byte = 0
    bool_value: bool = False
    integer_value: int64 = 0
    double_value: float64 = 0.0
    string_value: str = ""
    byte_array_value: sequence[byte] = field(default_factory=list)
    bool_array_value: sequence[bool] = field(default_factory=list)
    integer_array_value: sequence[int64] = field(default_factory=list)
    double_array_value: Numbers = field(default_factory=list)
    string_array_value: Strings = field(default_factory=list)

    @property
    def value(self) -> Any:
        """The bool, string or list of strings that it holds, or else None."""
        return {1: self.bool_value, 4: self.string_value, 9: list(self.string_array_value)}.get(self.type)


@final
@dataclass
class ParameterRequest(IdlStruct, typename="rcl_interfaces::srv::dds_::GetParameters_Request_"):
    """A request to rcl_interfaces/GetParameters, as rmw_fastrtps takes it."""

    names: Strings


@final
@dataclass
class ParameterReply(IdlStruct, typename="rcl_interfaces::srv::dds_::GetParameters_Response_"):
    """A reply of rcl_interfaces/GetParameters, as rmw_fastrtps sends it."""

    values: sequence[ParameterValue]


@final
@dataclass
class CycloneParameterRequest(IdlStruct, typename=ParameterRequest.__idl_typename__):
    """The same request, as rmw_cyclonedds takes it."""

    client: uint64
    number: int64
    names: Strings


@final
@dataclass
class CycloneParameterReply(IdlStruct, typename=ParameterReply.__idl_typename__):
    """The same reply, as rmw_cyclonedds sends it."""

    client: uint64
    number: int64
    values: sequence[ParameterValue]


def targets(
    kind: str, header: Header, joints: list[str], positions: list[float], speeds: list[float] | None = None
) -> Any:
    """Make the message that a kind of controller takes, by its type's name. Only JointState has speeds."""
    if kind == "Float64MultiArray":
        return Float64MultiArray(MultiArrayLayout(), positions)
    if kind == "JointTrajectory":
        # No stamp means now, by the robot's clock. No time from the start means a step, as in training:
        # the controller would start any slower move anew from the measured position in every cycle.
        return JointTrajectory(Header(), joints, [JointTrajectoryPoint(positions)])
    return JointState(header, joints, positions, speeds or [0.0] * len(joints), [])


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
