"""What tasks and the lane engine rely on in the built-in robots."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from footwork import robots
from footwork.errors import UserError

SPHERE, CAPSULE = int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_CAPSULE)


@pytest.fixture(scope="module", params=["go2", "g1", "g1-23dof", "g1-locked-waist", "g1-deprecated"])
def robot(request):
    return robots.load(request.param)


def on_a_plane(robot):
    spec = robot.spec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=0, conaffinity=1)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = robot.default_qpos
    data.ctrl[robot.actuator_ids] = robot.default_joint_pos
    mujoco.mj_forward(model, data)
    return model, data


def posed(robot, angles):
    """The robot in the air, in its default pose but for `angles`."""
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    mujoco.mj_forward(robot.model, data)
    return data


def sole_geoms(robot):
    feet = [robot.model.body(foot).id for foot in robot.feet]
    return np.isin(robot.model.geom_bodyid, feet) & (robot.model.geom_group == 3)


def test_load_suggests_a_name():
    with pytest.raises(UserError, match="unknown robot 'go3'; did you mean 'go2'"):
        robots.load("go3")


def test_each_robot_is_found_by_its_name_and_variant():
    assert [robots.find(x.name, x.variant) for x in map(robots.load, robots.ROBOTS)] == list(robots.ROBOTS)
    assert robots.find("g1", "edited") == "g1" and robots.find("h1", "29dof") is None


def test_a_variants_cached_model_is_written_again_when_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FOOTWORK_CACHE", str(tmp_path))
    robots.load("g1-23dof").mjcf.write_text("<mujoco/>")
    assert mujoco.MjModel.from_xml_path(str(robots.load("g1-23dof").mjcf)).nu == 23


def test_model_keeps_to_simple_features(robot):
    model = robot.model
    assert model.nmesh == model.nmat == model.nsensor == model.ntendon == model.neq == 0
    assert not model.geom_margin.any() and not model.geom_gap.any() and not model.geom_conaffinity.any()
    assert model.jnt_limited[1:].all() and model.dof_armature[6:].all()
    assert model.actuator_forcelimited.all() and not model.actuator_ctrllimited.any()
    assert robot.actuator_ids.tolist() == list(range(model.nu))
    for geom in map(model.geom, range(model.ngeom)):
        if geom.group == 3:
            assert geom.name and geom.type[0] in (SPHERE, CAPSULE)
        else:
            assert geom.group == 2 and geom.contype == 0


def test_feet_are_massless_and_centred_on_their_soles(robot):
    model, soles = robot.model, sole_geoms(robot)
    assert (model.geom_type[soles] == SPHERE).all()
    assert_allclose(model.geom_size[soles, 0], robot.foot_height_m)
    for foot in map(model.body, robot.feet):
        assert foot.mass == 0 and foot.jntnum == 0
        assert_allclose(model.geom_pos[soles & (model.geom_bodyid == foot.id)].mean(axis=0), 0, atol=1e-9)


def test_default_pose_is_the_keyframe_and_within_limits(robot):
    assert_allclose(robot.model.key("home").qpos, robot.default_qpos, atol=1e-6)
    assert_allclose(robot.model.key("home").ctrl, robot.default_joint_pos)
    low, high = robot.joint_limits.T
    assert (low < robot.default_joint_pos).all() and (robot.default_joint_pos < high).all()


def test_only_the_soles_are_near_anything_in_the_default_pose(robot):
    model, data = robot.model, posed(robot, {})
    for first, second in zip(model.pair_geom1, model.pair_geom2):
        assert mujoco.mj_geomDistance(model, data, first, second, 1.0, None) > 0.05
    clearance, soles = data.geom_xpos[:, 2] - model.geom_rbound, sole_geoms(robot)
    assert clearance[soles].min() == pytest.approx(0, abs=1e-9)
    assert clearance[(model.geom_contype > 0) & ~soles].min() > 0.03


def test_go2_stands_under_its_pd_control():
    robot = robots.load("go2")
    model, data = on_a_plane(robot)
    mujoco.mj_step(model, data, nstep=800)
    assert 0.24 < data.qpos[2] < robot.default_qpos[2]
    assert data.body(robot.base).xmat[8] > 0.99
    assert np.abs(data.qvel).max() < 0.05
    assert {model.body(model.geom_bodyid[geom]).name for geom in data.contact.geom2} == set(robot.feet)


def test_g1_has_flat_soles_under_its_centre_of_mass():
    robot = robots.load("g1")
    data = posed(robot, {})
    soles = data.geom_xpos[sole_geoms(robot)]
    assert_allclose(soles[:, 2], robot.foot_height_m, atol=1e-6)
    centre = data.body(robot.base).subtree_com
    assert (soles.min(axis=0) + 0.05 < centre)[:2].all() and (centre < soles.max(axis=0) - 0.05)[:2].all()


@pytest.mark.parametrize(
    ("angles", "pair"),
    [
        ({"left_hip_roll_joint": -0.15, "right_hip_roll_joint": 0.15}, {"left_shoe", "right_shoe"}),
        ({"left_hip_roll_joint": -0.3, "right_hip_roll_joint": 0.3}, {"left_thigh", "right_thigh"}),
        ({"left_shoulder_roll_joint": -0.05, "left_elbow_joint": 1.1}, {"left_hand", "left_thigh"}),
    ],
)
def test_g1_limbs_meet(angles, pair):
    robot = robots.load("g1")
    contacts = posed(robot, angles).contact
    assert pair in [{robot.model.geom(geom).name for geom in geoms} for geoms in contacts.geom]


def test_a_limp_robot_comes_to_lie_on_the_plane(robot):
    model, data = on_a_plane(robot)
    model.actuator_gainprm[:, 0] = model.actuator_biasprm[:, 1] = 0
    mujoco.mj_step(model, data, nstep=600)
    assert not data.warning.number.any()
    assert 0 < data.body(robot.base).subtree_com[2] < 0.3


def test_joint_mirror_mirrors_the_body(robot):
    rng = np.random.default_rng(0)
    reflect = np.diag([1, -1, 1])
    bodies = [robot.model.body(i).name for i in range(1, robot.model.nbody)]
    for _ in range(10):
        angles = dict(zip(robot.joints, rng.uniform(*robot.joint_limits.T)))
        mirrored = {other: sign * angles[name] for name, (other, sign) in robot.joint_mirror.items()}
        data, image = posed(robot, angles), posed(robot, mirrored)
        for name in bodies:
            this, other = data.body(name), image.body(robot.opposite(name))
            assert_allclose(reflect @ this.xpos, other.xpos, atol=1e-4, err_msg=name)
            axes = reflect @ this.xmat.reshape(3, 3) @ reflect
            assert_allclose(axes.ravel(), other.xmat, atol=1e-4, err_msg=name)


def test_joint_figures_are_symmetric(robot):
    others = [robot.joint_names.index(other) for other, _ in robot.joint_mirror.values()]
    signs = np.array([sign for _, sign in robot.joint_mirror.values()])
    assert_allclose(signs * robot.default_joint_pos[others], robot.default_joint_pos)
    assert_allclose(np.sort(signs[:, None] * robot.joint_limits[others]), robot.joint_limits)
    for values in (robot.kp, robot.kd, robot.effort_limit, robot.velocity_limit, robot.action_scale):
        assert_allclose(values[others], values)


def test_the_go2_lies_within_its_limits_and_just_above_the_floor():
    robot = robots.go2()
    low, high = robot.joint_limits.T
    assert ((low <= robot.lying_joint_pos) & (robot.lying_joint_pos <= high)).all()
    data = mujoco.MjData(robot.model)
    data.qpos[2] = robot.lying_height_m
    data.qpos[robot.model.jnt_qposadr[robot.joint_ids]] = robot.lying_joint_pos
    mujoco.mj_kinematics(robot.model, data)
    assert all(0 < data.body(foot).xpos[2] - robot.foot_height_m < 0.03 for foot in robot.feet)


def test_the_arms_end_effector_is_a_site_beyond_its_wrist():
    robot = robots.so101()
    body = robot.model.site(robot.end_effector).bodyid[0]
    assert robot.model.body_weldid[body] == robot.model.joint("wrist_roll").bodyid[0]
