"""Closed loops and mocap bodies, over many steps."""

import mujoco
import numpy as np
import pytest

from footwork import physics
from footwork.errors import UserError
from tests.physics.models import States, hopper, run, stepped, worst

LINKAGE = """
<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <default><geom type="capsule" size="0.008" conaffinity="0"/><joint axis="0 1 0" damping="0.002"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1"/>
    <body pos="30 0 0.22">
      <freejoint/><geom type="box" size="0.1 0.05 0.02"/>
      <body>
        <joint name="crank" armature="0.005"/><geom fromto="0 0 0 0 0 -0.1"/>
        <body name="shin" pos="0 0 -0.1"><joint/><geom fromto="0.05 0 0 -0.1 0 -0.11"/></body>
      </body>
      <body name="rod" pos="0.05 0 0"><joint type="ball"/><geom fromto="0 0 0 0 0 -0.1" size="0.004"/></body>
    </body>
  </worldbody>
  <equality><connect body1="rod" body2="shin" anchor="0 0 -0.1" solref="0.005 1"/></equality>
  <actuator><position joint="crank" kp="20" kv="0.5"/></actuator>
</mujoco>
"""
CARRIED = """
<mujoco>
  <worldbody>
    <body name="hand" mocap="true" pos="0 0 1"/>
    <body name="tray" mocap="true" pos="1 0 0">
      <body pos="0 0 0.1"><geom type="box" size=".5 .5 .1"/></body>
    </body>
    <body name="held" pos="0 0 1"><freejoint/><geom size="0.1"/></body>
    <body pos="1 0 0.3"><freejoint/><geom size="0.1"/></body>
  </worldbody>
  <equality><weld body1="hand" body2="held"/></equality>
</mujoco>
"""


def test_a_four_bar_leg_with_a_rod_on_a_ball_joint_lands_as_in_mujoco():
    model, rng = mujoco.MjModel.from_xml_string(LINKAGE), np.random.default_rng(0)
    states = States.of([model.qpos0] * 16, np.zeros((16, model.nv)), rng.uniform(-0.4, 0.4, (16, 1)))
    sim, (qpos, qvel) = run(physics.create("lanes", model, 16, 1), states, 100), stepped(model, states, 100)
    assert np.median(worst(sim.qpos, qpos)) < 1e-4 and np.median(worst(sim.qvel, qvel)) < 1e-3
    model.eq_active0[:] = 0
    assert np.median(worst(sim.qpos, stepped(model, states, 100)[0])) > 0.1


def test_each_environment_has_its_own_mocap_poses(create):
    model = mujoco.MjModel.from_xml_string(CARRIED)
    pos_w, quat_w = [[0.05, 0, 1.1], [1, 0.1, -0.02]], [[2, 0.2, 0, 0.4], [1, 0.03, 0, 0]]
    sim = create(model, 2, 1)
    sim.set_mocap(pos_w, quat_w, [1])
    sim.reset()
    snapshot, sim = sim.snapshot(), create(model, 2, 1)
    sim.restore(snapshot)
    sim.step([], 100)
    for env in range(2):
        data = mujoco.MjData(model)
        if env:
            data.mocap_pos, data.mocap_quat = pos_w, quat_w
        mujoco.mj_step(model, data, 100)
        mujoco.mj_kinematics(model, data)
        np.testing.assert_allclose(sim.body_pos_w[env], data.xpos, atol=1e-5)
        np.testing.assert_allclose(sim.body_quat_w[env], data.xquat, atol=1e-4)
    with pytest.raises(UserError, match="no mocap bodies"):
        create(hopper(), 1, 1).set_mocap(pos_w, quat_w)
