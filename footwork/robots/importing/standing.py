"""Whether a robot holds its default pose with its gains alone, in MuJoCo."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.robots.quiet import without_warnings
from footwork.robots.robot import Robot

SECONDS = 3.0
MOST_SINKING, MOST_TILT_RAD, MOST_SAG_RAD = 0.2, 0.25, 0.35


class Standing(NamedTuple):
    holds: bool
    text: str


def try_standing(robot: Robot) -> Standing:
    """A biped balances only under a policy, so it is kept upright, and has only to carry its weight."""
    spec, steadied = robot.spec(), len(robot.feet) == 2
    if robot.feet:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data, base = mujoco.MjData(model), model.body(robot.base).id
    data.qpos, data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    if steadied:
        model.dof_armature[[0, 1, 3, 4, 5]] = 1e6
    with without_warnings():
        mujoco.mj_step(model, data, round(SECONDS / model.opt.timestep))
    if data.warning.number.any():
        return Standing(False, "the simulation became unstable; check the masses, and lower the gains")
    sag = np.abs(data.qpos[model.jnt_qposadr[robot.joint_ids]] - robot.default_joint_pos)
    text = f"{robot.joint_names[sag.argmax()]} gives the most, {sag.max():.2f}"
    holds = sag.max() < MOST_SAG_RAD
    if robot.feet:
        height_m, tilt = robot.default_qpos[2], math.acos(min(data.xmat[base, 8], 1.0))
        sinking_m = height_m - data.qpos[2]
        holds &= sinking_m < MOST_SINKING * height_m and tilt < MOST_TILT_RAD
        how = "kept upright, it" if steadied else f"it tilts by {tilt:.2f} rad and"
        text = f"{how} sinks by {100 * sinking_m:.1f} cm of {100 * height_m:.0f}; {text}"
    return Standing(bool(holds), text if holds else f"{text}; change the pose or the gains in robot.toml")
