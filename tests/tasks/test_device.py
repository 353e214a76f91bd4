"""Tasks keep to the simulator's device."""

import dataclasses

import pytest
import torch

import footwork
from footwork.physics import backends
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Reward
from tests.tasks import elsewhere
from tests.tasks.elsewhere import AWAY


@pytest.fixture
def away(monkeypatch):
    monkeypatch.setitem(backends._CPU_SIMULATORS, "mujoco", elsewhere.Simulator)
    monkeypatch.setattr(torch, "Generator", elsewhere.Generator)
    with elsewhere.Elsewhere():
        yield


def short(name):
    return dataclasses.replace(registry.make(name), episode_s=0.3)


@pytest.mark.parametrize("name", registry.TASKS)
def test_a_task_stays_on_the_device(away, name):
    env = Env(short(name), 32, backend="mujoco", threads=1, training=True)
    env.world.steps, ended = 10**9, 0  # past every ramp
    for _ in range(30):
        step = env.step(env.world.uniform(-1, 1, 32, env.spaces.action))
        ended += int((step.terminated | step.truncated).sum())
    assert ended
    assert {x.device for x in (*step.observations, *step[1:4], *step.final)} == {AWAY}
    env.report()
    env.load_state_dict(torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, env.state_dict()))
    assert env.drive(env.joint_target.cpu()).reward.device == AWAY


@pytest.mark.parametrize(
    "term",
    [
        lambda world: world.base_height + torch.ones(world.num_envs),
        lambda world: world.tensor(world.base_height.numpy()),
        lambda world: world.tensor([0.0] * 2).uniform_(generator=torch.Generator()),
        lambda world: torch.ones(2)[world.episode_steps.long()].to(world.device),
    ],
)
def test_the_stand_in_catches_what_cuda_would(away, term):
    task = dataclasses.replace(short("go2-walk"), rewards={"stray": Reward(1.0, term)})
    with pytest.raises((RuntimeError, TypeError), match="device"):
        Env(task, 2, backend="mujoco", threads=1)


def test_a_policy_file_is_scored_on_the_device(away):
    result = footwork.evaluate("go2-walk", backend="mujoco", episodes=2, env={"episode_s": 0.3})
    assert result.metrics["success_rate"].mean == 1


def test_a_state_from_another_kind_of_generator_is_taken_up():
    env = Env(short("go2-walk"), 2, backend="mujoco", threads=1)
    env.step(torch.zeros(2, env.spaces.action))
    state, qpos = env.state_dict(), env.sim.qpos.clone()
    state["generator"] = state["noise_generator"] = torch.zeros(16, dtype=torch.uint8)  # as CUDA's
    env.reset()
    env.load_state_dict(state)
    assert torch.equal(env.sim.qpos, qpos)
