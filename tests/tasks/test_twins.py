"""The compiled twins, against Gymnasium's own environments."""

import json

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

import footwork
from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.tasks.adapters.external import open_for_training
from footwork.tasks.adapters.gym import GymSettings
from footwork.tasks.control.env import TwinEnvironment
from footwork.tasks.control.twins import TRAITS
from footwork.workflows.training.folder import RunFolder

CHANGED = {
    "frame_skip": 2,
    "forward_reward_weight": 3,
    "ctrl_cost_weight": 0.3,
    "healthy_reward": 0.25,
    "healthy_z_range": [0.9, 1.26],
    "healthy_angle_range": [-0.05, 0.3],
    "healthy_state_range": [-3, 4],
    "exclude_current_positions_from_observation": False,
}


def twin_of(name, count, seed=0, threads=1, reward_gamma=0.0, **options):
    settings = GymSettings(options=json.dumps(options), reward_gamma=reward_gamma)
    return TwinEnvironment(f"gym:{name}", settings, count, seed, threads)


def wandering(real, rng, count):
    """States along the real environment's paths under random actions, up to a little after a fall."""
    real.reset(seed=0)
    states, fallen = [], 0
    for i in range(3 * count):
        fallen += real.step(rng.uniform(real.action_space.low, real.action_space.high))[2]
        states.append((real.data.qpos.copy(), real.data.qvel.copy()))
        if fallen > 4 or i % 100 == 99:
            real.reset()
            fallen = 0
    return [np.float32(x[::3]) for x in zip(*states)]


def errors(actual, expected):
    """The worst in each row, relative where a value is above 1."""
    return (abs(np.asarray(actual) - expected) / np.maximum(abs(expected), 1)).reshape(len(actual), -1).max(1)


@pytest.mark.parametrize(("name", "options"), [*((x, {}) for x in TRAITS), ("Hopper-v5", CHANGED)])
def test_each_step_is_the_real_environments(name, options):
    real, rng, count = gymnasium.make(name, **options).unwrapped, np.random.default_rng(0), 90
    qpos, qvel = wandering(real, rng, count)
    actions, firsts, results = rng.uniform(-1, 1, (3, count, real.model.nu)), [], []
    for i in range(count):
        mujoco.mj_resetData(real.model, real.data)
        real.set_state(qpos[i], qvel[i])
        firsts.append(real._get_obs())
        results.append([real.step(x * real.action_space.high)[:3] for x in actions[:, i]])

    twin, going = twin_of(name, count, **options), np.ones(count, bool)
    twin.set_state(qpos, qvel)
    assert errors(twin.observations.actor, np.array(firsts)).max() < 1e-5
    for growth, action, expected in zip((1, 3, 9), actions, zip(*results)):  # the two drift apart
        observations, rewards, terminated = (np.array(x)[going] for x in zip(*expected))
        step = twin.step(torch.tensor(action).float())
        for error in (errors(step.final.actor[going], observations), errors(step.reward[going], rewards)):
            assert np.median(error) < 1e-4 * growth and np.quantile(error, 0.9) < 1e-3 * growth
        assert step.terminated[going].tolist() == terminated.tolist() and not step.truncated.any()
        going[going] = ~terminated
    assert going.sum() > 10 and (going.sum() < count or name == "HalfCheetah-v5")


@pytest.mark.parametrize("name", TRAITS)
def test_episodes_start_as_the_real_ones_do(name):
    real, twin = gymnasium.make(name).unwrapped, twin_of(name, 2048)
    real.reset(seed=0)
    expected, actual = np.float32([real.reset()[0] for _ in range(1000)]), twin.observations.actor.numpy()
    varies = np.ptp(expected, axis=0) > 1e-6
    np.testing.assert_allclose(actual[:, ~varies], expected[[0] * 2048][:, ~varies], atol=1e-5)
    assert ks_2samp(actual[:, varies], expected[:, varies], method="asymp").pvalue.min() > 1e-5
    np.testing.assert_allclose(actual.std(0)[varies], expected.std(0)[varies], rtol=0.15)


def test_a_time_out_starts_a_new_episode_and_is_reported():
    twin = twin_of("HalfCheetah-v5", 5, max_episode_steps=3, reset_noise_scale=0)
    first, steps = twin.observations.actor, [twin.step(torch.ones(5, 6)) for _ in range(6)]
    assert [bool(x.truncated.all()) for x in steps] == [False, False, True] * 2
    assert steps[2].observations.actor.equal(first) and not steps[2].final.actor.equal(first)
    assert steps[3].reward.equal(steps[0].reward)
    paid = sum(float(x.reward[0]) for x in steps[:3])
    assert twin.report() == pytest.approx({"episode/return": paid, "episode/steps": 3, "episode/faulty": 0})


def test_a_number_that_is_not_finite_ends_only_its_own_episode():
    twin, action = twin_of("HalfCheetah-v5", 3), torch.zeros(3, 6)
    action[1, 2] = torch.nan
    step = twin.step(action)
    assert step.terminated.tolist() == [False, True, False] and twin.report()["episode/faulty"] == 1
    assert all(x.isfinite().all() for x in (step.reward, *step.final, *step.observations))
    assert not twin.step(torch.zeros(3, 6)).terminated.any()


def test_a_restored_twin_goes_on_bit_for_bit_on_any_number_of_threads():
    twins = [twin_of("Hopper-v5", 70, threads=threads, reward_gamma=0.9) for threads in (1, 2)]
    actions = torch.rand(60, 70, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1
    for action in actions[:30]:
        twins[0].step(action)
    twins[1].load_state_dict(twins[0].state_dict())
    for action in actions[30:]:
        torch.testing.assert_close(*(x.step(action) for x in twins), rtol=0, atol=0)
    assert twins[0].report() == twins[1].report() != {}


@pytest.mark.parametrize(
    ("name", "options", "backend", "said"),
    [
        ("Pendulum-v1", "{}", "lanes", "no compiled twin.*gym:Ant-v5, gym:HalfCheetah-v5.*gym:Humanoid-v5"),
        ("Ant-v4", "{}", "lanes", "no compiled twin"),
        ("Ant-v5", '{"xml_file": "a.xml"}', "lanes", "cannot honour xml_file"),
        ("Ant-v5", '{"healthy_angle_range": [0, 1]}', "lanes", "healthy_angle_range"),
        ("Ant-v5", '{"healthy_z_range": 1}', "lanes", "healthy_z_range in env.options must be two numbers"),
        ("Ant-v5", '{"healthy_reward": "1"}', "lanes", "healthy_reward in env.options must be a number"),
        ("Ant-v5", '{"frame_skip": 0}', "lanes", "frame_skip"),
        ("Ant-v5", "[1]", "lanes", "must be an object"),
        ("Ant-v5", "{}", "warp", "brings its own simulator"),
    ],
)
def test_what_a_twin_cannot_do_is_refused(name, options, backend, said):
    with pytest.raises(UserError, match=said):
        open_for_training(f"gym:{name}", GymSettings(options=options), 4, 0, backend, 1)


def test_a_run_on_a_twin_takes_its_recipe_and_is_scored_in_the_real_environment(tmp_path):
    footwork.train("gym:Hopper-v5", out=tmp_path, backend="lanes", envs=16, steps=1024, threads=1)
    saved = Checkpoint(RunFolder(tmp_path).saved()[-1])
    assert saved.settings["learner"]["optimizer"] == "soap" and saved.read("env", "qpos").shape == (16, 6)
    scores = footwork.evaluate(tmp_path, episodes=2)
    assert scores.backend == "gymnasium" and scores.metrics["return"].mean > 10
