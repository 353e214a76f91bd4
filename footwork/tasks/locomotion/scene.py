"""A robot on its ground, and how its episodes start."""

import math

import mujoco
import numpy as np
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.locomotion.terrain import CELL_M, Terrain
from footwork.tasks.world import World

GROUND_FRICTION = 0.8


def scene(robot: Robot, terrain: Terrain | None = None) -> mujoco.MjModel:
    """The ground is geom 0."""
    spec = robot.spec()
    ground = spec.worldbody.add_geom(name="ground", contype=0, conaffinity=1)
    ground.friction[0] = GROUND_FRICTION
    if terrain is None:
        ground.type, ground.size = mujoco.mjtGeom.mjGEOM_PLANE, [0, 0, 1]
    else:
        (rows, columns), low = terrain.heights_w.shape, terrain.heights_w.min()
        span = max(np.ptp(terrain.heights_w), 1e-3)
        size = [(columns - 1) * CELL_M / 2, (rows - 1) * CELL_M / 2, span, 1.0]
        shares = ((terrain.heights_w - low) / span).ravel()
        spec.add_hfield(name="terrain", nrow=rows, ncol=columns, size=size, userdata=shares)
        ground.type, ground.hfieldname, ground.pos = mujoco.mjtGeom.mjGEOM_HFIELD, "terrain", [0, 0, low]
    if not len(spec.sensors):  # MuJoCo's batches sum contact forces only for a model with such a sensor
        spec.body(robot.base).add_site(name="force_probe", group=5)
        kinds = {"type": mujoco.mjtSensor.mjSENS_ACCELEROMETER, "objtype": mujoco.mjtObj.mjOBJ_SITE}
        spec.add_sensor(objname="force_probe", **kinds)
    return spec.compile()


def standing_start(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Near the default pose, at any heading, just above the world's origin."""
    count, model = len(ids), world.sim.model
    qpos = world.tensor(world.robot.default_qpos).repeat(count, 1)
    qpos[:, 2] += world.uniform(0, 0.02, count)
    qpos[:, 3:7] = rotations.from_yaw(world.uniform(-math.pi, math.pi, count))
    qpos[:, 7:] += world.uniform(-0.05, 0.05, count, model.nq - 7)
    return qpos, world.uniform(-0.1, 0.1, count, model.nv)
