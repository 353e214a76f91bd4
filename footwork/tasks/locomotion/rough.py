"""The walking task on generated terrain."""

from dataclasses import replace

from footwork.robots import Robot
from footwork.tasks import observations
from footwork.tasks.locomotion.course import Course
from footwork.tasks.locomotion.scan import HeightScan
from footwork.tasks.locomotion.scene import scene
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.terrain import TerrainSettings, generate
from footwork.tasks.locomotion.walk import walk
from footwork.tasks.randomization import SensorError
from footwork.tasks.task import Privileged, Task


class RoughSettings(WalkSettings):
    terrain: TerrainSettings = TerrainSettings()


def rough(robot: Robot, settings: RoughSettings, seed: int = 0) -> Task:
    flat, terrain = walk(robot, settings), generate(settings.terrain, seed)
    course, nearby = Course(terrain, flat.terminations["fell"]), HeightScan(7, 5, 0.15)
    task = replace(
        flat,
        name=f"{robot.name}-rough",
        scene=scene(robot, terrain),
        start=course.start,
        critic={**flat.critic, "ground": Privileged(nearby.heights, nearby.mirror)},
        truncations={"crossed": course.crossed},
        curricula={"terrain_level": course.promote},
    )
    if not settings.terrain.scan:
        return task
    scan, errors = HeightScan(11, 7, 0.1), {"height_scan": SensorError("height_scan", noise=0.02, bias=0.02)}
    return replace(
        task,
        sensors={"height_scan": scan.sensor},
        actor={**task.actor, "height_scan": observations.reading("height_scan", scan.mirror)},
        randomizers={**task.randomizers, **(errors if settings.randomization.enabled else {})},
    )
