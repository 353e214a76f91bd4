"""The generic rewards, against closed forms on states that are set by hand."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.tasks import legged, observations, rewards
from footwork.tasks.env import Env
from footwork.tasks.task import Reward, Task

GO2 = robots.load("go2")
MASS_KG = GO2.model.body_mass.sum()


def make(**terms):
    paid = {name: Reward(1.0, term) for name, term in (terms or {"alive": rewards.alive}).items()}
    actor = {"joint_pos": observations.joint_pos(GO2)}
    task = Task("stand", GO2, legged.flat_ground, legged.standing_start, actor, paid)
    return Env(task, 1, backend="mujoco", threads=1)


def posed(height_m=1.0, angles=(0, 0, 0), joints=0.0, qvel=()):
    env, qpos = make(), GO2.default_qpos.copy()
    qpos[2], qpos[3:7] = height_m, np.roll(Rotation.from_euler("ZYX", angles).as_quat(), 1)
    qpos[7:] += joints
    env.sim.set_state(qpos, np.r_[qvel, np.zeros(18 - len(qvel))])
    env.world.refresh()
    return env.world


def test_the_bases_terms():
    world = posed(0.9, (2.0, 0.3, 0), qvel=(1, 2, -0.5, 0.3, -0.4, 7))
    assert rewards.flat_orientation(world).item() == pytest.approx(math.sin(0.3) ** 2, abs=1e-6)
    assert rewards.lin_vel_z(world).item() == pytest.approx(0.25)
    assert rewards.ang_vel_xy(world).item() == pytest.approx(0.25)
    assert rewards.base_height(0.7)(world).item() == pytest.approx(0.04)
    assert rewards.exp_kernel(lambda w: w.base_height, 0.45)(world).item() == pytest.approx(math.exp(-4))
    limits = [(0.31, 0.89), (0.29, 0.89), (0.31, 0.91)]
    assert [rewards.fallen(*limit)(world).item() for limit in limits] == [False, True, True]


def test_the_joints_terms():
    off = np.zeros(12)
    off[:2] = GO2.joint_limits[0, 1] - 0.02 - GO2.default_joint_pos[0], -0.2
    world = posed(joints=off)
    assert rewards.joint_pos_limits(GO2)(world).item() == pytest.approx(0.03, abs=1e-6)
    assert rewards.joint_pos_error(GO2)(world).item() == pytest.approx(off @ off)
    assert rewards.pose_error(GO2)(world).item() == pytest.approx(np.square(off / GO2.action_scale).sum())
    world.memory = world.memory._replace(target=world.joint_pos + 0.1)
    assert rewards.target_error(world).item() == pytest.approx(12 * 0.01, rel=1e-4)


def test_torques_count_as_fractions_of_the_limits():
    world = posed()
    world.joint_torque = torch.tensor(GO2.effort_limit * -0.5, dtype=torch.float32)[None]
    assert rewards.torques(GO2)(world).item() == pytest.approx(12 / 4)


def test_a_steady_ramp_of_the_action_has_a_rate_but_no_jerk():
    env, paid = make(rate=rewards.action_rate, jerk=rewards.action_jerk, alive=rewards.alive), []
    for action in (0.1, 0.2, 0.3, 0.2):
        env.step(torch.full((1, 12), action))
        paid.append(env.reward_terms[:, 0].tolist())
    expected = [[0.12, 0.12, 1], [0.12, 0, 1], [0.12, 0, 1], [0.12, 0.48, 1]]
    assert np.array(paid) == pytest.approx(np.array(expected), abs=1e-6)


def test_the_feet_of_a_robot_at_rest_carry_its_weight_and_nothing_else_touches():
    env = make()
    for _ in range(150):
        env.step(torch.zeros(1, 12))
    world, load = env.world, rewards.feet_load(env.world)[0]
    assert load.sum().item() == pytest.approx(1, abs=0.02)
    assert rewards.collisions(world).item() == rewards.contact_forces(world).item() == 0
    arcs = torch.tensor([[1, 0, 0, 0.5]])
    assert rewards.swing_load(lambda _: arcs)(world).item() == pytest.approx(load[0] + load[3] / 2)


def test_a_landing_that_is_spread_costs_the_same_in_all():
    world = posed()
    world.sim.contact_force_w[0, world.feet, 2] = 50.0
    costs = {}
    for steps in (0, 4):
        rewards.foot_descent(world).fill_(0.5)
        term = rewards.touchdown(world.robot, steps * world.control_dt)
        costs[steps] = [term(world).item() for _ in range(60)]
    assert costs[0][0] == sum(costs[0]) == pytest.approx(4 * 0.5**2 / (9.81 * world.robot.default_qpos[2]))
    assert costs[4][0] == pytest.approx(costs[0][0] / 4)
    assert sum(costs[4]) == pytest.approx(costs[0][0])


def test_only_feet_in_contact_slip_and_only_hard_landings_cost():
    world = posed(qvel=(0.3, -0.4, 2.0))
    forces = torch.tensor([0.75, 0.5, 0, 9.0], dtype=torch.float32) * 9.81 * MASS_KG
    world.sim.contact_force_w[0, world.feet, 2] = forces
    world.sim.contact_force_w[0, world.base, 0] = 5.0
    assert rewards.feet_slip(world).item() == pytest.approx(3 * 0.25)
    assert rewards.contact_forces(world).item() == pytest.approx(0.2 + 2)
    assert rewards.collisions(world).item() == 1
