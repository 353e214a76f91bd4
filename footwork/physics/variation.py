"""How parameters map onto a compiled model, for the backends that edit one."""

import mujoco
import numpy as np
from torch import Tensor

from footwork.errors import UserError
from footwork.physics.fields import Parameter

MOTOR_PARAMETERS = {Parameter.KP, Parameter.KD, Parameter.STRENGTH}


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
