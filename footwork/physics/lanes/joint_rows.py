"""Constraints that act on one degree of freedom each: joint limits and joint friction."""

from typing import NamedTuple

import mujoco

from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.parameters import Parameters, enabled
from footwork.physics.lanes.softness import Softness
from footwork.physics.lanes.tracer import Scalar, clip, minimum, where


class Row(NamedTuple):
    """Pushes with -stiffness * (qacc - reference), kept within [-high, -low]."""

    dof: int
    reference: Scalar
    stiffness: Scalar
    low: Scalar
    high: Scalar

    def derivatives(self, acceleration: Scalar) -> tuple[Scalar, Scalar]:
        """The first and second of the row's cost."""
        pull = self.stiffness * (acceleration - self.reference)
        held = clip(pull, self.low, self.high)
        return held, where((pull > self.low) & (pull < self.high), self.stiffness, 0.0)


def limit_rows(model: mujoco.MjModel, parameters: Parameters, qpos: Vector, qvel: Vector) -> list[Row]:
    """One for each joint, at the nearer end of its range."""
    rows = []
    for joint in model.jnt_limited.nonzero()[0] if enabled(model, "LIMIT") else ():
        dof, position = int(model.jnt_dofadr[joint]), qpos[model.jnt_qposadr[joint]]
        low, high = model.jnt_range[joint].tolist()
        lower = position < (low + high) / 2
        distance = minimum(position - low, high - position) - float(model.jnt_margin[joint])
        inward = where(lower, 1.0, -1.0)
        softness = Softness.of(model, model.jnt_solref[joint], model.jnt_solimp[joint])
        reference, stiffness = softness.row(distance, inward * qvel[dof], parameters.dof_inverse_weight[dof])
        bounds = where(lower, -1e30, 0.0), where(lower, 0.0, 1e30)
        rows.append(Row(dof, inward * reference, where(distance < 0, stiffness, 0.0), *bounds))
    return rows


def friction_rows(model: mujoco.MjModel, parameters: Parameters, qvel: Vector) -> list[Row]:
    rows = []
    for dof, loss in enumerate(parameters.joint_friction if enabled(model, "FRICTIONLOSS") else ()):
        softness = Softness.of(model, model.dof_solref[dof], model.dof_solimp[dof])
        rows.append(Row(dof, *softness.row(0.0, qvel[dof], parameters.dof_inverse_weight[dof]), -loss, loss))
    return rows
