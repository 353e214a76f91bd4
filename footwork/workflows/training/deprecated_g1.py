"""Keeping the runs that trained before the G1 became revision 1.0 on their own model.

Their settings say `g1` at most. Their checkpoints record the torque limits, which tell the two apart.
"""

from dataclasses import replace
from pathlib import Path

from footwork import robots
from footwork.formats import checkpoint
from footwork.tasks.legged import OtherGearing
from footwork.tasks.task import Task

KEY = "g1-deprecated"


def trained(path: Path) -> bool:
    """Whether the file is a checkpoint with the deprecated G1's joints and torque limits."""
    if path.suffix != checkpoint.SUFFIX or not path.is_file():
        return False
    facts = checkpoint.Checkpoint(path).read("trained_with")
    if facts.get("joint_names") != robots.g1().joint_names:
        return False
    return bool(facts.get("effort_limit") == robots.load(KEY).effort_limit.tolist())


def superseded_in(task: Task) -> bool:
    """Whether the task has the model that `g1` means today, where it once had the deprecated one."""
    return task.robot.mjcf == robots.g1().mjcf


def put_into(task: Task) -> Task:
    """Give a task object its old model back. Terms that were sized for the robot stay as they are."""
    if not superseded_in(task):
        return task
    old = robots.load(KEY)
    joints = {
        name: replace(joint, velocity_limit=old.joints[name].velocity_limit)
        for name, joint in task.robot.joints.items()
    }
    robot = replace(task.robot, variant=old.variant, mjcf=old.mjcf, joints=joints, other_gearings=())
    randomizers = {name: x for name, x in task.randomizers.items() if not isinstance(x, OtherGearing)}
    return replace(task, robot=robot, randomizers=randomizers)
