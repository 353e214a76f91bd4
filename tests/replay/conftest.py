import mujoco
import numpy as np
import pytest

from footwork.formats.recording import Recording
from footwork.replay import scene_of

TUMBLER = """
<mujoco>
  <asset><material name="red" rgba="1 0 0 1"/></asset>
  <worldbody>
    <geom type="plane" size="0 0 1" pos="0 0 -0.1"/>
    <body name="trunk / one" pos="0 0 0.5" euler="20 30 40">
      <freejoint/>
      <geom type="box" size=".2 .1 .05" pos=".1 0 0" euler="10 20 30" material="red"/>
      <geom type="ellipsoid" size=".03 .06 .09" pos="0 .1 0" euler="50 0 10" material="red" rgba="0 1 0 1"/>
      <geom type="cylinder" size=".04" fromto="0 0 0 .1 .2 .1"/>
      <geom name="collider" size=".1" group="3"/>
      <body name="../foot *" pos="0 0 -.2">
        <joint axis="0 1 0"/>
        <geom type="capsule" size=".02" fromto="0 0 0 .1 0 -.2"/>
        <geom size=".03" pos=".1 0 -.2"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


@pytest.fixture
def model():
    return mujoco.MjModel.from_xml_string(TUMBLER)


@pytest.fixture
def data(model):
    return mujoco.MjData(model)


@pytest.fixture
def recording(model, data):
    """A tumble through the air, with random series. `data` is left at its last step."""
    data.qvel[:] = 1, 0.5, 0, 1, 2, 3, 4
    poses = []
    for _ in range(20):
        mujoco.mj_step(model, data, 5)
        mujoco.mj_kinematics(model, data)
        poses.append((data.xpos.copy(), data.xquat.copy()))
    noise = np.random.default_rng(0).normal
    return Recording(
        title="tumble",
        control_dt=0.01,
        scene=scene_of(model),
        body_names=[model.body(i).name for i in range(model.nbody)],
        joint_names=["knee"],
        foot_names=["../foot *"],
        base_name="trunk / one",
        body_pos_w=[pos for pos, _ in poses],
        body_quat_w=[quat for _, quat in poses],
        contact_force_w=noise(size=(20, 3, 3)) * 50 * (np.arange(20) % 5 < 3)[:, None, None],
        joint_pos=noise(size=(20, 1)),
        joint_vel=noise(size=(20, 1)),
        joint_target=noise(size=(20, 1)),
        joint_torque=noise(size=(20, 1)),
        episode_start=np.arange(20) == 0,
        commands={name: noise(size=20) for name in ("vx", "vy", "yaw_rate")},
        actuals={name: noise(size=20) for name in ("vx", "vy", "yaw_rate")},
        rewards={"a/b c": noise(size=20), "": noise(size=20)},
        scan_points_w=noise(size=(20, 6, 3)),
    )
