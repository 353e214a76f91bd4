"""A kernel that runs the lane engine's stages one by one, and keeps what each of them gives."""

import hashlib
from pathlib import Path

import mujoco
import numpy as np
import torch

from footwork.physics import Motors, fields
from footwork.physics.lanes import backend
from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.collision import colliders
from footwork.physics.lanes.collision.pairs import schedule
from footwork.physics.lanes.compiler import Kernel, vector_width
from footwork.physics.lanes.constraints.coupled import CoupledSystem
from footwork.physics.lanes.step import State
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.control import each
from footwork.physics.lanes.tracing.memory import Column, Constants, Listing, Storage, rolled

GEOMS, DISTANCE, POS, FRAME = slice(2), 2, slice(3, 6), slice(6, 15)
WEIGHTS, ERRORS = slice(15, 20), slice(20, 30)
"""The columns of a contact. Its distance is less the margin."""
COLUMNS = 30


def probe(model, states, solve=True):
    """Arrays by name, environment first. Of `contacts`, the rows with a negative distance count."""
    program, count, width = backend.checked_program(model, Motors()), len(states.qpos), vector_width()
    capacity = sum(colliders.most_contacts(model, pair, program.field) for pair in program.pairs)
    nv, most_rows = model.nv, model.njnt + 2 * model.ntendon + model.neq
    shapes = program.shapes | {"contacts": (capacity, COLUMNS), "M": (nv * (nv + 1) // 2,)}
    shapes |= {"rows": (most_rows, 2), "friction": (nv, 3), "loops": (6 * model.neq, 2)}
    forces = ("qfrc_actuator", "qfrc_passive", "links", "qacc", "qfrc_constraint")
    shapes |= dict.fromkeys(forces, (nv,))

    def stages(block, _, shared):
        state = State(model, block)
        stepper, force = program.stepper(state, shared), Column(nv + model.ntendon)
        state.update_pose()
        coordinates.measure_tendons(model, state.qpos, state.qvel, stepper.jacobian)
        stepper.find_constraints()
        _write_contacts(block, schedule(model, program.pairs), stepper)
        if not solve:
            return
        stepper.find_smooth_force()
        stepper.solver.solve(stepper.smooth_force)
        stepper.write_results()
        block.put_back("qacc", stepper.solver.qacc)
        block.put_back("qfrc_constraint", stepper.solver.constraint_force)

        compensation = stepper.links.gravity_compensation()
        stepper.actuators.drive(state.qpos, state.qvel, force, compensation)
        block.put_back("qfrc_actuator", force)
        force.clear()
        coordinates.add_passive_forces(
            model, stepper.parameters, state.qpos, state.qvel, force, stepper.jacobian
        )
        for dof in range(nv if compensation else 0):
            force[dof] += compensation[dof]
        block.put_back("qfrc_passive", force)
        force.clear()
        stepper.links.add_forces(force)
        block.put_back("links", force)
        system, rows = CoupledSystem(model, stepper.articulated), stepper.joints.rows
        system.assemble(stepper.parameters.armature)
        ranks = [sorted(system.rank_of[dof] for dof in both) for both in zip(*np.tril_indices(nv))]
        for i, entry in rolled(list(enumerate(system.row(high) + low for low, high in ranks))):
            block.write("M", i, [system.entries[entry]])
        if stepper.loops:
            stepper.loops.build()
            for i in each(stepper.loops.errors.flat.rows):
                block.write("loops", i, [stepper.loops.errors.flat[i], stepper.loops.stiffnesses.flat[i]])
        stepper.joints.build(state.qpos, state.qvel)
        block.put_back("friction", stepper.joints.friction.flat)
        for row in each(rows.count.get()):
            block.write("rows", row, [rows.errors[row], rows.laws[row][0]])

    storage = Storage(shapes, count)
    for name, values in (
        fields.nominal_parameters(model) | fields.mocap_poses(model) | states._asdict()
    ).items():
        storage.arrays[name][:] = torch.tensor(values)
    shared, blocks = program.shared_floats(), np.arange(-(-count // width))
    source = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    identity = f"{backend._fingerprint(model)} {Motors()} {mujoco.__version__}"
    # The simulator's own, so that it is compiled once. Its arrays come first in `shapes`.
    Kernel(program.constants, program.shapes, width, f"constants {identity}").run(storage, blocks)
    Kernel(stages, shapes, width, f"{source} {solve} {identity}").run(
        storage, blocks, shared=shared.ctypes.data
    )
    return {name: values.numpy().astype(float) for name, values in storage.arrays.items()}


def _write_contacts(block, plan, stepper):
    if not plan.entries:
        return
    touches, contacts = stepper.colliders.touches, stepper.contacts
    facts = Listing([(np.array(e.pair.geoms, float), plan.bundles[e.bundle].home_tree) for e in plan.entries])
    for slot in each(touches.count.get()):
        (geoms, tree), touch = facts[touches.entries[slot]], touches[slot]
        if touches.owners:
            geoms = Constants([e.pair.geoms for e in plan.entries]).gathered(touches.owners[slot][0])[:2]
        pos_w = la.add(stepper.state.pose.origins_w[tree], touch.pos)
        weights, errors = (contacts.weights[slot] + [0.0] * 5)[:5], (contacts.errors[slot] + [0.0] * 10)[:10]
        frame = [x for axis in touch.frame() for x in axis]
        block.write("contacts", slot, [*geoms, touch.distance, *pos_w, *frame, *weights, *errors])


def touching(contacts):
    return contacts[contacts[:, DISTANCE] < 0]
