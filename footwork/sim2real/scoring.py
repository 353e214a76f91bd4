"""The evaluation loop, which scores a policy on episodes that the seed alone fixes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from footwork.formats.policy_file import GraphFile
from footwork.policies.algorithms.overlap import torch_threads
from footwork.sim2real.gait.episodes import EpisodeMeter
from footwork.sim2real.intervals import Estimate, Scores, estimates
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.task import Task

MAX_ENVS = 1024

Ended = tuple[Any, Mapping[str, Any]]
"""The indices of the environments whose episodes ended in one step, and those episodes' metrics by name."""


@dataclass(frozen=True)
class Evaluation:
    """A policy's scores over a number of episodes."""

    task: str
    backend: str
    seed: int
    episodes: int
    metrics: dict[str, Estimate]
    """`return`, `success_rate`, `episode_seconds`, each of the task's own metrics, and the gait metrics."""


def score(
    file: GraphFile | None, task: Task, episodes: int, seed: int, backend: str | None, *, gait: bool = False
) -> Evaluation:
    """Evaluate a policy file on a task. With a base file or None, the task's base policy runs alone."""
    simulator, scores = run_episodes(file, task, episodes, seed, backend, gait=gait)
    return Evaluation(task.name, simulator, seed, episodes, estimates(scores))


def run_episodes(
    file: GraphFile | None,
    task: Task,
    episodes: int,
    seed: int,
    backend: str | None,
    *,
    gait: bool,
    command: Sequence[float] = (),
    holding: bool = False,
) -> tuple[str, Scores]:
    """Run a policy's episodes, under a fixed `command` if there is one. Return the backend and the scores.

    The seed alone fixes each episode's start, commands, pushes and domain randomization. So an environment
    whose episode has ended is not reset, which would move the others' random numbers on.
    """

    def rollout(done: int) -> Iterator[Ended]:
        if done:
            robots.reset(seed=int(np.random.default_rng([seed, done]).integers(2**63)))
        if len(command):
            robots.env.hold_command(list(command))
        if meter:
            meter.start()
        running = np.ones(count, bool)
        while True:
            robots.step()
            if meter:
                meter.after_step(running)
            if (ended := robots.env.ended) is None:
                continue
            ids = ended.ids.numpy(force=True)
            if (first := running[ids]).any():
                own = {"return": ended.returns, "success_rate": ended.succeeded}
                own["episode_seconds"] = ended.seconds
                tensors = own | ended.metrics | own  # first in order, and over a metric of their name
                values = {name: x.numpy(force=True)[first] for name, x in tensors.items()}
                running[ids] = False
                yield ids[first], values | (meter.metrics(ids[first]) if meter else {}) | values

    count = math.ceil(episodes / math.ceil(episodes / MAX_ENVS))
    with torch_threads(1):
        robots = SimulatedRobots(file, task, count, backend=backend, seed=seed, holding=holding)
        meter = EpisodeMeter(robots.env) if gait else None
        return robots.env.sim.name, first_episodes(rollout, count, episodes)


def first_episodes(rollout: Callable[[int], Iterator[Ended]], num_envs: int, episodes: int) -> Scores:
    """Run the evaluation loop. `rollout(episodes_done)` starts all environments anew, and yields what ends.

    Only each environment's first episode of a rollout counts. Counting episodes as they end would favour the
    short ones, which are the failures.
    """
    values: Scores = defaultdict(lambda: np.full(episodes + num_envs, np.nan))
    for done in range(0, episodes, num_envs):
        running, steps = np.ones(num_envs, bool), rollout(done)
        while running.any():
            ended, metrics = next(steps)
            ids = np.asarray(ended)
            first = running[ids]
            for name, x in metrics.items():
                values[name][done + ids[first]] = x[first]
            running[ids] = False
    return {name: x[:episodes] for name, x in values.items()}
