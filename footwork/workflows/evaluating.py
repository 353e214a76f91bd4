"""Evaluating and comparing policy files in simulation, on a task or a Gymnasium or Isaac Lab environment."""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.settings import overrides
from footwork.formats.vla.base import Base
from footwork.policies.bases.external import ExternalBase, attach_base
from footwork.policies.bases.networks import named
from footwork.sim2real import intervals, scoring, simulated
from footwork.sim2real.intervals import Estimate, Scores, estimates
from footwork.sim2real.plant import set_gains
from footwork.sim2real.scoring import Ended, Evaluation
from footwork.tasks import registry
from footwork.tasks.adapters.external import (
    ExternalEnvironment,
    ExternalSettings,
    default_settings,
    library_of,
    open_external,
)
from footwork.tasks.adapters.gym import GymEnvironment
from footwork.tasks.task import Task
from footwork.workflows.loading import load_any, task_for, with_its_base

log = logging.getLogger(__name__)

MAX_EXTERNAL_ENVS = 16
MAX_EPISODE_STEPS = 100_000
"""For external environments whose episodes never end."""


@dataclass(frozen=True)
class Comparison:
    """Several policies' scores on the same episodes. Each field has an element for each policy."""

    policies: tuple[str, ...]
    evaluations: tuple[Evaluation, ...]
    differences: tuple[dict[str, Estimate], ...]
    """Each metric minus the first policy's, with a paired 95% interval. The first policy's own is empty."""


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
    model: Path | str | None = None,
    command: Sequence[float] = (),
    base_settings: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Evaluate a policy file on the task that it was trained on, or on `task`, with the changes in `env`.

    An episode succeeds if it ends in none of the task's terminations, and meets its goal if it has one.
    A residual runs on the base that it was trained on, or on `base`. A base policy of any kind runs alone,
    on `task`; `base_settings` say how either is opened. `model` is an
    MJCF or URDF file whose robot replaces the task's; it runs in plain MuJoCo unless `backend` is given.
    `command` is held in place of the task's random ones. The metrics include those of the gait.
    """
    options: dict[str, Any] = {"episodes": episodes, "seed": seed, "backend": backend, "command": command}
    options |= {"base": base, "base_settings": base_settings}
    return compare([policy], task=task, env=env, robot=robot, model=model, **options).evaluations[0]


def compare(
    policies: Sequence[Path | str] | Path | str,
    *more: Path | str,
    episodes: int = 200,
    seed: int = 0,
    backend: str | None = None,
    task: str | Task | None = None,
    env: Mapping[str, Any] | None = None,
    base: Base | Path | str | None = None,
    robot: Path | str | None = None,
    model: Path | str | None = None,
    command: Sequence[float] = (),
    base_settings: Mapping[str, Any] | None = None,
) -> Comparison:
    """Evaluate policies, in a list or one by one, on the same episodes, and compare each with the first.

    The task is the first policy's, with its settings, unless `task` is given. The options are `evaluate`'s.
    Each policy keeps its own gains and control rate.
    """
    sources = [*([policies] if isinstance(policies, str | Path) or callable(policies) else policies), *more]
    if not sources:
        raise UserError("there is no policy to compare; give at least one")
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    opened = [load_any(source, task, robot, base_settings) for source in sources]
    external = [x for x in opened if not isinstance(x, GraphFile)]
    if files := [x for x in opened if isinstance(x, GraphFile)]:
        if external:
            raise UserError(
                f"{external[0].name} is for another library's environment, and {files[0].name} for a robot; "
                "compare policies of one kind"
            )
        if len(files) == 1:
            tasks = [task_for(files[0], task, env, seed, base, robot, model, base_settings)]
        else:
            tasks = _one_task_for_all(files, task, env, seed, base, robot, model, base_settings)
        for file, each in zip(files, tasks):  # all before any runs, which may take minutes
            simulated.check_fit(file, each, holding=len(files) > 1)
            _warn_of_new_commands(file, each, command, is_compared=len(files) > 1)
        runs = [
            scoring.run_episodes(*x, episodes, seed, backend, gait=True, command=command, holding=True)
            for x in zip(files, tasks)
        ]
        name = tasks[0].name
    elif backend or base_settings or robot or model or len(command) or isinstance(task, Task):
        raise UserError(
            f"{sources[0]} is for a Gymnasium or Isaac Lab environment; "
            "give no backend, base settings, robot, model or command"
        )
    else:
        name, settings = external_task(external[0], task, env)
        residuals = [x for x in external if isinstance(x, ExternalPolicyFile) and x.info.base]
        if base is not None and not residuals:
            raise UserError("none of the policies is a residual, so none has a base; give no base")
        for residual in residuals:
            attach_base(residual, base)
        runs = [(library_of(name), external_scores(x, name, settings, episodes, seed)) for x in external]
    return Comparison(
        tuple(map(named, sources)),
        tuple(Evaluation(name, simulator, seed, episodes, estimates(scores)) for simulator, scores in runs),
        ({}, *(intervals.paired_differences(scores, runs[0][1]) for _, scores in runs[1:])),
    )


class _WithoutBase(GraphFile):
    """A file as `task_for` reads it, less the base policy, which is each compared policy's own affair."""

    def __init__(self, file: GraphFile) -> None:
        vars(self).update(vars(file), info=file.info.model_copy(update={"base": None}))


def _one_task_for_all(
    files: list[GraphFile],
    task: str | Task | None,
    changes: Mapping[str, Any] | None,
    seed: int,
    base: Base | Path | str | None,
    robot: Path | str | None,
    model: Path | str | None,
    base_settings: Mapping[str, Any] | None,
) -> list[Task]:
    """The first policy's task for each policy, at a control rate that all of theirs divide."""
    common = task_for(_WithoutBase(files[0]), task, changes, seed, None, robot, model)
    periods = [x.info.control_dt / common.model.opt.timestep for x in files if isinstance(x, PolicyFile)]
    if not (common.clock or any(x.info.base or not isinstance(x, PolicyFile) for x in files)):
        common = replace(common, decimation=math.gcd(*map(round, periods)) or common.decimation)
    if base is not None and not any(x.info.base for x in files):
        raise UserError("none of the policies is a residual, so none has a base; leave out --base")
    for file in files[1:]:
        if file.info.clips != files[0].info.clips:
            log.warning("%s plays other clips than %s, by whose task it is scored", file.name, files[0].name)
    if common.base_policy:
        return [_with_gains(common, file) for file in files]
    return [
        _with_gains(with_its_base(common, x, base if x.info.base else None, base_settings), x) for x in files
    ]


def _with_gains(task: Task, file: GraphFile) -> Task:
    """The task with the PD gains of a policy for its robot."""
    robot, info = task.robot, file.info
    if not isinstance(file, PolicyFile) or list(info.joint_names) != robot.joint_names:
        return task
    if np.allclose([info.kp, info.kd], [robot.kp, robot.kd]):
        return task
    joints = {
        name: replace(x, kp=kp, kd=kd) for (name, x), kp, kd in zip(robot.joints.items(), info.kp, info.kd)
    }
    set_gains(model := copy.copy(task.model), robot.actuator_ids, info.kp, info.kd, info.is_velocity)
    return replace(task, robot=replace(robot, joints=joints), scene=model)


def _warn_of_new_commands(file: GraphFile, task: Task, held: Sequence[float], *, is_compared: bool) -> None:
    """A policy may do badly only because it is asked for more than it was trained on."""
    asked = [(x, x) for x in held] or (task.command_ranges.values() if is_compared else ())
    for trained, (low, high) in zip(file.info.commands, asked):
        if low < trained.range[0] - 1e-6 or high > trained.range[1] + 1e-6:
            message = "%s was trained on %s from %g to %g, and is asked for %g"
            log.warning(
                message, file.name, trained.name, *trained.range, low if low < trained.range[0] else high
            )


def score_external(
    policy: ExternalPolicyFile, task: str | None, changes: Mapping[str, Any] | None, episodes: int, seed: int
) -> tuple[str, dict[str, Estimate]]:
    """Evaluate a policy on a Gymnasium or Isaac Lab environment. Return its name and the metrics."""
    name, settings = external_task(policy, task, changes)
    return name, estimates(external_scores(policy, name, settings, episodes, seed))


def external_task(
    policy: ExternalPolicyFile | ExternalBase, task: str | None, changes: Mapping[str, Any] | None
) -> tuple[str, ExternalSettings]:
    """The external environment to run a policy on, its own or `task`, and its settings with `changes`."""
    info = policy.info if isinstance(policy, ExternalPolicyFile) else None
    name = info.task if info and not task else registry.named(task or "")
    # An environment that is code has to be named in any case, so naming it keeps the training's settings.
    is_own = info and (not task or (name == info.task and name.count(":") > 1))
    saved = info.training.task_settings if info and is_own else {}
    if not registry.is_external(name):
        raise UserError(
            f"{policy.name} is for another library's environment; give --task as gym:ID or isaaclab:ID"
        )
    registry.check_named(name)
    given = (saved or {}) | dict(changes or {})
    return name, overrides.apply(default_settings(name), given, "env.{}".format)


def actions_of(
    policy: ExternalPolicyFile | ExternalBase, env: ExternalEnvironment
) -> Callable[[], np.ndarray]:
    """A function that gives a policy's actions for what an environment shows now, within their bounds."""
    low, high, size = np.ravel(env.actions.low), np.ravel(env.actions.high), env.spaces.action
    if isinstance(policy, ExternalBase):
        return lambda: policy(env.observations.actor.numpy(), size).clip(low, high)
    if (env.spaces.actor, size) != (policy.observation_size, policy.action_size):
        raise UserError(f"{policy.name} does not fit the observations or actions of {env.name}; name its own")
    return lambda: policy(env.observations.actor.numpy())


def external_scores(
    policy: ExternalPolicyFile | ExternalBase, name: str, settings: Any, episodes: int, seed: int
) -> Scores:
    """Run a policy's episodes on an external environment. The seed alone fixes how each starts."""

    def rollout(done: int) -> Iterator[Ended]:
        env.reset(seed + done * 2**63)
        policy.reset()
        for _ in range(MAX_EPISODE_STEPS):
            env.drive(act())
            if ended := env.ended:
                returns, steps = np.array(list(ended.values())).T
                metrics = {"return": returns, "episode_steps": steps}
                if succeeded := getattr(env, "succeeded", None):
                    metrics["success_rate"] = np.array([succeeded.get(i, False) for i in ended])
                yield list(ended), metrics
        raise UserError(f"an episode of {name} passed {MAX_EPISODE_STEPS:,} steps; give it max_episode_steps")

    with closing(open_external(name, settings, min(episodes, MAX_EXTERNAL_ENVS), seed)) as env:
        act = actions_of(policy, env)
        if isinstance(env, GymEnvironment):
            env.restarts = False
        scores = scoring.first_episodes(rollout, env.num_envs, episodes)
    # An environment may tell of success only when it comes.
    return {key: np.nan_to_num(x) if key == "success_rate" else x for key, x in scores.items()}
