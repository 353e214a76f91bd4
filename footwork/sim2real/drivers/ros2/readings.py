"""From ROS 2's messages to ours."""

from collections.abc import Sequence

import numpy as np

from footwork.sim2real.drivers.ros2.messages import Imu, JointState
from footwork.sim2real.runtime.driver import State


class Unusable(ValueError):
    """Says in a few words what a message lacks."""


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
    torque = by_joint(message, joints, "effort") if len(message.effort) == len(message.name) else None
    stamp = message.header.stamp
    return State(
        by_joint(message, joints, "position"),
        by_joint(message, joints, "velocity"),
        torque,
        robot_time_s=stamp.sec + stamp.nanosec / 1e9,
    )


def with_imu(state: State, message: Imu) -> State:
    if -1 in (message.orientation_covariance[0], message.angular_velocity_covariance[0]):
        raise Unusable("its Imu has no orientation or no angular velocity, so it needs a filter")
    turn, spin, push = message.orientation, message.angular_velocity, message.linear_acceleration
    return state._replace(
        imu_quat=np.array([turn.w, turn.x, turn.y, turn.z]),
        imu_gyro=np.array([spin.x, spin.y, spin.z]),
        imu_accel=np.array([push.x, push.y, push.z]),
    )
