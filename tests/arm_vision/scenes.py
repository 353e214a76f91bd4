"""Pictures of the emulator's scenes, from cameras whose poses are known."""

from contextlib import closing
from dataclasses import asdict
from functools import cache, partial

from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.so101 import cubes
from footwork.sim2real.emulator.so101.arm import ServoArm
from footwork.sim2real.runtime.vision.rig import Pinhole
from footwork.tasks.manipulation.cubes import CAMERAS
from footwork.tasks.vision.renderer import Renderer
from tests.feetech.arms import so101

TRAINED = CAMERAS["scene"]


def pinhole(mount):
    return Pinhole(**{key: x for key, x in asdict(mount).items() if key != "body"})


@cache
def plant_with(scene):
    """The arm is folded, and turned aside."""
    plant = Plant(so101(), furnish=lambda spec: cubes.furnish(spec, scene) or spec)
    ServoArm(plant)
    return plant


def camera(plant, mount=TRAINED, size=(480, 640)):
    renderer = Renderer(plant.model, {"it": mount}, {"it": size})
    renderer.shoot = partial(_shoot, renderer, plant)
    return closing(renderer)


def _shoot(renderer, plant):
    return renderer(plant.data.xpos[None], plant.data.xquat[None])["it"][0]
