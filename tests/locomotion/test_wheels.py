"""Speed targets, from the robot through the action space to the policy file and the plain MuJoCo plant."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from pydantic import ValidationError

import footwork
from footwork import UserError
from footwork.formats.policy_file import PolicyInfo
from footwork.robots import Joint, Robot
from footwork.sim2real import plant
from footwork.tasks import rewards
from footwork.tasks.actuation import Control
from footwork.tasks.controller import Memory
from footwork.tasks.env import Env
from footwork.tasks.locomotion.getup import GetupSettings, getup
from footwork.tasks.locomotion.presets import scaled_to
from footwork.tasks.locomotion.walk import walk

RADIUS_M, SCALE = 0.08, 15.0
LEGS = {"FL": (1, 1), "FR": (1, -1), "RL": (-1, 1), "RR": (-1, -1)}
LEG = """<body pos="{x} {y} 0"><joint name="{leg}_hip" axis="1 0 0" range="-.5 .5"/>
  <geom type="capsule" size=".02" fromto="0 0 0 0 0 -.1" contype="0"/>
  <body name="{leg}_foot" pos="0 0 -.15"><joint name="{leg}_wheel" axis="0 1 0"/>
    <geom type="cylinder" size=".08 .01" zaxis="0 1 0"/></body></body>"""
MOTORS = '<position joint="{0}_hip" kp="60" kv="1" forcerange="-20 20"/>'
MOTORS += '<velocity joint="{0}_wheel" kv=".5" forcerange="-8 8"/>'


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    legs = "".join(LEG.format(leg=leg, x=0.2 * x, y=0.15 * y) for leg, (x, y) in LEGS.items())
    path = tmp_path_factory.mktemp("cart") / "cart.xml"
    path.write_text(f"""<mujoco><compiler angle="radian"/><option timestep=".005" integrator="implicitfast"/>
      <default><joint armature=".005" damping=".001" frictionloss=".001"/><geom conaffinity="0"/></default>
      <worldbody><body name="base"><freejoint/><geom size=".1"/>{legs}</body></worldbody>
      <actuator>{"".join(map(MOTORS.format, LEGS))}</actuator></mujoco>""")
    parts = {"hip": Joint(0.0, 20.0, 0.3), "wheel": Joint(0.0, 40.0, SCALE, mode="velocity")}
    joints = {f"{leg}_{name}": joint for leg in LEGS for name, joint in parts.items()}
    feet, sides = tuple(f"{leg}_foot" for leg in LEGS), (("FL", "FR"), ("RL", "RR"))
    return Robot("cart", "test", path, "base", joints, feet, RADIUS_M, sides=sides)


def plain_task(robot):
    return replace(walk(robot, scaled_to(robot)), randomizers={})


@pytest.fixture(scope="module")
def policy(cart, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "run"
    trained = footwork.train(plain_task(cart), out=out, steps=64, envs=8, backend="mujoco", progress=False)
    return footwork.PolicyFile(trained.policy)


@pytest.mark.parametrize("backend", ["mujoco", "lanes"])
def test_an_action_rolls_the_robot_at_its_speed_times_the_radius(cart, backend):
    env = Env(plain_task(cart), 2, backend=backend, threads=1)
    for _ in range(100):
        env.step(torch.tensor([[0.0, 0.6] * 4] * 2))
    assert env.world.base_twist_h[:, 0].tolist() == pytest.approx([0.6 * SCALE * RADIUS_M] * 2, rel=0.02)


def test_a_speed_target_stays_within_the_motors_limit(cart):
    env = Env(plain_task(Control(action_scale=("*wheel=100",)).on(cart)), 1, backend="mujoco", threads=1)
    env.step(-torch.ones(1, 8))
    assert env.joint_target[0, 1::2].tolist() == [-40.0] * 4


def test_a_number_without_a_pattern_leaves_the_wheels_alone(cart):
    changed = Control(kp=("*=30",), kd=("2",), action_scale=("0.1",)).on(cart)
    assert (changed.kp[:2].tolist(), changed.kd[:2].tolist()) == ([30, 0], [2, 0.5])
    assert changed.action_scale[:2].tolist() == [0.1, SCALE]


def test_getting_up_moves_the_legs_targets_at_its_speed_whatever_the_wheels_scale(cart):
    task = getup(cart, GetupSettings(target_speed=5.0))
    zeros = torch.zeros(1, 8)
    step = task.actions.space(task.robot).targets(zeros + 1, Memory(zeros, zeros, zeros, zeros, zeros))
    assert step[0, ::2].tolist() == pytest.approx([5.0 * task.control_dt] * 4)
    with pytest.raises(UserError, match="more than wheels"):
        getup(cart, GetupSettings(control=Control(action_scale=("*hip=0",))))


def test_the_gait_clock_runs_to_turn_and_not_to_roll(cart):
    env = Env(plain_task(cart), 2, backend="mujoco", threads=1)
    env.hold_command([[1.0, 0, 0], [0, 0, 0.5]])
    for _ in range(50):
        env.step(torch.zeros(2, 8))
    assert (env.task.filter.state(env.world.memory)[:, 0] > 0).tolist() == [False, True]


def test_the_file_requires_its_modes_and_ignores_how_far_the_wheels_have_turned(policy):
    info = policy.info
    assert info.requires == ("joint_modes",) and info.joint_modes == ("position", "velocity") * 4
    assert info.kp[:2] == (60, 0) and info.kd[:2] == (1, 0.5)
    readings = {name: np.zeros((2, *shape)) for name, shape in policy.inputs.items()}
    readings["imu_quat"][:, 0], readings["joint_pos"][1, 1::2] = 1, 5000.0
    for _ in range(3):
        near, far = policy(readings)
        assert np.array_equal(near, far)


@pytest.mark.parametrize("change", [{"requires": ()}, {"kp": (60.0,) * 8}, {"joint_modes": ("velocity",)}])
def test_metadata_that_could_take_a_speed_for_an_angle_is_refused(policy, change):
    with pytest.raises(ValidationError):
        PolicyInfo.model_validate(policy.info.model_dump() | change)


def test_the_plant_gives_a_wheel_kd_times_its_speed_error(cart, policy):
    info, spec = policy.info, plant.read_spec(cart.mjcf, cart.joint_names, "cart")
    built = plant.build_model(
        spec, cart.mjcf, info.joint_names, info.effort_limit, floating=True, floor=False
    )
    plant.set_gains(built.model, built.motor_ids, info.kp, info.kd, info.is_velocity)
    data = mujoco.MjData(built.model)
    data.qpos[built.qpos_ids[1]], data.qvel[built.dof_ids[1]], data.ctrl[built.motor_ids[1]] = 77.0, 4.0, 10.0
    mujoco.mj_forward(built.model, data)
    assert data.actuator_force[built.motor_ids[1]] == pytest.approx(0.5 * (10 - 4))


def test_a_mode_that_its_actuator_does_not_have_is_refused(cart):
    with pytest.raises(UserError, match="FL_hip takes speed targets"):
        replace(cart, joints={**cart.joints, "FL_hip": cart.joints["FL_wheel"]})
    with pytest.raises(UserError, match="needs position actuators"):
        replace(cart, joints={**cart.joints, "FL_wheel": cart.joints["FL_hip"]})


def test_how_far_a_wheel_has_turned_is_no_target_error(cart):
    env = Env(plain_task(cart), 1, backend="mujoco")
    before = rewards.target_error(env.world).item()
    env.sim.qpos[0, env.sim.model.joint("FL_wheel").qposadr[0]] += 100
    env.world.refresh()
    assert rewards.target_error(env.world).item() == before > 0
