from dataclasses import replace

import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.tasks import randomization as dr
from footwork.tasks import registry
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Privileged, Reward
from tests.tasks.toys import BACKENDS, DT, actions, built_in, crawl, flat, make_env, rollout, standing


def only(index, world):
    return torch.arange(world.num_envs) == index


def air_time(world):
    seconds = world.buffer("air_time", 2, episodic=True)
    return seconds.add_(DT).mul_(1 - world.foot_contact).sum(1)


def test_rewards_are_weighted_per_second_and_floored():
    rewards = {
        "age": Reward(-2.0, lambda world: world.episode_steps),
        "alive": Reward(5.0, lambda world: torch.ones(world.num_envs)),
    }
    env = make_env(crawl(rewards=rewards, min_reward=0.0), 1)
    assert [env.step(a).reward.item() / DT for a in actions(env, 3)] == pytest.approx([3, 1, 0])
    assert env.statistics.report() == {"reward/age": -4.0, "reward/alive": 5.0}


def test_a_time_out_gives_the_final_observation_and_a_fall_on_that_step_is_no_time_out():
    task = crawl(episode_s=8 * DT, terminations={"fell": lambda w: only(1, w) & (w.episode_steps == 8)})
    env, endless = make_env(task), make_env(crawl())
    for count, action in enumerate(actions(env, 8), 1):
        step, unbroken = env.step(action), endless.step(action)
        assert (step.terminated | step.truncated).any() == (count == 8)
        assert all(map(torch.equal, step.final, unbroken.observations))
    assert step.terminated.tolist() == [False, True, False]
    assert step.truncated.tolist() == [True, False, True]
    assert step.final.critic[:, -1].tolist() == [8, 8, 8]
    assert step.observations.critic[:, -1].tolist() == [0, 0, 0]


def test_episodes_are_summed_up():
    task = crawl(
        rewards={"age": Reward(1.0, lambda world: world.episode_steps)},
        metrics={"age": lambda world: world.episode_steps},
        terminations={"fell": lambda w: only(0, w) & (w.episode_steps == 2)},
        truncations={"left": lambda w: only(1, w) & (w.episode_steps == 4)},
    )
    env = make_env(task)
    rollout(env, 4)
    assert env.ended.ids.tolist() == [0, 1] and env.ended.failed.tolist() == [True, False]
    np.testing.assert_allclose(env.ended.returns, [3 * DT, 10 * DT], rtol=1e-6)
    assert env.ended.metrics["age"].tolist() == [1.5, 2.5]
    report = env.statistics.report()
    assert report["episode/seconds"] == pytest.approx((2 + 2 + 4) / 3 * DT)
    assert report["episode/failed"] == pytest.approx(2 / 3)
    assert env.statistics.report() == {}


def test_without_auto_reset_only_the_chosen_environments_start_again():
    env = make_env(crawl(episode_s=2 * DT), auto_reset=False)
    rollout(env, 3)
    assert env.reset(torch.tensor([False, True, False])).critic[:, -1].tolist() == [3, 0, 3]
    assert env.reset(torch.tensor([], dtype=torch.long)).critic[:, -1].tolist() == [3, 0, 3]
    assert env.reset(torch.tensor([2])).critic[:, -1].tolist() == [3, 0, 0]


def test_training_staggers_only_the_first_time_outs():
    env = make_env(crawl(episode_s=10 * DT), 32, training=True)
    ends = torch.stack([env.step(action).truncated for action in actions(env, 20)])
    assert ends[:10].any(1).sum() >= 7
    assert (ends[:10].sum(0) == 1).all() and torch.equal(ends[:10], ends[10:])


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_episode_owes_nothing_to_the_one_before(backend):
    task = crawl(
        start=standing,
        history=3,
        episode_s=6 * DT,
        gait_hz=3.0,
        sensors={"force": Sensor(lambda world: world.sim.contact_force_w[:, world.feet, 2], "N")},
        critic={
            "torque": Privileged(lambda world: world.joint_torque),
            "previous": Privileged(lambda world: world.previous.action),
            "phase": Privileged(lambda world: world.memory.phase),
        },
        rewards={
            "air": Reward(1.0, air_time),
            "rate": Reward(1.0, lambda world: (world.memory.action - world.previous.action).sum(1)),
        },
        randomizers={"motors": dr.ActionDelay((0.025, 0.025)), "sensors": dr.SensorDelay((0.03, 0.03))},
    )
    used, new = make_env(task, 3, backend), make_env(task, 3, backend)
    for action in actions(used, 6, seed=1):
        step = used.step(100 * action)
    assert step.truncated.all()
    assert all(map(torch.equal, step.observations, new.observations))
    assert all(map(torch.equal, used.sensors.inputs().values(), new.sensors.inputs().values()))
    assert torch.equal(rollout(used, 6), rollout(new, 6))


@pytest.mark.parametrize("name", registry.TASKS)
def test_every_sensor_after_an_auto_reset_reads_as_in_a_new_environment_in_that_state(name):
    task = replace(built_in(name), randomizers={"late": dr.SensorDelay((0.01, 0.01))}, episode_s=5 * DT)
    task = replace(task, sensors={**task.sensors, "feet": Sensor(lambda w: w.foot_pos_w.flatten(1), "m")})
    env = make_env(task)
    for action in actions(env, task.episode_steps):
        step = env.step(action)
    assert step.truncated.all()
    new = make_env(replace(task, start=lambda *_: (env.sim.qpos, env.sim.qvel)), seed=5)
    new.hold_command(env.world.command)
    for sensor, values in env.sensors.inputs().items():
        assert torch.equal(values, new.sensors.inputs()[sensor]), sensor
    assert all(map(torch.equal, step.observations, new.observations))


@pytest.mark.parametrize("name", registry.TASKS)
def test_twenty_resets_give_twenty_starts(name):
    env, starts = make_env(replace(built_in(name), episode_s=1e-3), 1), set()
    for action in actions(env, 20):
        env.step(action)
        starts.add(tuple(env.sim.qpos[0].tolist()))
    assert len(starts) == 20


def test_the_caller_may_keep_or_spoil_what_a_step_returns():
    task = crawl(history=3, episode_s=5 * DT, commands=VelocityCommands())
    kept, spoiled = make_env(task), make_env(task)
    steps, copies = [], []
    for action in actions(kept, 12):
        steps.append(kept.step(action))
        copies.append(flat(steps[-1]))
        step = spoiled.step(given := action.clone())
        assert torch.equal(flat(step), copies[-1]) and torch.equal(given, action)
        for values in (
            given,
            *step.observations,
            *step.final,
            *step[1:4],
            *spoiled.sensors.inputs().values(),
        ):
            values.fill_(1)
    assert all(torch.equal(flat(step), copy) for step, copy in zip(steps, copies))


def test_a_held_command_outlasts_redraws_and_resets_until_it_is_handed_back():
    env = make_env(crawl(commands=VelocityCommands(mean_interval_s=0.01), episode_s=3 * DT))
    env.hold_command(given := torch.tensor([0.5, 0.25, -1]))
    given.zero_()
    for action in actions(env, 4):
        env.step(action)
        assert env.sensors.command.tolist() == [[0.5, 0.25, -1]] * 3
    env.hold_command(None)
    rollout(env, 1)
    assert (env.sensors.command[:, 0] != 0.5).all()


def test_a_step_is_rewarded_for_the_command_that_the_policy_saw():
    rewards = {"vx": Reward(1 / DT, lambda world: world.command[:, 0])}
    env = make_env(crawl(commands=VelocityCommands(mean_interval_s=0.01), rewards=rewards), 8)
    seen = env.sensors.command[:, 0]
    np.testing.assert_allclose(env.step(torch.zeros(8, 3)).reward, seen, rtol=1e-6)
    assert not torch.equal(env.sensors.command[:, 0], seen)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make_env(crawl()).step(torch.zeros(3)), r"must be \(3, 3\)"),
        (lambda: make_env(crawl(), seed=-1), "a seed must be"),
        (lambda: make_env(crawl(rewards={})), "at least one reward"),
        (lambda: make_env(crawl(history=0)), "history of 1 or more"),
        (lambda: make_env(crawl(commands=VelocityCommands())).hold_command([1.0]), "vx vy yaw_rate"),
        (
            lambda: rollout(make_env(crawl(rewards={"x": Reward(1, lambda w: w.joint_pos)})), 1),
            "the reward 'x'",
        ),
        (lambda: make_env(crawl(sensors={"state": Sensor(lambda w: w.joint_pos, "")})), "cannot be called"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()
