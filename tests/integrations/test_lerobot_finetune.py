"""The commands as a user runs them, each in a process of its own."""

import ctypes.util
import json
import subprocess
import sys

import pytest

pytest.importorskip("lerobot", reason="needs lerobot; run .ci/integrations")

from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset

from footwork.formats.policy_file import PolicyFile
from tests.integrations import saving


def run(module, *args, status=0):
    done = subprocess.run([sys.executable, "-m", module, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def finetune(base, out, *args, status=0):
    sizes = ("--steps", 400, "--envs", 4, "--episodes", 4)
    return run(
        "footwork", "finetune", "so101-pick", "--base", base, *sizes, "--out", out, *args, status=status
    )


def train_act(tmp_path):
    policy = {"type": "act", "device": "cpu", "push_to_hub": False} | saving.SMALL_ACT
    policy["pretrained_backbone_weights"] = "null"
    run(
        "lerobot.scripts.lerobot_train",
        *(f"--policy.{key}={value}" for key, value in policy.items()),
        *("--dataset.repo_id=test/demos", f"--dataset.root={tmp_path / 'demos'}"),
        "--trackio.enable=false",  # which would upload its logs
        *("--steps=3", "--batch_size=4", "--num_workers=0", f"--output_dir={tmp_path / 'act'}"),
    )


def test_lerobot_trains_on_our_demonstrations_and_we_learn_a_residual_on_its_policy(tmp_path):
    run("footwork", "demos", "so101-pick", "--episodes", 2, "--out", tmp_path / "demos")
    train_act(tmp_path)
    done = finetune(tmp_path / "act", tmp_path / "run", "--json")
    report = json.loads(done.stdout)
    assert report["steps"] >= 400 and 0 <= report["after"]["success_rate"] <= 1
    assert "does not record its rate" not in done.stderr
    assert "base_action" in PolicyFile(tmp_path / "run/policy.onnx").inputs
    scored = run("footwork", "eval", tmp_path / "run", "--base", tmp_path / "act", "--episodes", 2, "--json")
    assert json.loads(scored.stdout)["episodes"] == 2


def test_a_residual_on_smolvlas_features(tmp_path, monkeypatch):
    if ctypes.util.find_library("OSMesa"):  # which crashes triton, unless that is imported with care
        monkeypatch.setenv("MUJOCO_GL", "osmesa")
    options = saving.small_smolvla(saving.shrunken_vlm(tmp_path / "vlm"))
    base = saving.save(tmp_path / "smolvla", "smolvla", **options)
    done = finetune(base, tmp_path / "run", "--residual.sees", "features", "--json")
    assert json.loads(done.stdout)["steps"] >= 400
    assert PolicyFile(tmp_path / "run/policy.onnx").inputs["base_features"] == (64,)


def test_without_statistics_or_a_camera_the_command_stops_with_one_line(tmp_path):
    base = saving.save(tmp_path / "act", "act", **saving.SMALL_ACT)
    done = finetune(base, tmp_path / "run", "--base-settings.cameras", "ceiling=front", status=2)
    assert "'ceiling'" in done.stderr.splitlines()[-1]
    saving.save_processors(base, PreTrainedConfig.from_pretrained(base), None)
    done = finetune(base, tmp_path / "run", status=2)
    assert "lacks the normalization statistics" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_lerobot_trains_on_objects_and_takeovers_and_its_policy_sees_the_tracker(tmp_path):
    how = ("--policy", "lift", "--takeovers", 0.5, "--observations", "objects")
    run("footwork", "demos", "lift", "--episodes", 2, "--out", tmp_path / "demos", *how)
    assert LeRobotDataset("test/demos", tmp_path / "demos")[0]["intervention"].dtype.itemsize == 1
    train_act(tmp_path)
    scored = run("footwork", "eval", tmp_path / "act", "--task", "lift", "--episodes", 2, "--json")
    assert json.loads(scored.stdout)["episodes"] == 2
    refused = run("footwork", "eval", tmp_path / "act", "--task", "stack", status=2)
    assert "has 5 numbers" in refused.stderr
