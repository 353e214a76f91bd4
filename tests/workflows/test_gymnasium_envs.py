"""Our learners on other people's Gymnasium environments."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

import footwork
from footwork.cli import main
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from tests.workflows.aim import AIM, RECIPES, error_of


@pytest.mark.parametrize("algo", RECIPES)
def test_the_file_gives_the_best_action_in_the_environments_own_units(algo, tmp_path):
    trained = footwork.train(AIM, algo=algo, out=tmp_path, threads=1, progress=False, **RECIPES[algo])
    assert error_of(trained.policy) < 0.1
    figures = footwork.evaluate(tmp_path, episodes=20).figures
    assert figures["episode_steps"].mean == 4 and figures["return"].mean > 3.9


def test_steps_equal_the_environments_own():
    env = GymEnvironment("gym:Hopper-v5", GymSettings(options='{"max_episode_steps": 15}'), 1, 3)
    theirs, ends = gymnasium.make("Hopper-v5", max_episode_steps=15), set()
    seen, _ = theirs.reset(seed=int(np.random.SeedSequence(3).generate_state(1)[0]))
    for action in np.random.default_rng(0).integers(-2, 3, (200, 3)).astype(np.float32) / 2:
        np.testing.assert_allclose(env.observations.actor[0], seen, atol=1e-6)
        step, (seen, reward, terminated, truncated, _) = (
            env.step(torch.tensor(action[None])),
            theirs.step(action),
        )
        np.testing.assert_allclose(step.final.actor[0], seen, atol=1e-6)
        assert step.reward.item() == pytest.approx(reward, abs=1e-5)
        ends.add(end := (step.terminated.item(), step.truncated.item()))
        assert end == (terminated, truncated and not terminated)
        seen = theirs.reset()[0] if any(end) else seen
    assert len(ends) == 3


def test_a_nan_ends_that_episode_alone():
    env = GymEnvironment(AIM, GymSettings(), 3, 0)
    env._envs[1].unwrapped.goal[:] = np.nan
    step = env.step(torch.zeros(3, 2))
    assert step.terminated.tolist() == [False, True, False] and env.report()["episode/faulty"] == 1
    assert all(x.isfinite().all() for x in (step.reward, step.final.actor, step.observations.actor))


class Nested(gymnasium.Env):
    """A dictionary of observations, and actions that are no vector."""

    observation_space = Dict(a=Box(0, 1, (2, 2)), b=gymnasium.spaces.Discrete(3))

    def __init__(self, bound=1.0):
        self.action_space = Box(-bound, bound, (2, 3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return self.observation_space.sample(), 1.0, False, False, {}


gymnasium.register("Nested-v0", Nested, max_episode_steps=3)


@pytest.mark.parametrize(
    "flags", ["--algo td3 --learner.warmup 4 --learner.reuse 8", "--algo distill --learner.teacher.horizon 4"]
)
def test_each_kind_trains_resumes_exports_and_is_scored(flags, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(f"train gym:Nested-v0 --out run --envs 2 --steps 64 --threads 1 {flags}".split()) == 0
    assert main(["train", "--out", "run", "--resume", "--steps", "300"]) == 0
    assert main(["export", "run", "--out", "again.onnx"]) == 0
    policy = ExternalPolicyFile("again.onnx")
    assert (policy.observation_size, policy.action_size) == (7, 6) and policy.info.training.steps >= 300
    capsys.readouterr()
    assert main(["eval", "again.onnx", "--episodes", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["return"] == 3


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return footwork.train(AIM, out=tmp_path_factory.mktemp("aim"), steps=1, envs=1, threads=1).folder


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train gym:CartPole-v1", "need continuous ones"),
        ("train gym:Pendulun-v1", "Pendulum"),
        ("train gym:Pendulum-v1 --robot go2", "leave out --robot"),
        ("train gym:Pendulum-v1 --backend mujoco", "leave out --backend"),
        ("train gym:Pendulum-v1 --env.options g=2", "not JSON"),
        ('train gym:Pendulum-v1 --env.options {"h":2}', "'h'"),
        ('train gym:Nested-v0 --env.options {"bound":Infinity}', "without bounds"),
        ("eval {run} --task gym:Pendulum-v1", "does not fit"),
        ("eval {run} --task go2-walk", "gym:ID"),
        ("eval go2-walk --task gym:Pendulum-v1", "has no robot"),
        ("replay {run} --save a.rrd", "not a robot"),
        ("check {run}", "not a robot"),
        ("deploy {run} --driver unitree --interface lo --domain 14", "not a robot"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(line, cause, run, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    assert main([word.replace("{run}", str(run)) for word in line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said and not list(Path().iterdir())
