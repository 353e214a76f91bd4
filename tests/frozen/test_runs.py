"""Runs and examples of footwork 0.1, and runs of 0.2, which every later version must take as they are.

Each run is of a few steps with tiny networks, made by that release itself.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.formats.checkpoint import Checkpoint
from tests.runtime.processes import WAIT_S, python

RUNS, EXAMPLES = Path(__file__).with_name("runs"), Path(__file__).with_name("examples")


def targets(path):
    policy, random = footwork.PolicyFile(path), np.random.default_rng(0)
    for _ in range(3):
        readings = {
            name: random.uniform(-0.3, 0.3, (2, *shape)) for name, shape in sorted(policy.inputs.items())
        }
        result = policy(readings | {"imu_quat": np.array([[0.98, 0.1, -0.1, 0.14]] * 2)})
    return result


@pytest.mark.parametrize(
    "name",
    [
        *("go2-ppo", "go2-sac", "g1-walk", "g1-track", "residual", "imported"),
        *(f"0.2/{task}" for task in ("g1-track", "t1-walk", "go2-getup", "lift", "leap-spin")),
    ],
)
def test_a_released_run_is_scored_exported_and_resumed(name, tmp_path, caplog):
    run = shutil.copytree(RUNS / name, tmp_path / name)
    saved = json.loads((run / "settings.json").read_text())
    assert np.isfinite(footwork.evaluate(run, episodes=1, backend="mujoco").figures["return"].mean)
    exported = footwork.export(run, tmp_path / "again.onnx")
    np.testing.assert_allclose(targets(exported), targets(run / "policy.onnx"), atol=1e-5)

    verb = ["finetune", "--episodes", "1", "--base", "shipped"] if name == "residual" else ["train"]
    assert main([*verb, "--out", str(run), "--resume", "--steps", str(2 * saved["steps"])]) == 0
    before, after = (Checkpoint(x) for x in sorted((run / "checkpoints").iterdir()))
    assert after.read("learner", "steps") == 2 * before.read("learner", "steps")
    now, then = (sorted(filter(None, x["env"].get("rewards", {}).values())) for x in (after.settings, saved))
    assert now == then  # newer terms have no weight
    assert "learner." not in caplog.text and "env." not in caplog.text  # no renamed setting counts as new


def test_a_released_residual_finds_the_base_that_was_shipped_with_it(tmp_path):
    alone = shutil.copy(RUNS / "residual/policy.onnx", tmp_path)
    assert footwork.evaluate(alone, episodes=1, env={"episode_s": 0.2}).episodes == 1


def test_the_released_custom_task_runs(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "custom_task.py"))["main"](out=tmp_path / "run", steps=256, envs=8)
    assert "height_error: 0." in capsys.readouterr().out


def test_the_released_stable_baselines3_example_runs(tmp_path):
    runpy.run_path(str(EXAMPLES / "stable_baselines3_ppo.py"))["main"](tmp_path, 128, 4, episode_s=0.2)
    assert footwork.PolicyFile(tmp_path / "policy.onnx").info.training.learner == "sb3-ppo"


def test_the_released_thrifty_walk_takes_its_released_flags(tmp_path):
    task, run = f"{EXAMPLES / 'thrifty_walk.py'}:make", str(tmp_path / "run")
    flags = "--steps 32 --envs 8 --env.episode-s 0.2 --env.power-cost 0.004 --env.rewards.speed 1.5"
    assert main(["train", task, "--out", run, *flags.split(), "--learner.network.widths", "8"]) == 0
    rewards = footwork.PolicyFile(tmp_path / "run/policy.onnx").info.training.task_settings["rewards"]
    assert rewards["track_lin_vel_xy"] == 1.5
    assert main(["eval", run, "--task", task, "--episodes", "2"]) == 0


def test_the_released_driver_is_deployed(tmp_path):
    with python(EXAMPLES / "own_driver.py", cwd=tmp_path) as run:
        out, err = run.communicate(timeout=WAIT_S)
    assert "fault: None" in out, err
