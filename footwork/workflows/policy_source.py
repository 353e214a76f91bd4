"""Finding the policy file that a user means, and the task to run it on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from footwork import robots
from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import GraphFile, IsABase, PolicyFile
from footwork.formats.settings import Settings
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.tasks.tracking.settings import TrackSettings
from footwork.workflows.residuals import with_its_base
from footwork.workflows.run_folder import robot_beside


def open_policy(source: Path | str) -> PolicyFile:
    return PolicyFile(find_policy(source))


def open_file(source: Path | str) -> GraphFile:
    """A policy file, or a base file."""
    try:
        return open_policy(source)
    except IsABase:
        return BaseFile(find_policy(source))


def robot_of(policy: GraphFile, robot: Path | str | None = None) -> str | None:
    """The one that is named, or the one that the policy was trained on. None if its task makes its own."""
    if robot is not None:
        return robots.located(robot)
    if not policy.info.training.imported_robot:
        return policy.info.robot if policy.info.robot in robots.ROBOTS else None
    if copy := robot_beside(Path(policy.name)):
        return str(copy)
    raise UserError(
        f"{policy.name} is for the imported robot {policy.info.robot}; give its folder as --robot"
    )


def task_settings(policy: GraphFile, task: str | None = None, robot: Path | str | None = None) -> Settings:
    """Those that the policy was trained with or, given a task's name, that task's defaults.

    A task that is code has to be named in any case, so naming it keeps the settings of the training.
    """
    info, training = policy.info, policy.info.training
    name = info.task if task is None else registry.named(task)
    if task is not None and (name != info.task or ":" not in name):
        return registry.default_settings(name, _robot_on(policy, name, robot))
    registry.check_named(name)
    if name not in registry.names() or (training.version and training.task_settings is None):
        raise UserError(
            f"{policy.name} was trained on {info.task!r}, which is not a built-in task; "
            "name one with --task, or pass the task object as `task` in Python"
        )
    try:
        return overrides.apply(registry.entry(name).settings, training.task_settings or {})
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
    robot: Path | str | None = None,
) -> Task:
    if not isinstance(task, Task):
        settings = overrides.apply(task_settings(policy, task, robot), changes or {}, "env.{}".format)
        if isinstance(settings, TrackSettings) and policy.info.clips:
            if {"motion", "fps", "clips"} & set(changes or {}):
                raise UserError(f"{policy.name} plays the clips that are inside it; train again for others")
            settings = settings.model_copy(update={"clips": policy.info.clips})
        name = policy.info.task if task is None else registry.name_of(task)
        task = registry.make(name, settings, robot=_robot_on(policy, name, robot), seed=seed)
    elif changes or robot:
        raise UserError("a task object has no settings to change; leave out `env` and `robot`")
    return task if task.base_policy else with_its_base(task, policy, base)


def _robot_on(policy: GraphFile, task: str, robot: Path | str | None) -> str | None:
    """Another task keeps its own robot, unless the policy's is an imported one."""
    entry, info = registry.entry(task), policy.info
    follows = task == info.task or info.training.imported_robot or (entry.needs_robot and not entry.robot)
    return robot_of(policy, robot) if robot or (follows and entry.takes_robot) else None
