"""Tests in MuJoCo whether a robot holds its default pose, and says why if it does not."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from footwork.robots.robot import Robot, without_warnings

SECONDS = 3.0
MOST_SINKING, MOST_TILT_RAD, MOST_SAG_RAD = 0.2, 0.25, 0.35
_MOST_SAG_M = 0.02
_STIFFER, _MOST_OFFSET = 8.0, 0.5
_MOST_UNEVEN = 0.03
"""Of the standing height: how far above the ground a part of a sole may start."""


class Standing(NamedTuple):
    """The result of the standing test, and a sentence about it."""

    holds: bool
    text: str


@without_warnings()
def try_standing(robot: Robot, *, offsets: bool = True, strictness: float = 1.0) -> Standing:
    """Test in MuJoCo whether the PD gains hold the default pose. A biped is kept upright for this.

    With `offsets`, a walker whose gains are too soft for that may move its targets to carry the load, as a
    policy does. `strictness` divides the limits on sinking, tilt and sag.
    """
    plain = _held(robot, np.zeros(len(robot.joints)), strictness)
    if plain.holds or not (offsets and robot.feet):
        return plain
    most = _MOST_OFFSET * robot.action_scale * ~robot.is_velocity
    moves = (_holding_torques(robot) / np.maximum(robot.kp, 1e-9)).clip(-most, most)
    helped = _held(robot, moves, strictness)
    how = f"its gains are soft, so only with targets up to {np.abs(moves).max():.2f} from the pose"
    return Standing(True, f"{how}, as a policy sets them; {helped.text}") if helped.holds else plain


def is_balanced(robot: Robot) -> bool:
    """Return whether all feet are on the ground and under the centre of mass, so that gains could hold it."""
    return _unbalanced(robot, *_start(robot)) is None


def _start(robot: Robot) -> tuple[mujoco.MjModel, mujoco.MjData]:
    spec = robot.spec()
    if robot.feet:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos, data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    if len(robot.feet) == 2:
        model.dof_armature[[0, 1, 3, 4, 5]] = 1e6
    mujoco.mj_forward(model, data)
    return model, data


def _holding_torques(robot: Robot) -> np.ndarray:
    """The motors' torques once they hold the pose with far higher gains."""
    model, data = _start(robot)
    model.actuator_gainprm *= _STIFFER
    model.actuator_biasprm *= _STIFFER
    model.opt.timestep /= 4
    mujoco.mj_step(model, data, round(1 / model.opt.timestep))
    return np.nan_to_num(data.actuator_force[robot.actuator_ids])


def _held(robot: Robot, offsets: np.ndarray, strictness: float) -> Standing:
    (model, data), steadied = _start(robot), len(robot.feet) == 2
    data.ctrl[robot.actuator_ids] += offsets
    fault, effort = _unbalanced(robot, model, data) if robot.feet else None, np.zeros(len(robot.joints))
    for _ in range(round(SECONDS / model.opt.timestep) // 20):
        if robot.feet and (data.xmat[1, 8] < 0.7 or data.qpos[2] < robot.default_qpos[2] / 2):
            break
        mujoco.mj_step(model, data, 20)
        effort = np.maximum(effort, np.abs(data.actuator_force[robot.actuator_ids]) / robot.effort_limit)
    if data.warning.number.any():
        return Standing(False, "the simulation became unstable; check the masses, and lower the gains")
    sag = np.abs(data.qpos[model.jnt_qposadr[robot.joint_ids]] - robot.default_joint_pos) * ~robot.is_velocity
    slides = model.jnt_type[robot.joint_ids] == mujoco.mjtJoint.mjJNT_SLIDE
    excess = strictness * sag / np.where(slides, _MOST_SAG_M, MOST_SAG_RAD)
    text, holds = (
        f"{robot.joint_names[excess.argmax()]} gives the most, {sag[excess.argmax()]:.2f}",
        excess.max() < 1,
    )
    if robot.feet:
        height_m, tilt = robot.default_qpos[2], math.acos(min(data.xmat[1, 8], 1.0))
        sinking_m = height_m - data.qpos[2]
        holds &= strictness * max(sinking_m / (MOST_SINKING * height_m), tilt / MOST_TILT_RAD) < 1
        how = "kept upright, it" if steadied else f"it tilts by {tilt:.2f} rad and"
        text = f"{how} sinks by {100 * sinking_m:.1f} cm of {100 * height_m:.0f}; {text}"
        fault = fault or (_grounded(robot, model, data) if holds else None)
    if not (holds or fault):
        fault = _weak(robot, effort * (excess > 0.3))
    return Standing(fault is None, text if fault is None else f"{fault} ({text})")


def _unbalanced(robot: Robot, model: mujoco.MjModel, data: mujoco.MjData) -> str | None:
    """A fault of the pose that no gains could mend."""
    feet = [model.body(name).id for name in robot.feet]
    soles = np.flatnonzero(np.isin(model.geom_bodyid, feet) & (model.geom_contype > 0))
    if not len(soles):
        return "the feet have no colliders; give them some in robot.xml"
    points, height_m = data.geom_xpos[soles], robot.default_qpos[2]
    gaps = points[:, 2] - model.geom_size[soles, 0]
    if np.ptp(gaps) > _MOST_UNEVEN * height_m:
        foot = model.body(model.geom_bodyid[soles[gaps.argmax()]]).name
        return f"{foot} is {100 * np.ptp(gaps):.1f} cm off the ground; check its leg's limits and default_pos"
    if len(points) < 3:
        return None
    centre, edges = data.subtree_com[1, :2], ConvexHull(points[:, :2], qhull_options="QJ").equations
    outside = edges[:, :2] @ centre + edges[:, 2]
    if outside.max() < 0:
        return None
    pull = model.body_mass * ((data.xipos[:, :2] - points[:, :2].mean(0)) @ edges[outside.argmax(), :2])
    return (
        f"the centre of mass is {100 * outside.max():.1f} cm outside the feet, most of all through "
        f"{model.body(pull.argmax()).name}; check that link's mass and the position in its <inertial>"
    )


def _grounded(robot: Robot, model: mujoco.MjModel, data: mujoco.MjData) -> str | None:
    bodies = model.geom_bodyid[data.contact.geom]
    names = {model.body(body).name for body in bodies[bodies.min(1) == 0].max(1)} - {*robot.feet}
    return f"{min(names)} touches the ground; check its colliders and the pose" if names else None


def _weak(robot: Robot, effort: np.ndarray) -> str:
    """`effort` is the most that each motor that gave way used of its limit."""
    if effort.max() < 0.99:
        return "no motor is at its limit, so the gains are too low or the pose is unstable; change robot.toml"
    name, limit = robot.joint_names[effort.argmax()], robot.effort_limit[effort.argmax()]
    load = f"the robot's {robot.model.body_mass.sum():.3g} kg"
    return f"the torque limit of {name}, {limit:g}, is too low for {load}; check both against the real robot"
