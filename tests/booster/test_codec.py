"""Booster's messages, and what an ankle does with one that is never followed by another."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.sim2real.drivers.booster import codec
from footwork.sim2real.drivers.booster.t1 import JOINTS, T1
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.runtime.driver import MotorCommand, Signal, steering

ROBOT = robots.t1()
ANKLES = [15, 16, 21, 22]


def motors_of(packet):
    """q, dq, tau, kp and kd, read without the codec."""
    assert struct.unpack_from("<4sII", packet) == (b"\0\1\0\0", 1, 23)
    return np.array(list(struct.iter_unpack("<4x5f4x", packet[12:]))).T


def test_the_driver_and_the_model_agree_on_the_joints():
    assert list(JOINTS) == list(ROBOT.joint_names)
    assert np.allclose([T1.joint_limits[name] for name in JOINTS], ROBOT.joint_limits)
    assert np.allclose([T1.limits.joint_speed[name] for name in JOINTS], 1.2 * ROBOT.velocity_limit)


def test_an_ankle_gets_the_hosts_torque_and_a_spring_that_is_at_rest():
    pos, target = np.linspace(-0.3, 0.3, 23), np.full(23, 0.2)
    target[[21, 22]] = -0.8, -0.4
    q, dq, tau, kp, kd = motors_of(codec.encode(MotorCommand(target, ROBOT.kp, ROBOT.kd), pos))
    assert tau[ANKLES] == pytest.approx([50 * (0.2 - pos[15]), 50 * (0.2 - pos[16]), -24, -15])
    assert q[ANKLES] == pytest.approx(pos[ANKLES])
    assert np.delete(q, ANKLES) == pytest.approx(0.2) and not np.delete(tau, ANKLES).any()
    assert np.allclose([kp, kd], [ROBOT.kp, ROBOT.kd]) and not dq.any()
    assert not motors_of(codec.encode(MotorCommand(target, ROBOT.kp, ROBOT.kd, False), pos))[2:].any()


@pytest.mark.parametrize("with_spring", [True, False])
def test_the_last_message_holds_an_ankle_at_its_target_where_a_bare_torque_stalls_it(with_spring):
    plant, target = Plant(ROBOT, PlantSettings(gantry="always")), ROBOT.default_joint_pos.copy()
    target[ANKLES] += 0.2
    q, _, tau, kp, kd = motors_of(
        codec.encode(MotorCommand(target, ROBOT.kp, ROBOT.kd), plant.sense().joint_pos)
    )
    kp[ANKLES] *= with_spring
    plant.command(MotorCommand(q, kp, kd), tau)
    plant.advance(0.6)
    pos, _, torque = (x[ANKLES] for x in plant.sense()[:3])
    if with_spring:
        assert pos == pytest.approx(target[ANKLES], abs=0.01) and np.abs(torque).max() < 0.5
    else:
        assert pos == pytest.approx(ROBOT.joint_limits[ANKLES, 1], abs=0.05) and torque.min() > 9


def test_the_imus_angles_become_its_quaternion():
    for rpy in np.random.default_rng(0).uniform(-1.5, 1.5, (10, 3)):
        assert codec.quat_of(*rpy) == pytest.approx(
            Rotation.from_euler("xyz", rpy).as_quat(scalar_first=True)
        )
    assert np.isnan(codec.quat_of(0, np.inf, 0)).all()


def test_a_state_of_another_robot_is_not_read():
    packet = codec.blank(codec.STATE).tobytes()
    assert codec.decode(codec.STATE, packet) is not None
    for other in (
        packet[:-72],
        packet + bytes(432),
        b"\0\0" + packet[2:],
        packet[:872] + b"\1" + packet[873:],
    ):
        assert codec.decode(codec.STATE, other) is None


def remote(*held, event=codec.BUTTON_DOWN, **sticks):
    buttons = {name: name in held for name in codec.BUTTONS}
    return SimpleNamespace(event=event, **buttons, **{"lx": 0.0, "ly": 0.0, "rx": 0.0} | sticks)


def test_only_the_emergency_stop_counts_in_a_chord():
    follower = codec.Remote()
    assert follower.read([remote("a"), remote("a", ly=-0.5, lx=0.05, rx=1.0)]) == (Signal.RUN,)
    assert follower.sticks == steering(0.5, 0.0, -1.0)
    assert follower.read([remote("lt", "start"), remote("start"), remote("lt", "back")]) == (
        Signal.EMERGENCY,
    )
    follower.read([remote(ly=np.nan)])
    assert follower.sticks is None and not follower.removed
    follower.read([remote(ly=-1.0, event=codec.REMOVED)])
    assert follower.sticks is None and follower.removed
