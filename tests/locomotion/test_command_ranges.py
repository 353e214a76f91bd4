"""Both ends of each velocity command's range, and commands that hold a heading."""

import math

import numpy as np
import pytest
import torch

from footwork.cli.train_command import RunOptions, parse_run
from footwork.errors import UserError
from footwork.tasks import registry
from footwork.tasks.env import Env


def env_with(flags, count=512):
    words = [
        "go2-walk",
        "--env.randomization.enabled",
        "False",
        *flags.replace("--", "--env.commands.").split(),
    ]
    task = registry.make("go2-walk", parse_run("train", RunOptions, words, example="")[1].env)
    return Env(task, count, backend="mujoco", threads=1, auto_reset=False)


def face(env, yaws):
    qpos = np.tile(env.task.robot.default_qpos, (len(yaws), 1))
    qpos[:, 3], qpos[:, 6] = np.cos(yaws / 2), np.sin(yaws / 2)
    env.sim.set_state(qpos, np.zeros((len(yaws), env.task.model.nv)))
    env.world.refresh()
    env.task.commands.step(env.world)
    return env.world.command.numpy().copy()


def test_commands_fill_their_ranges_and_stay_inside():
    env = env_with("--vx 0.5 2 --vy -0.1 0.4 --yaw-rate -0.7 -0.2 --standing-fraction 0")
    assert env.task.command_ranges == {"vx": (0.5, 2), "vy": (-0.1, 0.4), "yaw_rate": (-0.7, -0.2)}
    assert env.task.command_timeouts == {"vx": 0.5, "vy": 0, "yaw_rate": -0.2}
    drawn, (low, high) = env.world.command.numpy(), np.array([[0.5, -0.1, -0.7], [2, 0.4, -0.2]])
    assert (drawn >= low - 1e-6).all() and (drawn <= high + 1e-6).all()
    assert drawn.min(0) == pytest.approx(low, abs=0.03) and drawn.max(0) == pytest.approx(high, abs=0.03)


def test_a_robot_that_learns_to_stand_has_zero_in_its_range():
    env = env_with("--vx 0.5 2 --standing-fraction 0.25")
    assert env.task.command_ranges["vx"] == (0, 2) and env.task.command_timeouts["vx"] == 0
    stands = (env.world.command == 0).all(1)
    assert (
        stands.float().mean() == pytest.approx(0.25, abs=0.06) and env.world.command[~stands, 0].min() >= 0.5
    )


@pytest.mark.parametrize(
    ("flags", "words"), [("--vx 1 0", "lower bound"), ("--heading-fraction 2", "heading")]
)
def test_impossible_values_are_refused(flags, words):
    with pytest.raises(UserError, match=words):
        env_with(flags, 1)


def test_a_heading_command_turns_the_short_way_in_proportion_to_the_error():
    env = env_with("--heading-fraction 1 --heading-gain 0.25 --standing-fraction 0 --mean-interval-s 1e9", 64)
    goals = face(env, np.zeros(64))[:, 2] / 0.25
    assert goals.min() < -2.5 and goals.max() > 2.5
    for error in (0.0, 0.5, -3.0, 4.0):
        expected = 0.25 * math.remainder(error, 2 * math.pi)
        assert face(env, goals - error)[:, 2] == pytest.approx(expected, abs=1e-4)


def test_only_a_fraction_of_the_moving_commands_has_a_heading_within_the_range():
    flags = "--heading-fraction 0.5 --heading-gain 9 --yaw-rate -0.3 0.6 --standing-fraction 0.2 --vx 1 2"
    env = env_with(f"{flags} --mean-interval-s 1e9")
    ahead, behind = face(env, np.zeros(512)), face(env, np.full(512, math.pi))
    steered, stands = ahead[:, 2] != behind[:, 2], ahead[:, 0] == 0
    assert steered[~stands].mean() == pytest.approx(0.5, abs=0.08) and not ahead[stands].any()
    assert (ahead[:, 2].min(), ahead[:, 2].max()) == pytest.approx((-0.3, 0.6))


def test_a_held_command_is_not_steered():
    env = env_with("--heading-fraction 1 --standing-fraction 0", 4)
    env.hold_command([0.5, 0, 0.25])
    env.step(torch.zeros(4, env.spaces.action))
    assert env.world.command.tolist() == [[0.5, 0, 0.25]] * 4
