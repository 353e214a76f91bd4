"""Functions, plain ONNX files and policy files as bases: in training, alone, and on a robot."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

import footwork
from footwork import UserError
from footwork.cli import main
from footwork.formats.vla.base import ask
from footwork.policies.bases import BaseSettings, open_base
from footwork.sim2real.intervals import Estimate
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision.objects import Pose
from footwork.sim2real.runtime.vision.sources import Vision
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.workflows.loading import task_for
from footwork.workflows.rehearsing import Choice, Rehearsal
from footwork.workflows.vla.finetune import Finetuned
from tests.formats.arms import ARM, random_view

SMALL = {"envs": 2, "steps": 4, "threads": 1, "episodes": 0, "progress": False, "backend": "mujoco"}
MINE = """
import pathlib
import numpy as np
pathlib.Path(__file__).with_name("ran").touch()

def towards_the_cube(proprio, object_pos, state=(0,)):
    step = np.zeros((len(proprio), 3, 7))
    step[..., :3] = 0.2 * (object_pos + [0, 0, 0.04] - proprio[:, :3])[:, None]
    step[..., 6] = state / 4
    return step, state + 1
"""
DELTAS = "--base-settings.actions end_effector_deltas"


@pytest.fixture(scope="module")
def on_function(tmp_path_factory):
    folder = tmp_path_factory.mktemp("function")
    (folder / "mine.py").write_text(MINE)
    source, settings = f"{folder}/mine.py:towards_the_cube", {"actions": "end_effector_deltas"}
    options = SMALL | {"episodes": 2, "env": {"episode_s": 0.5}}
    return source, footwork.finetune(
        "lift", base=source, base_settings=settings, out=folder / "run", **options
    )


def test_code_runs_only_when_the_user_names_it(on_function, tmp_path, capsys):
    source, done = on_function
    (ran := done.folder.parent / "ran").unlink()
    (tmp_path / "settings.json").write_text(json.dumps({"task": "lift", "base": source}))
    for line in (f"finetune --settings {tmp_path}/settings.json", f"finetune --out {done.folder} --resume"):
        assert main(line.split()) == 2 and "is code, which runs only if you" in capsys.readouterr().err
    assert main(["eval", str(done.folder)]) == 2 and "give --base" in capsys.readouterr().err
    assert footwork.export(done.folder, tmp_path / "again.onnx").read_bytes() == done.policy.read_bytes()
    assert not ran.exists() and str(done.folder.parent).encode() not in done.policy.read_bytes()


def test_the_emulators_line_asks_for_a_base_only_if_deploy_cannot_find_it(on_function):
    server = SimpleNamespace(deploy_flags={}, deploy_switches=())
    for policy, asks in ((str(on_function[1].folder), True), ("so101-pick", False), ("so101-stack", False)):
        choice = Choice(None, policy, None)
        task = choice.make()
        assert ("--base BASE" in Rehearsal(task, choice.policy_for(task)).deploy_line(server, False)) == asks


def test_an_untrained_residual_is_said_not_to_help(on_function):
    done = on_function[1]
    assert done.helped is False and done.return_gain.mean == 0 and "did not help" in done.verdict
    better, worse = (replace(done, gain=Estimate(x, (x - 0.1, x + 0.1))) for x in (0.2, -0.2))
    assert better.helped and "helped: the success rate changed by +20.0 points" in better.verdict
    assert not worse.helped and "worse" in worse.verdict and "-30.0 to -10.0" in worse.verdict
    assert "more --steps" in done.verdict and "--steps" not in replace(done, method="dagger").verdict
    assert Finetuned(Path(), Path(), 0, 0.0, 0, None, None).helped is None


def test_a_function_is_scored_alone_as_under_its_untrained_residual(on_function, capsys):
    source, done = on_function
    flags = f"--task lift --base {source} {DELTAS} --env.episode-s 1 --episodes 2 --backend mujoco --json"
    assert main(f"eval {source} {done.folder} {flags}".split()) == 0
    alone, corrected = json.loads(capsys.readouterr().out)["policies"]
    assert alone["return"] == pytest.approx(corrected["return"], abs=1e-4) and alone["return"] > 0
    assert main(["eval", source]) == 2 and "give --task" in capsys.readouterr().err


def test_the_robot_gets_the_base_actions_of_training(on_function):
    source, done = on_function
    policy = footwork.PolicyFile(done.policy)
    changes = {"episode_s": 2, "randomization.object_dropout": 0}
    env = Env(task_for(policy, None, changes, 0, source), 1, backend="mujoco", threads=1)
    now, pose = {}, lambda: {"red_cube": Pose((0.2, 0.0, 0.01))}
    with closing(Vision(policy, None, base=source, locate=pose)) as vision:
        vision.open()
        for step in range(10):
            now = {name: x[0].numpy() for name, x in env.sensors.inputs().items()}
            tick = Tick(0.1 * step, "run", 0.1 * step, now)
            for _ in range(1 if step else 3):  # while it waits for other inputs, the episode's time stays 0
                given = vision._parts[-1].read(tick)
            np.testing.assert_allclose(given["base_action"], now["base_action"], atol=1e-6)
            env.step(torch.full((1, 6), 0.3))
    assert now["base_action"][-1] == pytest.approx(0.15)  # three quarters closed, on its fourth chunk


@pytest.mark.parametrize("task", ["lift", pytest.param("so101-reach", marks=pytest.mark.slow)])
def test_a_policy_file_as_a_base_acts_as_it_does_alone(tmp_path, task):
    done = footwork.finetune(task, base=task, out=tmp_path, **SMALL)
    runs = []
    for file in map(footwork.PolicyFile, (done.policy, tmp_path / "base.onnx")):
        robots = SimulatedRobots(file, task_for(file, None, None, 0), 3, backend="mujoco", seed=1)
        runs.append([])
        for step in range(12):
            robots.step()
            runs[-1].append(robots.env.joint_target.numpy().copy())
            if step == 5:
                robots.reset(torch.tensor([1]))
    np.testing.assert_allclose(*runs, atol=1e-4)
    assert np.ptp(runs[0], axis=0).max() > 0.2
    with pytest.raises(UserError, match="needs the commands"):
        footwork.finetune("lift", base="so101-reach", out=tmp_path / "other", **SMALL)


def plain_onnx(path, weights):
    """For one robot at a time: `obs` times the weights, plus the mean of a float image's first channel."""
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        make.make_node("MatMul", ["obs", "weights"], ["product"]),
        make.make_node("Gather", ["pixels", "zero"], ["red"], axis=1),
        make.make_node("ReduceMean", ["red"], ["mean"], keepdims=0),
        make.make_node("Add", ["product", "mean"], ["out"]),
    ]
    shapes = {"obs": [1, len(weights)], "pixels": [1, 3, 24, 32], "out": [1, 6]}
    *inputs, output = (make.make_tensor_value_info(name, real, x) for name, x in shapes.items())
    constants = [onnx.numpy_helper.from_array(*x) for x in ((weights, "weights"), (np.array(0), "zero"))]
    graph = make.make_graph(nodes, "plain", inputs, [output], constants)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8), path)
    return str(path)


def test_a_plain_onnx_file_gets_the_readings_and_images_in_its_own_layout(tmp_path):
    weights = np.random.default_rng(0).uniform(-0.05, 0.05, (8, 6)).astype(np.float32)
    source, view = plain_onnx(tmp_path / "net.onnx", weights), random_view(3)
    view = view.with_more({"command": np.ones((3, 2))})
    base = open_base(source, ARM, BaseSettings(inputs=("command+joint_pos=obs",), cameras=("scene=pixels",)))
    red = view.images["scene"][..., 0].mean((1, 2))[:, None] / 255
    wanted = np.hstack([np.ones((3, 2)), view.joint_pos]) @ weights + red
    np.testing.assert_allclose(ask(base, view).action_chunk[:, 0], wanted, atol=1e-5)
    assert base.cameras == {"scene": (24, 32)} and not base.needs.instruction
    with pytest.raises(UserError, match="needs the input 'obs', and there are joint_pos, command"):
        ask(open_base(source, ARM, BaseSettings()), view)
    with pytest.raises(UserError, match=r"takes obs of shape \[8\], and gets \[6\]"):
        ask(open_base(source, ARM, BaseSettings(inputs=("joint_pos=obs",), cameras=("scene=pixels",))), view)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda joint_pos: joint_pos[0], r"shape \(6,\) for a batch of 2"),
        (lambda joint_pos: np.zeros((2, 7)), "say what they are with --base-settings.actions"),
        (lambda joint_pos: joint_pos * np.nan, "not finite"),
        (lambda joint_pos: joint_pos + 90, "far past its limits in the units 'radians'"),
        (lambda joint_pos: 1 / 0, "raised ZeroDivisionError"),
        (lambda joint_pos: {"action": joint_pos}, "returned a dict"),
        (lambda joint_pos, state: joint_pos, "needs a default of zeros"),
        (lambda joint_pos, state=(0, 0): (joint_pos, state[:, 0]), r"state of shape \(2,\)"),
        ("gone.py:policy", "there is no file gone.py"),
        ("so101-pick", "is itself a residual"),
    ],
)
def test_a_bad_base_is_one_clear_line(function, cause):
    with pytest.raises(UserError, match=cause):
        ask(open_base(function, ARM, BaseSettings()), random_view(2))


def test_only_a_base_that_reads_an_instruction_asks_the_task_for_one():
    task = registry.make("so101-reach")
    with pytest.raises(UserError, match="has no instructions"):
        footwork.evaluate(lambda joint_pos, instruction: joint_pos, task=task, episodes=1)


@pytest.mark.slow
def test_a_residual_on_a_policy_file_is_deployed_without_a_rig(tmp_path):
    from tests.feetech.test_shipped_policies import (
        Emulation,
        arm_emulation,
        between_fingertips,
        deploy,
        playing,
    )

    done = footwork.finetune("so101-reach", base="so101-reach", out=tmp_path / "run", **SMALL)
    goal, parts = np.array([0.28, 0.12, 0.06]), arm_emulation()
    flags = [word for key, x in parts.server.deploy_flags.items() for word in (f"--{key}", x)]
    with playing(Emulation(parts.plant, parts.server, lockstep=True, trace=tmp_path / "truth.npz")):
        deploy(done.policy, *flags, "--command", *goal, "--seconds", 2.5, "--log", tmp_path / "run.mcap")
    path = np.array([between_fingertips(x) for x in np.load(tmp_path / "truth.npz")["joint_pos"]])
    assert np.linalg.norm(path - goal, axis=1).min() < 0.02 < np.linalg.norm(path[0] - goal)


@pytest.mark.slow
def test_a_plain_onnx_file_travels_with_its_residual(tmp_path):
    source = plain_onnx(tmp_path / "net.onnx", np.eye(9, 6, dtype=np.float32) / 2)
    settings = {"inputs": ["joint_pos+object_pos=obs"], "cameras": ["wrist=pixels"]}
    options = {"env": {"episode_s": 0.5}, "backend": "mujoco"}
    footwork.finetune("lift", base=source, base_settings=settings, out=tmp_path / "run", **SMALL | options)
    alone = footwork.evaluate(source, task="lift", base_settings=settings, episodes=2, **options)
    Path(source).unlink()
    paired = footwork.evaluate(tmp_path / "run", episodes=2, backend="mujoco")
    assert paired.metrics["return"].mean == pytest.approx(alone.metrics["return"].mean, abs=1e-4)


@pytest.mark.slow
def test_check_and_demos_take_a_function(on_function, tmp_path):
    assert main(f"check {on_function[0]} --task lift {DELTAS} --levels 0 --trials 1".split()) == 1
    task = replace(registry.make("lift"), success=None, episode_s=0.3)
    done = footwork.demonstrate(task, tmp_path, policy=lambda joint_pos: joint_pos, episodes=2, image_size=16)
    assert done.episodes == 2
