"""Joining a base policy to a task."""

from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base
from footwork.formats.lerobot_units import Arm
from footwork.formats.policy_file import GraphFile
from footwork.policies.bases import BaseSettings, base_of, open_base
from footwork.robots import Robot
from footwork.tasks.manipulation.residual import ResidualSettings, with_base
from footwork.tasks.task import Task


def arm_of(robot: Robot) -> Arm:
    return Arm(robot.name, tuple(robot.joint_names), robot.joint_limits)


def base_for(robot: Robot, source: Path | str, settings: BaseSettings) -> Base:
    return open_base(str(source), arm_of(robot), settings)


def with_its_base(task: Task, policy: GraphFile, base: Base | Path | str | None) -> Task:
    """The task as a residual or a base file needs it. `base` stands in for the residual's own."""
    if isinstance(policy, BaseFile) and base is None:
        return with_base(task, policy, ResidualSettings())
    trained = policy.info.base
    if trained is None and base is None:
        return task
    if trained is None:
        raise UserError(f"{policy.name} is not a residual, so it has no base; leave out --base")
    settings: dict[str, Any] = {
        "bound": round(max(trained.bound) / task.robot.action_scale.max(), 6),
        "sees": "features" if "base_features" in policy.inputs else "objects",
        "follow_steps": trained.follow_steps,
    }
    return with_base(task, base_of(policy, base), overrides.apply(ResidualSettings(), settings))
