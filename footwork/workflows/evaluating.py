"""Evaluating a policy file in simulation, on a task or on a Gymnasium or Isaac Lab environment."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.settings import overrides
from footwork.formats.vla.base import Base
from footwork.sim2real.simulated import Ended, Estimate, Evaluation, estimate_metrics, score
from footwork.tasks import registry
from footwork.tasks.adapters.external import default_settings, library_of, open_external
from footwork.tasks.task import Task
from footwork.workflows.loading import load_policy, task_for

MAX_EXTERNAL_ENVS = 16
MAX_EPISODE_STEPS = 100_000
"""For external environments whose episodes never end."""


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
) -> Evaluation:
    """Evaluate a policy file on the task that it was trained on, or on `task`, with the changes in `env`.

    An episode succeeds if it ends in none of the task's terminations, and meets its goal if it has one.
    A residual runs on the base that it was trained on, or on `base`. A base file runs alone. `model` is an
    MJCF or URDF file whose robot replaces the task's; it runs in plain MuJoCo unless `backend` is given.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    file = load_policy(policy)
    if not isinstance(file, ExternalPolicyFile):
        return score(file, task_for(file, task, env, seed, base, robot, model), episodes, seed, backend)
    if backend or base or robot or model or isinstance(task, Task):
        raise UserError(
            f"{policy} is for a Gymnasium or Isaac Lab environment; give no backend, base, robot or model"
        )
    name, metrics = score_external(file, task, env, episodes, seed)
    return Evaluation(name, library_of(name), seed, episodes, metrics)


def score_external(
    policy: ExternalPolicyFile, task: str | None, changes: Mapping[str, Any] | None, episodes: int, seed: int
) -> tuple[str, dict[str, Estimate]]:
    """Evaluate a policy on a Gymnasium or Isaac Lab environment. Return its name and the metrics."""
    name, saved = registry.named(task) if task else policy.info.task, policy.info.training.task_settings
    if not registry.is_external(name):
        raise UserError(
            f"{policy.name} is for another library's environment; give --task as gym:ID or isaaclab:ID"
        )
    registry.check_named(name)
    settings = overrides.apply(
        default_settings(name), (({} if task else saved) or {}) | dict(changes or {}), "env.{}".format
    )

    def rollout(done: int) -> Iterator[Ended]:
        env.reset(seed + done * 2**63)
        policy.reset()
        for _ in range(MAX_EPISODE_STEPS):
            env.drive(policy(env.observations.actor.numpy()))
            if ended := env.ended:
                returns, steps = np.array(list(ended.values())).T
                yield list(ended), {"return": returns, "episode_steps": steps}
        raise UserError(f"an episode of {name} passed {MAX_EPISODE_STEPS:,} steps; give it max_episode_steps")

    with closing(open_external(name, settings, min(episodes, MAX_EXTERNAL_ENVS), seed)) as env:
        if (env.spaces.actor, env.spaces.action) != (policy.observation_size, policy.action_size):
            raise UserError(f"{policy.name} does not fit the observations or actions of {name}; name its own")
        return name, estimate_metrics(rollout, env.num_envs, episodes)
