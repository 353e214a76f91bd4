"""Motor and position actuators, with the motor model on top."""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies import coordinates
from footwork.physics.lanes.parameters import Parameters, enabled
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Cell, each
from footwork.physics.lanes.tracing.indices import Index
from footwork.physics.lanes.tracing.listing import rolled
from footwork.physics.lanes.tracing.memory import Block
from footwork.physics.lanes.tracing.tables import Column
from footwork.physics.lanes.tracing.tracer import UNBOUNDED, Scalar, clip, where
from footwork.physics.motors import Motors

# Before 4.0, MuJoCo kept damping an actuator that its joint's force limit had saturated.
JOINT_LIMIT_ENDS_DAMPING = int(mujoco.__version__.split(".")[0]) >= 4


class _Actuator(NamedTuple):
    id: int
    drives: coordinates.Coordinate
    gear: float
    positioned: float
    """1 for a position actuator, 0 for a motor."""
    ctrl_range: Vector
    force_range: Vector
    per_no_load_speed: float


class Actuators:
    def __init__(self, model: mujoco.MjModel, motors: Motors, parameters: Parameters, block: Block) -> None:
        self._model, self._motors, self._parameters = model, motors, parameters
        self._ctrl = block.column("ctrl")
        self.past_ctrl = block.column("past_ctrl")
        self.torque = Column(model.nu)
        self.damping = Column(model.nv + model.ntendon)
        """How fast each coordinate's force falls with its speed, for implicit integration."""

    def drive(self, position: Column, speed: Column, force: Column) -> None:
        """Overwrite `force`, and let a physics step pass for the delayed controls."""
        model = self._model
        force.clear()
        self.damping.clear()
        for actuator in rolled([self._describe(i) for i in range(model.nu)]):
            gear, own, strength = actuator.gear, actuator.drives, self._parameters.strength[actuator.id]
            torque, kd = self._torque(actuator, gear * position[own.at], gear * speed[own.index])
            self.torque[actuator.id] = torque = strength * torque
            force[own.index] += gear * torque
            self.damping[own.index] += gear * gear * strength * kd
        coordinates.pull_tendons(model, force)
        limited = np.flatnonzero(model.jnt_actfrclimited)
        for dof, (low, high) in rolled(list(zip(model.jnt_dofadr[limited], model.jnt_actfrcrange[limited]))):
            if JOINT_LIMIT_ENDS_DAMPING:
                self.damping[dof] = where((force[dof] > low) & (force[dof] < high), self.damping[dof], 0.0)
            force[dof] = clip(force[dof], low, high)

    def _torque(self, actuator: _Actuator, position: Scalar, speed: Scalar) -> tuple[Scalar, Scalar]:
        """And its slope against speed."""
        motors, control = self._motors, self._delayed(actuator.id)
        if motors.backlash:
            control = control - clip(control - position, -motors.backlash / 2, motors.backlash / 2)
        error = clip(control, *actuator.ctrl_range) - actuator.positioned * position
        kd = actuator.positioned * self._parameters.kd[actuator.id]
        torque, (low, high) = self._parameters.kp[actuator.id] * error - kd * speed, actuator.force_range
        if motors.no_load_speed is not None:
            share = speed * actuator.per_no_load_speed
            low *= clip((1 + share) / (1 - motors.knee), 0.0, 1.0)
            high *= clip((1 - share) / (1 - motors.knee), 0.0, 1.0)
        return clip(torque, low, high), where((torque > low) & (torque < high), kd, 0.0)

    def _delayed(self, actuator: Index) -> Scalar:
        h, nu = self._model.opt.timestep, self._model.nu
        chosen, newer, age_s = Cell(self._ctrl[actuator]), Cell(self._ctrl[actuator]), Cell(h / 2)
        for age in each(self._motors.delay_steps(self._model)):
            older = self.past_ctrl[age * nu + actuator]
            self.past_ctrl[age * nu + actuator] = newer.get()
            newer.set(older)
            chosen.set(where(self._parameters.delay_s >= age_s.get(), older, chosen.get()))
            age_s.add(h)
        return chosen.get()

    def _describe(self, i: int) -> _Actuator:
        model, speeds, anything = self._model, self._motors.no_load_speed, [-UNBOUNDED, UNBOUNDED]
        on_tendon = model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON
        clamped = model.actuator_ctrllimited[i] and enabled(model, "CLAMPCTRL")
        return _Actuator(
            i,
            (coordinates.of_tendon if on_tendon else coordinates.of_joint)(model, model.actuator_trnid[i, 0]),
            model.actuator_gear[i, 0],
            float(model.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_AFFINE),
            model.actuator_ctrlrange[i].tolist() if clamped else anything,
            model.actuator_forcerange[i].tolist() if model.actuator_forcelimited[i] else anything,
            1 / speeds[i] if speeds else 0.0,
        )
