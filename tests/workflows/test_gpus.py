"""Training with the physics on a GPU, which a stand-in device or a mock plays."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.formats.dataset import write_dataset
from footwork.formats.dataset.layout import COMMAND, QPOS, Demonstration
from footwork.physics import backends
from footwork.policies import ALGOS, distributed
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.workflows.loading import arm_of
from footwork.workflows.training.residual import seed_buffer
from footwork.workflows.training.resolving import resolve
from tests.manipulation.test_residual import EAGER, Ramp
from tests.tasks import elsewhere
from tests.workflows.runs import train_arm


def test_demonstrations_are_played_on_the_simulators_device(monkeypatch, tmp_path):
    task = with_base(replace(registry.make("so101-pick"), episode_s=0.3), Ramp(), ResidualSettings(bound=1))
    start = Env(task, 1, backend="mujoco", threads=1)
    qpos, command = (x.numpy().repeat(3, 0) for x in (start.sim.qpos, start.world.command))
    targets = qpos[:, :6] + np.float32([0.05, 0, 0, 0, 0, 0])
    episode = Demonstration("pick", qpos[:, :6], targets, {}, {QPOS: qpos, COMMAND: command})
    write_dataset(tmp_path, [episode], fps=round(1 / task.control_dt), arm=arm_of(task.robot))
    settings = resolve({"task": "so101-pick", "algo": "td3", "learner": EAGER}, residual=True).learner

    monkeypatch.setitem(backends._CPU_SIMULATORS, "mujoco", elsewhere.Simulator)
    monkeypatch.setattr(torch, "Generator", elsewhere.Generator)
    with elsewhere.Elsewhere():
        env = Env(task, 2, backend="mujoco", threads=1)
        learner = ALGOS["td3"](env, settings, total_steps=100, seed=0, device=torch.device("cpu"))
        seed_buffer(learner, env, tmp_path)
        assert env.joint_target.device == elsewhere.AWAY
        np.testing.assert_allclose(env.joint_target.cpu()[:, 0], targets[:2, 0], atol=1e-3)
    assert learner.steps == 2 * task.episode_steps


@pytest.mark.parametrize(
    ("device", "backend", "local_rank", "expected"),
    [
        ("cuda", "warp", 1, 1),
        ("cuda:1", "warp", 0, 1),
        ("cuda:0", "warp", 1, 0),
        ("cpu", "warp", 1, 1),
        ("cpu", "auto", 3, 1),
        ("cpu", "isaaclab", 2, 0),
        ("cpu", "lanes", 1, 0),
    ],
)
def test_each_rank_makes_its_physics_on_its_own_gpu(
    monkeypatch, tmp_path, device, backend, local_rank, expected
):
    current = [0]

    @contextmanager
    def cuda_device(chosen):
        current.append(chosen if isinstance(chosen, int) else chosen.index)
        yield
        current.pop()

    def create(*_):
        raise UserError(f"made on GPU {current[-1]}")

    for name, value in (("WORLD_SIZE", 4), ("RANK", local_rank), ("LOCAL_RANK", local_rank)):
        monkeypatch.setenv(name, str(value))
    for name in ("init_process_group", "destroy_process_group"):
        monkeypatch.setattr(distributed.distributed, name, lambda *_, **__: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", cuda_device)
    monkeypatch.setattr("footwork.physics.create", create)
    with pytest.raises(UserError, match=f"made on GPU {expected}"):
        train_arm(tmp_path, device=device, backend=backend)
