"""Released calls of the arm's tasks, from before a task declared its scene, end effector and objects."""

from dataclasses import replace

import mujoco
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import tabletop as kit
from footwork.tasks.controller import Observation
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.reach import GRASP_SITE
from footwork.tasks.randomization import Randomizer
from footwork.tasks.tabletop import settings, table
from footwork.tasks.tabletop.settings import ArmRandomization
from footwork.tasks.task import Task
from footwork.tasks.world import World

DECIMATION = 20
AREA_M = ((0.155, -0.12), (0.275, 0.12))
APART_M = 0.065
TRACKER = cubes.OBJECTS.sensors
object_pos, cube_yaw = cubes.OBJECTS.pos, cubes.OBJECTS.yaw


class Arm(kit.Arm):
    """An arm whose end effector is the site `grasp`."""

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot, GRASP_SITE)


def arm_randomizers(robot: Robot, r: ArmRandomization) -> dict[str, Randomizer]:
    """The domain randomization of an arm's links, servos and encoders."""
    return settings.arm_randomizers(Arm(robot), r)


def add_objects(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Add the cubes and the target."""
    for i, item in enumerate(cubes.ITEMS):
        item.add_to(spec, (0.22, APART_M * (i - 1)))
    return spec


def add_scene(spec: mujoco.MjSpec) -> None:
    """The table, the cubes and the target."""
    add_objects(table.add_table(spec))


def scattered(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The initial state of a pick."""
    return world.constant(scattered, lambda: kit.Tabletop(world.robot, cubes.ITEMS)).start(world, ids)


def on_table(robot: Robot) -> mujoco.MjSpec:
    """The robot's model with the table."""
    return table.add_table(robot.spec())


def scene(robot: Robot) -> mujoco.MjModel:
    """The robot compiled with the table, the cubes and the target."""
    return add_objects(on_table(robot)).compile()


def object_terms(arm: Arm, *, marked: bool) -> Observation:
    """The observation of the cubes and the target."""
    return cubes.OBJECTS.observation(arm, commanded=marked)


def with_declarations(task: Task) -> Task:
    """Declare the cubes and the end effector of a task that only lists the cubes' tracker as its sensors."""
    if task.sensors["object_seen"] is not TRACKER["object_seen"]:
        return task
    return replace(task, objects=cubes.OBJECTS, end_effector=task.end_effector or GRASP_SITE)


def pull() -> Observation:
    """`observations.target_lead`, for a robot without wheels."""
    return Observation(lambda sensors, memory: memory.target - sensors.joint_pos)
