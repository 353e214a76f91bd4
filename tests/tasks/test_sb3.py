import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from footwork.errors import UserError
from footwork.tasks.adapters.sb3 import SB3VecEnv
from footwork.tasks.adapters.single import SingleEnv
from footwork.tasks.locomotion.commands import VelocityCommands
from tests.tasks.toys import crawl, twitchy, twitchy_actions


def test_the_batch_behaves_as_sb3s_own_vector_of_monitored_environments():
    task = twitchy()
    ours = SB3VecEnv(task, 4, backend="mujoco")
    theirs = DummyVecEnv([lambda: Monitor(SingleEnv(task, backend="mujoco"))] * 4)
    assert np.array_equal(ours.reset(), theirs.reset())
    assert ours.env_is_wrapped(Monitor) == theirs.env_is_wrapped(Monitor)
    endings = set()
    for action in twitchy_actions(30, 4):
        (*arrays, infos), (*expected, expected_infos) = ours.step(action), theirs.step(action)
        assert all(np.array_equal(a, b) and a.dtype == b.dtype for a, b in zip(arrays, expected))
        for info, wanted in zip(infos, expected_infos):
            if "episode" in wanted:
                episode, wanted_episode = info.pop("episode"), wanted.pop("episode")
                assert episode["r"] == pytest.approx(wanted_episode["r"], abs=1e-6)
                assert episode["l"] == wanted_episode["l"] and episode.keys() == wanted_episode.keys()
                endings.add((episode["l"] == 4, info["TimeLimit.truncated"]))
        np.testing.assert_equal((infos, ours.reset_infos), (expected_infos, theirs.reset_infos))
    assert endings == {(False, False), (True, False), (True, True)}


def test_a_seed_is_used_once_and_fixes_later_resets_too():
    def starts(seed):
        env.seed(seed)
        return np.array([env.reset(), env.reset()])

    env = SB3VecEnv(crawl(), 2, backend="mujoco")
    first = starts(0)
    assert np.array_equal(first, starts(0))
    assert not np.array_equal(first, starts(1)) and not np.array_equal(*first)


def test_attributes_and_methods_belong_to_the_whole_batch():
    env = SB3VecEnv(crawl(commands=VelocityCommands()), 3, backend="mujoco")
    assert env.get_attr("task", [0, 2]) == [env.batch.task] * 2
    assert env.has_attr("render_mode") and not env.has_attr("missing")
    env.set_attr("note", 7)
    assert env.get_attr("note", 1) == [7]
    assert env.env_method("hold_command", [0.5, 0, 0]) == [None] * 3
    assert env.batch.sensors.command.tolist() == [[0.5, 0, 0]] * 3
    with pytest.raises(UserError, match="leave out indices"):
        env.set_attr("note", 8, indices=[0])
