"""Scoring a policy file in simulation."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from footwork.errors import UserError
from footwork.formats.base_policy import Base
from footwork.formats.foreign_policy import ForeignPolicyFile
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import GraphFile, IsForeign
from footwork.policies.threads import torch_threads
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.adapters.foreign import library_of
from footwork.tasks.task import Task
from footwork.workflows import foreign_evaluation, intervals
from footwork.workflows.intervals import Estimate
from footwork.workflows.policy_source import open_file, task_for

MOST_AT_ONCE = 1024


@dataclass(frozen=True)
class Evaluation:
    task: str
    backend: str
    seed: int
    episodes: int
    figures: dict[str, Estimate]
    """`return`, `success_rate`, `episode_seconds`, and each of the task's metrics."""


def evaluate(
    policy: Path | str,
    *,
    episodes: int = 200,
    seed: int = 0,
    backend: str | None = None,
    task: str | Task | None = None,
    env: Mapping[str, Any] | None = None,
    base: Base | Path | str | None = None,
    robot: Path | str | None = None,
) -> Evaluation:
    """Run the file itself on the task that it was trained on, or on `task`, with the changes in `env`.

    An episode succeeds if it does not end in one of the task's failures, and meets its goal if it has one.
    A residual runs on the base that it was trained on, or on `base`. A base file runs alone.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    try:
        file = open_file(policy)
    except IsForeign:
        if backend or base or robot or isinstance(task, Task):
            raise UserError(
                f"{policy} is for a Gymnasium or Isaac Lab environment; give no backend, base or robot"
            ) from None
        name, figures = foreign_evaluation.score(
            ForeignPolicyFile(find_policy(policy)), task, env, episodes, seed
        )
        return Evaluation(name, library_of(name), seed, episodes, figures)
    return score(file, task_for(file, task, env, seed, base, robot), episodes, seed, backend)


def score(file: GraphFile | None, chosen: Task, episodes: int, seed: int, backend: str | None) -> Evaluation:
    rounds = -(-episodes // MOST_AT_ONCE)
    with torch_threads(1):
        robots = SimulatedRobots(file, chosen, -(-episodes // rounds), backend=backend, seed=seed)
        results = [_one_episode_each(robots) for _ in range(rounds)]
    values = {name: np.concatenate([result[name] for result in results])[:episodes] for name in results[0]}
    figures = {name: intervals.mean(x) for name, x in values.items()}
    figures["success_rate"] = intervals.rate(int(values["success_rate"].sum()), episodes)
    return Evaluation(chosen.name, robots.env.sim.name, seed, episodes, figures)


def _one_episode_each(robots: SimulatedRobots) -> dict[str, np.ndarray]:
    """Counting episodes as they end would favour the short ones, which are the failures."""
    count = robots.env.num_envs
    running = torch.ones(count, dtype=torch.bool)
    results: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros(count))
    while running.any():
        robots.step()
        if (ended := robots.env.ended) is None:
            continue
        ids = ended.ids.cpu()
        first = running[ids]
        figures = {"return": ended.returns, "success_rate": ended.succeeded, "episode_seconds": ended.seconds}
        # These come first, and win over a metric of the same name.
        for name, values in (figures | ended.metrics | figures).items():
            results[name][ids[first]] = values.cpu()[first].float()
        running[ids] = False
        robots.reset(ended.ids)
    robots.reset()
    return {name: values.numpy() for name, values in results.items()}
