"""The MuJoCo Warp backend. Its tensors are Warp's own arrays, and each part of a step is one graph.

Warp's stream and torch's default stream wait for each other, so neither side needs to synchronize.
"""

import logging
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from footwork.physics import fields
from footwork.physics.fields import MOTOR_PARAMETERS, Parameter, bounds, check_variable, spring_per_gain
from footwork.physics.motors import Motors
from footwork.physics.simulator import MAX_SPEED, Simulator, UnsupportedModel
from footwork.physics.warp import kernels, worlds

log = logging.getLogger(__name__)

IN_DATA = {
    **{name: name for name in ("qpos", "qvel", "act", "qacc_warmstart", "xfrc_applied")},
    **{"body_pos_w": "xpos", "body_quat_w": "xquat", "motor_torque": "actuator_force"},
}
IN_MODEL = (
    *("body_mass", "body_ipos", "body_inertia", "geom_size"),
    *("dof_armature", "dof_damping", "dof_frictionloss"),
)
VECTORS = ("body_lin_vel_w", "body_ang_vel_w", "contact_force_w")
GPU_STEPS_PER_CHECK = 100
"""How often to ask whether contacts overflowed, for the warning alone. Asking waits for the GPU."""


class WarpSimulator(Simulator):
    """The simulator that steps MuJoCo Warp on torch's current CUDA device."""

    name = "warp"

    def __init__(self, model: mujoco.MjModel, num_envs: int, threads: int, motors: Motors) -> None:
        if features := self._unsupported(model):
            raise UnsupportedModel(self.name, features)
        self.device = worlds.choose_device()
        with wp.ScopedDevice(str(self.device)):
            put = worlds.put_model(self.name, model, num_envs)
            data = mjw.make_data(model, num_envs, **worlds.room(model, put))
            self.worlds = worlds.Worlds(put, data)
            self._failed = wp.zeros(num_envs, dtype=bool)
            shared = {name: getattr(data, theirs) for name, theirs in IN_DATA.items()}
            shared |= {name: getattr(data, name) for name in fields.mocap_poses(model)}
            shared |= {name: getattr(put, name) for name in IN_MODEL}
            shared |= {name: wp.zeros((num_envs, model.nbody), dtype=wp.vec3) for name in VECTORS}
            shapes = fields.shapes(model, motors)
            for name in shapes.keys() - shared.keys() - {Parameter.FRICTION}:
                shared[name] = wp.zeros((num_envs, *shapes[name]), dtype=float)
            self._shared, self._motor_arrays = shared, _motor_arrays(model, motors)
        arrays = {name: self._view(values) for name, values in shared.items()}
        arrays[Parameter.FRICTION.value] = self._view(put.geom_friction)[..., 0]
        self._motors_changed = self._warned = False
        self._overflowed, self._steps = torch.zeros((), dtype=torch.bool, device=self.device), 0
        super().__init__(model, motors, {name: arrays[name] for name in shapes})

    def _unsupported(self, model: mujoco.MjModel) -> list[str]:
        """What MuJoCo Warp itself does not refuse."""
        sleeps = model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP
        found = ["flexes, whose contacts are not summed"] if model.nflex else []
        return found + (["sleeping, which a snapshot does not hold"] if sleeps else [])

    def _view(self, array: Any) -> Tensor:
        if not array.size:  # which has no memory to share
            return torch.zeros(*array.shape, *getattr(array.dtype, "_shape_", ()), device=self.device)
        return wp.to_torch(array)  # type: ignore[no-any-return]

    def _advance(self, substeps: int) -> None:
        if self._motors_changed:
            self._write_motors()
        self._step_physics(substeps)
        failed, cramped = wp.to_torch(self._failed), self._out_of_room()
        self._warn_of_overflow(cramped & ~failed)
        self.qvel.masked_fill_((failed | cramped)[:, None], torch.nan)
        failed.zero_()
        self._update_kinematics(self._all)

    def _warn_of_overflow(self, overflowed: Tensor) -> None:
        if self._warned:
            return
        self._overflowed |= overflowed.any()
        if (self.device.type == "cpu" or self._steps % GPU_STEPS_PER_CHECK == 0) and self._overflowed:
            log.warning("an environment had more contacts than %s has room for, and was flagged", self.name)
            self._warned = True
        self._steps += 1

    def _step_physics(self, substeps: int) -> None:
        put, data = self.worlds.model, self.worlds.data

        def step() -> None:
            self._prepare_step()
            mjw.step(put, data)

        for _ in range(substeps):
            self.worlds.run("step", step)
        force_w = self._shared["contact_force_w"]
        self.worlds.run("forces", lambda: self.worlds.sum_contact_forces(put.geom_bodyid, force_w))

    def _out_of_room(self) -> Tensor:
        return self.worlds.out_of_room()

    def _prepare_step(self) -> None:
        """Set failed worlds aside, and give each motor its control and its torque limit."""
        put, data, ours, motor = self.worlds.model, self.worlds.data, self._shared, self._motor_arrays
        state = [data.qpos, data.qvel, data.act, data.qacc_warmstart, self._failed]
        wp.launch(kernels.quarantine, self.num_envs, [put.qpos0, MAX_SPEED], state)
        each = (self.num_envs, self.model.nu)
        inputs = [ours["ctrl"], ours["motor_delay"], motor["thresholds_s"]]
        wp.launch(kernels.delay, each, inputs, [ours["past_ctrl"], data.ctrl])
        if self.motors.backlash:
            inputs = [data.qpos, motor["addresses"], motor["position_gears"], self.motors.backlash / 2]
            wp.launch(kernels.backlash, each, inputs, [data.ctrl])
        if self.motors.no_load_speed is not None:
            inputs = [data.qvel, motor["dofs"], motor["gears"], motor["no_load_speed"], self.motors.knee]
            inputs += [motor["at_rest"], ours["motor_strength"]]
            wp.launch(kernels.torque_limits, each, inputs, [put.actuator_forcerange])

    def _update_kinematics(self, ids: Tensor) -> None:
        """Of all worlds, which on a GPU costs the same as of a few."""
        put, data = self.worlds.model, self.worlds.data

        def kinematics() -> None:
            mjw.kinematics(put, data)
            mjw.com_pos(put, data)
            mjw.com_vel(put, data)
            inputs = [put.body_rootid, data.xpos, data.subtree_com, data.cvel]
            outputs = [self._shared["body_lin_vel_w"], self._shared["body_ang_vel_w"]]
            wp.launch(kernels.body_velocities, (self.num_envs, self.model.nbody), inputs, outputs)

        if len(ids):
            self._refresh_constants()  # the velocities' last bits depend on them
            self.worlds.run("kinematics", kinematics)

    def _update_constants(self, ids: Tensor) -> None:
        if len(ids):
            self.worlds.update_constants()

    def _check_parameter(self, parameter: Parameter, values: Tensor) -> None:
        check_variable(self.model, parameter, values, self.nominal(parameter))

    def _parameter_changed(self, parameter: Parameter) -> None:
        self._motors_changed |= parameter in MOTOR_PARAMETERS
        if parameter == Parameter.GEOM_SIZE:
            radius, half_sides = bounds(self.model, self.parameter(parameter))
            self._view(self.worlds.model.geom_rbound)[:] = radius
            self._view(self.worlds.model.geom_aabb)[:, :, 1] = half_sides

    def _write_motors(self) -> None:
        put, motor = self.worlds.model, {name: self._view(x) for name, x in self._motor_arrays.items()}
        kp, kd, strength = map(self.parameter, (Parameter.KP, Parameter.KD, Parameter.STRENGTH))
        kp = kd.where(motor["tracks_speed"] > 0, kp)
        offset, spring, _ = motor["bias"].unbind(1)
        spring = spring + (kp - self.nominal(Parameter.KP)) * motor["spring_per_gain"]
        bias = strength[..., None] * torch.stack([offset.expand_as(kp), spring, -kd], 2)
        self._view(put.actuator_gainprm)[..., 0] = strength * kp
        self._view(put.actuator_biasprm)[..., :3] = bias.where(motor["affine"][:, None] > 0, motor["bias"])
        self._view(put.actuator_forcerange)[:] = strength[..., None] * motor["at_rest"]
        self._motors_changed = False


def _motor_arrays(model: mujoco.MjModel, motors: Motors) -> dict[str, Any]:
    biased = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    numbers = {
        "thresholds_s": (np.arange(motors.delay_steps(model)) + 0.5) * model.opt.timestep,
        "gears": model.actuator_gear[:, 0],
        "position_gears": fields.holding_gears(model),
        "tracks_speed": fields.tracks_speed(model),
        "no_load_speed": motors.no_load_speed or (),
        "affine": biased & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED),
        "bias": model.actuator_biasprm[:, :3],
        "spring_per_gain": spring_per_gain(model),
    }
    arrays = {name: wp.array(np.array(values, np.float32), dtype=float) for name, values in numbers.items()}
    arrays["at_rest"] = wp.array(model.actuator_forcerange, dtype=wp.vec2)
    if motors != Motors():
        joints = model.actuator_trnid[:, 0]
        arrays["addresses"] = wp.array(model.jnt_qposadr[joints], dtype=int)
        arrays["dofs"] = wp.array(model.jnt_dofadr[joints], dtype=int)
    return arrays
