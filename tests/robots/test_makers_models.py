"""The built-in robots against Unitree's own models."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from footwork import robots

MAKERS = Path(__file__).resolve().parents[2].parent / "shared" / "robots"
STEMS = {"go2": "go2/go2", "g1": "g1/g1_29dof"}


@pytest.fixture(scope="module", params=STEMS)
def robot(request):
    return robots.load(request.param)


def makers_file(robot, suffix):
    path = MAKERS / (STEMS[robot.name] + suffix)
    if not path.exists():
        pytest.skip(f"Unitree's {path.name} is not on this machine")
    return path


@pytest.fixture(scope="module")
def maker(robot):
    return mujoco.MjModel.from_xml_path(str(makers_file(robot, ".xml")))


def links(model):
    return [model.body(i).name for i in range(model.nbody) if model.body_jntnum[i]]


def inertia_tensor(body):
    axes = np.empty(9)
    mujoco.mju_quat2Mat(axes, body.iquat)
    axes = axes.reshape(3, 3)
    return axes @ np.diag(body.inertia) @ axes.T


def same_random_poses(robot, maker):
    rng = np.random.default_rng(0)
    ours, theirs = mujoco.MjData(robot.model), mujoco.MjData(maker)
    for _ in range(20):
        ours.qpos[:7] = theirs.qpos[:7] = rng.normal(size=7)
        for name, angle in zip(robot.joints, rng.uniform(*robot.joint_limits.T)):
            ours.joint(name).qpos = theirs.joint(name).qpos = angle
        for model, data in ((robot.model, ours), (maker, theirs)):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
        yield ours, theirs


def spheres(model, data, body):
    """Centre and radius of each of a body's colliding spheres."""
    chosen = (model.geom_bodyid == body) & (model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE)
    chosen &= model.geom_contype > 0
    rows = np.c_[data.geom_xpos[chosen], model.geom_size[chosen, 0]]
    return rows[rows[:, 0].argsort()]


def test_names_and_their_order(robot, maker):
    assert links(robot.model) == links(maker)
    assert robot.joint_names == [maker.joint(i).name for i in range(1, maker.njnt)]


def test_total_mass(robot, maker):
    assert robot.model.body_mass.sum() == pytest.approx(maker.body_mass.sum())


def test_mass_centre_and_inertia_of_each_link(robot, maker):
    for name in links(maker):
        ours, theirs = robot.model.body(name), maker.body(name)
        assert_allclose(ours.mass, theirs.mass, rtol=1e-6, err_msg=name)
        assert_allclose(ours.ipos, theirs.ipos, atol=1e-6, err_msg=name)
        tolerance = 1e-4 * theirs.inertia.min()
        assert_allclose(inertia_tensor(ours), inertia_tensor(theirs), 1e-5, tolerance, err_msg=name)


def test_ranges_damping_and_friction(robot, maker):
    for name in robot.joints:
        for field in ("range", "damping", "frictionloss"):
            ours, theirs = (getattr(model.joint(name), field) for model in (robot.model, maker))
            assert_allclose(ours, theirs, atol=1e-6, err_msg=f"{field} of {name}")


def test_effort_limits(robot, maker):
    # The maker's actuators are plain motors, so their control range is a torque.
    torque = {maker.joint(j).name: r for j, r in zip(maker.actuator_trnid[:, 0], maker.actuator_ctrlrange)}
    assert_allclose(robot.model.actuator_forcerange[robot.actuator_ids], [torque[j] for j in robot.joints])


def test_velocity_limits(robot):
    urdf = ElementTree.parse(makers_file(robot, ".urdf"))
    limits = [urdf.find(f"joint[@name='{name}']/limit") for name in robot.joints]
    # The Go2's URDF gears the calf differently from its MJCF, so compare what gearing leaves unchanged.
    power = [float(limit.get("velocity")) * float(limit.get("effort")) for limit in limits]
    assert_allclose(robot.velocity_limit * robot.effort_limit, power, rtol=1e-3)


def test_forward_kinematics(robot, maker):
    for ours, theirs in same_random_poses(robot, maker):
        assert_allclose(ours.body(robot.base).subtree_com, theirs.body(robot.base).subtree_com, atol=1e-5)
        for name in links(maker):
            assert_allclose(ours.body(name).xpos, theirs.body(name).xpos, atol=1e-5, err_msg=name)
            assert_allclose(ours.body(name).xmat, theirs.body(name).xmat, atol=1e-5, err_msg=name)


def test_soles(robot, maker):
    for ours, theirs in same_random_poses(robot, maker):
        for name in robot.feet:
            foot = robot.model.body(name)
            link = maker.body(robot.model.body(foot.parentid[0]).name)
            assert_allclose(spheres(robot.model, ours, foot.id), spheres(maker, theirs, link.id), atol=1e-5)
