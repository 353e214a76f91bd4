"""What the engine compiles for a model: mj_step, and the constants that follow the parameters."""

import mujoco
import numpy as np
from llvmlite import ir

from footwork.physics import fields
from footwork.physics.ground import HeightField
from footwork.physics.lanes.bodies.weights import write_inverse_weights
from footwork.physics.lanes.collision import height_field
from footwork.physics.lanes.collision.bundles import schedule
from footwork.physics.lanes.collision.height_field import Surface
from footwork.physics.lanes.collision.pairs import collision_pairs
from footwork.physics.lanes.parameters import BODY_WEIGHT, COORDINATE_WEIGHT
from footwork.physics.lanes.step import State, Stepper
from footwork.physics.lanes.tracing.control import each, when
from footwork.physics.lanes.tracing.indices import Index
from footwork.physics.lanes.tracing.memory import Block
from footwork.physics.motors import Motors

POINTS: fields.Shapes = {"xy_w": (2,), "height": ()}


class Program:
    def __init__(self, model: mujoco.MjModel, motors: Motors) -> None:
        self.model, self.motors, self.pairs = model, motors, collision_pairs(model)
        grounds = (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).nonzero()[0]
        self.field = HeightField.of(model, grounds[0]) if len(grounds) else None
        derived = {BODY_WEIGHT: (model.nbody,), COORDINATE_WEIGHT: (model.nv + model.ntendon,)}
        self.shapes = fields.shapes(model, motors) | derived

    def shared_floats(self) -> np.ndarray:
        """What the code reads besides a block's arrays."""
        if not self.field:
            return np.zeros(1, np.float32)
        return height_field.shared_floats(self.field, self.model, self.pairs)

    def constants(self, block: Block, count: Index, shared: ir.Value) -> None:
        write_inverse_weights(self.model, block)

    def heights(self, block: Block, count: Index, shared: ir.Value) -> None:
        assert self.field
        block["height"] = [Surface(self.field, shared).height(*block["xy_w"])]

    def advance(self, block: Block, substeps: Index, shared: ir.Value) -> None:
        """With no substeps, only brings poses and velocities up to date, by the very same instructions."""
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
        surface = Surface(self.field, shared) if self.field else None
        return Stepper(state, self.motors, schedule(self.model, self.pairs), surface)
