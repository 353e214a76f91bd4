"""Files that footwork 0.1 wrote. Every later version must open them, so add to them and never replace one.

The policy and its checkpoint are of 64 steps of go2-walk. The robot is the import of the tests' walker, and
the log is of the tests' toy policy on their mock robot.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import footwork
from footwork import robots
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.deploy_log import read_log
from footwork.workflows.log_playback import recording_of

FILES = Path(__file__).with_name("files")
TARGETS = [
    [0.07657, 0.97637, -1.51389],
    [-0.07658, 0.9826, -1.49627],
    [0.09013, 0.90923, -1.5886],
    [-0.10331, 0.91989, -1.58076],
]
"""What plain ONNX Runtime gave for the readings below."""


def third_targets(path):
    policy, sizes = footwork.PolicyFile(path), {"joint_pos": 12, "joint_vel": 12, "imu_gyro": 3, "command": 3}
    for step in range(3):
        readings = {name: 0.5 * np.sin(np.arange(n) + step + len(name))[None] for name, n in sizes.items()}
        targets = policy(readings | {"imu_quat": np.array([[0.98, 0.1, -0.1, 0.14]])})
    return targets.reshape(4, 3)


def test_the_policy_file_gives_the_same_targets_and_finds_its_task():
    np.testing.assert_allclose(third_targets(FILES / "policy.onnx"), TARGETS, atol=2e-5)
    result = footwork.evaluate(FILES / "policy.onnx", episodes=2, backend="mujoco")
    assert result.task == "go2-walk" and result.figures["episode_seconds"].mean == pytest.approx(0.2)


def test_the_checkpoint_exports_the_same_policy(tmp_path):
    policy = footwork.export(FILES / "checkpoint.safetensors", tmp_path / "policy.onnx")
    np.testing.assert_allclose(third_targets(policy), TARGETS, atol=2e-5)


def test_the_checkpoint_resumes(tmp_path):
    (folder := tmp_path / "checkpoints").mkdir()
    shutil.copy(FILES / "checkpoint.safetensors", folder / "step-000000000064.safetensors")
    assert footwork.train(out=tmp_path, resume=True, steps=72, progress=False).steps == 72
    before, after = (Checkpoint(x).read("learner", "actor", "normalizer") for x in sorted(folder.iterdir()))
    assert after["count"] > before["count"] == 58


def test_the_robot_description_gives_the_same_robot():
    robot = robots.load(FILES / "robot")
    assert robot.joint_names == [f"{part}{leg}" for leg in range(4) for part in ("hip", "knee")]
    assert (robot.base, len(robot.feet), robot.opposite("knee2")) == ("trunk", 4, "knee3")
    assert robot.model.body_mass.sum() == pytest.approx(5 + 8 * 0.3)
    facts = [robot.default_joint_pos, robot.kp, robot.kd, robot.action_range, robot.effort_limit]
    np.testing.assert_allclose(np.stack(facts)[:, 1], [-1.5, 12.9, 0.201, 1.1, 20])


def test_the_deploy_log_gives_the_same_run():
    log = read_log(FILES / "deploy.mcap")
    assert log.complete and log.info.joint_names == ("a", "b", "c")
    assert [event.name for event in log.events] == [
        "passive",
        "ramp",
        "ready",
        "run",
        "settle",
        "rest",
        "damp",
    ]
    np.testing.assert_allclose(log.states["time_s"], np.arange(1, 454) / 100, atol=1e-6)
    np.testing.assert_allclose(log.states["joint_pos"][0], [-0.5, 0.6, 0])
    np.testing.assert_allclose(log.ticks["joint_target"][0], [0.6, 0.2, 0.55], atol=1e-6)
    assert log.sent["kp"][-2:].tolist() == [[10, 20, 30], [0, 0, 0]]
    assert recording_of(FILES / "deploy.mcap").steps == 227
