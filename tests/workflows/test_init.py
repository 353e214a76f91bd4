"""`train --init`. The truth is the old policy file, run beside the new one on the same readings."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import footwork
from footwork.cli import main
from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.locating import sha256
from footwork.formats.policy_file import PolicyFile
from footwork.policies import cloning
from footwork.robots import Joint
from footwork.sim2real.export.graph import with_metadata
from footwork.sim2real.export.messages import parse_model
from footwork.tasks import observations, registry
from footwork.tasks.controller import Actions, Observation
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Reward
from footwork.workflows.loading import open_policy, task_settings
from tests.sim2real.arm import JOINTS, SMALL, reach, small_env
from tests.workflows import aim
from tests.workflows.runs import QUICK, newest

RELEASED = Path(__file__).parents[1] / "frozen" / "runs"
HELD = {"steps": 16, "warm_start": {"critic_warmup_steps": 1000}}


def arm(joints=JOINTS, scale=1.0, without=(), extra=None, **changes):
    task = reach(joints)
    actor = {
        **(extra or {}),
        "joint_pos": observations.joint_pos(task.robot),
        "joint_vel": observations.joint_vel(task.robot),
        "last_action": observations.last_action(task.robot),
        "command": observations.command(),
    }
    actor = {name: term for name, term in actor.items() if name not in without}
    return replace(task, **{"actor": actor, "actions": Actions(scale=scale), "history": 2} | changes)


def train(out, task=None, algo="ppo", learner=None, **options):
    options = QUICK | {"algo": algo, "learner": SMALL[algo] | (learner or {})} | options
    return footwork.train(task or arm(), out=out, **options)


def lively(out, algo="ppo", kind="mlp"):
    """A run whose actions are far from zero, but within their bounds."""
    network = {"kind": kind, "hidden_sizes": [16], "gru_size": 4, "activation": "silu"}
    run = train(out, algo=algo, learner={"network": network}, steps=64)
    saved = Checkpoint(newest(out))
    state = saved.read()
    head = state["learner"]["actor"]["mlp"]["head"]["weight"]
    head["value"] = np.random.default_rng(0).normal(0, 0.3, head["value"].shape).astype(np.float32)
    normalizer = state["learner"]["actor"]["normalizer"]
    normalizer["scale"], state["learner"]["steps"] = normalizer["scale"].clip(max=2), 100_000
    checkpoint.save(saved.path, saved.settings, state)
    footwork.export(out, task=arm(), force=True)
    return run


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return lively(tmp_path_factory.mktemp("old") / "first")


@pytest.fixture(autouse=True)
def _brief_cloning(monkeypatch):
    for name, value in {
        "ROUND_STEPS": 128,
        "ROUNDS": 3,
        "UPDATES": 80,
        "BATCH": 256,
        "CLOSE_ENOUGH": 1e-3,
    }.items():
        monkeypatch.setattr(cloning, name, value)


def gap_rad(first, second, task=None, joints=slice(None), relative=False):
    """The largest difference of two files' targets while the first drives, or else their relative RMS."""
    env, files = small_env(task or arm()), (open_policy(first), open_policy(second))
    targets = []
    for _ in range(8):
        targets.append([file(env.sensors.inputs()) for file in files])
        env.drive(torch.from_numpy(targets[-1][0]))
    a, b = np.swapaxes(targets, 0, 1)[..., joints]
    assert a.std((0, 1)).max() > 1e-4
    return (
        np.sqrt(np.square(a - b).sum() / np.square(a - a.mean((0, 1))).sum())
        if relative
        else abs(a - b).max()
    )


def as_released(policy, out):
    """A copy of a policy file without the signature, which released files do not have."""
    info = PolicyFile(policy).info
    training = info.training.model_copy(update={"signature": None})
    out.write_bytes(
        with_metadata(parse_model(policy.read_bytes()), info.model_copy(update={"training": training}))
    )
    return out


def without_signature(folder, out):
    saved = Checkpoint(newest(folder))
    checkpoint.save(out, saved.settings, {key: x for key, x in saved.read().items() if key != "signature"})
    return out


SOURCES = {
    "run": lambda old, _: old.folder,
    "file": lambda old, _: old.policy,
    "older file": lambda old, folder: as_released(old.policy, folder / "old.onnx"),
    "older checkpoint": lambda old, folder: without_signature(old.folder, folder / "old.safetensors"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_same_targets_come_out_under_new_terms_joints_history_pose_and_scale(old, tmp_path, source):
    joints = {
        "wrist": Joint(0.3, 22.0, 0.2),
        "elbow": Joint(-0.25, 21.0, 0.2),
        "shoulder": Joint(0.12, 20.0, 0.15),
    }
    task = arm(joints, scale=1.5, extra={"gyro": Observation(lambda s, _: s.joint_pos.square())}, history=3)
    new = train(tmp_path / "new", task, init=SOURCES[source](old, tmp_path), **HELD)
    assert new.init.actor == "copied"
    assert {"gyro", "the joint wrist", "1 of history's frames", "joint_vel (1 of 3)"} < set(new.init.added)
    assert {"command", "2 joints"} < set(new.init.matched) and not new.init.dropped

    env, before, after = small_env(arm()), PolicyFile(old.policy), PolicyFile(new.policy)
    env.step(torch.ones(4, 2))
    # A last action of zero is another target in each, so both are told of the same one.
    states = [np.zeros((4, size), np.float32) for size in (14, 34)]
    states[1][:, 2:5] = 0, 0.05 / 0.3, -0.02 / 0.225
    before.state, after.state = states
    for _ in range(5):
        readings = env.sensors.inputs()
        mirrored = readings | {name: readings[name].flip(1) for name in ("joint_pos", "joint_vel")}
        target = before(readings)
        np.testing.assert_allclose(after(mirrored)[:, ::-1], target, atol=2e-5)
        env.drive(torch.from_numpy(target))
    assert target[:, :2].std(0).min() > 1e-3


def test_an_unchanged_run_keeps_its_actions_critic_and_noise(old, tmp_path):
    new = train(tmp_path, init=old.folder, **HELD)
    assert (new.init.critic, new.init.setup_steps, new.init.added) == ("copied", 0, [])
    assert gap_rad(old.policy, new.policy) < 1e-6
    before, after = (Checkpoint(newest(x.folder)).read("learner") for x in (old, new))
    np.testing.assert_allclose(before["log_std"]["value"], after["log_std"]["value"], atol=1e-6)
    moved = abs(before["critic"]["head"]["weight"]["value"] - after["critic"]["head"]["weight"]["value"])
    assert 0 < moved.max() < 0.02  # it learnt on, from where it was


def test_what_is_dropped_is_named(old, tmp_path):
    task = arm(JOINTS | {"elbow": Joint(-0.2, 21.0, 0.0)}, without=["joint_vel"], history=1)
    started = train(tmp_path, task, init=old.policy, **HELD).init
    parts = ["joint_pos (1 of 2)", "joint_vel", "last_action (1 of 2)", "the joint elbow"]
    assert started.dropped == [*parts, "1 of history's frames"]


@pytest.mark.parametrize(
    ("algo", "learner", "how"),
    [
        ("sac", {}, "copied and fitted"),
        pytest.param("td3", {}, "copied and fitted", marks=pytest.mark.slow),
        pytest.param("ppo", {"network": {"hidden_sizes": [24, 24]}}, "cloned", marks=pytest.mark.slow),
    ],
)
def test_another_learner_or_network_is_fitted_to_the_old_actions(
    old, tmp_path, monkeypatch, algo, learner, how
):
    if how == "cloned":  # from nothing, it needs all of its updates
        monkeypatch.undo()
    new = train(tmp_path, algo=algo, learner=learner, init=old.policy, envs=16, **HELD)
    assert new.init.actor == how and new.init.setup_steps > 0
    assert gap_rad(old.policy, new.policy, relative=True) < 0.25


@pytest.mark.slow
def test_another_action_space_is_cloned_from_the_file_and_refused_from_a_checkpoint(old, tmp_path):
    task = arm(extra={"target": observations.last_target(arm().robot)}, actions=Actions(True, scale=3))
    with pytest.raises(UserError, match="another action space"):
        train(tmp_path, task, init=old.folder, **HELD)
    new = train(tmp_path, task, init=old.policy, **HELD)
    assert new.init.actor == "cloned"
    assert footwork.evaluate(new.policy, task=task, episodes=8).metrics["error"].mean == pytest.approx(
        footwork.evaluate(old.policy, task=arm(), episodes=8).metrics["error"].mean, abs=0.03
    )


@pytest.mark.parametrize(
    ("algo", "kind"),
    [
        ("sac", "gru"),
        *(pytest.param(*x, marks=pytest.mark.slow) for x in (("td3", "mlp"), ("distill", "gru"))),
    ],
)
def test_every_learner_goes_on_from_its_own_file_and_run(tmp_path, algo, kind):
    first = lively(tmp_path / "first", algo, kind)
    learner = {"learning_rate": 1e-9}  # a distillation's student is not held
    for name, source in (("file", first.policy), ("run", first.folder)):
        new = train(tmp_path / name, algo=algo, learner=learner, init=source, **HELD | {"steps": 64})
        assert (new.init.actor, new.init.critic) == ("copied", "copied" if name == "run" else "new")
        assert gap_rad(first.policy, new.policy, relative=True) < (0.5 if algo == "distill" else 1e-4)


def test_the_actor_moves_only_after_the_warm_up_and_resumes_bit_for_bit_without_its_origin(old, tmp_path):
    source = Path(shutil.copy(old.policy, tmp_path / "gone.onnx"))
    options = {"init": source, "steps": 128, "warm_start": {"critic_warmup_steps": 48}}
    whole = train(tmp_path / "whole", **options)
    part = train(tmp_path / "part", **options, callback=lambda metrics: metrics["steps"] < 32)
    assert part.steps == 32
    assert gap_rad(old.policy, part.policy) < 1e-6 < 1e-4 < gap_rad(old.policy, whole.policy)
    source.unlink()
    resumed = footwork.train(arm(), out=part.folder, resume=True, progress=False)
    assert resumed.init == whole.init
    recorded = PolicyFile(whole.policy).info.training.init
    assert (recorded["policy"], recorded["sha256"]) == ("gone.onnx", sha256(old.policy))
    assert newest(part.folder).read_bytes() == newest(whole.folder).read_bytes()
    assert part.policy.read_bytes() == whole.policy.read_bytes()


@pytest.mark.parametrize(("warm_start", "paid"), [({}, 1.0), ({"schedule_steps": 0}, 0.0)])
def test_ramps_go_on_from_where_they_were(old, tmp_path, warm_start, paid):
    task, seen = arm(rewards={"late": Reward(1.0, lambda w: torch.ones(w.num_envs), Ramp(30, 60))}), []
    train(tmp_path, task, init=old.policy, steps=16, warm_start=warm_start, callback=seen.append)
    assert seen[0]["reward/late"] == pytest.approx(paid)


def test_a_shipped_policy_by_its_name_and_the_command_that_the_file_records(tmp_path, capsys):
    flags = ["--backend", "mujoco", "--envs", "4", "--steps", "1", "--threads", "1", "--env.history", "4"]
    assert main(["train", "go2-walk", "--init", "go2-walk", "--out", str(tmp_path), "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["init"]["dropped"] == []
    assert gap_rad("go2-walk", tmp_path, registry.make("go2-walk")) < 1e-5
    assert "train go2-walk --init go2-walk " in open_policy(tmp_path).info.training.command
    assert json.loads((tmp_path / "settings.json").read_text())["learner"]["symmetry"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["go2-ppo", "go2-ppo/policy.onnx", "go2-sac", "go2-sac/policy.onnx"])
def test_released_runs_and_files(tmp_path, source):
    run = source.partition("/")[0]
    options = QUICK | HELD | {"algo": run.removeprefix("go2-")}
    gait = task_settings(open_policy(RELEASED / run)).gait.model_dump()  # today's clock runs differently
    new = footwork.train("go2-walk", init=RELEASED / source, out=tmp_path, env={"gait": gait}, **options)
    assert gap_rad(RELEASED / run, new.policy, registry.make("go2-walk")) < 1e-5
    assert str(RELEASED).encode() not in new.policy.read_bytes()


@pytest.mark.slow
def test_an_untied_policy_turns_symmetry_off(tmp_path):
    options = QUICK | {"learner": {"network": {"hidden_sizes": [8]}, "symmetry": False}, "steps": 64}
    first = footwork.train("go2-walk", out=tmp_path / "first", **options)
    new = footwork.train("go2-walk", init=first.policy, out=tmp_path / "new", **QUICK | HELD)
    assert gap_rad(first.policy, new.policy, registry.make("go2-walk")) < 1e-5
    assert not json.loads((new.folder / "settings.json").read_text())["learner"]["symmetry"]


@pytest.mark.parametrize("algo", ["ppo", pytest.param("sb3-ppo", marks=pytest.mark.slow)])
def test_a_gymnasium_policy(old, tmp_path, algo):
    common = {"envs": 4, "threads": 1, "progress": False}
    learner = {"horizon" if algo == "ppo" else "n_steps": 16, "learning_rate": 0.01}
    first = footwork.train(aim.AIM, algo=algo, out=tmp_path / "first", steps=128, learner=learner, **common)
    options = common | HELD | {"learner": {"horizon": 4}}
    new = footwork.train(aim.AIM, init=first.policy, out=tmp_path / "new", **options)
    rows = np.random.default_rng(0).uniform(40, 60, (50, 2))
    before, after = (ExternalPolicyFile(x.policy)(rows) / aim.HALF for x in (first, new))
    assert abs(before - after).max() < (1e-5 if algo == "ppo" else 0.05) < before.std(0).max()
    for source, task, fault in (
        (first.folder, "gym:Pendulum-v1", "2 observations and 2 actions"),
        (old.policy, aim.AIM, "shares no observations"),
    ):
        with pytest.raises(UserError, match=fault):
            footwork.train(task, init=source, out=tmp_path / "refused", **options)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"init": "nowhere"}, "there is no nowhere"),
        ({"init": ""}, "init cannot be"),
        ({"init": "go2-walk"}, "none of arm's joints"),
        ({"init": "so101-pick-base"}, "is a base policy"),
        ({"init": "go2-walk", "algo": "sb3-ppo"}, "sb3-ppo cannot start from --init"),
        ({"warm_start": {"std": 0.1}}, "--warm-start.std needs --init"),
        ({"callback": 3}, "callback must be a function"),
    ],
)
def test_refusals_leave_no_folder(tmp_path, options, fault):
    with pytest.raises(UserError, match=fault):
        footwork.train(arm(), out=tmp_path / "run", **QUICK, **options)
    assert not (tmp_path / "run").exists()


def test_a_settings_file_cannot_name_an_address(tmp_path):
    (tmp_path / "settings.json").write_text('{"init": "hf://owner/name"}')
    with pytest.raises(UserError, match="give it as --init"):
        footwork.train(arm(), settings=tmp_path / "settings.json")


def test_a_callback_sees_each_iteration_and_its_error_loses_nothing(tmp_path):
    seen = []

    def callback(metrics):
        seen.append(metrics)
        return 1 / (48 - metrics["steps"])

    with pytest.raises(ZeroDivisionError):
        train(tmp_path, steps=96, log_steps=32, callback=callback)
    assert [x["steps"] for x in seen] == [16, 32, 48]
    assert len({x["learner/value_loss"] for x in seen}) == 3
    assert "reward/near" not in seen[0] and seen[1]["reward/near"] == seen[2]["reward/near"]
    assert Checkpoint(newest(tmp_path)).read("learner", "steps") == 48
