"""The SO-101 against its maker's model."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from footwork import UserError, robots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import ResidualSettings, with_base
from tests.manipulation.test_residual import Ramp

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


def test_a_robot_without_fingers_is_refused():
    with pytest.raises(UserError, match="go2 is not an arm"):
        registry.make("so101-reach", robot="go2")


def test_readings_are_whole_ticks():
    env = Env(registry.make("so101-reach"), 4, backend="mujoco", threads=1)
    ticks = env.sensors.joint_pos / ROBOT.servo.tick_rad
    assert_allclose(ticks, ticks.round(), atol=1e-3)
    assert ticks.abs().max() > 100


def test_a_task_with_only_the_released_tracker_gets_the_same_residual():
    cubes, objects, table = (
        import_module(f"footwork.tasks.manipulation.{x}") for x in ("cubes", "objects", "table")
    )
    task = registry.make("so101-pick")
    scene, actor = cubes.scene(ROBOT), {"objects": objects.object_terms(table.Arm(ROBOT), marked=True)}
    old = replace(task, scene=scene, actor=actor, sensors=objects.TRACKER, objects=None, end_effector=None)
    envs = [Env(with_base(x, Ramp(), ResidualSettings()), 2, threads=1) for x in (task, old)]
    assert torch.equal(*(env.observations.actor for env in envs))
