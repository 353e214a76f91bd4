"""Runs on the G1's variants find their own model again, and training covers the other hip gearing."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import footwork
from footwork import robots
from footwork.formats import checkpoint
from footwork.physics import Parameter
from footwork.tasks import legged, registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion.presets import HUMANOID
from footwork.tasks.locomotion.walk import walk
from footwork.workflows.loading import make_task, task_for
from footwork.workflows.training.resolving import from_saved
from footwork.workflows.training.settings import build_task

RELEASED = Path(__file__).parents[1] / "frozen/runs"
TINY = {"steps": 32, "envs": 4, "threads": 1, "backend": "mujoco", "progress": False}
OWN = """
from dataclasses import replace
from footwork import robots
from footwork.tasks.locomotion.presets import HUMANOID
from footwork.tasks.locomotion.walk import walk

ROBOT = robots.g1()

def loaded(settings=HUMANOID):
    return walk(ROBOT, settings)

def called(settings=HUMANOID):
    return walk(robots.load("g1"), settings)

def default(robot=replace(ROBOT, lying_height_m=0.2), settings=HUMANOID):
    return walk(robot, settings)

def named(robot="g1", settings=HUMANOID):
    return walk(robot, settings)

def quadruped(settings=HUMANOID):
    return walk(robots.go2(), settings)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return lambda function: registry.named(f"{tmp_path}/own.py:{function}")


def released(name, **changes):
    """The settings that a released checkpoint resumes with, had it stored these changes."""
    (path,) = (RELEASED / name / "checkpoints").iterdir()
    return from_saved(checkpoint.Checkpoint(path).settings | changes, path)


def test_a_variant_trains_and_is_found_again(tmp_path):
    robot, run = robots.load("g1-23dof"), footwork.train("g1-track", robot="g1-23dof", out=tmp_path, **TINY)
    file = footwork.PolicyFile(run.policy)
    assert (file.info.robot, file.info.variant) == ("g1", robot.variant)
    assert "gearing_left_hip_pitch_joint" in file.info.training.randomization
    for other in (None, "g1-walk"):
        assert task_for(file, other, None, 0).robot.mjcf == robot.mjcf


@pytest.mark.parametrize("name", ["g1-walk", "g1-track"])
def test_a_released_run_keeps_its_model_and_its_rewards(name):
    task = task_for(footwork.PolicyFile(RELEASED / name / "policy.onnx"), None, None, 0)
    for found in (task, build_task(released(name))):
        assert found.model.body_mass.sum() == pytest.approx(35.112, abs=1e-3)
        assert not any(isinstance(x, legged.OtherGearing) for x in found.randomizers.values())
        assert found.rewards["stand_still"].weight == {"g1-walk": -0.5, "g1-track": -0.7}[name]


@pytest.mark.parametrize("function", ["loaded", "called", "default", "named"])
def test_a_released_run_of_a_users_task_keeps_its_model(function, own):
    robot = build_task(released("g1-walk", task=own(function))).robot
    assert robot.variant == "29dof" and robot.lying_height_m == 0.2 * (function == "default")
    assert make_task(own(function), None, None).robot.variant == robots.g1().variant == "29dof_rev_1_0"


def test_a_released_run_of_a_task_object_resumes_on_its_model(tmp_path):
    (source,) = (RELEASED / "g1-walk/checkpoints").iterdir()
    stored, run = checkpoint.Checkpoint(source), shutil.copytree(source.parents[1], tmp_path / "run")
    checkpoint.save(run / "checkpoints" / source.name, stored.settings | {"env": None}, stored.read())
    with pytest.raises(footwork.UserError, match=r"other gait_hz.*--init"):  # the preset has changed since
        footwork.train(walk(robots.g1(), HUMANOID), out=run, resume=True, steps=128, progress=False)
    task = walk(robots.g1(), released("g1-walk").env)
    file = footwork.PolicyFile(footwork.train(task, out=run, resume=True, steps=128, progress=False).policy)
    assert file.info.variant == task_for(file, task, None, 0).robot.variant == "29dof"
    assert json.loads((run / "settings.json").read_text())["robot"] is None


def test_only_a_robots_own_variants_stand_in_for_it(own):
    assert len(make_task(own("loaded"), None, "g1-23dof").robot.joints) == 23
    with pytest.raises(footwork.UserError, match="makes its own robot"):
        make_task(own("quadruped"), None, "g1-23dof")


@pytest.mark.parametrize(("speed", "weak_nm", "strong_nm"), [(0, 88, 139), (15, 88, 69.5), (-15, 88, 139)])
def test_episodes_have_either_hip_gearing(speed, weak_nm, strong_nm):
    """Full torque holds up to half of the no-load speed, 32 or 20 rad/s, and falls to nothing from there."""
    robot = robots.g1()
    gearing = {name: x for name, x in legged.legged_randomizers(robot).items() if "gearing" in name}
    env = Env(replace(walk(robot, HUMANOID), randomizers=gearing), 32, backend="mujoco", threads=1)
    (randomizer,), sim = gearing.values(), env.world.sim
    strong = sim.parameter(Parameter.ARMATURE)[:, 6] > 0.02
    assert 8 < strong.sum() < 24
    armature = torch.where(strong, 0.0251, 0.01018)
    assert torch.allclose(sim.parameter(Parameter.ARMATURE)[:, [6, 12]], armature[:, None])
    qpos, qvel, ctrl = sim.qpos.clone(), torch.zeros_like(sim.qvel), sim.qpos[:, 7:].clone()
    qpos[:, 2], qvel[:, 6], ctrl[:, 0] = 2.0, speed, 2.8
    sim.set_state(qpos, qvel)
    for _ in range(2):  # the first shows which way the motor pulls
        sim.push(qvel - sim.qvel)
        randomizer.step(env.world)
        sim.step(ctrl, 1)
    assert sim.motor_torque[:, 0] == pytest.approx(torch.where(strong, strong_nm, weak_nm), rel=1e-3)
    assert (sim.parameter(Parameter.KP) * sim.parameter(Parameter.STRENGTH))[:, 0] == pytest.approx(100)
