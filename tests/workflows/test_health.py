"""Tasks that cannot be exported or learnt are refused in one line, and leave no folder."""

import copy
from dataclasses import replace

import pytest
import torch

from footwork.errors import UserError
from footwork.tasks import observations
from footwork.tasks.controller import Observation
from footwork.tasks.task import Reward
from footwork.workflows.training.health import NothingLearnt
from tests.sim2real.arm import reach
from tests.workflows.runs import train_arm


def constant(value):
    return lambda world: torch.full((world.num_envs,), value)


def with_reward(weight, term, **changes):
    return reach(rewards={**reach().rewards, "extra": Reward(weight, term)}, **changes)


@pytest.mark.parametrize(
    "term",
    [
        lambda sensors, _: sensors.joint_pos[:, None].mT[:, :, 0],
        lambda sensors, _: torch.special.i0(sensors.joint_pos),
        lambda sensors, _: torch.tensor(sensors.joint_pos.tolist()),
        lambda sensors, _: sensors.joint_pos + torch.randn_like(sensors.joint_pos),
        lambda sensors, _: sensors.joint_pos if sensors.joint_vel.abs().max() > 4 else sensors.joint_vel,
    ],
)
def test_a_term_that_cannot_be_exported_is_named_before_training(tmp_path, term, capfd):
    task = reach(actor={**reach().actor, "odd": Observation(term)})
    with pytest.raises(UserError, match="the actor's term 'odd' cannot be exported") as refusal:
        train_arm(tmp_path / "run", task, steps=10**9)
    assert "\n" not in str(refusal.value) and len(str(refusal.value)) < 350
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_term_that_mixes_environments_is_warned_of(tmp_path, caplog):
    centred = Observation(lambda sensors, _: sensors.joint_vel - sensors.joint_vel.mean(0))
    train_arm(tmp_path / "run", reach(actor={**reach().actor, "centred": centred}), steps=1)
    (warning,) = (line for line in caplog.messages if "mixes the environments" in line)
    assert "'centred'" in warning


def commands_with(**declared):
    commands = copy.copy(reach().commands)
    vars(commands).update(declared)
    return commands


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"starts_from": "lying"}, "starts_from: .* 'anywhere'"),
        ({"scenario": "reech"}, "scenario 'reech'.*reach"),
        ({"end_effector": "palm"}, "end_effector is 'palm', which is no site"),
        ({"commands": commands_with(on_timeout={"speed": 0.0})}, "on_timeout names 'speed'"),
        ({"commands": commands_with(axes={"speed": "forward"})}, "axes names 'speed'"),
        ({"actor": {"scan": observations.reading("lidar")}}, "reads the sensor 'lidar'"),
    ],
)
def test_a_wrong_declaration_is_named_before_training(tmp_path, changes, cause):
    with pytest.raises(UserError, match=cause):
        train_arm(tmp_path / "run", reach(**changes), steps=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "algo", "cause"),
    [
        (with_reward(1.0, constant(torch.nan)), "ppo", "not finite in reward/extra"),
        (with_reward(1e25, constant(1.0)), "ppo", "every update fails, since the reward extra"),
        (with_reward(-1e25, constant(1.0)), "sac", "every update fails, since the reward extra"),
        (reach(terminations={"always": constant(True)}), "td3", "ends on its first step.* always"),
    ],
)
def test_a_hopeless_run_stops_early_and_says_why(tmp_path, task, algo, cause):
    with pytest.raises(NothingLearnt, match=cause):
        train_arm(tmp_path / "deep/run", task, algo=algo, steps=20_000, checkpoint_steps=20_000)
    assert not list(tmp_path.iterdir())


def test_a_run_that_ends_before_its_first_log_is_judged_too(tmp_path):
    with pytest.raises(NothingLearnt, match="not finite in reward/extra"):
        train_arm(tmp_path / "run", with_reward(1.0, constant(torch.nan)), log_steps=10**6)
    assert not list(tmp_path.iterdir())


def test_rewards_that_never_leave_the_floor_teach_nothing(tmp_path):
    task = with_reward(-40.0, constant(1.0), min_reward=0.0)
    with pytest.raises(NothingLearnt, match=r"min_reward of 0.* raise the weight of extra"):
        train_arm(tmp_path, task, envs=64, steps=4096)


def test_a_sparse_reward_that_was_never_found_raises_no_alarm(tmp_path):
    rewards = {"goal": Reward(5.0, constant(0.0)), "time": Reward(-0.1, constant(1.0))}
    trained = train_arm(tmp_path, replace(reach(), rewards=rewards, min_reward=0.0), envs=64, steps=4096)
    assert trained.policy.exists() and trained.episode_return == 0


def test_a_term_that_raises_in_the_first_iteration_leaves_only_the_users_files(tmp_path):
    def late(world):
        return torch.zeros(world.num_envs) + 1 // (world.ticks - 3)

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ZeroDivisionError):
        train_arm(tmp_path, with_reward(1.0, late))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
