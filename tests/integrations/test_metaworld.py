"""Meta-World, through its own ids and through the example's."""

import json
from pathlib import Path

import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings

pytest.importorskip("metaworld")
EXAMPLE = Path(__file__).parents[2] / "examples/metaworld_tasks.py"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    return pytest.importorskip(EXAMPLE.stem)


def test_an_action_of_the_example_is_three_steps_of_meta_worlds(example):
    ours, theirs = example.MetaWorld("push-v3"), example.MetaWorld("push-v3", repeat=1)
    seen, expert = ours.reset(seed=0)[0], example.expert_of("push-v3")
    theirs.reset(seed=0)
    for _ in range(25):
        action = expert(seen[None])[0].clip(-1, 1)
        seen, reward, *_ = ours.step(action)
        for _ in range(3):
            also_seen, also_reward, *_ = theirs.task.step(action)
        np.testing.assert_allclose(seen[:7], also_seen[:7], atol=1e-4)
    assert reward == pytest.approx(also_reward, rel=0.01)
    assert not np.allclose(ours.reset()[0][-3:], seen[-3:])


def test_meta_worlds_own_id_takes_our_seed_and_tells_of_success(example):
    task, env = "gym:metaworld:Meta-World/MT1", {"options": '{"env_name": "reach-v3", "seed": 0}'}
    made, goals = GymEnvironment(task, GymSettings(**env), 1, 0), []
    for seed in (1, 2, 1):
        made.reset(seed)
        goals.append(made.observations.actor[0, -3:].tolist())
    assert goals[0] == goals[2] != goals[1]
    assert (
        footwork.evaluate(example.reach_v3, task=task, env=env, episodes=1).metrics["success_rate"].mean == 1
    )


def test_the_commands_go_from_the_expert_to_a_residual(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    task = "gym:metaworld_tasks:door-open-v3"
    for line in (
        f"demos {task} --policy {EXAMPLE}:door_open_v3 --episodes 10",
        f"imitate demos --task {task} --out base",
        f"finetune {task} --base base --out run --steps 64 --envs 2 --threads 1 --episodes 0",
        f"eval base run --task {task} --episodes 8 --json",
    ):
        capsys.readouterr()
        assert main(line.split()) == 0
    base, untrained = json.loads(capsys.readouterr().out)["policies"]
    assert base["success_rate"] == untrained["success_rate"] > 0.25
    assert base["return"] == pytest.approx(untrained["return"])
