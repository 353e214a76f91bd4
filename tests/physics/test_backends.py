"""Choosing a backend, whichever extras are installed."""

import copy
import gc
import logging
import os
import sys
from unittest import mock

import mujoco
import pytest
import torch

import footwork
from footwork import physics
from footwork.errors import UserError
from footwork.physics import backends
from footwork.physics.mujoco_backend import MujocoSimulator
from footwork.workflows.training.resolving import resolve
from tests.physics.models import hopper


@pytest.fixture
def no_extras(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("footwork.physics.warp.")]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("mujoco_warp", "isaaclab"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize("python", [(3, 11), (3, 12)])
@pytest.mark.parametrize("extra", ["warp", "isaaclab"])
def test_a_missing_extra_gets_its_install_command(no_extras, monkeypatch, extra, python):
    monkeypatch.setattr(backends, "sys", type("sys", (), {"version_info": python}))
    with pytest.raises(UserError, match=rf'pip install "\.\[{extra}\]"$') as caught:
        physics.create(extra, hopper(), 1)
    assert ("Python 3.12" in str(caught.value)) == (extra == "isaaclab" and python != (3, 12))


@pytest.mark.parametrize(("cuda", "asked"), [(False, []), (True, ["warp"])])
def test_auto_takes_warp_only_with_cuda(monkeypatch, cuda, asked):
    seen = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(backends, "_simulator", lambda name: seen.append(name) or MujocoSimulator)
    assert physics.create("auto", hopper(), 1).name == ("mujoco" if cuda else "lanes")
    assert seen == asked


def test_cpu_is_lanes_or_else_mujoco_and_never_warp(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(backends, "_simulator", lambda name: pytest.fail(f"it tried {name}"))
    model = copy.copy(hopper())
    with caplog.at_level(logging.INFO):
        assert physics.create("cpu", model, 1).name == "lanes"
        assert not caplog.messages
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICIT
        assert physics.create("cpu", model, 1).name == "mujoco"
    assert caplog.messages == ["backend: mujoco, because lanes does not cover: the implicit integrator"]


@pytest.fixture
def mock_warp(monkeypatch):
    """A Warp that imports, on a machine where torch's current device is the second GPU."""
    warp = mock.MagicMock(LOG_WARNING=1, **{"config.log_level": 0})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    before = {name: x for name, x in sys.modules.items() if name.startswith("footwork.physics.warp")}
    for name in before:
        del sys.modules[name]
    monkeypatch.setitem(sys.modules, "warp", warp)
    monkeypatch.setitem(sys.modules, "mujoco_warp", mock.MagicMock())
    yield warp
    for name in [name for name in sys.modules if name.startswith("footwork.physics.warp")]:
        del sys.modules[name]
    sys.modules.update(before)


def test_warp_takes_torchs_current_device(mock_warp):
    from footwork.physics.warp.worlds import choose_device

    assert choose_device() == torch.device("cuda:1")


def test_warp_refuses_a_gpu_that_only_torch_sees_and_auto_takes_lanes(mock_warp, caplog):
    mock_warp.is_cuda_available.return_value = False
    with pytest.raises(UserError, match="but Warp does not; update the NVIDIA driver"):
        physics.create("warp", hopper(), 1)
    assert physics.create("auto", hopper(), 1).name == "lanes"
    assert "but Warp does not" in caplog.text


@pytest.mark.parametrize("conditional_graphs", [True, False])
def test_warp_captures_only_where_the_driver_can_and_collects_no_garbage(mock_warp, conditional_graphs):
    from footwork.physics.warp.worlds import Worlds

    mock_warp.is_conditional_graph_supported.return_value = conditional_graphs
    worlds, collecting = (
        Worlds(mock.MagicMock(), mock.MagicMock(naconmax=1, **{"qpos.device.is_cpu": False})),
        [],
    )
    for _ in range(3):
        worlds.run("step", lambda: collecting.append(gc.isenabled()))
    assert collecting == ([True, False] if conditional_graphs else [True] * 3)
    assert mock_warp.capture_launch.call_count == 2 * conditional_graphs
    assert gc.isenabled()


def test_warp_seldom_waits_for_the_gpu_to_warn_and_misses_nothing(mock_warp, caplog):
    from footwork.physics.warp.backend import GPU_STEPS_PER_CHECK, WarpSimulator

    sim = mock.Mock(device=torch.device("cuda"), _overflowed=torch.tensor(False), _steps=0, _warned=False)
    waits = []
    with mock.patch.object(torch.Tensor, "__bool__", lambda x: waits.append(x.item()) or x.item()):
        for step in range(3 * GPU_STEPS_PER_CHECK):
            WarpSimulator._warn_of_overflow(sim, torch.tensor([False, step == 7]))
    assert waits == [False, True]
    assert caplog.text.count("room") == 1


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_the_cores_are_limited_by_a_containers_quota(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
    with mock.patch("builtins.open", mock.mock_open(read_data="300000 100000\n")):
        assert physics.available_cores() == 3


def test_auto_says_why_a_cuda_device_is_idle(no_extras, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with caplog.at_level(logging.WARNING):
        assert physics.create("auto", hopper(), 1).name == "lanes"
    assert 'pip install ".[warp]"' in caplog.text


@pytest.mark.parametrize("task", ["isaaclab:Isaac-Cartpole", "isaaclab:some/folder/file.py:make"])
def test_so_does_an_isaac_lab_environment(no_extras, tmp_path, task):
    with pytest.raises(UserError, match=r'pip install "\.\[isaaclab\]"$'):
        footwork.train(task, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_an_isaac_lab_task_that_only_a_file_names_is_not_run():
    with pytest.raises(UserError, match="is code"):
        resolve({"task": "isaaclab:unheard_of:Task"})
