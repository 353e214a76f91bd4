"""The per-environment parameters, as traced values."""

from dataclasses import dataclass

import mujoco

from footwork.physics.fields import Parameter
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.memory import Block
from footwork.physics.lanes.tracer import Scalar


@dataclass(frozen=True)
class Parameters:
    body_mass: Vector
    body_com: list[Vector]
    body_inertia: list[Vector]
    friction: Vector
    geom_size: list[Vector]
    armature: Vector
    damping: Vector
    joint_friction: Vector
    kp: Vector
    kd: Vector
    strength: Vector
    delay: Scalar
    external_wrench: list[Vector]
    body_inverse_weight: Vector
    dof_inverse_weight: Vector

    @staticmethod
    def load(block: Block) -> "Parameters":
        return Parameters(
            **{parameter.name.lower(): block[parameter] for parameter in Parameter},
            body_inverse_weight=block["body_inverse_weight"],
            dof_inverse_weight=block["dof_inverse_weight"],
        )


def enabled(model: mujoco.MjModel, feature: str) -> bool:
    return not model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}"))
