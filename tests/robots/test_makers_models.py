"""The built-in robots against Unitree's own models."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from footwork import robots

MAKERS = Path(__file__).resolve().parents[2].parent / "shared" / "robots"
STEMS = {
    "standard": "go2/go2",
    "29dof": "g1/g1_29dof",
    "29dof_rev_1_0": "g1/g1_29dof_rev_1_0",
    "29dof_locked_waist_rev_1_0": "g1/g1_29dof_rev_1_0",
}


@pytest.fixture(scope="module", params=["go2", "g1", "g1-locked-waist", "g1-deprecated"])
def robot(request):
    return robots.load(request.param)


def makers_file(robot, suffix):
    path = MAKERS / (STEMS[robot.variant] + suffix)
    if not path.exists():
        pytest.skip(f"Unitree's {path.name} is not on this machine")
    return path


@pytest.fixture(scope="module")
def maker(robot):
    spec = mujoco.MjSpec.from_file(str(makers_file(robot, ".xml")))
    for geom in [x for x in spec.geoms if x.meshname] + list(spec.meshes):  # slow, and they weigh nothing
        spec.delete(geom)
    if "locked_waist" in robot.variant:  # Unitree's file for it differs only in these two fixed joints
        locked = ("waist_roll_joint", "waist_pitch_joint")
        for part in [
            *spec.sensors,
            *(x for x in spec.actuators if x.target in locked),
            *map(spec.joint, locked),
        ]:
            spec.delete(part)
    return spec.compile()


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
    # Unitree publishes damping and friction only with the older revision, where they are compared.
    for name in robot.joints:
        for field in ("range",) if "rev_1_0" in robot.variant else ("range", "damping", "frictionloss"):
            ours, theirs = (getattr(model.joint(name), field) for model in (robot.model, maker))
            assert_allclose(ours, theirs, atol=1e-6, err_msg=f"{field} of {name}")


def urdf_limits(path, joints, key):
    urdf = ElementTree.parse(path)
    return np.array([float(urdf.find(f"joint[@name='{name}']/limit").get(key)) for name in joints])


def test_effort_limits(robot, maker):
    if "rev_1_0" in robot.variant:  # the maker's MJCF still has the ankles' older 50 N m
        assert_allclose(robot.effort_limit, urdf_limits(makers_file(robot, ".urdf"), robot.joints, "effort"))
        return
    # The maker's actuators are plain motors, so their control range is a torque.
    torque = {maker.joint(j).name: r for j, r in zip(maker.actuator_trnid[:, 0], maker.actuator_ctrlrange)}
    assert_allclose(robot.model.actuator_forcerange[robot.actuator_ids], [torque[j] for j in robot.joints])


def test_velocity_limits(robot):
    speed, effort = (
        urdf_limits(makers_file(robot, ".urdf"), robot.joints, x) for x in ("velocity", "effort")
    )
    # The Go2's URDF gears the calf differently from its MJCF, so compare what gearing leaves unchanged.
    assert_allclose(robot.velocity_limit * robot.effort_limit, speed * effort, rtol=1e-3)


def test_the_g1s_other_gearing_is_that_of_mode_15():
    robot = robots.g1()
    path, (other,) = makers_file(robot, ".urdf").with_name("g1_29dof_mode_15.urdf"), robot.other_gearings
    legs = robot.joint_names[:15]
    for key, own, geared in (
        ("effort", robot.effort_limit, other.effort_limit),
        ("velocity", robot.velocity_limit, other.velocity_limit),
    ):
        assert_allclose(np.where(np.isin(legs, other.joints), geared, own[:15]), urdf_limits(path, legs, key))
    assert other.armature == robot.model.joint("left_knee_joint").armature  # the same motor


def test_the_23_joint_g1_has_the_published_figures():
    """They are of g1_23dof_rev_1_0.urdf, which is otherwise the 29-joint file."""
    robot, whole = robots.load("g1-23dof"), robots.g1()
    model, kept = robot.model, [whole.joint_names.index(name) for name in robot.joints]
    assert sorted(set(range(29)) - set(kept)) == [13, 14, 20, 21, 27, 28]
    assert model.body_mass.sum() == pytest.approx(32.106857)
    for field in ("effort_limit", "velocity_limit", "joint_limits"):
        assert_allclose(getattr(robot, field), getattr(whole, field)[kept])
    torso, hand = model.body("torso_link"), model.body("right_wrist_roll_rubber_hand")
    assert model.joint("waist_yaw_joint").bodyid == torso.id and torso.parentid == model.body("pelvis").id
    assert_allclose([torso.pos, hand.pos], [[-0.0039635, 0, 0.044], [0.1, -0.00188791, -0.01]])
    assert_allclose(hand.ipos, [0.1079465665, -0.00163511945, 0.00202244863], atol=1e-6)
    inertia = [[196.135, 4.198, -39.509], [4.198, 2002.804, -2.498], [-39.509, -2.498, 1941.814]]
    assert_allclose(inertia_tensor(hand) * 1e6, inertia, atol=0.01)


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
