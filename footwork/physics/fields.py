"""The arrays that every backend keeps for each environment."""

from enum import StrEnum

import mujoco
import numpy as np

from footwork.physics.motors import Motors

Shapes = dict[str, tuple[int, ...]]


class Parameter(StrEnum):
    """What may differ between environments. Shapes are those of one environment."""

    BODY_MASS = "body_mass"
    """(nbody,)"""
    BODY_COM = "body_ipos"
    """(nbody, 3), in the body's frame."""
    BODY_INERTIA = "body_inertia"
    """(nbody, 3), principal moments."""
    FRICTION = "geom_friction"
    """(ngeom,), sliding. A contact takes the larger of two, or that of the higher priority."""
    GEOM_SIZE = "geom_size"
    """(ngeom, 3), of primitives. Masses and inertias do not follow."""
    ARMATURE = "dof_armature"
    """(nv,)"""
    DAMPING = "dof_damping"
    """(nv,)"""
    JOINT_FRICTION = "dof_frictionloss"
    """(nv,)"""
    KP = "motor_kp"
    """(nu,); for a plain motor, its gain."""
    KD = "motor_kd"
    """(nu,); a plain motor ignores it."""
    STRENGTH = "motor_strength"
    """(nu,), a factor on the torque and on its limit."""
    DELAY = "motor_delay"
    """(), seconds from a control to its motor."""
    EXTERNAL_WRENCH = "xfrc_applied"
    """(nbody, 6): force, then torque, in world axes, at the centre of mass."""


SIGNED = {Parameter.BODY_COM, Parameter.EXTERNAL_WRENCH}
INERTIAL = {Parameter.BODY_MASS, Parameter.BODY_COM, Parameter.BODY_INERTIA, Parameter.ARMATURE}
"""Constraint softness is derived from these."""
WITH_CONSTANTS = INERTIAL | {Parameter.GEOM_SIZE}
"""And bounding volumes from the last."""

KINEMATIC = ("body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")
FORCES = ("contact_force_w", "motor_torque")


def nominal_parameters(model: mujoco.MjModel) -> dict[Parameter, np.ndarray]:
    biased = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    return {
        Parameter.BODY_MASS: model.body_mass,
        Parameter.BODY_COM: model.body_ipos,
        Parameter.BODY_INERTIA: model.body_inertia,
        Parameter.FRICTION: model.geom_friction[:, 0],
        Parameter.GEOM_SIZE: model.geom_size,
        Parameter.ARMATURE: model.dof_armature,
        Parameter.DAMPING: model.dof_damping,
        Parameter.JOINT_FRICTION: model.dof_frictionloss,
        Parameter.KP: model.actuator_gainprm[:, 0],
        Parameter.KD: np.where(biased, -model.actuator_biasprm[:, 2], 0.0),
        Parameter.STRENGTH: np.ones(len(model.actuator_gainprm)),
        Parameter.DELAY: np.zeros(()),
        Parameter.EXTERNAL_WRENCH: np.zeros((model.nbody, 6)),
    }


def shapes(model: mujoco.MjModel, motors: Motors) -> Shapes:
    return {
        "qpos": (model.nq,),
        "qvel": (model.nv,),
        "act": (model.na,),
        "qacc_warmstart": (model.nv,),
        "ctrl": (model.nu,),
        "past_ctrl": (motors.delay_steps(model), model.nu),  # one row a physics step, the newest first
        **{parameter.value: values.shape for parameter, values in nominal_parameters(model).items()},
        "body_pos_w": (model.nbody, 3),
        "body_quat_w": (model.nbody, 4),
        "body_lin_vel_w": (model.nbody, 3),
        "body_ang_vel_w": (model.nbody, 3),
        "contact_force_w": (model.nbody, 3),
        "motor_torque": (getattr(model, "nout", model.nu),),
    }
