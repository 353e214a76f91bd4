import json
import random
import shutil
import signal
from dataclasses import dataclass, replace

import mujoco
import numpy as np
import onnx
import pytest
import torch

import footwork
from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint
from footwork.policies import LEARNERS
from footwork.sim2real.export import robot as exporting
from footwork.tasks.randomization import Ramp, Randomizer
from footwork.workflows.training.run import Interrupted
from tests.sim2real.arm import MJCF, reach
from tests.workflows.runs import QUICK, curves, files, newest, train_arm


@dataclass(frozen=True)
class Signal(Randomizer):
    """Sends this process a signal in the middle of a training iteration."""

    number: int
    at_steps: int

    def step(self, world):
        if world.training and world.steps == self.at_steps:
            signal.raise_signal(self.number)


def with_curriculum():
    """Its rewards depend on the step count, and on a level for each environment."""

    def promote(world, ids):
        world.buffer("level")[ids] += 1
        return world.buffer("level")[ids]

    near = reach().rewards["near"]
    rewards = {
        "near": replace(near, ramp=Ramp(0, 96)),
        "level": replace(near, term=lambda w: w.buffer("level")),
    }
    return reach(rewards=rewards, curricula={"level": promote})


@pytest.mark.parametrize("algo", LEARNERS)
def test_a_stopped_run_saves_and_resumes_as_if_unbroken(tmp_path, algo):
    task, whole, broken = with_curriculum(), tmp_path / "whole", tmp_path / "broken"
    train_arm(whole, task, algo=algo, kind="gru")
    number, handler = signal.SIGINT if algo == "ppo" else signal.SIGTERM, signal.getsignal(signal.SIGINT)
    with pytest.raises(Interrupted, match="saved at step 48;"):
        train_arm(broken, replace(task, randomizers={"stop": Signal(number, 36)}), algo=algo, kind="gru")
    assert signal.getsignal(signal.SIGINT) is handler
    assert not (broken / "policy.onnx").exists()

    footwork.train(task, out=broken, resume=True, progress=False)
    assert newest(broken).read_bytes() == newest(whole).read_bytes()
    assert (broken / "policy.onnx").read_bytes() == (whole / "policy.onnx").read_bytes()
    assert curves(broken) == curves(whole)
    assert [step for step, _ in curves(whole)["reward/near"]] == [32, 64, 96]
    assert {"episode/return", "episode/error", "curriculum/level", "learner/reward"} <= set(curves(whole))


def test_the_seed_alone_fixes_the_policy(tmp_path):
    weights = []
    for number, (seed, threads) in enumerate([(1, 1), (1, 2), (2, 1)]):
        for seed_globally in (random.seed, np.random.seed, torch.manual_seed):
            seed_globally(number)
        policy = train_arm(tmp_path / str(number), seed=seed, threads=threads, steps=32).policy
        weights.append(onnx.load(policy).graph.SerializeToString())
    assert weights[0] == weights[1] != weights[2]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train_arm(tmp_path_factory.mktemp("run"), checkpoint_steps=16, keep_checkpoints=2).folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_can_be_made_longer_and_keeps_its_last_checkpoints(run):
    assert [path.stem[-3:] for path in sorted((run / "checkpoints").iterdir())] == ["080", "096"]
    trained = footwork.train(reach(), out=run, resume=True, steps=128, progress=False)
    assert [path.stem[-3:] for path in sorted((run / "checkpoints").iterdir())] == ["112", "128"]
    assert footwork.PolicyFile(trained.policy).info.training.steps == trained.steps == 128
    assert json.loads((run / "settings.json").read_text())["steps"] == 128


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": {"epochs": 9}}, r"learner.epochs was \d+ and is now 9"),
        ({"algo": "sac"}, "algo was ppo and is now sac"),
        ({"steps": 16}, "already trained for 96 steps"),
    ],
)
def test_a_resumed_run_keeps_its_settings(run, changes, message):
    before = files(run)
    with pytest.raises(UserError, match=message):
        footwork.train(reach(), out=run, resume=True, **changes)
    assert files(run) == before


def test_a_run_that_is_training_cannot_be_resumed_beside_itself(run):
    refusals = []

    class Intruder(Randomizer):
        def step(self, world):
            if world.training and not refusals:
                with pytest.raises(UserError, match="still training") as refusal:
                    footwork.train(reach(), out=run, resume=True)
                refusals.append(refusal)

    footwork.train(reach(randomizers={"second": Intruder()}), out=run, resume=True, steps=112, progress=False)
    assert refusals


def test_settings_that_a_checkpoint_lacks_are_named(run, caplog):
    footwork.export(run, task=reach())
    assert not caplog.messages
    saved = Checkpoint(newest(run))
    del saved.settings["learner"]["entropy"]
    checkpoint.save(saved.path, saved.settings, saved.read())
    footwork.export(run, task=reach())
    footwork.train(reach(), out=run, resume=True, steps=112, progress=False)
    assert [text.rpartition(": ")[2] for text in caplog.messages] == ["learner.entropy"] * 2


def test_a_run_killed_before_its_first_checkpoint_starts_again(run):
    policy, logged = (run / "policy.onnx").read_bytes(), curves(run)
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(UserError, match="a policy but no checkpoint"):
        footwork.train(reach(), out=run, resume=True)
    (run / "policy.onnx").unlink()
    assert footwork.train(reach(), out=run, resume=True).policy.read_bytes() == policy
    assert curves(run) == logged


def test_a_checkpoint_alone_exports_the_same_file(run, tmp_path):
    alone = shutil.copy(newest(run), tmp_path / "alone.safetensors")
    policy = (run / "policy.onnx").read_bytes()
    shutil.rmtree(run)
    assert Checkpoint(alone).read("learner", "actor", "normalizer", "count") > 96
    with pytest.raises(UserError, match="pass that object as `task`"):
        footwork.export(alone)
    assert footwork.export(alone, task=reach()).read_bytes() == policy


def test_export_replaces_a_different_file_only_by_force(run):
    older, before = min((run / "checkpoints").iterdir()), files(run)
    assert footwork.export(run, task=reach()) == run / "policy.onnx"
    with pytest.raises(UserError, match="add --force"):
        footwork.export(older, run / "policy.onnx", task=reach())
    with pytest.raises(UserError, match="cannot be replaced"):
        footwork.export(older, older, force=True, task=reach())
    assert files(run) == before
    footwork.export(older, run / "policy.onnx", force=True, task=reach())
    assert footwork.PolicyFile(run / "policy.onnx").info.training.steps == 80


def test_a_graph_that_differs_is_not_written(run, monkeypatch):
    def tampered(*arguments, trace=exporting.trace):
        model = trace(*arguments)
        bias = model.graph.initializer[-1]
        bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 0.01, bias.name))
        return model

    before = files(run)
    monkeypatch.setattr(exporting, "trace", tampered)
    with pytest.raises(exporting.ExportMismatch, match="nothing was exported"):
        footwork.export(run, force=True, task=reach())
    assert files(run) == before


@pytest.mark.parametrize(
    "changes",
    [
        {"device": "cuda:99"},
        {"backend": "bullet"},
        {"learner": {"epochs": 0}},
        {"algo": "sac", "learner": {"buffer_size": 10**14}},
    ],
)
def test_a_failed_start_leaves_nothing(tmp_path, monkeypatch, changes):
    monkeypatch.chdir(tmp_path)
    for out in (None, "deep/run"):
        with pytest.raises(UserError):
            train_arm(out, **changes)
    assert not list(tmp_path.iterdir())


def test_runs_get_fresh_folders_and_spare_what_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda _: "-now")
    folders = [train_arm(None, steps=1).folder for _ in range(2)]
    assert [folder.as_posix() for folder in folders] == ["runs/reach-now", "runs/reach-now-2"]
    (tmp_path / "settings.json").write_text("mine")
    with pytest.raises(UserError, match=r"would overwrite settings\.json"):
        train_arm(".")
    with pytest.raises(UserError, match="is a file"):
        train_arm("settings.json/run")
    assert (tmp_path / "settings.json").read_text() == "mine"


def test_relative_actions_learn_to_reach_and_the_file_does_it_in_plain_mujoco(tmp_path):
    learner = {"network": {"hidden_sizes": [32]}, "critic_hidden_sizes": [32], "horizon": 8, "minibatch": 512}
    learner |= {"epochs": 5, "gamma": 0.8, "learning_rate": 6e-3, "initial_std": 0.4}
    task = reach(episode_s=0.8)
    trained = footwork.train(task, out=tmp_path, steps=60_000, learner=learner, **QUICK | {"envs": 256})
    policy, model = footwork.PolicyFile(trained.policy), mujoco.MjModel.from_xml_path(str(MJCF))
    names = policy.info.joint_names
    for start, goal in [(-0.4, 0.8), (0.4, -0.7), (0.3, 0.0)]:
        data = mujoco.MjData(model)
        data.joint("shoulder").qpos = start
        policy.reset()
        for step in range(40):
            angles = [data.joint(name).qpos[0] for name in names]
            targets = policy({"joint_pos": [angles], "command": [[goal]]})[0]
            assert step or abs(targets[0] - start) < 0.151  # the first move starts from the first reading
            data.ctrl = targets[::-1]
            mujoco.mj_step(model, data, round(policy.info.control_dt / model.opt.timestep))
        assert data.joint("shoulder").qpos[0] == pytest.approx(goal, abs=0.08)
    # Standing still earns 0.8 s * (1 - 0.54).
    assert footwork.evaluate(tmp_path, task=task, backend="mujoco", episodes=64).metrics["return"].mean > 0.7
