"""Released calls of the arm's tasks, from before a task declared its scene, end effector and objects."""

from dataclasses import replace

import mujoco

from footwork.robots import Robot
from footwork.tasks.controller import Observation
from footwork.tasks.manipulation import cubes, table
from footwork.tasks.task import Task

TRACKER = cubes.OBJECTS.sensors
object_pos, cube_yaw = cubes.OBJECTS.pos, cubes.OBJECTS.yaw


def on_table(robot: Robot) -> mujoco.MjSpec:
    """The robot's model with the table."""
    return table.add_table(robot.spec())


def scene(robot: Robot) -> mujoco.MjModel:
    """The robot compiled with the table, the cubes and the target."""
    return cubes.add_objects(on_table(robot)).compile()


def object_terms(arm: table.Arm, *, marked: bool) -> Observation:
    """The observation of the cubes and the target."""
    return cubes.OBJECTS.observation(arm, commanded=marked)


def with_declarations(task: Task) -> Task:
    """Declare the cubes and the end effector of a task that only lists the cubes' tracker as its sensors."""
    if task.sensors["object_seen"] is not TRACKER["object_seen"]:
        return task
    return replace(task, objects=cubes.OBJECTS, end_effector=task.end_effector or table.GRASP_SITE)
