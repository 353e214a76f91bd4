"""The per-environment parameters, copied out of the matrix once for all of a block's steps."""

import mujoco

from footwork.physics.fields import Parameter
from footwork.physics.lanes.tracing.memory import Block

BODY_WEIGHT, COORDINATE_WEIGHT = "body_inverse_weight", "coordinate_inverse_weight"


class Parameters:
    """Those of geoms are read where they are needed, since most geoms collide with nothing."""

    def __init__(self, block: Block) -> None:
        self.body_mass, self.body_com = block.column(Parameter.BODY_MASS), block.table(Parameter.BODY_COM)
        self.body_inertia = block.table(Parameter.BODY_INERTIA)
        self.external_wrench = block.table(Parameter.EXTERNAL_WRENCH)
        self.armature, self.damping = block.column(Parameter.ARMATURE), block.column(Parameter.DAMPING)
        self.joint_friction = block.column(Parameter.JOINT_FRICTION)
        self.kp, self.kd = block.column(Parameter.KP), block.column(Parameter.KD)
        self.strength, (self.delay_s,) = block.column(Parameter.STRENGTH), block[Parameter.DELAY]
        self.coordinate_weight = block.column(COORDINATE_WEIGHT)


def enabled(model: mujoco.MjModel, feature: str) -> bool:
    return not model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}"))
