"""Tasks keep to the simulator's device."""

import dataclasses
import sys

import pytest
import torch

import footwork
from footwork.physics import backends, mujoco_backend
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


class Waits(torch.overrides.TorchFunctionMode):
    """Notes each call that on a GPU would wait for it, or copy to it."""

    SYNCS = (
        "item",
        "tolist",
        "__bool__",
        "__int__",
        "__float__",
        "__index__",
        "nonzero",
        "unique",
        "bincount",
        "masked_select",
        "cpu",
        "numpy",
    )

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        frame, name, leaves = sys._getframe(1), func.__name__, torch.utils._pytree.tree_leaves((args, kwargs))
        result = func(*args, **(kwargs or {}))
        indices = args[1:2] if name in ("__getitem__", "__setitem__") and elsewhere.is_away(args[0]) else ()
        parts = indices[0] if indices and isinstance(indices[0], tuple) else indices
        by_mask = any(getattr(x, "dtype", None) == torch.bool for x in parts)
        from_host = any(
            isinstance(x, list) or (torch.is_tensor(x) and not elsewhere.is_away(x)) for x in parts
        )
        from_host |= (
            name in ("tensor", "as_tensor", "to")
            and elsewhere.is_away(result)
            and not elsewhere.is_away(args[0])
        )
        from_host |= name == "new_tensor" and elsewhere.is_away(result)
        waits = name in self.SYNCS and any(map(elsewhere.is_away, leaves))
        if (waits or by_mask or from_host) and frame.f_code.co_filename != mujoco_backend.__file__:
            self.calls.append(f"{name} in {frame.f_code.co_name}")
        return result


@pytest.mark.parametrize("name", registry.TASKS)
def test_a_step_with_resets_waits_for_the_device_at_most_twice(monkeypatch, name):
    monkeypatch.setitem(backends._CPU_SIMULATORS, "mujoco", elsewhere.Simulator)
    monkeypatch.setattr(torch, "Generator", elsewhere.Generator)
    with elsewhere.Elsewhere(), Waits() as waits:
        env = Env(short(name), 8, backend="mujoco", threads=1, training=True)
        env.world.steps, action = 10**9, env.world.uniform(-1, 1, 8, env.spaces.action)
        for _ in range(2):  # the first step uploads its constants
            env.world.buffers["step_limit"][:2] = 1
            waits.calls.clear()
            step = env.step(action)
            calls = list(waits.calls)
    assert step.truncated[:2].all() and 0 < len(calls) <= 2, calls
