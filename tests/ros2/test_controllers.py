"""ros2_control's controllers as targets, as the emulator plays them."""

import time

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.drivers.ros2 import driver
from footwork.sim2real.runtime.driver import Fault, MotorCommand
from tests.ros2.peers import WAIT_S, eventually, go2_info, load, make, playing

ARRAY, TRAJECTORY = "Float64MultiArray", "JointTrajectory"
JOINTS = tuple(np.random.default_rng(0).permutation(go2_info().joint_names).tolist())
DAMPING = MotorCommand(np.full(12, 9.0), np.zeros(12), np.full(12, 3.0))


@pytest.mark.parametrize("kind", [ARRAY, TRAJECTORY])
def test_a_controller_is_left_alone_until_the_ramp_and_then_each_joint_gets_its_target(kind):
    with playing(target_type=kind, joint_order=JOINTS) as emulation, make(emulation) as robot:
        robot.open()
        assert "takes no gains" in robot.check_policy(go2_info())[-1]
        robot.take_control()
        plant, names = emulation.plant, robot.description.joint_names
        for _ in range(10):
            robot.read(WAIT_S)
            robot.write(DAMPING)
        assert plant.powered_s is None
        target = robot.read(WAIT_S).joint_pos + np.linspace(0.1, 0.3, 12)
        eventually(
            lambda: robot.write(MotorCommand(target, np.full(12, 60.0), np.ones(12))) or plant.powered_s
        )
        assert dict(zip(plant.robot.joint_names, plant.applied.target)) == dict(zip(names, target))
        np.testing.assert_array_equal(plant.applied.kp, load("go2").kp)

        def follows():  # with no read, as when the policy's process steps in
            robot.write(DAMPING)
            return np.abs(plant.applied.target - plant.data.qpos[plant.qpos_ids]).max() < 0.01

        began_s = plant.time_s
        eventually(lambda: plant.time_s > began_s + 0.5)
        eventually(follows)
        assert not robot.faults()
        emulation.tell("rival_sender")
        assert Fault.RIVAL_SENDER in eventually(robot.faults)


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ((), "give --joint-order, as `ros2 param get /forward_position_controller joints`"),
        (JOINTS[1:], f"{JOINTS[0]!r} 0 times"),
        ((*JOINTS, JOINTS[3]), f"{JOINTS[3]!r} 2 times"),
        ((*JOINTS, "wheel"), "'wheel' 1 times"),
    ],
)
def test_an_array_needs_an_order_with_each_joint_once(order, words):
    settings = driver.Settings(interface="lo", domain=42, robot="go2", target_type=ARRAY, joint_order=order)
    with pytest.raises(UserError, match=words):
        driver.create(settings, go2_info())


def test_a_wrong_order_is_refused_and_errors_name_the_flags_that_would_work():
    swapped = (JOINTS[1], JOINTS[0], *JOINTS[2:])
    with playing(target_type=ARRAY, joint_order=JOINTS, namespace="dog") as emulation:
        with make(emulation, joint_order=swapped) as robot:
            robot.open()
            with pytest.raises(UserError, match=f"which is {','.join(JOINTS)}; give that as --joint-order"):
                robot.take_control()
        with make(emulation, joint_order=swapped, skip_controller_check=True) as robot:
            robot.open()
            assert "--joint-order is not checked" in robot.check_policy(go2_info())[-1]
        for wrong, remedy in [
            ({"imu_topic": "imu"}, "--imu-topic /dog/imu_sensor_broadcaster/imu"),
            ({"namespace": None}, "--state-topic /dog/joint_states"),
            ({"domain": 49}, "no node publishes anything there"),
        ]:
            with make(emulation, timeout=0.3, **wrong) as robot, pytest.raises(UserError, match=remedy):
                robot.open()
        with make(emulation, target_type="JointState", target_topic="joint_commands") as robot:
            robot.open()
            robot._settings = robot._settings.model_copy(update={"timeout": 0.1})
            remedy = f"--target-topic /dog/forward_position_controller/commands --target-type {ARRAY}"
            with pytest.raises(UserError, match=remedy):
                robot.take_control()
        assert emulation.plant.powered_s is None


def test_a_trajectory_controller_with_other_joints_is_refused():
    info = go2_info()
    fewer = info.model_copy(update={"robot": "dog", "joint_names": info.joint_names[1:]})
    with playing(target_type=TRAJECTORY) as emulation, make(emulation, fewer, robot="dog") as robot:
        robot.open()
        with pytest.raises(UserError, match=f"would reject every target.*{info.joint_names[0]}"):
            robot.take_control()


def test_a_controller_that_goes_away_is_a_fault():
    with playing(target_type=ARRAY) as emulation, make(emulation) as robot:
        robot.open()
        robot.take_control()
        server = emulation.server
        gone, server._targets = server._targets, server._requests
        time.sleep(0.05)  # until the emulator's thread is done with it
        gone.__del__()
        assert "any more" in eventually(lambda: robot.read(1.0) and robot.faults())[Fault.MOTOR_FAULT]
