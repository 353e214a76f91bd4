"""How easily each body, joint and tendon accelerates at qpos0, as in mj_setConst. Softness follows these."""

import mujoco

from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.articulated import Articulated
from footwork.physics.lanes.bodies.dynamics import Links
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import BALL, FREE, Node, link_of, moves
from footwork.physics.lanes.parameters import BODY_WEIGHT, COORDINATE_WEIGHT, Parameters
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, Vector
from footwork.physics.lanes.tracing.control import Cell, each
from footwork.physics.lanes.tracing.listing import Listing, rolled
from footwork.physics.lanes.tracing.memory import Block
from footwork.physics.lanes.tracing.tables import Column, Table
from footwork.physics.lanes.tracing.tracer import where


def write_inverse_weights(model: mujoco.MjModel, block: Block) -> None:
    parameters, pose, qpos, zeros = Parameters(block), Pose(model), Column(model.nq), Column(model.nv)
    for at, value in rolled(list(enumerate(model.qpos0))):
        qpos[at] = value
    zeros.clear()
    pose.update(qpos, zeros)
    links = Links(model, parameters, pose)
    links.update()
    articulated, weights = Articulated(pose.tree, links.inertias), parameters.coordinate_weight
    articulated.solve(parameters.armature, zeros, Column(model.nv))
    mobilities = _mobilities(articulated, weights)

    for body, link in rolled([(b, link_of(model, b)) for b in range(model.nbody) if moves(model, b)]):
        forces = [la.force_at(pose.frame(body).point(parameters.body_com[body]), axis) for axis in AXES]
        block.write(
            BODY_WEIGHT, body, [sum(la.dot(f, la.packed_times(mobilities[link], f)) for f in forces) / 3]
        )
    free, ball = (model.jnt_dofadr[model.jnt_type == kind] for kind in (FREE, BALL))
    for first in rolled([*free, *(free + 3), *ball]):
        weights[first] = weights[first + 1] = weights[first + 2] = (
            sum(weights[first + i] for i in range(3)) / 3
        )
    # MuJoCo's shortcut for a body that only slides along its axes.
    for body, dof in rolled(
        [(b, dof) for dof, b in enumerate(model.dof_bodyid) if model.body_simple[b] == 2]
    ):
        offset, shortcut = parameters.body_com[body], 1 / parameters.body_mass[body]
        moved = la.dot(offset, offset) > 1e-12  # then its compiler would not have taken it
        block.write(BODY_WEIGHT, body, [where(moved, block.read(BODY_WEIGHT, body)[0], shortcut)])
        weights[dof] = where(moved, weights[dof], shortcut)
    _weigh_tendons(model, articulated, parameters.armature, weights)
    block.put_back(COORDINATE_WEIGHT, weights)


def _mobilities(articulated: Articulated, weights: Column) -> Table:
    """Each link's acceleration for a spatial force on it, packed. `weights` gets that of each joint."""
    mobilities = Table(articulated.tree.nv, 21)

    def visit(node: Node, above: Vector) -> Vector:
        axis, gain = node.axis, articulated.gains[node.dof]
        passed_up = la.packed_times(above, gain)
        weights[node.dof] = weight = la.dot(gain, passed_up) + articulated.inverse_pivots[node.dof]
        half = la.sub(la.scale(axis, 0.5 * weight), passed_up)
        mobilities[node.dof] = own = [
            x + axis[i] * half[j] + half[i] * axis[j] for x, (i, j) in zip(above, la.LOWER_6)
        ]
        return own

    articulated.tree.outward(21, visit)
    return mobilities


def _weigh_tendons(
    model: mujoco.MjModel, articulated: Articulated, armature: Column, weights: Column
) -> None:
    terms, force, acceleration = Listing(coordinates.terms(model)), Column(model.nv), Column(model.nv)
    for tendon in rolled([coordinates.of_tendon(model, i) for i in range(model.ntendon)]):
        force.clear()
        for i in each(tendon.stop_term, tendon.first_term):
            force[terms[i].dof] += terms[i].share
        articulated.solve(armature, force, acceleration)
        weight = Cell(0.0)
        for dof in each(model.nv):
            weight.add(force[dof] * acceleration[dof])
        weights[tendon.index] = weight.get()
