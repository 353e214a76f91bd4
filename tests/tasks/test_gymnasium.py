import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, RecordEpisodeStatistics
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from footwork.errors import UserError
from footwork.tasks import registry
from footwork.tasks.adapters.single import SingleEnv
from footwork.tasks.adapters.vector import BatchedEnv
from footwork.tasks.registry import TASKS
from tests.tasks.toys import DT, crawl, has_gl, twitchy, twitchy_actions

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]


def test_every_task_has_an_id():
    assert sorted(TASKS) == sorted(registry.TASKS)


@pytest.mark.parametrize(
    "script",
    [
        "import gymnasium, footwork; gymnasium.spec(ID)",
        "import footwork; assert 'gymnasium' not in sys.modules; import gymnasium; gymnasium.spec(ID)",
        "import footwork, importlib.util as u; u.find_spec('gymnasium'); import gymnasium as g; g.spec(ID)",
        "from gymnasium.envs.registration import _find_spec; _find_spec('footwork:' + ID)",
        "sys.modules['gymnasium'] = None; import footwork.formats.policy_file",
    ],
)
def test_registration_works_in_any_order_and_imports_nothing_heavy(script):
    light = "assert not {'torch', 'mujoco'} & set(sys.modules)"
    code = f"import sys; ID = 'footwork/go2-walk-v0'; {script}; {light}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("error", "ignore:.*Box observation space m..imum value is -?infinity")
@pytest.mark.parametrize("name", registry.TASKS)
def test_every_task_passes_both_checkers(name):
    env = gymnasium.make(f"footwork:footwork/{name}-v0", width=32, height=24)
    check_env(env.unwrapped, skip_render_check=not has_gl())
    sb3_check_env(env)
    env.close()


def test_make_takes_a_backend_a_robot_and_settings():
    settings = {"episode_s": 2 * DT, "randomization.enabled": False}
    env = gymnasium.make("footwork/go2-walk-v0", backend="mujoco", robot="g1", settings=settings)
    batch = env.unwrapped.batch
    assert (batch.sim.name, batch.task.robot.name, batch.task.randomizers) == ("mujoco", "g1", {})
    env.reset(seed=0)
    assert [env.step(env.action_space.low * 0)[2:4] for _ in range(2)] == [(False, False), (False, True)]


@pytest.mark.parametrize("make", [SingleEnv, lambda task, **options: BatchedEnv(task, 3, **options)])
def test_a_seed_fixes_the_following_episodes_and_no_seed_does_not(make):
    def run(env, seed):
        first = [env.reset(seed=seed)[0], *(env.step(env.action_space.high)[0] for _ in range(4))]
        return np.array([*first, env.reset()[0]])

    env, other = (make(crawl(episode_s=2 * DT), backend="mujoco") for _ in range(2))
    assert not np.array_equal(run(env, None), run(other, None))
    assert np.array_equal(run(env, 1), run(other, 1))
    assert not np.array_equal(run(env, 1), run(env, 2))


def assert_same(ours, theirs):
    """Values that a mask rules out may differ."""
    assert ours.keys() == theirs.keys()
    for key, values in theirs.items():
        if isinstance(values, dict):
            assert_same(ours[key], values)
        else:
            present = theirs.get(f"_{key}", slice(None))
            np.testing.assert_array_equal(np.stack(ours[key][present]), np.stack(values[present]), key)


@pytest.mark.parametrize("mode", MODES)
def test_the_batch_behaves_as_gymnasiums_own_vector_of_single_environments(mode):
    task = twitchy()
    ours = BatchedEnv(task, 4, backend="mujoco", autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: SingleEnv(task, backend="mujoco")] * 4, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] == mode
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    results, ends = [(ours.reset(seed=[0, 1, 2, 3]), theirs.reset(seed=0))], np.zeros(2)
    for t, action in enumerate(twitchy_actions(30, 4)):
        results.append((ours.step(action), theirs.step(action)))
        ends += np.sum(results[-1][1][2:4], axis=1)
        if t == 13:
            mask = np.array([True, False, True, False])
            assert np.array_equal(*(env.reset(options={"reset_mask": mask})[0] for env in (ours, theirs)))
    for (*arrays, info), (*expected, expected_info) in results:
        assert all(map(np.array_equal, arrays, expected))
        assert_same(info, expected_info)
    assert ends.min() > 3


def test_the_action_of_a_resetting_step_is_ignored():
    env = BatchedEnv(crawl(episode_s=2 * DT), 2, backend="mujoco")
    env.reset(seed=0)
    env.step(np.zeros((2, 3))), env.step(np.zeros((2, 3)))
    _, reward, terminated, truncated, info = env.step(np.full((2, 3), np.nan))
    assert not (reward.any() or terminated.any() or truncated.any() or env.batch.statistics.faults)
    assert info["critic"][:, -1].tolist() == [0, 0]


@pytest.mark.filterwarnings("error")
def test_make_vec_is_native_and_takes_gymnasiums_wrappers():
    native = gymnasium.make_vec("footwork/go2-walk-v0", 5, settings={"episode_s": 3 * DT}, threads=1)
    assert native.batch.num_envs == 5
    env = DictInfoToList(RecordEpisodeStatistics(NormalizeObservation(native)))
    env.reset(seed=0)
    steps = [env.step(torch.zeros(env.action_space.shape)) for _ in range(7)]
    assert [bool(step[3].all()) for step in steps] == [False, False, True, False, False, False, True]
    for i, info in enumerate(steps[-1][4]):
        assert info["episode"]["l"] == 3
        assert info["episode"]["r"] == pytest.approx(native.batch.ended.returns[i].item())
        assert info["metrics"].keys() == native.batch.task.metrics.keys()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: SingleEnv("go2-wlak"), "did you mean 'go2-walk'"),
        (lambda: SingleEnv("go2-walk", settings={"episodes_s": 1}), "did you mean 'episode_s'"),
        (lambda: SingleEnv("go2-walk", render_mode="depth"), "unknown render mode"),
        (lambda: SingleEnv(crawl(), robot="g1"), "takes no settings"),
        (lambda: SingleEnv(crawl(), backend="mujoco").step(np.zeros((1, 3))), r"must be \(3,\)"),
        (lambda: BatchedEnv("go2-walk", 2, autoreset_mode="Disabled"), "NextStep"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()
