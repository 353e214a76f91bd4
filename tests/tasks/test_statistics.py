"""The training curves give whole episodes' returns, whichever episodes happen to end between two reports."""

import pytest
import torch

from footwork.tasks.task import Reward
from tests.tasks.toys import DT, crawl, make_env, standing

STEPS, RATE = 200, 3.0


def reports(hazard):
    task = crawl(
        start=standing,
        episode_s=STEPS * DT,
        rewards={"constant": Reward(RATE, lambda world: torch.ones(world.num_envs))},
        terminations={"chance": lambda world: world.uniform(0, 1, world.num_envs) < hazard},
        metrics={"two": lambda world: torch.full((world.num_envs,), 2.0)},
        success=lambda world: torch.ones(world.num_envs, dtype=torch.bool),
    )
    env = make_env(task, 2048, backend="lanes", training=True)
    for _ in range(5):
        for _ in range(10):  # fewer than lie between two rounds of time-outs
            env.step(torch.zeros(2048, env.spaces.action))
        yield env.report()


@pytest.mark.parametrize("hazard", [0.0, 0.002, 0.05])
def test_every_report_gives_the_expected_episode(hazard):
    steps, survives = sum((1 - hazard) ** t for t in range(STEPS)), (1 - hazard) ** STEPS
    for report in reports(hazard):
        assert report["episode/return"] == pytest.approx(RATE * DT * steps, rel=0.1)
        assert report["episode/seconds"] == pytest.approx(DT * steps, rel=0.1)
        assert report["episode/failed"] == pytest.approx(1 - survives, abs=0.1)
        assert report.get("episode/success", survives) == pytest.approx(survives, abs=0.1)
        assert report["episode/two"] == pytest.approx(2)
