"""One block's state, and mj_step in its stages."""

import mujoco

from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.actuation import Actuators
from footwork.physics.lanes.bodies.articulated import Articulated
from footwork.physics.lanes.bodies.dynamics import Links
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import link_of, tree_of
from footwork.physics.lanes.collision.bundles import Schedule
from footwork.physics.lanes.collision.colliders import Colliders
from footwork.physics.lanes.collision.height_field import Surface
from footwork.physics.lanes.constraints.contacts import Contacts
from footwork.physics.lanes.constraints.joint_rows import JointRows
from footwork.physics.lanes.constraints.solver import Solver
from footwork.physics.lanes.integration import Integrator
from footwork.physics.lanes.parameters import Parameters
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.memory import Block
from footwork.physics.lanes.tracing.tables import Column, Table
from footwork.physics.motors import Motors


class State:
    def __init__(self, model: mujoco.MjModel, block: Block) -> None:
        self.model, self.block, self.pose = model, block, Pose(model)
        self.qpos, self.qvel = block.column("qpos", model.ntendon), block.column("qvel", model.ntendon)

    def update_pose(self) -> None:
        self.pose.update(self.qpos, self.qvel)

    def write_pose(self) -> None:
        model, block, pose = self.model, self.block, self.pose
        for body, link, tree in rolled(
            [(b, link_of(model, b), tree_of(model, b)) for b in range(model.nbody)]
        ):
            pos, velocity = pose.frame(body).pos, pose.velocities[link]
            block.write("body_pos_w", body, la.add(pose.origins_w[tree], pos))
            block.write("body_quat_w", body, pose.quat(body))
            block.write("body_lin_vel_w", body, la.point_velocity(velocity, pos))
            block.write("body_ang_vel_w", body, velocity[:3])


class Stepper:
    def __init__(self, state: State, motors: Motors, schedule: Schedule, surface: Surface | None) -> None:
        model, block, pose = state.model, state.block, state.pose
        self.state, self.parameters = state, Parameters(block)
        self.actuators = Actuators(model, motors, self.parameters, block)
        self.links, self.joints = Links(model, self.parameters, pose), JointRows(model, self.parameters)
        self.colliders = Colliders(model, schedule, pose, block, surface)
        self.contacts = (
            Contacts(model, schedule, pose, block, self.colliders.touches) if schedule.entries else None
        )
        self.articulated = Articulated(pose.tree, self.links.inertias)
        self.solver = Solver(model, self.articulated, self.parameters.armature, self.joints, self.contacts)
        self.smooth_force = Column(model.nv + model.ntendon)

    def step(self) -> None:
        """From a pose that is up to date."""
        state = self.state
        self.find_smooth_force()
        self.find_constraints()
        self.solver.solve(self.smooth_force)
        integrator = Integrator(state.model, self.parameters, self.articulated, self.links.inertias)
        integrator.advance(state.qpos, state.qvel, self.solver.qacc, self.actuators.damping)

    def find_smooth_force(self) -> None:
        model, qpos, qvel = self.state.model, self.state.qpos, self.state.qvel
        coordinates.measure_tendons(model, qpos, qvel)
        self.actuators.drive(qpos, qvel, self.smooth_force)
        coordinates.add_passive_forces(model, self.parameters, qpos, qvel, self.smooth_force)
        self.links.update()
        self.links.add_forces(self.smooth_force)

    def find_constraints(self) -> None:
        self.joints.build(self.state.qpos, self.state.qvel)
        if self.contacts:
            self.colliders.find()
            self.contacts.build()

    def write_results(self) -> None:
        state, forces = self.state, Table(self.state.model.nbody, 3)
        forces.clear()
        if self.contacts:
            self.contacts.add_body_forces(forces)
            forces.clear_row(0)
        for name, column in {
            "qpos": state.qpos,
            "qvel": state.qvel,
            "qacc_warmstart": self.solver.qacc,
            "past_ctrl": self.actuators.past_ctrl,
            "motor_torque": self.actuators.torque,
            "contact_force_w": forces.flat,
        }.items():
            state.block.put_back(name, column)
