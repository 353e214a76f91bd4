"""The arrays and parameters that every backend keeps for each environment, and how they map onto a model."""

from enum import StrEnum

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.physics.motors import Motors

Shapes = dict[str, tuple[int, ...]]
SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = PRIMITIVES = [
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}"))
    for name in ("SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX")
]


class Parameter(StrEnum):
    """A model parameter that may differ between environments. Shapes are those of one environment."""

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
    """(nu,); for a plain motor, its gain. A velocity actuator ignores it."""
    KD = "motor_kd"
    """(nu,); for a velocity actuator, its kv. A plain motor ignores it."""
    STRENGTH = "motor_strength"
    """(nu,), a factor on the torque and on its limit."""
    DELAY = "motor_delay"
    """(), seconds from a control to its motor."""
    EXTERNAL_WRENCH = "xfrc_applied"
    """(nbody, 6): force, then torque, in world axes, at the centre of mass."""


MOTOR_PARAMETERS = {Parameter.KP, Parameter.KD, Parameter.STRENGTH}
SIGNED = {Parameter.BODY_COM, Parameter.EXTERNAL_WRENCH}
INERTIAL = {Parameter.BODY_MASS, Parameter.BODY_COM, Parameter.BODY_INERTIA, Parameter.ARMATURE}
"""Constraint softness is derived from these."""
WITH_CONSTANTS = INERTIAL | {Parameter.GEOM_SIZE}
"""Those with derived constants: softness, or bounding volumes."""

KINEMATIC = ("body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")
FORCES = ("contact_force_w", "motor_torque")
REMAINDER = "qpos_remainder"
"""What float32 has rounded off the unbounded positions, without which small steps far out would be lost."""
FAR = 16.0
"""In radians or metres: from where on that is kept. Nearer to zero, a step loses less than a millionth."""


def unbounded_positions(model: mujoco.MjModel) -> list[int]:
    """Return the addresses in qpos that can grow without end, such as a wheel's angle or a base's place."""
    counts = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}
    joints = zip(model.jnt_type.tolist(), model.jnt_qposadr.tolist(), model.jnt_limited)
    return [at + i for kind, at, limited in joints if not limited for i in range(counts.get(kind, 1))]


def nominal_parameters(model: mujoco.MjModel) -> dict[Parameter, np.ndarray]:
    """Return the model's own value of each parameter."""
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
        Parameter.KP: np.where(tracks_speed(model), 0.0, model.actuator_gainprm[:, 0]),
        Parameter.KD: np.where(biased, -model.actuator_biasprm[:, 2], 0.0),
        Parameter.STRENGTH: np.ones(len(model.actuator_gainprm)),
        Parameter.DELAY: np.zeros(()),
        Parameter.EXTERNAL_WRENCH: np.zeros((model.nbody, 6)),
    }


def mocap_poses(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Return where the model has its mocap bodies, by the names of their arrays, if it has any."""
    bodies = np.flatnonzero(model.body_mocapid >= 0)
    return (
        {"mocap_pos": model.body_pos[bodies], "mocap_quat": model.body_quat[bodies]} if model.nmocap else {}
    )


def shapes(model: mujoco.MjModel, motors: Motors) -> Shapes:
    """Return the shape, for one environment, of each array that a backend keeps."""
    return {
        "qpos": (model.nq,),
        REMAINDER: (len(unbounded_positions(model)),),
        "qvel": (model.nv,),
        "act": (model.na,),
        "qacc_warmstart": (model.nv,),
        "ctrl": (model.nu,),
        "past_ctrl": (motors.delay_steps(model), model.nu),  # one row a physics step, the newest first
        **{parameter.value: values.shape for parameter, values in nominal_parameters(model).items()},
        **{name: values.shape for name, values in mocap_poses(model).items()},
        "body_pos_w": (model.nbody, 3),
        "body_quat_w": (model.nbody, 4),
        "body_lin_vel_w": (model.nbody, 3),
        "body_ang_vel_w": (model.nbody, 3),
        "contact_force_w": (model.nbody, 3),
        "motor_torque": (getattr(model, "nout", model.nu),),
    }


def check_sizes(model: mujoco.MjModel, sizes: Tensor, nominal: Tensor) -> None:
    """Refuse a changed size on any geom that is not a primitive."""
    changed = (sizes != nominal).any(2).any(0).numpy(force=True)
    for geom in np.flatnonzero(changed & ~np.isin(model.geom_type, PRIMITIVES)).tolist():
        raise UserError(f"geom {model.geom(geom).name or geom!r} is no primitive, so its size cannot vary")


def bounds(model: mujoco.MjModel, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Return each geom's bounding radius (N, ngeom) and its bounding box's half sides (N, ngeom, 3)."""
    radius, half_sides = (
        sizes.new_tensor(x).repeat(len(sizes), *[1] * x.ndim)
        for x in (model.geom_rbound, model.geom_aabb[:, 3:])
    )
    r, h, _ = sizes.unbind(2)
    by_kind = {
        SPHERE: (r, torch.stack([r, r, r], 2)),
        CAPSULE: (r + h, torch.stack([r, r, r + h], 2)),
        ELLIPSOID: (sizes.amax(2), sizes),
        CYLINDER: (r.hypot(h), torch.stack([r, r, h], 2)),
        BOX: (sizes.norm(dim=2), sizes),
    }
    for kind, (radii, sides) in by_kind.items():
        geoms = np.flatnonzero(model.geom_type == kind).tolist()
        radius[:, geoms], half_sides[:, geoms] = radii[:, geoms], sides[:, geoms]
    return radius, half_sides


def check_variable(model: mujoco.MjModel, parameter: Parameter, values: Tensor, nominal: Tensor) -> None:
    """Refuse parameter values that MuJoCo's compiled model cannot hold."""
    if parameter == Parameter.BODY_COM:
        # The compiler left no room in their mass matrices for the terms that an offset brings.
        simple = (model.body_simple > 0) & (model.body_dofnum > 0)
        moved = simple.any() and (values.to(nominal.device) != nominal).any(2).any(0).numpy(force=True)
        for body in np.flatnonzero(moved & simple).tolist():
            raise UserError(
                f"MuJoCo cannot move the centre of mass of body {model.body(body).name or body!r}, "
                'which it compiled as simple; give it simple="false"'
            )
    elif parameter in MOTOR_PARAMETERS:
        other = model.actuator_gaintype != mujoco.mjtGain.mjGAIN_FIXED
        if other.any() and ((values.to(nominal.device) != nominal).any(0).numpy(force=True) & other).any():
            raise UserError(f"{parameter} can vary only on actuators with a fixed gain")


def spring_per_gain(model: mujoco.MjModel) -> np.ndarray:
    """Return each actuator's position bias over its gain, (nu,). It is -1 for a position actuator."""
    gain, spring = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1]
    return np.divide(spring, gain, out=-np.ones(len(gain)), where=gain != 0)


def tracks_speed(model: mujoco.MjModel) -> np.ndarray:
    """Return which actuators are velocity actuators, (nu,): their force is kv times the error in speed."""
    gain, (_, spring, damper) = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, :3].T
    affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    fixed = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
    return np.asarray(affine & fixed & (gain != 0) & (spring == 0) & (damper == -gain))


def holding_gears(model: mujoco.MjModel) -> np.ndarray:
    """Return the control at which each actuator's spring is slack, over its joint's position, (nu,).

    It is the gear for a position actuator, and zero for one that has no spring.
    """
    affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    return np.asarray(-spring_per_gain(model) * affine * model.actuator_gear[:, 0])
