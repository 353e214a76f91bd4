"""The gains, action scale and decimation, from their flags to the simulator and the policy file."""

import logging
import shlex

import mujoco
import numpy as np
import pytest
import torch

import footwork
from footwork import robots
from footwork.cli import main
from footwork.cli.train_command import RunOptions, parse_run
from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.sim2real import plant
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.track import for_tracking
from footwork.workflows.loading import open_policy, task_for
from tests.tracking.motions import bending, saved
from tests.workflows.runs import QUICK

JOINTS = {
    "go2-walk": "FL_thigh_joint",
    "g1-track": "left_ankle_roll_joint",
    "leap-spin": "if_pip",
    "so101-reach": "elbow_flex",
    "so101-pick": "elbow_flex",
}
SMALL = {"horizon": 4, "epochs": 1, "network": {"hidden_sizes": [8]}, "critic_hidden_sizes": [8]}
GAINS = {"kp": ["31", "*calf*=44"], "kd": 1.25, "decimation": 2}
KP = [31, 31, 44] * 4


def made(name, **control):
    changes = {"control": control, "randomization.enabled": False}
    return registry.make(name, overrides.apply(registry.default_settings(name), changes))


def gains_in(model, names):
    motors = {model.joint(joint).name: i for i, joint in enumerate(model.actuator_trnid[:, 0])}
    ids = [motors[name] for name in names]
    assert model.actuator_biasprm[ids, 1] == pytest.approx(-model.actuator_gainprm[ids, 0])
    return model.actuator_gainprm[ids, 0].tolist(), (-model.actuator_biasprm[ids, 2]).tolist()


@pytest.mark.parametrize(("name", "joint"), JOINTS.items())
def test_every_family_simulates_what_the_settings_say(name, joint):
    task = made(name, kp=f"{joint}=7.5", kd=f"{joint}=0.375", action_scale=f"{joint}=0.015", decimation=8)
    usual, at = robots.load(task.robot.name), task.robot.joint_names.index(joint)
    kp, kd = usual.kp.tolist(), usual.kd.tolist()
    kp[at], kd[at] = 7.5, 0.375
    still, moved = (Env(task, 1, backend="mujoco", threads=1) for _ in range(2))
    assert gains_in(moved.sim.model, task.robot.joint_names) == (kp, kd)
    assert task.control_dt == pytest.approx(8 * moved.sim.model.opt.timestep)
    still.step(torch.zeros(1, still.spaces.action))
    moved.step(torch.ones(1, moved.spaces.action))
    assert (moved.joint_target - still.joint_target)[0, at].item() == pytest.approx(0.015, abs=1e-6)


def test_getting_up_takes_the_gains_and_the_rate():
    task = made("go2-getup", **GAINS)
    assert gains_in(task.model, task.robot.joint_names) == (KP, [1.25] * 12) and task.control_dt == 0.01


def test_a_lone_number_is_for_the_joints_that_move_and_tracking_scales_follow_it():
    settings = TrackSettings(joints=("*knee*", "*shoulder*"), control={"kp": 120})
    robot, usual = for_tracking(robots.load("g1"), settings), robots.load("g1")
    knee, shoulder, elbow = (
        robot.joint_names.index(f"left_{x}_joint") for x in ("knee", "shoulder_yaw", "elbow")
    )
    assert (robot.kp[knee], robot.kp[elbow], robot.action_scale[elbow]) == (120, usual.kp[elbow], 0)
    assert robot.action_scale[shoulder] == pytest.approx(0.6 * usual.effort_limit[shoulder] / 120)
    assert robot.action_scale[knee] == usual.action_scale[knee]  # a step needs that of walking


def test_only_gains_that_are_alike_on_both_sides_keep_the_symmetry():
    assert made("go2-walk", kp="*calf*=40").symmetry and not made("go2-walk", kp="FL_calf*=40").symmetry


@pytest.mark.parametrize(
    ("name", "control", "words"),
    [
        ("go2-walk", {"kp": "*knee*=40"}, "no joint fits '.knee.' in control.kp.*FL_calf_joint"),
        ("go2-walk", {"kp": 0}, "above 0"),
        ("go2-walk", {"kd": "*calf*=-1"}, "at least 0"),
        ("go2-walk", {"kd": "stiff"}, "PATTERN=NUMBER"),
        ("so101-reach", {"action_scale": 0, "kp": 9}, "no joint for actions to move"),
        ("leap-spin", {"decimation": 0}, "decimation"),
        ("g1-track", {"decimation": 100}, "at most 0.1 s"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, control, words):
    with pytest.raises(UserError, match=words):
        made(name, **control)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out, env = tmp_path_factory.mktemp("run"), {"control": GAINS, "episode_s": 0.1}
    return footwork.train("go2-walk", out=out, steps=16, learner=SMALL, env=env, **QUICK)


def test_the_policy_file_has_them_and_its_command_repeats_them(run):
    info = open_policy(run.policy).info
    assert (list(info.kp), list(info.kd), info.control_dt) == (KP, [1.25] * 12, 0.01)
    _, settings = parse_run("train", RunOptions, shlex.split(info.training.command)[2:], example="")
    assert registry.make("go2-walk", settings.env).robot.kp.tolist() == KP


def test_another_model_gets_the_files_gains(run, tmp_path):
    spec = mujoco.MjSpec.from_file(str(robots.load("go2").mjcf))
    spec.compile()
    (path := tmp_path / "go2.xml").write_text(spec.to_xml())
    policy = open_policy(run.policy)
    task = task_for(policy, None, {"randomization.enabled": False}, 0, model=path)
    model = SimulatedRobots(policy, task, 1, backend=None, seed=0).env.sim.model
    assert gains_in(model, policy.info.joint_names) == (KP, [1.25] * 12)
    assert task.control_dt == pytest.approx(0.01)
    with pytest.raises(UserError, match="its gains are not those of go2"):
        footwork.evaluate(run.policy, task="go2-walk", episodes=1, backend="mujoco")


def test_check_runs_with_the_files_gains(run, monkeypatch):
    models, step = [], mujoco.mj_step

    def watched(model, *args, **options):
        models.append(model)
        step(model, *args, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(plant.mujoco, "mj_step", watched)
    with pytest.raises(KeyboardInterrupt):
        footwork.check(run.policy, trials=1, levels=0)
    assert gains_in(models[0], robots.load("go2").joint_names) == (KP, [1.25] * 12)


@pytest.mark.slow
def test_init_warns_of_other_gains_and_keeps_them_with_the_old_settings(run, tmp_path, caplog):
    options = QUICK | {"init": run.policy, "steps": 16, "learner": SMALL}
    with caplog.at_level(logging.WARNING, "footwork"):
        kept = footwork.train(settings=run.folder / "settings.json", out=tmp_path / "kept", **options)
        assert list(open_policy(kept.policy).info.kp) == KP and "different" not in caplog.text
        usual = footwork.train("go2-walk", out=tmp_path / "usual", **options)
    assert "different PD gains and control steps" in caplog.text
    assert list(open_policy(usual.policy).info.kp) == robots.load("go2").kp.tolist()


@pytest.mark.slow
def test_clips_are_sampled_at_the_control_rate(tmp_path, capsys):
    file = saved(tmp_path / "bend.npz", bending(0))
    seconds = footwork.read_motion(file).duration_s
    flags = "--env.control.decimation 2 --steps 8 --envs 2 --backend mujoco --threads 1 --learner.horizon 4"
    assert (
        main(["train", "g1-track", "--motion", str(file), "--out", str(tmp_path / "run"), *flags.split()])
        == 0
    )
    policy = open_policy(tmp_path / "run")
    clip, dt = policy.info.clips[0], policy.info.control_dt
    assert dt == 0.01 and (clip.last - clip.first) * dt == pytest.approx(seconds, abs=dt)
    assert task_for(policy, None, None, 0).control_dt == dt and "clips" not in policy.info.training.command
    # Without the file, the stored rows would play at another speed.
    file.unlink()
    again = ["train", "--settings", str(tmp_path / "run/settings.json"), "--out", str(tmp_path / "again")]
    assert main([*again, "--env.control.decimation", "4"]) == 2
    assert "a row every 0.01 s" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["leap-spin", "so101-reach"])
def test_a_servo_robots_file_is_scored_and_checked_with_its_own(name, tmp_path):
    env = {"control": {"kp": 2.5, "decimation": 25}, "episode_s": 0.3}
    policy = footwork.train(name, out=tmp_path, steps=16, learner=SMALL, env=env, **QUICK).policy
    info = open_policy(policy).info
    assert set(info.kp) == {2.5} and info.control_dt == 25 * robots.load(info.robot).model.opt.timestep
    assert footwork.evaluate(policy, episodes=1, model=robots.load(info.robot).mjcf).episodes == 1
    assert np.isfinite(footwork.check(policy, trials=1, levels=0).nominal.error)
