"""Scene functions from before a task's scene was a function on a spec."""

import mujoco

from footwork.robots import Robot
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.studio import CameraServer
from footwork.tasks.hand.held import object_scene
from footwork.tasks.legged import flat_ground
from footwork.tasks.locomotion.terrain import Terrain


def ground_model(robot: Robot, terrain: Terrain | None = None) -> mujoco.MjModel:
    """Compile a robot on flat ground or on a terrain."""
    (flat_ground if terrain is None else terrain.add_to)(spec := robot.spec())
    return spec.compile()


def hand_model(robot: Robot, shape: str) -> mujoco.MjModel:
    """Compile a hand with its object."""
    add_object(spec := robot.spec(), robot, shape)
    return spec.compile()


def add_object(spec: mujoco.MjSpec, robot: Robot, shape: str) -> None:
    """Add a hand's object to a spec."""
    object_scene(robot, shape)(spec)


class CubesStudio(CameraServer):
    """The cameras and the tracker of the SO-101's scene with cubes."""

    def __init__(self, plant: Plant, sizes: dict[str, tuple[int, int]]) -> None:
        from footwork.sim2real.emulator.so101.cubes import scene_task  # which needs OpenCV

        super().__init__(plant, sizes, scene_task())
