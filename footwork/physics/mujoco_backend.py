"""The reference backend: MuJoCo itself, in float64, with the state rounded to float32 between calls."""

import copy
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.physics import fields
from footwork.physics.fields import Parameter
from footwork.physics.motors import Motors
from footwork.physics.simulator import MAX_SPEED, Simulator

try:
    from mujoco.batch import Batch
except ImportError:
    from footwork.physics.mujoco_pool import PooledBatch as Batch

STATE = ("qpos", "qvel", "act", "qacc_warmstart")
FRESH_KINEMATICS = int(mujoco.mjtStage.mjSTAGE_VEL)
BLOW_UPS = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]
MOTOR_PARAMETERS = {Parameter.KP, Parameter.KD, Parameter.STRENGTH}
# A batch computes contact forces per body only for a model with one of these sensors.
FORCE_SENSORS = [int(getattr(mujoco.mjtSensor, f"mjSENS_{name}")) for name in ("ACCELEROMETER", "FORCE")]


class MujocoSimulator(Simulator):
    name = "mujoco"

    def __init__(self, model: mujoco.MjModel, num_envs: int, threads: int, motors: Motors) -> None:
        self._batch: Any = Batch(model, num_envs, threads)
        for name in ("xpos", "xquat", "cvel", "subtree_com", "cfrc_ext", "actuator_force"):
            self._batch.bind(name)
        self._senses_forces = np.isin(model.sensor_type, FORCE_SENSORS).any() and not (
            model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR
        )
        self._before_last_step: dict[str, np.ndarray] = {}
        self._forces_due = np.zeros(num_envs, bool)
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
        ids = self._load(np.arange(self.num_envs), (*STATE, "ctrl", "xfrc_applied"))
        warnings = batch.warning[:, BLOW_UPS, 1].sum(1)
        if self.motors == Motors() and substeps > 1:
            batch.step(ids, substeps - 1)
            substeps = 1
        for left in reversed(range(substeps)):
            self._apply_motors()
            if not left and not self._senses_forces:
                names = (*STATE, "ctrl", "xfrc_applied")
                self._before_last_step = {name: batch.bind(name).copy() for name in names}
                self._forces_due[ids] = True
            batch.step(ids, 1)

        for name in STATE:
            ours[name][:] = batch.bind(name)
        ours["motor_torque"][:] = batch.bind("actuator_force")
        ours["contact_force_w"][:, 1:] = batch.bind("cfrc_ext")[:, 1:, 3:] - ours["xfrc_applied"][:, 1:, :3]
        healthy = np.zeros(self.num_envs, bool)
        healthy[ids] = batch.warning[ids][:, BLOW_UPS, 1].sum(1) == warnings[ids]
        ours["qvel"][~healthy] = np.nan  # MuJoCo has quietly restarted them
        self._update_kinematics(self._all)  # from the rounded state, which is all that a snapshot has

    def _apply_motors(self) -> None:
        batch, ours, model = self._batch, self._numpy, self.model
        if ours["past_ctrl"].size:
            queue = np.concatenate([ours["ctrl"][:, None], ours["past_ctrl"]], axis=1)
            late = np.floor(ours["motor_delay"] / model.opt.timestep + 0.5).astype(int)
            batch.bind("ctrl")[:] = queue[np.arange(self.num_envs), late.clip(max=queue.shape[1] - 1)]
            ours["past_ctrl"][:] = queue[:, :-1]
        if self.motors.no_load_speed is not None:
            dofs = model.jnt_dofadr[model.actuator_trnid[:, 0]]
            speed = batch.bind("qvel")[:, dofs] * model.actuator_gear[:, 0] / self.motors.no_load_speed
            left = ((1 + speed[..., None] * [1, -1]) / (1 - self.motors.knee)).clip(0, 1)
            at_rest = model.actuator_forcerange * ours["motor_strength"][..., None]
            batch.expand("actuator_forcerange")[:] = at_rest * left

    def _update_kinematics(self, ids: Tensor) -> None:
        chosen = self._load(np.unique(ids.numpy()), ("qpos", "qvel"))
        self._batch.forward(chosen, FRESH_KINEMATICS)
        self._read_kinematics(chosen)

    def _update_constants(self, ids: Tensor) -> None:
        self._write_parameters()
        if self._varied & fields.INERTIAL:
            self._batch.set_const(ids.numpy())

    def _parameter_changed(self, parameter: Parameter) -> None:
        if parameter in self._varied or (self.parameter(parameter) != self.nominal(parameter)).any():
            self._varied.add(parameter)
            self._changed.add(parameter)

    def _write_parameters(self) -> None:
        """Fields stay shared, and exact in float64, until some environment differs from the model."""
        batch, model, ours = self._batch, self.model, self._numpy
        for parameter in self._changed - MOTOR_PARAMETERS - {Parameter.DELAY, Parameter.EXTERNAL_WRENCH}:
            rows = batch.expand(parameter.value)
            (rows[..., 0] if parameter == Parameter.FRICTION else rows)[:] = ours[parameter]
        if Parameter.BODY_COM in self._changed:
            # These shortcuts, found by the compiler, take a centre of mass to be where the model has it.
            batch.expand("body_sameframe")[:] = 0
            batch.expand("geom_sameframe")[:] = 0
        if self._changed & MOTOR_PARAMETERS:
            strength, gain = ours["motor_strength"], model.actuator_gainprm[:, 0]
            stiffening = np.divide(ours["motor_kp"], gain, out=np.ones(strength.shape), where=gain != 0)
            linear = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
            affine = linear & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE)
            batch.expand("actuator_gainprm")[:, linear, 0] = (strength * ours["motor_kp"])[:, linear]
            bias = batch.expand("actuator_biasprm")
            bias[:, affine, 1] = (strength * stiffening * model.actuator_biasprm[:, 1])[:, affine]
            bias[:, affine, 2] = (-strength * ours["motor_kd"])[:, affine]
            batch.expand("actuator_forcerange")[:] = strength[..., None] * model.actuator_forcerange
        self._changed.clear()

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
        model, data = copy.copy(self.model), mujoco.MjData(self.model)
        for env in np.flatnonzero(self._forces_due).tolist():
            for name, rows in self._before_last_step.items():
                getattr(data, name)[:] = rows[env]
            mujoco.mj_forward(self._batch.get_model(env, model), data)
            mujoco.mj_rnePostConstraint(model, data)
            self._numpy["contact_force_w"][env, 1:] = data.cfrc_ext[1:, 3:] - data.xfrc_applied[1:, :3]
        self._forces_due[:] = False
