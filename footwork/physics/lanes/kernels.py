"""What the engine compiles for a model: mj_step, and the constants that follow the parameters."""

from functools import partial

import mujoco
from llvmlite import ir

from footwork.physics import fields
from footwork.physics.ground import HeightField
from footwork.physics.lanes import (
    actuation,
    collision,
    dynamics,
    height_field,
    integration,
    joint_rows,
    solver,
)
from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.contacts import Contacts
from footwork.physics.lanes.control import Cells, Index, loop, when_positive
from footwork.physics.lanes.memory import Block
from footwork.physics.lanes.pairs import collision_pairs
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.motors import Motors

POINTS: fields.Shapes = {"xy_w": (2,), "height": ()}


class Program:
    def __init__(self, model: mujoco.MjModel, motors: Motors) -> None:
        self.model, self.motors, self.pairs = model, motors, collision_pairs(model)
        grounds = (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).nonzero()[0]
        self.field = HeightField.of(model, grounds[0]) if len(grounds) else None
        derived = {"body_inverse_weight": (model.nbody,), "dof_inverse_weight": (model.nv,)}
        self.shapes = fields.shapes(model, motors) | derived

    def constants(self, block: Block, count: Index, shared: ir.Value) -> None:
        weights = dynamics.inverse_weights(self.model, Parameters.load(block))
        block["body_inverse_weight"], block["dof_inverse_weight"] = weights

    def heights(self, block: Block, count: Index, shared: ir.Value) -> None:
        assert self.field
        block["height"] = [height_field.Surface(self.field, shared).height(*block["xy_w"])]

    def advance(self, block: Block, substeps: Index, shared: ir.Value) -> None:
        """With no substeps, only brings poses and velocities up to date, by the very same instructions."""
        model = self.model
        with when_positive(substeps):
            surface = height_field.Surface(self.field, shared) if self.field else None
            contacts = Contacts(model, self.pairs, collision.most_contacts(model, self.pairs, self.field))
            parameters, ctrl = Parameters.load(block), block["ctrl"]
            names = ("qpos", "qvel", "qacc_warmstart", "motor_torque")
            state, past = [Cells(block[name]) for name in names], [Cells(row) for row in block["past_ctrl"]]
            with loop(substeps):
                queue = [cells.get() for cells in past]
                applied = actuation.delayed(model, parameters.delay, ctrl, queue)
                for cells, newer in zip(past, [ctrl, *queue]):
                    cells.set(newer)
                qpos, qvel = state[0].get(), state[1].get()
                results = self._step(parameters, contacts, surface, qpos, qvel, applied)
                for cells, values in zip(state, results):
                    cells.set(values)
            for name, cells in zip(names, state):
                block[name] = cells.get()
            block["past_ctrl"] = [cells.get() for cells in past]
            block["contact_force_w"] = contacts.body_forces()

        pose = kin.forward_kinematics(model, block["qpos"])
        velocities = kin.body_motions(model, pose.axes, block["qvel"])
        block["body_pos_w"] = [la.add(frame.origin_w, frame.pos) for frame in pose.frames]
        block["body_quat_w"] = [frame.quat for frame in pose.frames]
        block["body_lin_vel_w"] = [
            la.point_velocity(v, frame.pos) for v, frame in zip(velocities, pose.frames)
        ]
        block["body_ang_vel_w"] = [velocity[:3] for velocity in velocities]

    def _step(
        self,
        parameters: Parameters,
        contacts: Contacts,
        surface: height_field.Surface | None,
        qpos: Vector,
        qvel: Vector,
        ctrl: Vector,
    ) -> tuple[Vector, Vector, Vector, Vector]:
        """The next qpos and qvel, the acceleration, and the actuators' torques."""
        model = self.model
        pose = kin.forward_kinematics(model, qpos)
        inertias = dynamics.body_inertias(model, parameters, pose)
        mass = dynamics.mass_matrix(model, parameters, pose, inertias)
        velocities, bias = dynamics.bias_wrenches(model, pose, inertias, qvel)
        wrenches = [la.sub(*both) for both in zip(dynamics.external_wrenches(parameters, pose), bias)]
        motors = actuation.actuate(model, self.motors, parameters, qpos, qvel, ctrl)
        smooth_force = la.add(
            la.add(kin.joint_forces(model, pose.axes, wrenches), motors.joint_force),
            dynamics.passive_force(model, parameters, qpos, qvel),
        )

        contacts.clear(pose.axes)
        collision.collide(model, self.pairs, pose, surface, partial(contacts.add, parameters, velocities))
        rows = joint_rows.limit_rows(model, parameters, qpos, qvel)
        rows += joint_rows.friction_rows(model, parameters, qvel)
        qacc, constraint_force = solver.solve(model, mass, smooth_force, rows, contacts)

        damping = integration.implicit_damping(model, parameters.damping, motors.damping)
        force = la.add(smooth_force, constraint_force)
        qvel = integration.next_velocity(model, pose, inertias, mass, damping, force, qvel)
        return integration.next_position(model, qpos, qvel), qvel, qacc, motors.torque
