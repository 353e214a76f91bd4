"""LeRobot's own SO-101 class drives the emulated servos, and agrees with our driver on what it sees."""

from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("lerobot")
pytest.importorskip("rustypot")

from lerobot.motors.motors_bus import SerialMotorsBus
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

from footwork.formats.dataset.units import from_lerobot, read_sweeps_deg, to_lerobot
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.driver import FeetechDriver, Settings
from footwork.workflows.loading import arm_of
from tests.feetech.arms import arm_emulation, playing, so101

ARM = arm_of(so101())


@pytest.fixture
def emulation(monkeypatch):
    # LeRobot gives a servo 50 ms, which a busy computer does not always give a thread.
    monkeypatch.setattr(SerialMotorsBus, "default_timeout", 20_000)
    with playing(arm_emulation()) as emulation:
        yield emulation


def follower(emulation, calibration, **options):
    port = emulation.front.deploy_flags["port"]
    config = SO101FollowerConfig(
        port=port, id=calibration.stem, calibration_dir=calibration.parent, **options
    )
    return SO101Follower(config)


def our_reading(emulation, calibration):
    driver = FeetechDriver(Settings(port=emulation.front.deploy_flags["port"], calibration=calibration))
    driver.open()
    state = driver.read(60)
    driver.close()
    return state.joint_pos


def test_lerobot_takes_our_calibration_and_moves_the_arm(emulation):
    file, pose = Path(emulation.front.deploy_flags["calibration"]), np.array([0.5, -0.3, 0.4, 1.0, -0.8, 0.9])
    arm = ARM.with_sweeps(read_sweeps_deg(file, ARM))  # its gripper opens further than the model's
    robot = follower(emulation, file, disable_torque_on_disconnect=False)
    robot.connect(calibrate=False)
    assert robot.is_calibrated
    for _ in range(100):
        robot.send_action(dict(zip(ARM.lerobot_names, to_lerobot(pose, arm).tolist())))
        seen = robot.get_observation()
    robot.disconnect()
    truth = emulation.plant.data.qpos[emulation.plant.qpos_ids]
    np.testing.assert_allclose(truth, pose, atol=0.05)  # the servos sag
    theirs = from_lerobot(np.array([seen[name] for name in ARM.lerobot_names]), arm)
    np.testing.assert_allclose(theirs, truth, atol=0.003)
    np.testing.assert_allclose(our_reading(emulation, file), theirs, atol=0.001)


def test_we_leave_the_servos_set_as_lerobot_does(emulation):
    file, servos = Path(emulation.front.deploy_flags["calibration"]), emulation.front.arm.servos
    robot = follower(emulation, file)
    robot.connect(calibrate=False)
    robot.disconnect()
    assert not any(servo[reg.TORQUE_ENABLE] for servo in servos)

    def settings():
        return [servo.table[: reg.POSITION.address] + servo.table[reg.CURRENT.end :] for servo in servos]

    theirs = settings()
    driver = FeetechDriver(Settings(port=emulation.front.deploy_flags["port"], calibration=file))
    driver.open()
    driver.take_control()
    driver.close()
    assert settings() == theirs


def test_we_read_a_calibration_that_lerobot_made(emulation, tmp_path, monkeypatch):
    plant, (low, high) = emulation.plant, so101().joint_limits.T
    robot = follower(emulation, tmp_path / "mine.json")
    robot.bus.connect()
    monkeypatch.setattr(plant, "advance", lambda seconds: None)  # a hand holds the arm
    robot.bus.write("Torque_Enable", "gripper", 0)  # after a command, the emulator waits in lock step

    def hold(pose):
        robot.bus.ping("gripper")  # so it is not in the middle of a step
        plant.data.qpos[plant.qpos_ids] = pose
        emulation.front.arm.measure()

    poses = iter([low, high, np.zeros(6)])

    def pressed_enter():
        pose = next(poses, None)
        if pose is not None:
            hold(pose)
        return pose is None

    monkeypatch.setattr("builtins.input", lambda _: hold([0.2, -0.1, 0.15, 0.1, 0.0, 0.7]))
    monkeypatch.setattr("lerobot.motors.motors_bus.enter_pressed", pressed_enter)
    robot.calibrate()
    hold(pose := [0.4, -1.0, 0.8, -0.5, 1.2, 0.3])
    robot.bus.disconnect(disable_torque=False)
    np.testing.assert_allclose(our_reading(emulation, tmp_path / "mine.json"), pose, atol=0.003)
