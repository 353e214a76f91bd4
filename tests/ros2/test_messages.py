"""Our messages against rosbags, which has ROS 2's own definitions."""

from dataclasses import asdict, fields, is_dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from rosbags.typesys import Stores, get_typestore

from footwork.sim2real.drivers.ros2 import messages
from footwork.sim2real.drivers.ros2 import messages as msg
from footwork.sim2real.drivers.ros2.flags import Topics

HEADER = msg.Header(msg.Time(12, 345), "base")
TWIST = msg.Twist(msg.Vector3(1.0, 2.0, 3.0), msg.Vector3(4.0, 5.0, 6.0))
NINE = [0.5 * i for i in range(9)]
IMU = msg.Imu(HEADER, msg.Quaternion(0.1, 0.2, 0.3, 0.4), NINE, TWIST.linear, NINE[::-1], TWIST.angular, NINE)
SAMPLES = [
    ("sensor_msgs/msg/JointState", msg.JointState(HEADER, ["hip", "knee_1"], [0.1, -0.2], [1.0, 2.0], [])),
    ("sensor_msgs/msg/JointState", msg.JointState(HEADER, ["a"], [], [], [3.0])),
    ("sensor_msgs/msg/Imu", IMU),
    ("geometry_msgs/msg/Twist", TWIST),
    ("geometry_msgs/msg/TwistStamped", msg.TwistStamped(HEADER, TWIST)),
    ("std_msgs/msg/String", msg.String("stop")),
    ("std_msgs/msg/Float64MultiArray", msg.targets("Float64MultiArray", HEADER, ["a", "b"], [0.1, -0.2])),
    (
        "std_msgs/msg/Float64MultiArray",
        msg.Float64MultiArray(msg.MultiArrayLayout([msg.MultiArrayDimension("joints", 3, 4)], 5), NINE),
    ),
    ("trajectory_msgs/msg/JointTrajectory", msg.targets("JointTrajectory", HEADER, ["a", "bc"], [0.1, -0.2])),
    (
        "trajectory_msgs/msg/JointTrajectory",
        msg.JointTrajectory(
            HEADER, ["a"], [msg.JointTrajectoryPoint([1.0], [2.0], [3.0], [4.0], msg.Duration(5, 6))] * 2
        ),
    ),
    (
        "rcl_interfaces/msg/ParameterValue",
        msg.ParameterValue(9, True, -2, 0.5, "x", [7], [True], [3], [1.5], ["a"]),
    ),
]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def plain(value):
    if is_dataclass(value):
        return {x.name: plain(getattr(value, x.name)) for x in fields(value) if not x.name.startswith("_")}
    if isinstance(value, list):
        return [plain(x) for x in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("release", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
@pytest.mark.parametrize(("name", "ours"), SAMPLES)
def test_rosbags_reads_what_we_write_and_we_read_what_it_writes(release, name, ours):
    store, wire = get_typestore(release), ours.serialize()
    assert wire[:2] == b"\x00\x01"  # plain little-endian CDR, which every ROS 2 speaks
    theirs = store.deserialize_cdr(wire, name)
    assert plain(theirs) == asdict(ours)
    assert type(ours).deserialize(bytes(store.serialize_cdr(theirs, name))) == ours
    package, _, kind = name.split("/")
    assert ours.__idl_typename__ == f"{package}::msg::dds_::{kind}_"


def test_topics_get_their_dds_names():
    assert [Topics(namespace="/go2").on_dds(x) for x in ("imu", "/imu/data")] == ["rt/go2/imu", "rt/imu/data"]
    assert Topics().on_dds("cmd_vel") == "rt/cmd_vel"
    for name in ("a b", "a//b", "1a", "a/", "*"):
        with pytest.raises(ValidationError):
            Topics(imu_topic=name)


def test_joints_go_by_name_and_the_quaternion_gets_w_first():
    message = msg.JointState(HEADER, ["b", "wheel", "a"], [2.0, 9.0, 1.0], [4.0, 9.0, 3.0], [])
    state = messages.with_imu(messages.joint_state(message, ["a", "b"]), IMU)
    assert (state.joint_pos.tolist(), state.joint_vel.tolist(), state.joint_torque) == ([1, 2], [3, 4], None)
    assert (state.imu_quat.tolist(), state.imu_gyro.tolist()) == ([0.4, 0.1, 0.2, 0.3], [1, 2, 3])


def test_an_imu_without_an_orientation_is_not_used():
    raw = msg.Imu(
        HEADER, msg.Quaternion(0, 0, 0, 1), [-1.0, *NINE[1:]], TWIST.linear, NINE, TWIST.angular, NINE
    )
    with pytest.raises(messages.Unusable, match="no orientation"):
        messages.with_imu(messages.joint_state(SAMPLES[0][1], ["hip"]), raw)


@seeded
@given(st.lists(st.sampled_from("abc"), max_size=4), *[st.lists(st.floats(), max_size=4)] * 3)
def test_any_joint_state_gives_each_joint_its_own_values_or_nothing(names, position, velocity, effort):
    whole = names.count("a") == names.count("b") == 1 and len(names) == len(position) == len(velocity)
    try:
        state = messages.joint_state(msg.JointState(HEADER, names, position, velocity, effort), ["a", "b"])
    except messages.Unusable:
        assert not whole
    else:
        assert whole
        np.testing.assert_array_equal(state.joint_pos, [dict(zip(names, position))[x] for x in "ab"])
