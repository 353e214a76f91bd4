"""From motion files to a policy file that needs them no more."""

import json
import shutil

import numpy as np
import pytest
import torch

import footwork
from footwork.cli.train_command import RunOptions, parse_run
from footwork.errors import UserError
from footwork.sim2real.runtime.commands import Keyboard
from footwork.sim2real.runtime.driver import Description, Response, Signal, responses
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.training.origin import open_origin
from footwork.workflows.training.resolving import resolve
from tests.runtime.bench import Bench, Mock
from tests.tracking.motions import G1, bending, saved
from tests.workflows.runs import QUICK

SMALL = {"horizon": 4, "epochs": 1, "network": {"widths": [8]}, "critic_widths": [8]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It is resumed, and exported again, after its motion files have gone."""
    folder, out = tmp_path_factory.mktemp("secret"), tmp_path_factory.mktemp("run")
    files = [
        saved(folder / "left arm.npz", bending(0)),
        saved(folder / "right.csv", bending(1, 30, 2.0, 5.0)),
    ]
    footwork.train("g1-track", motion=files, out=out, steps=16, learner=SMALL, **QUICK)
    shutil.rmtree(folder)
    footwork.train("g1-track", motion=files, out=out, steps=32, resume=True, progress=False)
    return out


def test_the_file_carries_its_clips_and_no_path(run):
    policy = footwork.PolicyFile(run / "policy.onnx")
    info = policy.info
    assert [clip.name for clip in info.clips] == ["left arm", "right"] and info.training.steps == 32
    assert set(policy.inputs) == {"joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command"}
    assert info.duration == pytest.approx(0.02 * info.clips[1].steps) and info.commands[0].range == (0, 2)
    assert "--motion 'left arm.npz' right.csv" in info.training.command and len(info.training.command) < 300
    assert b"secret" not in (run / "policy.onnx").read_bytes()


def test_a_replay_has_the_chosen_clip_as_its_ghost(run):
    recording = footwork.record(run, seconds=0.2, command=[2])
    pelvis = recording.body_names.index("pelvis")
    assert recording.ghost_pos_w[0, pelvis] == pytest.approx(recording.body_pos_w[0, pelvis], abs=0.03)
    assert abs(recording.ghost_quat_w[0, pelvis] @ recording.body_quat_w[0, pelvis]) > 0.999
    assert recording.actuals["clip"].tolist() == [2] * 10
    with pytest.raises(UserError, match="clips that are inside it"):
        footwork.evaluate(run, env={"motion": ["other.csv"]})


def test_check_fails_a_policy_that_has_learnt_nothing(run):
    result = footwork.check(run, trials=1, levels=0)
    assert "fell" in result.nominal.failure
    assert [(x.clip, x.finished) for x in result.nominal.performances] == [("left arm", 0), ("right", 0)]


def test_an_orderly_stop_waits_for_the_clip_to_end(run):
    policy = footwork.PolicyFile(run / "policy.onnx")
    g1 = {"robot": "g1", "variant": G1.variant, "joint_names": tuple(G1.joint_names), "allows_lockstep": True}
    robot = Mock(
        Description(**g1, responses=responses(Response.DAMP), period_s=0.02, ramp_s=0.1, ramp_speed=50)
    )
    bench = Bench(robot, policy, Script([[2], [1]], 0.1)).until("run")
    bench.run(0.3).pressed.append(Signal.STOP)
    bench.loop.run()
    began, ended = (next(x.time_s for x in bench.events if x.name == name) for name in ("run", "damp"))
    assert ended - began == pytest.approx(policy.info.duration + 1.5, abs=0.07) and not bench.faults


def test_digits_choose_a_clip(run):
    keyboard = Keyboard(footwork.PolicyFile(run / "policy.onnx").info)
    for typed, command in (("w", 0), ("2", 2), ("3", 2), ("1s", 1)):
        keyboard.type(typed)
        assert keyboard._posted[0].tolist() == [command]


def test_a_settings_file_reads_its_motions_again_while_they_exist(run, tmp_path):
    assert len(resolve({}, file=run / "settings.json").env.clips) == 2
    values = json.loads((run / "settings.json").read_text())
    values["env"]["motion"] = [str(saved(tmp_path / "new.csv", bending(0)))]
    (tmp_path / "settings.json").write_text(json.dumps(values))
    assert [clip.name for clip in resolve({}, file=tmp_path / "settings.json").env.clips] == ["new"]


def test_a_tracker_starts_a_new_clip_with_its_ties_and_with_the_new_previews_spread(tmp_path):
    kicking = np.tile(G1.default_qpos, (100, 1))
    kicking[:, 7] -= 1.5 * np.sin(np.linspace(0, 6 * np.pi, 100)) ** 2
    motion, out = saved(tmp_path / "kicks.npz", kicking), tmp_path / "run"
    options = QUICK | {"envs": 64, "steps": 256, "learner": {"horizon": 4}}
    footwork.train("g1-track", motion=motion, init="g1-track", out=out, **options)
    assert json.loads((out / "settings.json").read_text())["learner"]["symmetry"]
    old, new = (open_origin(str(x)).weights for x in ("g1-track", out))
    assert torch.allclose(new.layers[0][0], old.layers[0][0], atol=1e-5)
    assert (old.scale / new.scale).max() > 4 and (old.scale / new.scale)[:47] == pytest.approx(1, abs=0.01)


def test_the_flag_takes_several_files_and_only_for_tracking(tmp_path):
    files = [str(saved(tmp_path / name, bending(0))) for name in ("a.csv", "b.npz")]
    _, settings = parse_run("train", RunOptions, ["g1-track", "--motion", *files, "--seed", "1"], example="")
    assert np.allclose(*(clip.rows for clip in settings.env.clips))
    with pytest.raises(UserError, match="needs a file"):  # as from a shell variable that is not set
        parse_run("train", RunOptions, ["g1-track", "--motion"], example="")
    with pytest.raises(UserError, match="follows no motion file"):
        footwork.train("g1-walk", motion=files)
    with pytest.raises(UserError, match=r"missing\.csv"):
        footwork.train("g1-track", motion=tmp_path / "missing.csv", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
