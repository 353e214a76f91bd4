"""A kernel that runs the lane engine's stages one by one, and keeps what each of them gives."""

import hashlib
from pathlib import Path

import mujoco
import numpy as np
import torch

from footwork.physics import Motors, fields
from footwork.physics.lanes import actuation, backend, collision, dynamics, height_field, joint_rows, solver
from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes.compiler import Kernel, vector_width
from footwork.physics.lanes.contacts import Contacts, contact_frame
from footwork.physics.lanes.control import Counter, Table, when_any
from footwork.physics.lanes.memory import Storage
from footwork.physics.lanes.parameters import Parameters

GEOMS, DISTANCE, POS, FRAME, AREF, STIFFNESS = slice(2), 2, slice(3, 6), slice(6, 15), slice(15, 19), 19
"""The columns of a contact."""
COLUMNS = 20


def probe(model, states, solve=True):
    """Arrays by name, environment first. Of `contacts`, the rows with a negative distance count."""
    program, count, width = backend.checked_program(model, Motors()), len(states.qpos), vector_width()
    capacity, nv = collision.most_contacts(model, program.pairs, program.field), model.nv
    shapes = program.shapes | {"contacts": (capacity, COLUMNS), "M": (nv, nv), "rows": (nv, 4)}
    shapes |= dict.fromkeys(("qfrc_bias", "qfrc_passive", "qfrc_actuator", "qacc", "qfrc_constraint"), (nv,))

    def stages(block, _, shared):
        program.constants(block, 0, shared)
        parameters, qpos, qvel = Parameters.load(block), block["qpos"], block["qvel"]
        pose = kin.forward_kinematics(model, qpos)
        inertias = dynamics.body_inertias(model, parameters, pose)
        velocities, wrenches = dynamics.bias_wrenches(model, pose, inertias, qvel)
        contacts, table, slots = Contacts(model, program.pairs, capacity), Table(capacity, COLUMNS), Counter()
        contacts.clear(pose.axes)
        for slot in range(capacity):
            table.clear(slot)

        def report(pair, touch):
            contacts.add(parameters, velocities, pair, touch)
            with when_any(touch.distance < 0):
                slot, body = slots.take(), next(b for b in pair.bodies if kin.moves(model, b))
                table[slot] = [
                    *pair.geoms,
                    touch.distance,
                    *la.add(pose.frames[body].origin_w, touch.pos),
                    *(x for axis in contact_frame(touch.normal, touch.tangent) for x in axis),
                    *la.scale(contacts._error[slot], -1),
                    *contacts._stiffness[slot],
                ]

        surface = height_field.Surface(program.field, shared) if program.field else None
        collision.collide(model, program.pairs, pose, surface, report)
        block["contacts"] = [table[slot] for slot in range(capacity)]
        if not solve:
            return

        mass = dynamics.mass_matrix(model, parameters, pose, inertias)
        bias = kin.joint_forces(model, pose.axes, wrenches)
        passive = dynamics.passive_force(model, parameters, qpos, qvel)
        motors = actuation.actuate(model, Motors(), parameters, qpos, qvel, block["ctrl"])
        limits = joint_rows.limit_rows(model, parameters, qpos, qvel)
        frictions = joint_rows.friction_rows(model, parameters, qvel)
        smooth = la.sub(la.add(passive, motors.joint_force), bias)
        qacc, constraint = solver.solve(model, mass, smooth, limits + frictions, contacts)
        limit = {row.dof: [row.reference, row.stiffness] for row in limits}
        block["rows"] = [[row.reference, row.stiffness, *limit.get(row.dof, [0, 0])] for row in frictions]
        block["M"] = [[mass.get((max(i, j), min(i, j)), 0.0) for j in range(nv)] for i in range(nv)]
        block["qfrc_bias"], block["qfrc_passive"] = bias, passive
        block["motor_torque"], block["qfrc_actuator"] = motors.torque, motors.joint_force
        block["qacc"], block["qfrc_constraint"] = qacc, constraint
        block["contact_force_w"] = contacts.body_forces()

    storage = Storage(shapes, count)
    for name, values in (fields.nominal_parameters(model) | states._asdict()).items():
        storage.arrays[name][:] = torch.tensor(values)
    terrain = (
        height_field.shared_floats(program.field, model, program.pairs) if program.field else np.zeros(1)
    )
    source = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    kernel = Kernel(
        stages, shapes, width, f"{source} {solve} {backend._fingerprint(model)} {mujoco.__version__}"
    )
    kernel.run(storage, np.arange(-(-count // width)), shared=terrain.ctypes.data)
    return {name: values.numpy().astype(float) for name, values in storage.arrays.items()}


def touching(contacts):
    return contacts[contacts[:, DISTANCE] < 0]
