"""Choosing a backend, whichever extras are installed."""

import logging
import sys

import pytest
import torch

import footwork
from footwork import physics
from footwork.errors import UserError
from footwork.physics import backends
from footwork.physics.mujoco_backend import MujocoSimulator
from footwork.workflows.settings import resolve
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
