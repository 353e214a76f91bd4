import math

import pytest
import torch

from footwork.formats.settings import overrides
from footwork.physics import Parameter
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion import rewards
from footwork.tasks.randomization import last_push


def standing(name, count=1, **changes):
    settings = overrides.apply(registry.entry(name).settings, changes)
    return Env(registry.make(name, settings), count, backend="mujoco", threads=1)


def test_a_humanoid_is_asked_to_step_when_commanded_or_just_pushed_but_not_when_it_drifts():
    env = standing("g1-walk", 5)
    env.hold_command([[0, 0, 0]] * 4 + [[0.3, 0, 0]])
    env.sim.push([0, 0.5] + [0] * 33, [0])
    env.world.refresh()
    env.world.episode_steps[:] = 100
    last_push(env.world)[1:4] = torch.tensor([[50, 0.5], [30, 0.5], [99, 0.2]])
    assert rewards.should_step(0.25)(env.world)[:, 0].tolist() == [0, 1, 0, 0, 1]
    assert rewards.should_step(0.0)(env.world)[:, 0].tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(("phase", "left", "right"), [(0.2, 1, 0), (0.45, 0, 0), (0.6, 0, math.sqrt(0.5))])
def test_each_foot_has_its_arc_in_its_half_of_the_stride(phase, left, right):
    world = standing("g1-walk").world
    world.memory = world.memory._replace(phase=torch.tensor([[phase]]))
    arcs = rewards.swing_arcs([0, 0.5], 0.4, lambda _: torch.ones(1, 1))(world)
    assert arcs[0].tolist() == pytest.approx([left, right], abs=1e-5)


def paid(env, qpos, qvel):
    """Each of the task's terms in this state, without its weight."""
    env.sim.set_state(qpos, qvel)
    env.world.refresh()
    return {name: reward.term(env.world).item() for name, reward in env.task.rewards.items()}


def test_velocities_are_tracked_in_the_heading_frame():
    env = standing("go2-walk")
    env.hold_command([0.5, 0.1, 1.0])
    qpos = env.task.robot.default_qpos.copy()
    qpos[3:7] = math.sqrt(0.5), 0, 0, math.sqrt(0.5)  # facing y
    terms = paid(env, qpos, [-0.1, 0.9, 0, 0, 0, -0.1] + [0] * 12)
    assert terms["track_lin_vel_xy"] == pytest.approx(math.exp(-1), abs=1e-5)
    assert terms["track_ang_vel_z"] == pytest.approx(math.exp(-4), abs=1e-5)


def test_a_humanoids_feet_terms():
    env = standing("g1-walk", gait={"lift_m": 0.08, "lift_per_speed": 0.02, "peak_fraction": 0.5})
    robot, world = env.task.robot, env.world
    env.hold_command([0.5, 0, 0])
    world.memory = world.memory._replace(phase=torch.tensor([[0.225]]))  # the top of the left foot's arc
    qpos = robot.default_qpos.copy()
    qpos[2] += 0.02
    assert paid(env, qpos, [0] * 35)["feet_swing_height"] == pytest.approx(0.07 + 0.02, abs=1e-3)
    apart_m = (world.foot_pos_w[0, 0, 1] - world.foot_pos_w[0, 1, 1]).item()
    assert rewards.feet_too_close(apart_m + 0.03)(world).item() == pytest.approx(0.03, abs=1e-6)
    assert rewards.feet_too_close(apart_m - 0.03)(world).item() == 0
    qpos[7 + robot.joint_names.index("left_ankle_roll_joint")] += 0.2
    assert paid(env, qpos, [0] * 35)["feet_orientation"] == pytest.approx(4 * math.sin(0.1) ** 2, abs=1e-4)


def test_stand_still_is_the_action_rate_of_those_that_should_stand():
    env = standing("go2-walk", 2)
    env.hold_command([[0, 0, 0], [0.5, 0, 0]])
    env.step(torch.full((2, 12), 0.5))
    assert dict(zip(env.task.rewards, env.reward_terms))["stand_still"].tolist() == [-0.5 * 12 / 4, 0]


def test_spin_friction_acts_on_the_turn_alone():
    env = standing("go2-walk", 64)
    on_base = env.sim.parameter(Parameter.JOINT_FRICTION)[:, :6]
    most_nm = 0.02 * 9.81 * env.task.model.body_mass.sum()
    assert not on_base[:, :5].any()
    assert 0.8 * most_nm < on_base[:, 5].max() <= most_nm
