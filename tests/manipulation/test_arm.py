"""The SO-101 against its maker's model, and its kinematics in torch against MuJoCo's."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from footwork import UserError, robots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.manipulation.table import Arm

MAKER = Path(__file__).resolve().parents[2].parent / "shared/robots/so101/so101_new_calib.xml"
ROBOT = robots.so101()
POSES = np.random.default_rng(0).uniform(*ROBOT.joint_limits.T, (20, 6))


def posed(model, pose):
    data = mujoco.MjData(model)
    data.qpos = pose
    mujoco.mj_forward(model, data)
    return data


@pytest.mark.skipif(not MAKER.exists(), reason="the maker's model is not on this machine")
def test_links_limits_and_inertia_are_the_makers():
    maker = mujoco.MjModel.from_xml_path(str(MAKER))
    assert ROBOT.joint_names == [maker.joint(i).name for i in range(maker.njnt)]
    assert_allclose(ROBOT.joint_limits, maker.jnt_range, atol=1e-5)
    assert_allclose(ROBOT.model.body_mass, maker.body_mass)
    for pose in POSES:
        ours, theirs = posed(ROBOT.model, pose), posed(maker, pose)
        for field in ("xpos", "xmat", "xipos", "qfrc_bias", "crb"):
            assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-5, err_msg=field)
        hand = ours.body("gripper").xmat.reshape(3, 3)
        # The maker's frame is on the fixed finger's face, half a cube from ours.
        gap = (ours.site("grasp").xpos - theirs.site("gripperframe").xpos) @ hand
        assert_allclose(gap, [0.0125, 0, 0.003], atol=3e-4)


def test_the_hand_and_its_jacobian_are_mujocos():
    arm, poses = Arm(ROBOT), torch.tensor(POSES, dtype=torch.float32)
    hand, jacobian = arm.end_effector(poses), arm.jacobian(poses)
    for i, pose in enumerate(POSES):
        data, expected = posed(ROBOT.model, pose), np.zeros((6, 6))
        mujoco.mj_jacSite(ROBOT.model, data, expected[:3], expected[3:], data.site("grasp").id)
        assert_allclose(hand.pos[i], data.site("grasp").xpos, atol=1e-6)
        assert_allclose(hand.axes[i].ravel(), data.site("grasp").xmat, atol=1e-5)
        assert_allclose(jacobian[i], expected[:, :5], atol=1e-5)


def test_a_robot_without_fingers_is_refused():
    with pytest.raises(UserError, match="go2 is not an arm"):
        registry.make("so101-reach", robot="go2")


def test_readings_are_whole_ticks():
    env = Env(registry.make("so101-reach"), 4, backend="mujoco", threads=1)
    ticks = env.sensors.joint_pos / ROBOT.servo.tick_rad
    assert_allclose(ticks, ticks.round(), atol=1e-3)
    assert ticks.abs().max() > 100
