"""Models that the tests share, since each costs a compilation, and plain MuJoCo to hold them to."""

from functools import cache
from typing import NamedTuple

import mujoco
import numpy as np

from footwork import robots

HOPPER = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <geom contype="1" conaffinity="0" friction="0.7"/>
    <joint armature="0.01" damping="0.2" frictionloss="0.05"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1" friction="0"/>
    <body name="trunk" pos="0 0 0.16">
      <freejoint/>
      <inertial pos="0.01 0 0" mass="2" diaginertia="0.02 0.03 0.04"/>
      <geom size="0.05" pos="-0.15 0.12 -0.11"/>
      <geom size="0.05" pos="-0.15 -0.12 -0.11"/>
      <body name="leg" pos="0.15 0 0">
        <joint name="hip" axis="0 1 0"/>
        <inertial pos="0 0 -0.04" mass="0.4" diaginertia="0.002 0.002 0.001"/>
        <body name="foot" pos="0 0 -0.12">
          <joint name="shin" type="slide" range="-0.02 0.02"/>
          <inertial pos="0 0 0" mass="0.2" diaginertia="0.001 0.001 0.001"/>
          <geom size="0.04"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="hip" kp="20" kv="0.5" forcerange="-4 4" ctrlrange="-3 3"/>
    <motor joint="shin" gear="2" forcerange="-8 8"/>
  </actuator>
</mujoco>
"""


class States(NamedTuple):
    """One row for each environment, rounded to float32 so that both sides start alike."""

    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray

    @staticmethod
    def of(qpos, qvel, ctrl):
        return States(*(np.array(rows, np.float32) for rows in (qpos, qvel, ctrl)))


@cache
def hopper():
    return mujoco.MjModel.from_xml_string(HOPPER)


def hopper_states(count, seed=0):
    """On the ground and sliding. An environment's row does not depend on `count`."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (count, 12))
    qpos = np.tile(hopper().qpos0, (count, 1))
    qpos[:, 2] -= 0.002
    qpos[:, 7:] += noise[:, :2] * [0.1, 0.01]
    qvel = 0.3 * noise[:, 2:10] + [1, 0.5, 0, 0, 0, 0, 0, 0]
    return States.of(qpos, qvel, noise[:, 10:] * [0.4, 3])


@cache
def on_plane(name):
    """A built-in robot, and its model with a floor."""
    robot = robots.load(name)
    spec = robot.spec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=0, conaffinity=1)
    return robot, spec.compile()


def stumbling(robot, model, count, qpos=None, seed=0):
    """States along MuJoCo's own path under random targets, each with a contact."""
    rng, data, found = np.random.default_rng(seed), mujoco.MjData(model), []
    while len(found) < count:
        mujoco.mj_resetData(model, data)
        data.qpos = robot.default_qpos if qpos is None else qpos(rng)
        for _ in range(rng.integers(5, 40)):
            data.ctrl[robot.actuator_ids] = robot.default_joint_pos + rng.normal(0, 0.25, model.nu)
            mujoco.mj_step(model, data, 4)
        mujoco.mj_forward(model, data)
        if data.ncon:
            found.append((data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
    return States.of(*zip(*found))


def loaded(model, states):
    """An mjData for each state, after mj_forward."""
    for qpos, qvel, ctrl in zip(*states):
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
        mujoco.mj_forward(model, data)
        yield data


def stepped(model, states, steps):
    """qpos and qvel after plain mj_step."""
    ends = []
    for data in loaded(model, states):
        mujoco.mj_step(model, data, steps)
        ends.append((data.qpos.copy(), data.qvel.copy()))
    return tuple(np.array(rows) for rows in zip(*ends))


def run(sim, states, steps):
    sim.set_state(states.qpos, states.qvel)
    sim.step(states.ctrl, steps)
    return sim


def worst(ours, theirs):
    """The largest difference in each environment."""
    return np.abs(np.asarray(ours) - np.asarray(theirs)).reshape(len(theirs), -1).max(1)
