import math

import pytest
import torch

from footwork.formats import overrides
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


def test_the_feet_of_a_robot_at_rest_carry_its_weight_and_nothing_else_touches():
    env = standing("go2-walk", **{"randomization.enabled": False})
    for _ in range(150):
        env.step(torch.zeros(1, 12))
    assert rewards.foot_load(env.world).sum().item() == pytest.approx(1, abs=0.02)
    assert rewards.collisions(env.world).item() == 0


def test_spin_friction_acts_on_the_turn_alone():
    env = standing("go2-walk", 64)
    on_base = env.sim.parameter(Parameter.JOINT_FRICTION)[:, :6]
    most_nm = 0.02 * 9.81 * env.task.model.body_mass.sum()
    assert not on_base[:, :5].any()
    assert 0.8 * most_nm < on_base[:, 5].max() <= most_nm
