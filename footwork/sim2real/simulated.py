"""Running a policy file on simulated robots, and the evaluation loop that scores it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.vla.base import IMAGE_PREFIX, cameras_of
from footwork.policies.algorithms.overlap import torch_threads
from footwork.sim2real.gait.episodes import EpisodeMeter
from footwork.tasks.env import Env
from footwork.tasks.pixels import readings_of
from footwork.tasks.task import Task

MAX_ENVS = 1024
_Z_95 = 1.959964

Ended = tuple[Any, Mapping[str, Any]]
"""The indices of the environments whose episodes ended in one step, and those episodes' metrics by name."""
Scores = dict[str, np.ndarray]
"""Each episode's value of each metric. A gait metric is NaN in an episode with nothing to measure."""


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


def estimates(scores: Scores) -> dict[str, Estimate]:
    """Estimate each metric from the episodes that have it."""
    return {
        name: rate(int(x.sum()), len(x)) if name == "success_rate" else mean(x[~np.isnan(x)])
        for name, x in scores.items()
        if not np.isnan(x).all()
    }


def paired_differences(scores: Scores, baseline: Scores) -> dict[str, Estimate]:
    """Estimate each metric's difference from the baseline's, episode by episode."""
    changes = {name: x - baseline[name] for name, x in scores.items() if name in baseline}
    successes = changes.pop("success_rate", None)
    found = estimates(changes)
    if successes is not None:  # Bonett and Price's interval, which keeps a width when no episode differs
        count = len(successes) + 2
        won, lost = ((int((successes == x).sum()) + 1) / count for x in (1, -1))
        half = _Z_95 * math.sqrt((won + lost - (won - lost) ** 2) / count)
        interval = max(won - lost - half, -1.0), min(won - lost + half, 1.0)
        found["success_rate"] = Estimate(float(successes.mean()), interval)
    return {name: found[name] for name in scores if name in found}


@dataclass(frozen=True)
class Evaluation:
    """A policy's scores over a number of episodes."""

    task: str
    backend: str
    seed: int
    episodes: int
    metrics: dict[str, Estimate]
    """`return`, `success_rate`, `episode_seconds`, each of the task's own metrics, and the gait metrics."""


class SimulatedRobots:
    """A batch of simulated robots whose motors take a policy file's joint targets.

    An environment whose episode has ended runs on until `reset`. With a base file or no file, the task's base
    policy drives alone. With `holding`, a file may run at a multiple of the task's control period.
    """

    def __init__(
        self,
        file: GraphFile | None,
        task: Task,
        count: int,
        *,
        backend: str | None,
        seed: int,
        holding: bool = False,
    ) -> None:
        self.policy = file if isinstance(file, PolicyFile) else None
        self._period, self._steps = check_fit(file, task, holding=holding), 0
        self.env = Env(task, count, backend=backend, seed=seed, auto_reset=False)
        if self.policy:
            check_inputs(self.policy, self.env)
            self.policy.reset()

    def reset(self, ids: Tensor | None = None, *, seed: int | None = None) -> None:
        """Start new episodes in the given environments, or in all."""
        self.env.reset(ids, seed=seed)
        self._steps = 0
        if self.policy:
            self.policy.reset(None if ids is None else ids.cpu())

    def step(self) -> None:
        """Run one control step."""
        if self.policy is None:
            self.env.step(torch.zeros(self.env.num_envs, self.env.spaces.action))
            return
        if self._steps % self._period == 0:
            readings = readings_of(self.env, cameras_of(self.policy))
            # A bad reading must not stop the batch: the environment ends that one episode, and counts it.
            self._target = torch.from_numpy(self.policy(readings, check_values=False))
        self._steps += 1
        self.env.drive(self._target)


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


def check_fit(policy: GraphFile | None, task: Task, *, holding: bool = False) -> int:
    """Refuse a policy that cannot run on a task. Return the control steps for which each target is held."""
    if not isinstance(policy, PolicyFile):
        return 1
    info, robot = policy.info, task.robot
    period = max(round(info.control_dt / task.control_dt), 1) if holding else 1
    if list(info.joint_names) != robot.joint_names:
        raise _misfit(policy, task, f"its joints are not those of {robot.name}, in their order")
    if not (np.allclose(info.kp, robot.kp) and np.allclose(info.kd, robot.kd)):
        raise _misfit(policy, task, f"its gains are not those of {robot.name}")
    if not np.isclose(info.control_dt, period * task.control_dt):
        raise _misfit(policy, task, f"it runs every {info.control_dt} s, not every {task.control_dt} s")
    commands = [command.name for command in info.commands]
    if "command" in policy.inputs and commands != list(task.command_ranges):
        raise _misfit(policy, task, f"it needs the commands {', '.join(commands)}")
    return period


def check_inputs(policy: PolicyFile, env: Env) -> None:
    """Refuse a policy that needs a reading or a camera which the environment lacks."""
    offered = {name: tuple(x.shape[1:]) for name, x in env.sensors.inputs().items()}
    for camera, size in cameras_of(policy).items():
        if camera not in env.task.cameras:
            raise _misfit(policy, env.task, f"it needs the camera {camera!r}")
        offered[IMAGE_PREFIX + camera] = (*size, 3)
    for name, shape in policy.inputs.items():
        if offered.get(name) != shape:
            raise _misfit(policy, env.task, f"it needs the input {name} of shape {list(shape)}")


def _misfit(policy: PolicyFile, task: Task, reason: str) -> UserError:
    if policy.info.task == task.name:
        remedy = "use the task settings that it was trained with, or train it again"
    else:
        remedy = f"it was trained on {policy.info.task}, so choose another task or train it again"
    return UserError(f"{policy.name} cannot run on {task.name}: {reason}; {remedy}")
