"""Scoring the policy file of someone else's environment."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.foreign_policy import ForeignPolicyFile
from footwork.tasks import registry
from footwork.tasks.adapters.foreign import ForeignEnvironment, default_settings, open_foreign
from footwork.workflows import intervals
from footwork.workflows.intervals import Estimate

MOST_AT_ONCE = 16
LONGEST_STEPS = 100_000
"""For environments whose episodes never end."""


def score(
    policy: ForeignPolicyFile, task: str | None, changes: Mapping[str, Any] | None, episodes: int, seed: int
) -> tuple[str, dict[str, Estimate]]:
    """The task's name, and its figures."""
    name, saved = registry.named(task) if task else policy.info.task, policy.info.training.task_settings
    if not registry.is_foreign(name):
        raise UserError(
            f"{policy.name} is for another library's environment; give --task as gym:ID or isaaclab:ID"
        )
    registry.check_named(name)
    settings = overrides.apply(
        default_settings(name), (({} if task else saved) or {}) | dict(changes or {}), "env.{}".format
    )
    results: list[tuple[float, int]] = []
    with closing(open_foreign(name, settings, min(episodes, MOST_AT_ONCE), seed)) as env:
        if (env.spaces.actor, env.spaces.action) != (policy.observation_size, policy.action_size):
            raise UserError(f"{policy.name} does not fit the observations or actions of {name}; name its own")
        while len(results) < episodes:
            env.reset(seed + len(results) * 2**63)
            results += _one_episode_each(policy, env)
    returns, lengths = np.array(results[:episodes]).T
    return name, {"return": intervals.mean(returns), "episode_steps": intervals.mean(lengths)}


def _one_episode_each(policy: ForeignPolicyFile, env: ForeignEnvironment) -> list[tuple[float, int]]:
    first: dict[int, tuple[float, int]] = {}
    policy.reset()
    for _ in range(LONGEST_STEPS):
        env.drive(policy(env.observations.actor.numpy()))
        first = env.ended | first
        if len(first) == env.num_envs:
            return [first[i] for i in sorted(first)]
    raise UserError(f"an episode of {env.name} passed {LONGEST_STEPS:,} steps; give it max_episode_steps")
