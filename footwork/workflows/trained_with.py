"""The facts about a task that weights depend on, but that live in code and not in the settings.

A checkpoint keeps them, so that a robot that was edited since cannot be put under old weights unnoticed.
"""

import dataclasses
from typing import Any

from footwork import compat
from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.robots import Robot
from footwork.tasks.task import Task


def facts(task: Task | None) -> dict[str, Any]:
    if task is None:  # of another library's environment nothing is known
        return {"base": None}
    robot = task.robot
    arrays = ("kp", "kd", "default_joint_pos", "action_scale", "joint_limits", "effort_limit")
    return {
        "joint_names": robot.joint_names,
        **{name: getattr(robot, name).tolist() for name in arrays},
        "imu_body": robot.imu_body or robot.base,
        "control_dt": task.control_dt,
        "actor_terms": list(task.actor),
        "history": task.history,
        "gait_hz": task.gait_hz,
        **{f"actions.{name}": value for name, value in dataclasses.asdict(task.actions).items()},
        "base": task.base_policy and task.base_policy.info.sha256,
    }


def check_unchanged(task: Task | None, checkpoint: Checkpoint) -> None:
    now, then = facts(task), compat.renamed(checkpoint.read("trained_with"), Robot)
    changed = [name for name, value in then.items() if now.get(name) != value]
    if task and changed:
        raise UserError(
            f"{checkpoint.path} was trained with other {', '.join(changed)} than {task.name} has now; "
            "undo that change to the robot or the task, or train again"
        )
