"""Running a policy file on simulated robots, and the evaluation loop that scores it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.policies.algorithms.overlap import torch_threads
from footwork.tasks.env import Env
from footwork.tasks.task import Task

MAX_ENVS = 1024
_Z_95 = 1.959964

Ended = tuple[Any, Mapping[str, Any]]
"""The indices of the environments whose episodes ended in one step, and those episodes' metrics by name."""


class Estimate(NamedTuple):
    """A mean with its 95% confidence interval."""

    mean: float
    interval: tuple[float, float] | None
    """None for the mean of a single value."""


def mean(values: np.ndarray) -> Estimate:
    """Estimate a mean, with Student's t interval."""
    count, centre = len(values), float(values.mean(dtype=np.float64))
    if count < 2:
        return Estimate(centre, None)
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1, dtype=np.float64)) / math.sqrt(count)
    return Estimate(centre, (centre - half, centre + half))


def rate(hits: int, count: int) -> Estimate:
    """Estimate a success rate, with Wilson's interval, which stays valid at 0% and at 100%."""
    # scipy.stats has this too, but importing it would add most of a second to every evaluation.
    fraction, weight = hits / count, _Z_95**2 / count
    centre = (fraction + weight / 2) / (1 + weight)
    half = math.sqrt(weight * fraction * (1 - fraction) + weight**2 / 4) / (1 + weight)
    return Estimate(fraction, (centre - half if hits else 0.0, centre + half if hits < count else 1.0))


@dataclass(frozen=True)
class Evaluation:
    """A policy's scores over a number of episodes."""

    task: str
    backend: str
    seed: int
    episodes: int
    metrics: dict[str, Estimate]
    """`return`, `success_rate`, `episode_seconds`, and each of the task's own metrics."""


class SimulatedRobots:
    """A batch of simulated robots whose motors take a policy file's joint targets.

    An environment whose episode has ended runs on until `reset`. With a base file or no file, the task's base
    policy drives alone.
    """

    def __init__(
        self, file: GraphFile | None, task: Task, count: int, *, backend: str | None, seed: int
    ) -> None:
        self.policy = file if isinstance(file, PolicyFile) else None
        if self.policy:
            _check_robot(self.policy, task)
        self.env = Env(task, count, backend=backend, seed=seed, auto_reset=False)
        if self.policy:
            _check_inputs(self.policy, self.env)
            self.policy.reset()

    def reset(self, ids: Tensor | None = None) -> None:
        """Start new episodes in the given environments, or in all."""
        self.env.reset(ids)
        if self.policy:
            self.policy.reset(None if ids is None else ids.cpu())

    def step(self) -> None:
        """Run one control step."""
        if self.policy is None:
            self.env.step(torch.zeros(self.env.num_envs, self.env.spaces.action))
            return
        readings = {name: x.cpu() for name, x in self.env.sensors.inputs().items()}
        # A bad reading must not stop the batch: the environment ends that one episode, and counts it.
        self.env.drive(torch.from_numpy(self.policy(readings, check_values=False)))


def score(file: GraphFile | None, task: Task, episodes: int, seed: int, backend: str | None) -> Evaluation:
    """Evaluate a policy file on a task. With a base file or None, the task's base policy runs alone."""

    def rollout(done: int) -> Iterator[Ended]:
        if done:
            robots.reset()
        while True:
            robots.step()
            if (ended := robots.env.ended) is not None:
                own = {"return": ended.returns, "success_rate": ended.succeeded}
                own["episode_seconds"] = ended.seconds
                yield ended.ids, own | ended.metrics | own  # first in order, and over a metric of their name
                robots.reset(ended.ids)

    count = math.ceil(episodes / math.ceil(episodes / MAX_ENVS))
    with torch_threads(1):
        robots = SimulatedRobots(file, task, count, backend=backend, seed=seed)
        metrics = estimate_metrics(rollout, count, episodes)
    return Evaluation(task.name, robots.env.sim.name, seed, episodes, metrics)


def estimate_metrics(
    rollout: Callable[[int], Iterator[Ended]], num_envs: int, episodes: int
) -> dict[str, Estimate]:
    """Run the evaluation loop. `rollout(episodes_done)` starts all environments anew, and yields what ends.

    Only each environment's first episode of a rollout counts. Counting episodes as they end would favour the
    short ones, which are the failures.
    """
    values: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(episodes + num_envs))
    for done in range(0, episodes, num_envs):
        running, steps = np.ones(num_envs, bool), rollout(done)
        while running.any():
            ended, metrics = next(steps)
            ids = torch.as_tensor(ended).numpy(force=True)
            first = running[ids]
            for name, x in metrics.items():
                values[name][done + ids[first]] = torch.as_tensor(x).numpy(force=True)[first]
            running[ids] = False
    return {
        name: rate(int(x[:episodes].sum()), episodes) if name == "success_rate" else mean(x[:episodes])
        for name, x in values.items()
    }


def _check_robot(policy: PolicyFile, task: Task) -> None:
    info, robot = policy.info, task.robot
    if list(info.joint_names) != robot.joint_names:
        raise _misfit(policy, task, f"its joints are not those of {robot.name}, in their order")
    if not (np.allclose(info.kp, robot.kp) and np.allclose(info.kd, robot.kd)):
        raise _misfit(policy, task, f"its gains are not those of {robot.name}")
    if not np.isclose(info.control_dt, task.control_dt):
        raise _misfit(policy, task, f"it runs every {info.control_dt} s, not every {task.control_dt} s")
    commands = [command.name for command in info.commands]
    if "command" in policy.inputs and commands != list(task.command_ranges):
        raise _misfit(policy, task, f"it needs the commands {', '.join(commands)}")


def _check_inputs(policy: PolicyFile, env: Env) -> None:
    offered = {name: tuple(x.shape[1:]) for name, x in env.sensors.inputs().items()}
    for name, shape in policy.inputs.items():
        if offered.get(name) != shape:
            raise _misfit(policy, env.task, f"it needs the input {name} of shape {list(shape)}")


def _misfit(policy: PolicyFile, task: Task, reason: str) -> UserError:
    if policy.info.task == task.name:
        remedy = "use the task settings that it was trained with, or train it again"
    else:
        remedy = f"it was trained on {policy.info.task}, so choose another task or train it again"
    return UserError(f"{policy.name} cannot run on {task.name}: {reason}; {remedy}")
