"""The LEAP hand against MuJoCo Playground's model of it."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from footwork import robots
from tests.robots.test_makers_models import MAKERS, inertia_tensor, links

LEAP = robots.load("leap")
PUBLISHED = MAKERS / "leap" / "leap_rh_mjx.xml"


def published():
    if not PUBLISHED.exists():
        pytest.skip(f"{PUBLISHED.name} is not on this machine")
    return mujoco.MjSpec.from_file(str(PUBLISHED))


@pytest.fixture(scope="module")
def maker():
    return published().compile()


def posed(model, angles):
    data = mujoco.MjData(model)
    data.qpos[: len(angles)] = angles
    mujoco.mj_forward(model, data)
    return data


def test_names_and_their_order(maker):
    assert links(LEAP.model) == links(maker)
    assert LEAP.joint_names == [maker.joint(i).name for i in range(maker.njnt)]
    assert LEAP.actuator_ids.tolist() == maker.actuator_trnid[:, 0].tolist()


def test_mass_centre_and_inertia_of_each_link(maker):
    for name in ["palm", *links(maker)]:
        ours, theirs = LEAP.model.body(name), maker.body(name)
        assert_allclose(ours.mass, theirs.mass, rtol=1e-6, err_msg=name)
        assert_allclose(ours.ipos, theirs.ipos, atol=1e-6, err_msg=name)
        tolerance = 1e-4 * theirs.inertia.min()
        assert_allclose(inertia_tensor(ours), inertia_tensor(theirs), 1e-5, tolerance, err_msg=name)


def test_limits_and_motors(maker):
    for field in ("jnt_range", "dof_damping", "dof_frictionloss", "dof_armature", "actuator_biasprm"):
        assert_allclose(getattr(LEAP.model, field), getattr(maker, field), atol=1e-9, err_msg=field)
    assert_allclose(LEAP.model.actuator_forcerange, maker.jnt_actfrcrange)


def test_forward_kinematics(maker):
    rng = np.random.default_rng(0)
    for _ in range(20):
        angles = rng.uniform(*LEAP.joint_limits.T)
        ours, theirs = posed(LEAP.model, angles), posed(maker, angles)
        for name in ["palm", *links(maker)]:
            assert_allclose(ours.body(name).xpos, theirs.body(name).xpos, atol=1e-5, err_msg=name)
            assert_allclose(ours.body(name).xmat, theirs.body(name).xmat, atol=5e-5, err_msg=name)


def test_a_ball_meets_the_colliders_where_it_meets_the_published_ones():
    def with_ball(spec):
        spec.worldbody.add_body(mocap=True).add_geom(name="ball", size=[0.037, 0, 0])
        return spec.compile()

    def gap_m(model, angles, place):
        data, ball = mujoco.MjData(model), model.geom("ball").id
        data.qpos, data.mocap_pos = angles, place
        mujoco.mj_kinematics(model, data)
        solid = [geom for geom in np.flatnonzero(model.geom_contype) if geom != ball]
        return min(mujoco.mj_geomDistance(model, data, ball, geom, 1.0, None) for geom in solid)

    theirs, ours, rng = with_ball(published()), with_ball(LEAP.spec()), np.random.default_rng(0)
    errors = []
    for _ in range(600):
        angles = LEAP.default_joint_pos + rng.uniform(-0.5, 0.5, 16)
        place = [0.11, 0.005, 0.03] + rng.uniform(-1, 1, 3) * [0.03, 0.04, 0.015]
        if abs(gap := gap_m(theirs, angles, place)) < 0.005:
            errors.append(abs(gap_m(ours, angles, place) - gap))
    # The largest are at the fingertips, which are round here, as on the hand, and boxes there.
    assert len(errors) > 100 and np.median(errors) < 0.001 and max(errors) < 0.008


def test_the_default_pose_is_within_limits_and_touches_nothing():
    low, high = LEAP.joint_limits.T
    assert (low < LEAP.default_joint_pos).all() and (LEAP.default_joint_pos < high).all()
    assert posed(LEAP.model, LEAP.default_joint_pos).ncon == 0


@pytest.mark.parametrize(("first", "second"), [("if", "mf"), ("mf", "rf")])
def test_neighbouring_fingers_cannot_cross(first, second):
    model = LEAP.model
    data = posed(model, LEAP.default_joint_pos)
    data.ctrl = LEAP.default_joint_pos
    data.actuator(f"{first}_rot").ctrl, data.actuator(f"{second}_rot").ctrl = 0.9, -0.9
    mujoco.mj_step(model, data, nstep=150)
    assert data.ncon and data.contact.dist.min() > -0.001
    assert data.joint(f"{first}_rot").qpos - data.joint(f"{second}_rot").qpos < 0.6
