"""Motor and position actuators, with the motor model on top."""

from typing import NamedTuple

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.parameters import Parameters, enabled
from footwork.physics.lanes.tracer import Scalar, clip, where
from footwork.physics.motors import Motors

# Before 4.0, MuJoCo kept damping an actuator that its joint's force limit had saturated.
JOINT_LIMIT_ENDS_DAMPING = int(mujoco.__version__.split(".")[0]) >= 4


class Actuation(NamedTuple):
    torque: Vector
    """Of each actuator."""
    joint_force: Vector
    damping: Vector
    """How fast each joint's force falls with its speed, for implicit integration."""


def delayed(model: mujoco.MjModel, delay_s: Scalar, ctrl: Vector, past: list[Vector]) -> Vector:
    for age, older in enumerate(past):
        ctrl = la.choose(delay_s >= (age + 0.5) * model.opt.timestep, older, ctrl)
    return ctrl


def actuate(
    model: mujoco.MjModel, motors: Motors, parameters: Parameters, qpos: Vector, qvel: Vector, ctrl: Vector
) -> Actuation:
    result = Actuation([], [0.0] * model.nv, [0.0] * model.nv)
    for i, joint in enumerate(model.actuator_trnid[:, 0]):
        dof, gear, strength = (
            model.jnt_dofadr[joint],
            float(model.actuator_gear[i, 0]),
            parameters.strength[i],
        )
        position, speed, control = gear * qpos[model.jnt_qposadr[joint]], gear * qvel[dof], ctrl[i]
        if motors.backlash:
            control = control - clip(control - position, -motors.backlash / 2, motors.backlash / 2)
        if model.actuator_ctrllimited[i] and enabled(model, "CLAMPCTRL"):
            control = clip(control, *model.actuator_ctrlrange[i].tolist())
        error, kd = control, 0.0
        if model.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_AFFINE:
            error, kd = control - position, parameters.kd[i]
        torque = parameters.kp[i] * error - kd * speed
        if model.actuator_forcelimited[i]:
            low, high = model.actuator_forcerange[i].tolist()
            if motors.no_load_speed is not None:
                share = speed / motors.no_load_speed[i]
                low *= clip((1 + share) / (1 - motors.knee), 0.0, 1.0)
                high *= clip((1 - share) / (1 - motors.knee), 0.0, 1.0)
            kd = where((torque > low) & (torque < high), kd, 0.0)
            torque = clip(torque, low, high)
        result.torque.append(strength * torque)
        result.joint_force[dof] += gear * result.torque[-1]
        result.damping[dof] += gear * gear * strength * kd
    for joint in model.jnt_actfrclimited.nonzero()[0]:
        dof, (low, high) = model.jnt_dofadr[joint], model.jnt_actfrcrange[joint].tolist()
        force = result.joint_force[dof]
        if JOINT_LIMIT_ENDS_DAMPING:
            result.damping[dof] = where((force > low) & (force < high), result.damping[dof], 0.0)
        result.joint_force[dof] = clip(force, low, high)
    return result
