"""The reference backend: MuJoCo itself, in float64, with the state rounded to float32 between calls."""

import copy
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.physics import fields
from footwork.physics.fields import MOTOR_PARAMETERS, Parameter, bounds, check_variable, spring_per_gain
from footwork.physics.motors import Motors
from footwork.physics.simulator import MAX_SPEED, Simulator

try:
    from mujoco.batch import Batch
except ImportError:
    from footwork.physics.mujoco_pool import PooledBatch as Batch

STATE = ("qpos", "qvel", "act", "qacc_warmstart")
FRESH_KINEMATICS = int(mujoco.mjtStage.mjSTAGE_VEL)
BLOW_UPS = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{x}")) for x in ("QPOS", "QVEL", "QACC", "CTRL")]
# A batch computes contact forces per body only for a model with one of these sensors.
FORCE_SENSORS = [int(getattr(mujoco.mjtSensor, f"mjSENS_{name}")) for name in ("ACCELEROMETER", "FORCE")]


class MujocoSimulator(Simulator):
    """The simulator that steps MuJoCo itself, on a pool of threads."""

    name = "mujoco"

    def __init__(self, model: mujoco.MjModel, num_envs: int, threads: int, motors: Motors) -> None:
        self._batch: Any = Batch(model, num_envs, threads)
        for name in ("xpos", "xquat", "cvel", "subtree_com", "cfrc_ext", "actuator_force"):
            self._batch.bind(name)
        self._senses_forces = (
            np.isin(model.sensor_type, FORCE_SENSORS).any()
            and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR
            and not (model.neq or model.ntendon)  # whose forces MuJoCo adds to those of the contacts
        )
        self._before_last_step: dict[str, np.ndarray] = {}
        self._forces_due = np.zeros(num_envs, bool)
        self._unbounded, self._mocap = fields.unbounded_positions(model), tuple(fields.mocap_poses(model))
        self._changed: set[Parameter] = set()
        self._varied: set[Parameter] = set()
        shapes = fields.shapes(model, motors)
        arrays = {name: torch.zeros(num_envs, *shape) for name, shape in shapes.items()}
        self._numpy = {name: values.numpy() for name, values in arrays.items()}
        super().__init__(model, motors, arrays)

    @property
    def contact_force_w(self) -> Tensor:
        if self._forces_due.any():
            self._recompute_contact_forces()
        return super().contact_force_w

    def set_state(self, qpos: Any, qvel: Any, envs: Any = None) -> None:
        super().set_state(qpos, qvel, envs)
        self._forces_due[self._ids(envs).numpy()] = False

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot)
        self._forces_due[:] = False

    def _advance(self, substeps: int) -> None:
        batch, ours = self._batch, self._numpy
        self._write_parameters()
        ids = self._load(np.arange(self.num_envs), (*STATE, "ctrl", "xfrc_applied", *self._mocap))
        batch.bind("qpos")[:, self._unbounded] += ours[fields.REMAINDER]
        batch.warning[:] = 0  # a restart sets the count to one, so a second would not show
        if self.motors == Motors() and substeps > 1:
            batch.step(ids, substeps - 1)
            substeps = 1
        for left in reversed(range(substeps)):
            self._apply_motors()
            if not left and not self._senses_forces:
                names = (*STATE, "ctrl", "xfrc_applied", *self._mocap)
                self._before_last_step = {name: batch.bind(name).copy() for name in names}
                self._forces_due[ids] = True
            batch.step(ids, 1)

        for name in STATE:
            ours[name][:] = batch.bind(name)
        exact, rounded = batch.bind("qpos")[:, self._unbounded], ours["qpos"][:, self._unbounded]
        with np.errstate(invalid="ignore"):  # of an environment that has diverged
            ours[fields.REMAINDER][:] = np.where(np.abs(rounded) < fields.FAR, 0.0, exact - rounded)
        ours["motor_torque"][:] = batch.bind("actuator_force")
        if self._senses_forces:
            external = batch.bind("cfrc_ext")[ids, 1:, 3:]
            ours["contact_force_w"][ids, 1:] = external - ours["xfrc_applied"][ids, 1:, :3]
        healthy = np.zeros(self.num_envs, bool)
        healthy[ids] = ~batch.warning[ids][:, BLOW_UPS, 1].any(1)
        ours["qvel"][~healthy] = np.nan  # MuJoCo has quietly restarted them
        self._update_kinematics(self._all)  # from the rounded state, which is all that a snapshot has

    def _apply_motors(self) -> None:
        batch, ours, model = self._batch, self._numpy, self.model
        if ours["past_ctrl"].size:
            queue = np.concatenate([ours["ctrl"][:, None], ours["past_ctrl"]], axis=1)
            halves = (np.arange(queue.shape[1] - 1) + 0.5) * model.opt.timestep
            late = (ours["motor_delay"][:, None] >= halves.astype(np.float32)).sum(1)
            batch.bind("ctrl")[:] = queue[np.arange(self.num_envs), late]
            ours["past_ctrl"][:] = queue[:, :-1]
        if self.motors.backlash:
            addresses, gears = self._holding_ctrl
            wanted = batch.bind("ctrl") if ours["past_ctrl"].size else ours["ctrl"]
            error, half = (
                wanted - batch.bind("qpos")[:, addresses.numpy()] * gears.numpy(),
                self.motors.backlash / 2,
            )
            batch.bind("ctrl")[:] = wanted - error.clip(-half, half) * (gears.numpy() != 0)
        if self.motors.no_load_speed is not None:
            dofs = model.jnt_dofadr[model.actuator_trnid[:, 0]]
            speed = batch.bind("qvel")[:, dofs] * model.actuator_gear[:, 0] / self.motors.no_load_speed
            left = ((1 + speed[..., None] * [1, -1]) / (1 - self.motors.knee)).clip(0, 1)
            at_rest = model.actuator_forcerange * ours["motor_strength"][..., None]
            batch.expand("actuator_forcerange")[:] = at_rest * left

    def _update_kinematics(self, ids: Tensor) -> None:
        chosen = self._load(np.unique(ids.numpy()), ("qpos", "qvel", *self._mocap))
        self._batch.forward(chosen, FRESH_KINEMATICS)
        self._read_kinematics(chosen)

    def _update_constants(self, ids: Tensor) -> None:
        self._write_parameters()
        if self._varied & fields.WITH_CONSTANTS:
            self._batch.set_const(ids.numpy())

    def _check_parameter(self, parameter: Parameter, values: Tensor) -> None:
        check_variable(self.model, parameter, values, self.nominal(parameter))

    def _parameter_changed(self, parameter: Parameter) -> None:
        if parameter in self._varied or (self.parameter(parameter) != self.nominal(parameter)).any():
            self._varied.add(parameter)
            self._changed.add(parameter)

    def _write_parameters(self) -> None:
        """Fields stay shared until some environment differs from the model."""
        for parameter in self._changed - MOTOR_PARAMETERS - {Parameter.DELAY, Parameter.EXTERNAL_WRENCH}:
            rows = self._batch.expand(parameter.value)
            (rows[..., 0] if parameter == Parameter.FRICTION else rows)[:] = self._exact(parameter)
        if Parameter.GEOM_SIZE in self._changed:  # older releases do not derive these
            radius, half_sides = bounds(self.model, torch.from_numpy(self._exact(Parameter.GEOM_SIZE)))
            self._batch.expand("geom_rbound")[:] = radius.numpy()
            self._batch.expand("geom_aabb")[..., 3:] = half_sides.numpy()
        if self._changed & MOTOR_PARAMETERS:
            self._write_motors()
        self._changed.clear()

    def _write_motors(self) -> None:
        batch, model = self._batch, self.model
        kp, kd, strength = map(self._exact, (Parameter.KP, Parameter.KD, Parameter.STRENGTH))
        gain, (offset, spring, _) = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, :3].T
        kp = np.where(fields.tracks_speed(model), kd, kp)
        bias = np.broadcast_arrays(offset, spring + (kp - gain) * spring_per_gain(model), -kd)
        linear = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
        affine = linear & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE)
        batch.expand("actuator_gainprm")[:, linear, 0] = (strength * kp)[:, linear]
        batch.expand("actuator_biasprm")[:, affine, :3] = (strength[..., None] * np.stack(bias, 2))[:, affine]
        batch.expand("actuator_forcerange")[:] = strength[..., None] * model.actuator_forcerange

    def _exact(self, parameter: Parameter) -> np.ndarray:
        """With the model's own float64 where it is unchanged, so that it is no matter who else varies it."""
        ours, nominal = self._numpy[parameter], fields.nominal_parameters(self.model)[parameter]
        return np.where(ours == nominal.astype(np.float32), nominal, ours)

    def _load(self, ids: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Return those of `ids` that are fit to run; MuJoCo would write a log file about the others."""
        fit = np.abs(self._numpy["qvel"][ids]).max(axis=1, initial=0) < MAX_SPEED
        for name in names:
            rows = self._batch.bind(name)[ids] = self._numpy[name][ids]
            fit &= np.isfinite(rows).all(axis=tuple(range(1, rows.ndim)))
        return ids[fit]

    def _read_kinematics(self, ids: np.ndarray) -> None:
        batch, ours = self._batch, self._numpy
        pos, spatial = batch.bind("xpos")[ids], batch.bind("cvel")[ids]
        lever = pos - batch.bind("subtree_com")[ids][:, self.model.body_rootid]
        ours["body_pos_w"][ids], ours["body_quat_w"][ids] = pos, batch.bind("xquat")[ids]
        ours["body_ang_vel_w"][ids] = spatial[..., :3]
        ours["body_lin_vel_w"][ids] = spatial[..., 3:] + np.cross(spatial[..., :3], lever)

    def _recompute_contact_forces(self) -> None:
        """The slow way, one environment at a time: repeat the last step's forward pass."""
        model, data, force = copy.copy(self.model), mujoco.MjData(self.model), np.zeros(6)
        for env in np.flatnonzero(self._forces_due).tolist():
            for name, rows in self._before_last_step.items():
                getattr(data, name)[:] = rows[env]
            mujoco.mj_forward(self._batch.get_model(env, model), data)
            totals = np.zeros((model.nbody, 3))
            bodies = np.where(data.contact.geom < 0, 0, model.geom_bodyid[data.contact.geom])  # or a flex
            for i, ((first, second), frame) in enumerate(zip(bodies, data.contact.frame.reshape(-1, 3, 3))):
                mujoco.mj_contactForce(model, data, i, force)
                force_w = force[:3] @ frame
                totals[first] -= force_w
                totals[second] += force_w
            self._numpy["contact_force_w"][env, 1:] = totals[1:]
        self._forces_due[:] = False
