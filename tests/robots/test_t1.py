"""The built-in T1 against Booster's own URDF."""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from footwork import robots
from tests.robots.test_makers_models import MAKERS

URDF, T1 = MAKERS / "t1/T1_serial.urdf", robots.t1()
pytestmark = pytest.mark.skipif(not URDF.exists(), reason="Booster's URDF is not on this machine")


@pytest.fixture(scope="module")
def maker():
    spec = mujoco.MjSpec.from_file(str(URDF))
    spec.compiler.fusestatic = False
    spec.body("Trunk").add_freejoint()
    return spec.compile()


def test_its_links_and_inertias_are_boosters_in_random_poses(maker):
    rng, ours, theirs = np.random.default_rng(0), mujoco.MjData(T1.model), mujoco.MjData(maker)
    assert T1.joint_names == [maker.joint(i).name for i in range(1, maker.njnt)]
    for _ in range(10):
        ours.qpos = theirs.qpos = [*rng.normal(size=7), *rng.uniform(*T1.joint_limits.T)]
        ours.qvel = theirs.qvel = rng.normal(size=maker.nv)
        mujoco.mj_forward(T1.model, ours)
        mujoco.mj_forward(maker, theirs)
        assert_allclose(ours.xanchor, theirs.xanchor, atol=1e-5)
        assert_allclose(ours.qfrc_bias, theirs.qfrc_bias, atol=2e-3)


def test_its_limits_are_never_above_boosters(maker):
    stated = {x.get("name"): x.find("limit") for x in ElementTree.parse(URDF).findall("joint")}
    assert_allclose(T1.joint_limits, maker.jnt_range[1:])
    assert_allclose(T1.velocity_limit, [float(stated[name].get("velocity")) for name in T1.joints])
    assert (T1.effort_limit <= [float(stated[name].get("effort")) for name in T1.joints]).all()


def test_its_soles_lie_flat_on_the_underside_of_boosters_feet(maker):
    ours, theirs = mujoco.MjData(T1.model), mujoco.MjData(maker)
    ours.qpos = theirs.qpos = T1.default_qpos
    mujoco.mj_kinematics(T1.model, ours)
    mujoco.mj_kinematics(maker, theirs)
    for side in ("left", "right"):
        box = maker.body(f"{side}_foot_link").geomadr[0]
        assert theirs.geom_xpos[box, 2] == pytest.approx(maker.geom_size[box, 2], abs=1e-6)
        corners = ours.geom_xpos[T1.model.geom_bodyid == T1.model.body(f"{side.title()}_foot").id]
        assert_allclose(corners[:, 2], T1.foot_height_m, atol=1e-6)
        assert (np.abs(corners - theirs.geom_xpos[box])[:, :2] < maker.geom_size[box, :2]).all()
