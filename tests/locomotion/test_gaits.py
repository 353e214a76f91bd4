"""Gait patterns, the terms that make a gait gentle, the stepping reflex, and the upper body."""

import math
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from footwork import robots
from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.tasks import registry, rewards
from footwork.tasks.env import Env
from footwork.tasks.locomotion import upper_body
from footwork.tasks.locomotion.gait import gait_offsets
from footwork.tasks.locomotion.reflex import Reflex
from footwork.workflows.training.resolving import resolve


def made(name, robot=None, **changes):
    settings = overrides.apply(registry.entry(name).settings, {"randomization.enabled": False, **changes})
    return registry.entry(name).build(robots.load(robot or name.split("-")[0]), settings, 0)


def settled(name, count=1, steps=60, **changes):
    env = Env(made(name, **changes), count, backend="mujoco", threads=1)
    env.hold_command([0, 0, 0])
    idle(env, steps)
    return env


def idle(env, steps=1):
    for _ in range(steps):
        env.step(torch.zeros(env.num_envs, env.spaces.action))


@pytest.mark.parametrize(
    ("robot", "pattern", "offsets"),
    [
        ("go2", "trot", [0, 0.5, 0.5, 0]),  # FL, FR, RL, RR
        ("go2", "pace", [0, 0.5, 0, 0.5]),
        ("go2", "bound", [0, 0, 0.5, 0.5]),
        ("go2", "pronk", [0, 0, 0, 0]),
        ("g1", "trot", [0, 0.5]),
    ],
)
def test_which_feet_swing_together(robot, pattern, offsets):
    assert gait_offsets(robots.load(robot), pattern) == offsets


def test_the_step_rate_follows_the_commanded_speed():
    env = Env(made("go2-walk", gait={"hz": 1.0, "hz_per_speed": 0.5}), 3, backend="mujoco", threads=1)
    env.hold_command([[0, 0, 1], [0.6, -0.8, 0], [-2, 0, 0]])
    idle(env)
    before = env.world.memory.phase.clone()
    idle(env, 10)
    assert ((env.world.memory.phase - before)[:, 0] / 0.2).tolist() == pytest.approx([1, 1.5, 2], abs=1e-4)


@pytest.mark.parametrize("name", ["go2-walk", "g1-walk"])
def test_a_drop_costs_its_height_over_the_robots(name):
    """v² = 2 g h, so that each foot costs 2 h over the base's height, whatever the robot's size."""
    env = Env(made(name, **{"rewards.touchdown": 0, "control.decimation": 1}), 1, backend="mujoco", threads=1)
    robot = env.task.robot
    qpos, term, cost = robot.default_qpos.copy(), rewards.touchdown(robot), 0.0
    qpos[2] *= 1.25
    env.sim.set_state(qpos, np.zeros(robot.model.nv))
    for _ in range(round(math.sqrt(2 * 0.25 * robot.default_qpos[2] / 9.81) / env.task.control_dt) + 4):
        idle(env)
        cost += term(env.world).item()
    assert cost == pytest.approx(len(robot.feet) * 2 * 0.25, rel=0.1)


def test_joint_speeds_cost_only_past_their_margin():
    env = settled("go2-walk", steps=0)
    robot, qvel = env.task.robot, np.zeros(18)
    qvel[6:9] = robot.velocity_limit[:3] * [0.5, -0.75, 1.0]
    env.sim.set_state(robot.default_qpos, qvel)
    env.world.refresh()
    assert rewards.joint_vel_limits(robot, 0.55)(env.world).item() == pytest.approx(0.2 + 0.45, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_leg_odometry_gives_mujocos_capture_point(seed):
    env, rng = settled("go2-walk", steps=0), np.random.default_rng(seed)
    robot, model = env.task.robot, env.task.robot.model
    data, feet = mujoco.MjData(model), [model.body(name).id for name in robot.feet]

    def com_from_feet_w():
        mujoco.mj_forward(model, data)
        return data.subtree_com[1] - data.xpos[feet].mean(0)

    data.qpos = robot.default_qpos
    lead_s = math.sqrt(np.linalg.norm(com_from_feet_w()) / 9.81)
    mujoco.mj_integratePos(model, data.qpos, rng.uniform(-0.05, 0.05, model.nv), 1.0)
    data.qvel = rng.uniform(-2, 2, model.nv)
    sensors = replace(
        env.sensors,
        joint_pos=torch.tensor(data.qpos[None, 7:]).float(),
        joint_vel=torch.tensor(data.qvel[None, 6:]).float(),
        imu_quat=torch.tensor(data.qpos[None, 3:7]).float(),
        imu_gyro=torch.tensor(data.qvel[None, 3:6]).float(),
    )
    here, axes = com_from_feet_w(), data.xmat[1].reshape(3, 3).copy()
    mujoco.mj_integratePos(model, data.qpos, data.qvel, 1e-6)
    wanted_w = (here + lead_s * (com_from_feet_w() - here) / 1e-6) * [1, 1, 0]
    found_w = axes @ Reflex(robot, 0.3, 0.5, 0.02).capture_point(sensors)[0].numpy()
    assert np.linalg.norm(wanted_w) > 0.02
    assert found_w == pytest.approx(wanted_w, abs=0.004)


def test_the_reflex_starts_the_clock_after_a_shove_and_then_lets_it_rest():
    env = settled("go2-walk", 3)

    def stepping():
        return (env.task.filter.state(env.world.memory)[:, 0] > 0).tolist()

    assert stepping() == [False] * 3
    env.sim.push([[0.1, 0] + [0] * 16, [0.8, 0] + [0] * 16], [1, 2])
    idle(env, 5)
    assert stepping() == [False, False, True]
    idle(env, 100)
    assert stepping() == [False] * 3


@pytest.mark.parametrize(("robot", "moved"), [("g1", 23), ("g1-23dof", 21), ("g1-locked-waist", 21)])
def test_a_whole_body_moves_all_but_the_wrists(robot, moved):
    assert made("g1-walk", robot).controller.action_size == moved
    assert made("g1-walk", robot, whole_body=False).controller.action_size == 12


def test_arms_should_swing_against_the_legs():
    env = settled("g1-walk", steps=0)
    robot = env.task.robot

    def cost(hip_rad, shoulder_rad):
        qpos = robot.default_qpos.copy()
        for joint, rad in (("hip_pitch", hip_rad), ("shoulder_pitch", shoulder_rad)):
            for side, sign in (("left", 1), ("right", -1)):
                qpos[robot.model.joint(f"{side}_{joint}_joint").qposadr] += sign * rad
        env.sim.set_state(qpos, np.zeros(robot.model.nv))
        env.world.refresh()
        return upper_body.arm_swing(robot)(env.world).item()

    assert cost(0, 0) == pytest.approx(0, abs=1e-4)
    assert cost(0.2, -0.25) < cost(0.2, 0) < cost(0.2, 0.25)


def test_hands_are_found_without_a_mirror_and_missed_on_a_quadruped():
    lopsided = made("g1-walk", **{"control.kp": "left_knee*=120"}).robot
    assert not lopsided.sides
    assert upper_body.hands(lopsided) == ["left_wrist_yaw_link", "right_wrist_yaw_link"]
    with pytest.raises(UserError, match="no two arms"):
        upper_body.hands(robots.load("go2"))


@pytest.mark.parametrize("name", ["go2-walk", "g1-walk"])
def test_terrain_is_a_setting(name):
    task = made(name, on_terrain=True, terrain={"levels": 1, "kinds": ["slope_down"], "tile_m": 3})
    env = Env(task, 2, backend="mujoco", threads=1)
    idle(env, 10)
    assert (env.world.base_pos_w[:, 2] - env.world.base_height > 0.1).all()
    assert env.world.foot_contact.any(1).all()


def test_settings_that_are_newer_than_a_file_take_their_former_values():
    old = overrides.restore(registry.entry("g1-walk").settings, {"gait": {"hz": 1.6}, "rewards.alive": 3})
    assert (old.gait.hz, old.gait.hz_per_speed, old.gait.recovery) == (1.6, 0, "clock")
    assert (old.whole_body, old.rewards.touchdown, old.rewards.alive) == (False, 0, 3)


def test_the_recipe_follows_the_settings():
    def steps(task, **env):
        return resolve({"task": task, "env": env}).steps

    gentle = steps("g1-walk", whole_body=False, randomization={"push_speed": 0.7})
    assert gentle < steps("g1-walk", whole_body=False) == steps("g1-walk")
    assert steps("go2-walk", on_terrain=True) == steps("go2-rough") > steps("go2-walk")
