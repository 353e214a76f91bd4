"""How parameters map onto a compiled model, for the backends that edit one."""

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.physics.fields import Parameter

MOTOR_PARAMETERS = {Parameter.KP, Parameter.KD, Parameter.STRENGTH}
SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = PRIMITIVES = [
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}"))
    for name in ("SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX")
]


def check_sizes(model: mujoco.MjModel, sizes: Tensor, nominal: Tensor) -> None:
    changed = (sizes != nominal).any(2).any(0).numpy(force=True)
    for geom in np.flatnonzero(changed & ~np.isin(model.geom_type, PRIMITIVES)).tolist():
        raise UserError(f"geom {model.geom(geom).name or geom!r} is no primitive, so its size cannot vary")


def bounds(model: mujoco.MjModel, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Each geom's bounding radius (N, ngeom) and the half sides of its bounding box (N, ngeom, 3)."""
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
    """Refuse the values that the compiled model has no room for."""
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
    """(nu,): how the bias on an actuator's length follows its gain. It is -1 for a position actuator."""
    gain, spring = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1]
    return np.divide(spring, gain, out=-np.ones(len(gain)), where=gain != 0)
