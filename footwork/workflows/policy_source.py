"""Finding the policy file that a user means, and the task to run it on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import GraphFile, IsABase, PolicyFile
from footwork.formats.settings import Settings
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.residuals import with_its_base


def open_policy(source: Path | str) -> PolicyFile:
    return PolicyFile(find_policy(source))


def open_file(source: Path | str) -> GraphFile:
    """A policy file, or a base file."""
    try:
        return open_policy(source)
    except IsABase:
        return BaseFile(find_policy(source))


def task_settings(policy: GraphFile, task: str | None = None) -> Settings:
    """Those that the policy was trained with or, given a task's name, that task's defaults."""
    if task is not None:
        return registry.entry(task).settings
    info, training = policy.info, policy.info.training
    if info.task not in registry.TASKS or (training.version and training.task_settings is None):
        raise UserError(
            f"{policy.name} was trained on {info.task!r}, which is not a built-in task; "
            "name one with --task, or pass the task object as `task` in Python"
        )
    try:
        return overrides.apply(registry.entry(info.task).settings, training.task_settings or {})
    except UserError as error:
        raise UserError(
            f"{policy.name} has task settings that this footwork cannot use ({error}); "
            f"add --task {info.task} for the default ones"
        ) from error


def task_for(
    policy: GraphFile,
    task: str | Task | None,
    changes: Mapping[str, Any] | None,
    seed: int,
    base: Base | Path | str | None = None,
) -> Task:
    chosen = _plain_task(policy, task, changes, seed)
    return chosen if chosen.planner else with_its_base(chosen, policy, base)


def _plain_task(
    policy: GraphFile, task: str | Task | None, changes: Mapping[str, Any] | None, seed: int
) -> Task:
    if isinstance(task, Task):
        if changes:
            raise UserError("a task object has no settings to change; leave out `env`")
        return task
    settings = overrides.apply(task_settings(policy, task), changes or {}, "env.{}".format)
    if task is None or task == policy.info.task:
        return registry.make(policy.info.task, settings, robot=policy.info.robot, seed=seed)
    return registry.make(task, settings, seed=seed)
