"""The shipped policy, on episodes and models that no training used."""

import mujoco
import pytest

import footwork
from footwork.errors import UserError
from footwork.workflows import replaying
from footwork.workflows.checking import check
from footwork.workflows.loading import open_policy
from tests.robots.test_leap import LEAP, PUBLISHED, published


def test_it_turns_the_ball_by_joint_angles_alone():
    assert (
        footwork.evaluate("leap-spin", episodes=10, seed=987, backend="mujoco").figures["success_rate"].mean
        >= 0.9
    )
    assert set(open_policy("leap-spin").inputs) <= {"joint_pos", "state"}


def test_it_passes_on_the_published_model_however_that_is_mounted(tmp_path):
    spec = published()
    mount = spec.body("leap_mount")
    mount.pos, mount.quat = [0.3, -0.2, 0.5], [0.5, 0.1, -0.7, 0.2]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.worldbody.add_body(pos=[0.11, 0, 0.03]).add_geom(size=[0.04, 0, 0])
    (path := tmp_path / PUBLISHED.name).write_text(spec.to_xml())
    assert check("leap-spin", model=path, trials=1, levels=0).passed


def test_it_fails_on_a_hand_whose_joints_are_stuck(tmp_path):
    (path := tmp_path / "stuck.xml").write_text(
        LEAP.mjcf.read_text().replace('frictionloss="0.02"', 'frictionloss="1"')
    )
    assert check("leap-spin", model=path, trials=1, levels=0).nominal.failure == "failed 5 of 5 episodes"


def test_a_model_without_a_finger_joint_is_refused(tmp_path):
    (path := tmp_path / "hand.xml").write_text(LEAP.mjcf.read_text().replace('"if_dip"', '"other"'))
    with pytest.raises(UserError, match="has no joint if_dip"):
        check("leap-spin", model=path, levels=0)


def test_a_replay_draws_the_ball_at_its_episodes_size():
    env = {"randomization.object_size": (1.1, 1.1)}
    shapes = replaying.record("leap-spin", seconds=0.2, env=env).scene.shapes
    assert [shape.size[0] for shape in shapes if shape.kind == "sphere"] == [pytest.approx(1.1 * 0.037)]
