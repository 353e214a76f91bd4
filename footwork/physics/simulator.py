"""The interface of every physics backend, and the part of it that they share."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.physics import fields
from footwork.physics.fields import Parameter, check_sizes
from footwork.physics.ground import HeightField, find_ground
from footwork.physics.motors import Motors, drives_joints

Array = Any
"""A tensor, a NumPy array or nested lists."""
Envs = Any
"""Indices, a boolean mask of length N, or None for all."""

MAX_SPEED = 1e4
"""In rad/s or m/s. No robot moves this fast, so an environment that does has diverged."""


class UnsupportedModel(UserError):
    """The error of a backend that cannot reproduce MuJoCo on a model. `features` lists the reasons."""

    def __init__(self, backend: str, features: list[str], other_way: str = "") -> None:
        super().__init__(
            f"{backend} does not cover: {'; '.join(features)}. Use the mujoco backend{other_way}"
        )
        self.features = features


class Simulator(ABC):
    """N copies of one model, in MuJoCo's conventions. Tensors are float32, environment first.

    Every tensor that is read from a simulator is a view that later calls overwrite: clone what you keep, and
    change things through the methods. Body poses and velocities are always fresh. Contact forces and motor
    torques are those of the last physics step, and zero after `set_state`.
    """

    name: ClassVar[str]
    device = torch.device("cpu")
    may_wait = True
    """Whether values may be looked at now, which on a GPU means waiting for it."""

    def __init__(self, model: mujoco.MjModel, motors: Motors, arrays: dict[str, Tensor]) -> None:
        self.model, self.motors, self._arrays = model, motors, arrays
        self.num_envs = len(arrays["qpos"])
        self.diverged = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        """Environments that blew up or were given a NaN. They restart from qpos0, flagged until reset."""
        self.out_of_range = torch.zeros_like(self.diverged)
        """Environments that were given a bad parameter within `without_waiting`. The next step refuses it."""
        self._all = torch.arange(self.num_envs, device=self.device)
        self._nominal = {name: self._tensor(x) for name, x in fields.nominal_parameters(model).items()}
        self._stale = torch.ones_like(self.diverged)  # whose derived constants lag their parameters
        self._any_stale = True
        for parameter, values in self._nominal.items():
            arrays[parameter][:] = values
        for name, poses in fields.mocap_poses(model).items():
            arrays[name][:] = self._tensor(poses)
        self.reset()

    @abstractmethod
    def _advance(self, substeps: int) -> None:
        """Step all environments; one that fails is left with a state that is not finite."""

    @abstractmethod
    def _update_kinematics(self, ids: Tensor) -> None: ...

    @abstractmethod
    def _update_constants(self, ids: Tensor) -> None: ...

    def _check_parameter(self, parameter: Parameter, values: Tensor) -> None:  # noqa: B027
        """For backends that cannot honour every value."""

    def _parameter_changed(self, parameter: Parameter) -> None:  # noqa: B027
        """For backends that keep a copy of the parameters."""

    @property
    def qpos(self) -> Tensor:
        """The generalized positions, (N, nq)."""
        return self._arrays["qpos"]

    @property
    def qvel(self) -> Tensor:
        """The generalized velocities, (N, nv)."""
        return self._arrays["qvel"]

    @property
    def body_pos_w(self) -> Tensor:
        """The position of each body's origin, (N, nbody, 3)."""
        return self._arrays["body_pos_w"]

    @property
    def body_quat_w(self) -> Tensor:
        """The orientation of each body, (N, nbody, 4), with w first."""
        return self._arrays["body_quat_w"]

    @property
    def body_lin_vel_w(self) -> Tensor:
        """The linear velocity of each body's origin, (N, nbody, 3)."""
        return self._arrays["body_lin_vel_w"]

    @property
    def body_ang_vel_w(self) -> Tensor:
        """The angular velocity of each body, (N, nbody, 3)."""
        return self._arrays["body_ang_vel_w"]

    @property
    def contact_force_w(self) -> Tensor:
        """The net contact force on each body, (N, nbody, 3). It is zero for the world body."""
        return self._arrays["contact_force_w"]

    @property
    def motor_torque(self) -> Tensor:
        """The actuators' torques, (N, nu): MuJoCo's actuator_force."""
        return self._arrays["motor_torque"]

    def step(self, ctrl: Array, substeps: int = 1) -> None:
        """Step the physics `substeps` times, holding the control `ctrl`, (N, nu)."""
        if substeps < 1:
            raise UserError(f"substeps must be at least 1, not {substeps}")
        held = self._arrays["ctrl"]
        held.copy_(self._fit("ctrl", ctrl, self.num_envs))
        if self.motors.tick:
            held.div_(self.motors.tick).round_().mul_(self.motors.tick)
        bad_ctrl = ~held.sum(1).isfinite()  # clamps would turn some of these into plausible motion
        self._refresh_constants()
        self._advance(substeps)
        failed = bad_ctrl | ~(self.qvel.abs().amax(1) < MAX_SPEED) | ~self.qpos.sum(1).isfinite()
        for ids in self.selected(failed | self.out_of_range):
            self._refuse_out_of_range()
            self.reset(ids)
            self.diverged[ids] = True

    @property
    def is_on_host(self) -> bool:
        """Whether its tensors are in the CPU's memory, where looking at a value waits for nothing."""
        return self.device == torch.device("cpu")

    @contextmanager
    def without_waiting(self) -> Iterator[None]:
        """A block in which checks of values are put off, if they would have to wait for a GPU."""
        self.may_wait = self.may_wait and self.is_on_host
        try:
            yield
        finally:
            del self.may_wait

    def selected(self, mask: Tensor) -> Iterator[Tensor]:
        """Yield the indices of the environments where a mask is true, once, unless there are none."""
        if len(ids := mask.nonzero()[:, 0]):
            yield ids

    def set_state(self, qpos: Array, qvel: Array, envs: Envs = None) -> None:
        """Set the state of `envs`, one row for each. Warm starts clear, and delayed motors hold this pose."""
        ids = self._ids(envs)
        qpos, qvel = self._fit("qpos", qpos, len(ids)), self._fit("qvel", qvel, len(ids))
        qpos, qvel = qpos.clone(), qvel.clone()  # they may be views of the very rows that are written
        self.qpos[ids], self.qvel[ids], self.diverged[ids] = qpos, qvel, False
        for name in ("act", "qacc_warmstart", "ctrl", fields.REMAINDER, *fields.FORCES):
            self._arrays[name][ids] = 0.0
        if self._arrays["past_ctrl"].numel():
            addresses, gears = self._holding_ctrl
            self._arrays["past_ctrl"][ids] = (qpos[:, addresses] * gears)[:, None]
        self._update_kinematics(ids)

    def reset(self, envs: Envs = None) -> None:
        """Reset `envs` to the model's qpos0, at rest. Parameters stay as they are."""
        self.set_state(self.model.qpos0, np.zeros(self.model.nv), envs)

    def push(self, delta_qvel: Array, envs: Envs = None) -> None:
        """Add to the velocities at once. For a lasting force, set Parameter.EXTERNAL_WRENCH."""
        ids = self._ids(envs)
        self.qvel[ids] += self._fit("qvel", delta_qvel, len(ids))
        self._update_kinematics(ids)

    def set_mocap(self, pos_w: Array, quat_w: Array, envs: Envs = None) -> None:
        """Move the mocap bodies of `envs`, (nmocap, 3) and (nmocap, 4). A reset leaves them there."""
        if not self.model.nmocap:
            raise UserError("the model has no mocap bodies")
        ids = self._ids(envs)
        pos_w, quat_w = self._fit("mocap_pos", pos_w, len(ids)), self._fit("mocap_quat", quat_w, len(ids))
        self._arrays["mocap_pos"][ids], self._arrays["mocap_quat"][ids] = pos_w.clone(), quat_w.clone()
        self._update_kinematics(ids)

    def nominal(self, parameter: Parameter | str) -> Tensor:
        """Return the model's own value of a parameter, without the environment axis."""
        return self._nominal[_parameter(parameter)]

    def parameter(self, parameter: Parameter | str) -> Tensor:
        """Return every environment's value of a parameter."""
        return self._arrays[_parameter(parameter)]

    def set_parameter(self, parameter: Parameter | str, values: Array, envs: Envs = None) -> None:
        """Set a parameter of `envs`, as domain randomization does. Derived constants follow."""
        parameter, ids = _parameter(parameter), self._ids(envs)
        values = self._fit(parameter, values, len(ids))
        if self.may_wait:
            self._check_values(parameter, values)
        elif values.numel() and parameter != Parameter.EXTERNAL_WRENCH:
            rows = values.reshape(len(ids), -1)
            low = rows > -np.inf if parameter in fields.SIGNED else rows >= 0
            self.out_of_range[ids] |= ~(low & (rows < self._upper_bound(parameter))).all(1)
        self._arrays[parameter][ids] = values.clone()
        if parameter in fields.WITH_CONSTANTS:
            self._stale[ids], self._any_stale = True, True
        self._parameter_changed(parameter)

    def ground_height(self, xy_w: Tensor) -> Tensor:
        """Return the ground's heights, (N, P), under the points (N, P, 2)."""
        if isinstance(self._ground, HeightField):
            return self._ground.height(xy_w)
        return torch.full_like(xy_w[..., 0], self._ground)

    def snapshot(self) -> dict[str, Tensor]:
        """Copy all that the next steps depend on, as (N, ...) tensors that any backend can restore."""
        arrays = {**self._arrays, "contact_force_w": self.contact_force_w, "diverged": self.diverged}
        return {
            name: values.clone(memory_format=torch.contiguous_format)
            for name, values in arrays.items()
            if name not in fields.KINEMATIC
        }

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Go back to a snapshot of the same model and batch size."""
        arrays = {**self._arrays, "diverged": self.diverged}
        names = [name for name in arrays if name not in fields.KINEMATIC]
        lacking: dict[str, Array] = {  # in older checkpoints
            Parameter.GEOM_SIZE: self.model.geom_size,
            fields.REMAINDER: np.zeros(arrays[fields.REMAINDER].shape[1:]),
            **fields.mocap_poses(self.model),
        }
        snapshot = {**{name: self._fit(name, x, self.num_envs) for name, x in lacking.items()}, **snapshot}
        for name in names:
            if name not in snapshot or snapshot[name].shape != arrays[name].shape:
                raise UserError(f"the snapshot is of another model or batch size: {name} does not fit")
        for parameter in Parameter:
            self._check_parameter(parameter, snapshot[parameter])
        for name in names:
            arrays[name].copy_(snapshot[name])
        for parameter in Parameter:
            self._parameter_changed(parameter)
        self._stale[:], self._any_stale = True, True
        self._update_kinematics(self._all)

    def _check_values(self, parameter: Parameter, values: Tensor) -> None:
        if parameter not in fields.SIGNED and values.numel():
            low, high = (x.item() for x in values.aminmax())
            most = self._upper_bound(parameter)
            if not (low >= 0 and high < most):
                raise UserError(f"{parameter} must be at least 0 and below {most:g}, not {low:g} to {high:g}")
        if parameter == Parameter.BODY_COM and not values.isfinite().all():
            raise UserError(f"{parameter} must be finite")
        if parameter == Parameter.GEOM_SIZE:
            check_sizes(self.model, values, self.nominal(parameter))
        self._check_parameter(parameter, values)

    def _refuse_out_of_range(self) -> None:
        if self.out_of_range.any():
            self.out_of_range[:] = False
            for parameter in Parameter:
                self._check_values(parameter, self._arrays[parameter])

    def _upper_bound(self, parameter: Parameter) -> float:
        return self.motors.max_delay_s + 1e-6 if parameter == Parameter.DELAY else np.inf

    def _refresh_constants(self) -> None:
        if self._any_stale:
            self._any_stale = False
            for ids in self.selected(self._stale) if self.is_on_host else [self._all]:
                self._update_constants(ids)
                self._stale[ids] = False

    @cached_property
    def _ground(self) -> HeightField | float:
        return find_ground(self.model)

    @cached_property
    def _holding_ctrl(self) -> tuple[Tensor, Tensor]:
        """Addresses in qpos and factors that give the control at which each motor pulls with no torque."""
        model = self.model
        assert drives_joints(model)
        addresses = model.jnt_qposadr[model.actuator_trnid[:, 0]]
        return self._tensor(addresses).long(), self._tensor(fields.holding_gears(model))

    def _tensor(self, values: Array) -> Tensor:
        if isinstance(values, Tensor):
            return values.detach().to(self.device, torch.float32)
        return torch.from_numpy(np.array(values, dtype=np.float32)).to(self.device)

    def _fit(self, name: str, values: Array, count: int) -> Tensor:
        """One row for each environment, from that or from one row for all."""
        tensor, row = self._tensor(values), self._arrays[name].shape[1:]
        if tensor.shape not in (row, (count, *row)):
            raise UserError(f"{name} must have shape {(count, *row)}, not {tuple(tensor.shape)}")
        return tensor.expand(count, *row)

    def _ids(self, envs: Envs) -> Tensor:
        if envs is None:
            return self._all
        chosen = torch.as_tensor(envs, device=self.device)
        try:
            return self._all[chosen if chosen.numel() else chosen.long()].reshape(-1)
        except IndexError as error:
            raise UserError(f"envs must index {self.num_envs} environments: {error}") from None


def _parameter(name: Parameter | str) -> Parameter:
    try:
        return Parameter(name)
    except ValueError:
        raise unknown("parameter", name, [p.value for p in Parameter]) from None


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector while a step is recorded or captured."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
