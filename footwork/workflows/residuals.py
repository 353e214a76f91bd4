"""Joining a base policy to a task."""

import logging
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base
from footwork.formats.lerobot_units import Arm
from footwork.formats.locating import SHIPPED, find_base
from footwork.formats.policy_file import GraphFile
from footwork.policies.bases import BaseSettings, open_base
from footwork.robots import Robot
from footwork.tasks.manipulation.residual import ResidualSettings, with_base
from footwork.tasks.task import Task

log = logging.getLogger(__name__)


def arm_of(robot: Robot) -> Arm:
    return Arm(robot.name, tuple(robot.joint_names), robot.joint_limits)


def base_for(robot: Robot, source: Path | str, settings: BaseSettings) -> Base:
    """As `open_base`, and `shipped` for the one that comes with footwork."""
    source = SHIPPED / "so101-pick-base.onnx" if source == "shipped" else source
    base = open_base(str(source), arm_of(robot), settings)
    if isinstance(base, BaseFile) and list(base.info.joint_names) != robot.joint_names:
        raise UserError(f"{base.name} is for {base.info.robot}, whose joints are not those of {robot.name}")
    return base


def with_its_base(task: Task, policy: GraphFile, base: Base | Path | str | None) -> Task:
    """The task as a residual or a base file needs it. `base` stands in for the residual's own."""
    if isinstance(policy, BaseFile) and base is None:
        return with_base(task, policy, ResidualSettings())
    trained = policy.info.base
    if trained is None and base is None:
        return task
    if trained is None:
        raise UserError(f"{policy.name} is not a residual, so it has no base; leave out --base")
    if base is None or isinstance(base, Path | str):
        source = find_base(Path(policy.name), policy.info) if base is None else base
        base = base_for(task.robot, source, overrides.apply(BaseSettings(), trained.settings))
    if isinstance(base, BaseFile) and base.sha256 != trained.sha256:
        log.warning("%s was trained on another base than %s", policy.name, base.name)
    settings: dict[str, Any] = {
        "bound": round(max(trained.bound) / task.robot.action_range.max(), 6),
        "sees": "features" if "base_features" in policy.inputs else "objects",
        "follow_steps": trained.follow_steps,
    }
    return with_base(task, base, overrides.apply(ResidualSettings(), settings))
