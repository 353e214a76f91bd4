"""mj_step in its stages, and the kernels that the engine compiles for a model."""

import mujoco
import numpy as np
from llvmlite import ir

from footwork.physics import fields
from footwork.physics.ground import HeightField
from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.bodies.coordinates import Actuators, Jacobian
from footwork.physics.lanes.bodies.dynamics import Articulated, Links, has_welds, write_inverse_weights
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import (
    BODY_WEIGHT,
    COORDINATE_WEIGHT,
    TURNING_WEIGHT,
    Parameters,
    link_of,
    tree_of,
)
from footwork.physics.lanes.collision import colliders, handover, height_field
from footwork.physics.lanes.collision.colliders import Colliders
from footwork.physics.lanes.collision.height_field import Surface
from footwork.physics.lanes.collision.pairs import Schedule, collision_pairs, schedule
from footwork.physics.lanes.constraints.body_rows import BodyRows, anchors
from footwork.physics.lanes.constraints.contacts import Contacts
from footwork.physics.lanes.constraints.joint_rows import JointRows
from footwork.physics.lanes.constraints.solver import Solver
from footwork.physics.lanes.integration import (
    Integrator,
    copy_of,
    is_runge_kutta,
    is_stiffly_damped,
    runge_kutta,
)
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.control import Index, each, when
from footwork.physics.lanes.tracing.memory import LINE, Block, Column, Table, rolled
from footwork.physics.lanes.tracing.tracer import I64, emit
from footwork.physics.motors import Motors

POINTS: fields.Shapes = {"xy_w": (2,), "height": ()}


class State:
    """A block's positions and velocities, and the kinematics that follow from them."""

    def __init__(self, model: mujoco.MjModel, block: Block) -> None:
        self.model, self.block, self.pose = model, block, Pose(model)
        self.qpos, self.qvel = block.column("qpos", model.ntendon), block.column("qvel", model.ntendon)
        self.remainder = block.column(fields.REMAINDER)
        self.pose.place_mocap_bodies(block)

    def update_pose(self) -> None:
        """Run forward kinematics."""
        self.pose.update(self.qpos, self.qvel)

    def write_pose(self) -> None:
        """Store the bodies' world poses and velocities in the block's arrays."""
        model, block, pose = self.model, self.block, self.pose
        bodies = [(b, link_of(model, b), tree_of(model, b)) for b in range(model.nbody)]
        for body, link, tree in rolled(bodies):
            pos, velocity = pose.frame(body).pos, pose.velocities[link]
            block.write("body_pos_w", body, la.add(pose.origins_w[tree], pos))
            block.write("body_quat_w", body, pose.quat(body))
            block.write("body_lin_vel_w", body, la.point_velocity(velocity, pos))
            block.write("body_ang_vel_w", body, velocity[:3])


class Stepper:
    """The stages of mj_step for one block."""

    def __init__(
        self,
        state: State,
        motors: Motors,
        schedule: Schedule,
        surface: Surface | None,
        shared: ir.Value | None = None,
    ) -> None:
        model, block, pose = state.model, state.block, state.pose
        self.state, self.parameters = state, Parameters(block)
        self.jacobian = Jacobian(model, pose)
        self.actuators = Actuators(model, motors, self.parameters, block, pose, self.jacobian)
        self.links = Links(model, self.parameters, pose)
        self.joints = JointRows(model, self.parameters, self.jacobian)
        self.loops = BodyRows(model, pose, block) if anchors(model) else None
        self.colliders = Colliders(model, schedule, pose, block, surface, shared)
        touches = self.colliders.touches
        self.contacts = Contacts(model, schedule, pose, block, touches) if schedule.entries else None
        self.articulated = Articulated(pose.tree, self.links.inertias)
        constraints = self.joints, self.contacts, self.loops
        self.solver = Solver(model, self.articulated, self.parameters.armature, *constraints)
        self.smooth_force = Column(model.nv + model.ntendon)

    def step(self) -> None:
        """Take one physics step. The kinematics must be up to date.

        As after mj_step, kinematics and forces are then those of the step's start, or of RK4's last stage.
        """
        state = self.state
        if is_runge_kutta(state.model):
            self._step_in_stages()
            return
        self.forward()
        force = Column(state.model.nv) if is_stiffly_damped(state.model) else None
        if force:
            for dof in each(state.model.nv):
                force[dof] = self.smooth_force[dof] + self.solver.constraint_force[dof]
        integrator = Integrator(state.model, self.parameters, self.articulated, self.links.inertias)
        integrator.advance(
            state.qpos, state.qvel, self.solver.qacc, self.actuators.damping, state.remainder, force
        )

    def _step_in_stages(self) -> None:
        state, past_ctrl = self.state, copy_of(self.actuators.past_ctrl)
        self.actuators.sampled = copy_of(state.qpos), copy_of(state.qvel)

        def accelerate(stage: Index) -> Column:
            with when(stage):
                state.update_pose()
                copy_of(past_ctrl, into=self.actuators.past_ctrl)  # the delay line moves once a step
            self.forward()
            return self.solver.qacc

        runge_kutta(state.model, state.qpos, state.remainder, state.qvel, accelerate)

    def forward(self) -> None:
        """Solve for the acceleration, as mj_forward does after its kinematics."""
        self.find_smooth_force()
        self.find_constraints()
        self.solver.solve(self.smooth_force)

    def find_smooth_force(self) -> None:
        """Compute qfrc_smooth: the actuator, passive, applied and bias forces."""
        model, qpos, qvel = self.state.model, self.state.qpos, self.state.qvel
        coordinates.measure_tendons(model, qpos, qvel, self.jacobian)
        compensation = self.links.gravity_compensation()
        self.actuators.drive(qpos, qvel, self.smooth_force, compensation)
        coordinates.add_passive_forces(model, self.parameters, qpos, qvel, self.smooth_force, self.jacobian)
        if compensation:
            for dof in each(model.nv):
                self.smooth_force[dof] += compensation[dof]
        self.links.update()
        self.links.add_forces(self.smooth_force)

    def find_constraints(self) -> None:
        """Detect collisions, and make the constraint rows."""
        self.joints.build(self.state.qpos, self.state.qvel)
        if self.loops:
            self.loops.build()
        if self.contacts:
            self.colliders.find()
            self.contacts.build()

    def contact_wrenches(self) -> Table:
        """Return the last contacts' wrench on each body of a model with one tree, about the tree's origin."""
        wrenches = Table(self.state.model.nbody, 6)
        wrenches.clear()
        if self.contacts:
            self.contacts.add_body_wrenches(wrenches)
        return wrenches

    def write_results(self) -> None:
        """Store the state, the motor torques and the contact forces in the block's arrays."""
        state, forces = self.state, Table(self.state.model.nbody, 3)
        forces.clear()
        if self.contacts:
            self.contacts.add_body_forces(forces)
            forces.clear_row(0)
        for name, column in {
            "qpos": state.qpos,
            fields.REMAINDER: state.remainder,
            "qvel": state.qvel,
            "qacc_warmstart": self.solver.qacc,
            "past_ctrl": self.actuators.past_ctrl,
            "motor_torque": self.actuators.torque,
            "contact_force_w": forces.flat,
        }.items():
            state.block.put_back(name, column)


class Program:
    """The kernels of one model, as functions to be traced."""

    def __init__(self, model: mujoco.MjModel, motors: Motors) -> None:
        self.model, self.motors, self.pairs = model, motors, collision_pairs(model)
        grounds = (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).nonzero()[0]
        self.field = HeightField.of(model, grounds[0]) if len(grounds) else None
        derived: fields.Shapes = {BODY_WEIGHT: (model.nbody,), COORDINATE_WEIGHT: (model.nv + model.ntendon,)}
        derived |= {TURNING_WEIGHT: (model.nbody,)} if has_welds(model) else {}
        derived[colliders.SEPARATING_NORMALS] = (sum(map(colliders.is_convex, self.pairs)), 3)
        self.handed_over = [pair for pair in self.pairs if colliders.is_handed_over(model, pair)]
        """The pairs whose contacts MuJoCo finds."""
        self._workspaces: list[handover.Workspaces] = []
        self.shapes = fields.shapes(model, motors) | derived

    def shared_floats(self, threads: int = 1) -> np.ndarray:
        """Return what the kernels read besides a block's arrays, which is good for as long as this lives.

        Its first cache line has the address of the threads' workspaces in MuJoCo. The terrain follows.
        """
        floats = np.zeros(LINE, np.float32)
        if self.handed_over:
            self._workspaces.append(handover.Workspaces(self.model, threads))
            floats.view(np.int64)[0] = self._workspaces[-1].address
        if not self.field:
            return floats
        return np.append(floats, height_field.shared_floats(self.field, self.model, self.pairs))

    def constants(self, block: Block, count: Index, shared: ir.Value) -> None:
        """Trace the kernel that updates the constants that are derived from the parameters."""
        write_inverse_weights(self.model, block)

    def heights(self, block: Block, count: Index, shared: ir.Value) -> None:
        """Trace the kernel that looks up terrain heights."""
        block["height"] = [self._surface(shared).height(*block["xy_w"])]

    def advance(self, block: Block, substeps: Index, shared: ir.Value) -> None:
        """Trace the step kernel. With no substeps it updates only the kinematics, by the same code."""
        state = State(self.model, block)
        with when(substeps):
            stepper = self.stepper(state, shared)
            for _ in each(substeps):
                state.update_pose()
                stepper.step()
            stepper.write_results()
        state.update_pose()
        state.write_pose()

    def stepper(self, state: State, shared: ir.Value) -> Stepper:
        """Set up the stages of a step for this state."""
        surface = self._surface(shared) if self.field else None
        return Stepper(state, self.motors, schedule(self.model, self.pairs), surface, shared)

    def _surface(self, shared: ir.Value) -> Surface:
        assert self.field
        return Surface(self.field, emit().gep(shared, [I64(LINE)]))
