"""Joints and fixed tendons, treated alike: each has a position, a speed and a force.

The tendons come after the joints in the columns of all three.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.tree import BALL
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.control import each
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.tables import Column
from footwork.physics.lanes.tracing.tracer import clip


class Coordinate(NamedTuple):
    at: int
    """Its place among the positions."""
    index: int  # type: ignore[assignment]
    """And among the speeds and forces."""
    first_term: int
    stop_term: int


class Term(NamedTuple):
    """A joint's share in a coordinate."""

    dof: int
    share: float


def of_joint(model: mujoco.MjModel, joint: int) -> Coordinate:
    dof = int(model.jnt_dofadr[joint])
    return Coordinate(int(model.jnt_qposadr[joint]), dof, dof, dof + 1)


def of_tendon(model: mujoco.MjModel, tendon: int) -> Coordinate:
    first = model.nv + int(model.tendon_adr[tendon])
    return Coordinate(model.nq + tendon, model.nv + tendon, first, first + int(model.tendon_num[tendon]))


def terms(model: mujoco.MjModel) -> list[Term]:
    wrapped = zip(model.jnt_dofadr[model.wrap_objid].tolist(), model.wrap_prm.tolist())
    return [Term(dof, 1.0) for dof in range(model.nv)] + [Term(*both) for both in wrapped]


def _tendon_terms(model: mujoco.MjModel) -> list[tuple[Coordinate, Coordinate, float]]:
    tendons = np.repeat(np.arange(model.ntendon), model.tendon_num).tolist()
    return [
        (of_tendon(model, tendon), of_joint(model, joint), share)
        for tendon, joint, share in zip(tendons, model.wrap_objid, model.wrap_prm.tolist())
    ]


def measure_tendons(model: mujoco.MjModel, position: Column, speed: Column) -> None:
    for tendon in rolled([of_tendon(model, i) for i in range(model.ntendon)]):
        position[tendon.at] = speed[tendon.index] = 0.0
    for tendon, joint, share in rolled(_tendon_terms(model)):
        position[tendon.at] += share * position[joint.at]
        speed[tendon.index] += share * speed[joint.index]


def pull_tendons(model: mujoco.MjModel, force: Column) -> None:
    """Hand the tendons' forces over to their joints."""
    for tendon, joint, share in rolled(_tendon_terms(model)):
        force[joint.index] += share * force[tendon.index]
    for index in each(force.rows, model.nv):
        force[index] = 0.0


def add_passive_forces(
    model: mujoco.MjModel, parameters: Parameters, position: Column, speed: Column, force: Column
) -> None:
    for dof in each(model.nv):
        force[dof] -= parameters.damping[dof] * speed[dof]
    springs, ball_springs = [], []
    for joint in np.flatnonzero(model.jnt_stiffness).tolist():
        own, stiffness = of_joint(model, joint), model.jnt_stiffness[joint]
        if model.jnt_type[joint] == BALL:
            ball_springs.append((own, stiffness, model.qpos_spring[own.at :][:4] * [1, -1, -1, -1]))
        else:
            springs.append((own, stiffness, 0.0, model.qpos_spring[[own.at, own.at]]))
    for i in np.flatnonzero(model.tendon_stiffness + model.tendon_damping).tolist():
        springs.append(
            (
                of_tendon(model, i),
                model.tendon_stiffness[i],
                model.tendon_damping[i],
                model.tendon_lengthspring[i],
            )
        )
    for own, stiffness, damping, slack in rolled(springs):
        stretch = position[own.at] - clip(position[own.at], *slack)
        force[own.index] -= stiffness * stretch + damping * speed[own.index]
    pull_tendons(model, force)
    for own, stiffness, undo_rest in rolled(ball_springs):
        axis, angle = la.axis_angle(la.quat_product(undo_rest, [position[own.at + i] for i in range(4)]))
        for i in range(3):
            force[own.index + i] -= stiffness * angle * axis[i]
