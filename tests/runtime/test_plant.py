"""The emulator's plant, against closed forms."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.identification.replay import carrier
from footwork.sim2real.runtime.driver import MotorCommand
from tests.importing.files import imported, inertial, joint, link, urdf

GO2, G1 = robots.load("go2"), robots.load("g1")


def holding(robot, offset=0.0):
    return MotorCommand(robot.default_joint_pos + offset, robot.kp, robot.kd)


def test_the_torque_follows_the_commanded_law_after_the_delay():
    plant = Plant(GO2, PlantSettings(delay_ms=7, gantry="always"))
    command = MotorCommand(plant.sense().joint_pos + 0.2, np.full(12, 11.0), np.full(12, 0.3))
    plant.command(command, feedforward=0.5)
    plant.advance(0.007)
    assert not plant.sense().joint_torque.any()
    for _ in range(20):
        before = plant.sense()
        plant.advance(0.001)
        expected = 0.5 + 11 * (command.target - before.joint_pos) - 0.3 * before.joint_vel
        assert plant.sense().joint_torque == pytest.approx(expected)


def test_the_floor_carries_the_payload_and_the_imu_feels_gravity():
    plant = Plant(GO2, PlantSettings(payload_kg=3))
    plant.advance(1.5)
    assert plant.data.qfrc_constraint[2] == pytest.approx(9.81 * (GO2.model.body_mass.sum() + 3), rel=0.01)
    assert np.linalg.norm(plant.sense().imu_accel) == pytest.approx(9.81, rel=0.01)


@pytest.mark.parametrize("change", ["none", "no site", "other order", "other names"])
def test_an_arm_with_no_gripper_bears_the_payload_on_its_last_link(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    links = [link(f"link{i}", inertial()) for i in range(5)]
    text = urdf(*links, *(joint(f"j{i}", f"link{i}", f"link{i + 1}") for i in range(4)))
    robot, model = imported(text)[1], None
    if change == "no site":
        robot = replace(robot, end_effector=None)
    elif change == "other order":
        robot = replace(robot, joints=dict(reversed(robot.joints.items())))
    elif change == "other names":
        (model := tmp_path / "makers.urdf").write_text(text.replace('"link', '"part'))
    loaded = Plant(robot, PlantSettings(payload_kg=3, model=model)).model
    assert loaded.body_mass[loaded.joint("j3").bodyid[0]] == pytest.approx(4)
    assert robot.model.body(carrier(robot)).name == "link4"


@pytest.mark.parametrize("site", ["grasp", None])
def test_a_grippers_payload_is_not_on_its_jaw(site):
    robot = replace(robots.so101(), end_effector=site)
    loaded = Plant(robot, PlantSettings(payload_kg=3)).model
    assert loaded.body("gripper").mass > 3 and robot.model.body(carrier(robot)).name == "gripper"


def test_the_gyro_is_in_the_bodys_axes():
    plant = Plant(GO2, PlantSettings(gantry="never"))
    plant.inject("tilt")
    plant.data.qvel[3:6] = 0.1, 0.2, 0.3
    plant.advance(0.001)
    assert plant.sense().imu_gyro == pytest.approx(plant.data.qvel[3:6])


def test_noise_and_loss_have_their_stated_sizes():
    plant = Plant(GO2, PlantSettings(noise=2, loss=0.3))
    assert np.std([plant.sense().joint_pos for _ in range(300)], axis=0).mean() == pytest.approx(0.002, 0.1)
    assert np.mean([plant.lost() for _ in range(2000)]) == pytest.approx(0.3, abs=0.04)


def test_the_gantry_lets_go_when_still_targets_move_and_catches_a_damped_robot():
    plant = Plant(G1)
    held = []
    for command, seconds in [
        *((holding(G1, offset), 0.01) for offset in (0.02, 0.01)),
        (holding(G1), 0.4),
        (holding(G1, 0.01), 0.01),
        (holding(G1)._replace(kp=0 * G1.kp), 0.5),
    ]:
        plant.command(command)
        plant.advance(seconds)
        held.append(plant.gantry.holding)
    assert held == [True, True, True, False, True] and plant.data.qpos[2] > 0.75


def test_a_wrong_model_is_refused(tmp_path):
    (tmp_path / "text.xml").write_text("<mujoco><oops/>")
    for file, words in ((G1.mjcf, "no joint"), (tmp_path / "text.xml", "cannot load"), (tmp_path, "no file")):
        with pytest.raises(UserError, match=words):
            Plant(GO2, PlantSettings(model=file))


def test_a_fixed_base_is_set_free(tmp_path):
    spec = GO2.spec()
    for element in (*spec.keys, spec.body(GO2.base).joints[0]):
        spec.delete(element)
    (tmp_path / "fixed.xml").write_text(spec.to_xml())
    plant = Plant(GO2, PlantSettings(model=tmp_path / "fixed.xml"))
    plant.advance(1.5)
    assert plant.data.qfrc_constraint[2] == pytest.approx(9.81 * GO2.model.body_mass.sum(), rel=0.01)


def test_a_push_gives_the_robot_its_momentum_and_then_ends():
    plant = Plant(GO2, PlantSettings(push=2.0))
    plant.data.qpos[2:7] = 5.0, 0.5**0.5, 0, 0, 0.5**0.5  # in the air, and facing along y
    plant.advance(0.001)
    plant.push()
    plant.advance(0.3)
    mujoco.mj_subtreeVel(plant.model, plant.data)
    assert plant.data.subtree_linvel[plant.base, :2] == pytest.approx([-2, 0], abs=0.02)
    with pytest.raises(UserError, match="at most 20"):
        plant.push(np.nan)


@pytest.mark.parametrize(("robot", "up_b"), [(GO2, [0, 0, -1]), (G1, [1, 0, 0])], ids=["go2", "g1"])
def test_a_robot_that_starts_fallen_lies_still_on_its_back(robot, up_b):
    plant = Plant(robot, PlantSettings(fallen=True))
    plant.advance(0.2)
    assert plant.data.xmat[plant.base, 6:] @ up_b > 0.95 and np.abs(plant.data.qvel[:6]).max() < 0.05
    assert 0.04 < plant.data.xpos[plant.base, 2] < 0.2


def test_a_model_that_is_paired_with_a_ground_that_it_lacks_gets_one(tmp_path):
    robot = robots.go2()
    spec = robot.spec()
    spec.body(robot.base).add_geom(name="belly", size=[0.2, 0, 0], mass=0, contype=0, conaffinity=0)
    text = spec.to_xml().replace(
        "</mujoco>", '<contact><pair geom1="belly" geom2="ground"/></contact></mujoco>'
    )
    (tmp_path / "robot.xml").write_text(text)
    plant = Plant(robot, PlantSettings(model=tmp_path / "robot.xml"))
    plant.advance(1.0)
    assert plant.data.xpos[plant.base, 2] == pytest.approx(0.2, abs=0.01)
