"""The emulator's MuJoCo model: a robot on a floor, with motors that obey the commanded PD law."""

from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.robots import Robot

STEP_S = 0.001
GANTRY = "footwork_gantry"
ACCELEROMETER = "footwork_accelerometer"

Furnish = Callable[[mujoco.MjSpec], mujoco.MjSpec]


def build(robot: Robot, file: Path | None, payload_kg: float, furnish: Furnish | None) -> mujoco.MjModel:
    """Its actuators are in the order of the robot's joints, and have no gains until they are commanded."""
    spec, original = _open(robot, file)
    effort_limit = _effort_limits(robot, original, file)
    if furnish:
        spec = furnish(spec)
        original = spec.compile()
    root = original.body_rootid[original.joint(robot.joint_names[0]).bodyid[0]]
    base = next(body for body in spec.bodies if body.id == root)
    for element in (*spec.sensors, *spec.keys, *spec.actuators):
        spec.delete(element)
    for name, limit in zip(robot.joint_names, effort_limit):
        spec.add_actuator(
            name=name,
            target=name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            biastype=mujoco.mjtBias.mjBIAS_AFFINE,
            forcelimited=True,
            forcerange=(-limit, limit),
            ctrllimited=False,
            gear=(1, 0, 0, 0, 0, 0),
        )
    spec.option.timestep = STEP_S
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # stable under any commanded damping
    grounds = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
    if robot.feet:
        if original.body_dofnum[root] != 6:
            raise UserError(f"{file} has its base fixed to the world; give the base a free joint")
        base.name = base.name or robot.base
        _add_gantry(spec, base.name)
    if payload_kg:
        # A walker carries it on its base, and an arm on its last link but the jaw.
        carrier = base if robot.feet else spec.joint(robot.joint_names[-1]).parent.parent
        carrier.add_body(mass=payload_kg, inertia=[0.4 * payload_kg * 0.05**2] * 3, explicitinertial=True)
    imu = spec.body(robot.imu_body) if robot.imu_body else base
    imu.add_site(name=ACCELEROMETER, group=5)
    spec.add_sensor(
        name=ACCELEROMETER,
        type=mujoco.mjtSensor.mjSENS_ACCELEROMETER,
        objtype=mujoco.mjtObj.mjOBJ_SITE,
        objname=ACCELEROMETER,
    )
    if not any(geom.type in grounds for geom in spec.geoms):
        spec.worldbody.add_geom(type=grounds[0], size=(0, 0, 0.05), friction=(0.8, 0.005, 0.0001))
    return spec.compile()


def _open(robot: Robot, file: Path | None) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    if file is None:
        spec = robot.spec()
        return spec, spec.compile()
    if not file.is_file():
        raise UserError(f"there is no file {file}; give --model the path of an MJCF file")
    try:
        spec = mujoco.MjSpec.from_file(str(file))
        return spec, spec.compile()
    except ValueError as error:
        reason = " ".join(str(error).split())[:200]
        raise UserError(f"MuJoCo cannot load {file} ({reason}); give an MJCF file that it opens") from error


def _effort_limits(robot: Robot, model: mujoco.MjModel, file: Path | None) -> np.ndarray:
    """The model's own where it states them, and otherwise the robot's."""
    names = {model.joint(i).name for i in range(model.njnt)}
    if missing := [name for name in robot.joint_names if name not in names]:
        raise UserError(f"{file} has no joint {missing[0]!r}; give a model of the {robot.name}")
    limits = dict(zip(robot.joint_names, robot.effort_limit))
    for i in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT):
        name, gear = model.joint(model.actuator_trnid[i, 0]).name, abs(model.actuator_gear[i, 0])
        if model.actuator_forcelimited[i]:
            limits[name] = gear * model.actuator_forcerange[i, 1]
        elif model.actuator_ctrllimited[i] and model.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_NONE:
            limits[name] = gear * model.actuator_gainprm[i, 0] * model.actuator_ctrlrange[i, 1]
    return np.array([limits[name] for name in robot.joint_names])


def _add_gantry(spec: mujoco.MjSpec, base: str) -> None:
    spec.worldbody.add_body(name=GANTRY, mocap=True)
    weld = spec.add_equality(
        name=GANTRY,
        type=mujoco.mjtEq.mjEQ_WELD,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        name1=GANTRY,
        name2=base,
        solref=(0.005, 1),
        active=False,
    )
    weld.data[:11] = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1)  # the base sits exactly on the gantry's frame
