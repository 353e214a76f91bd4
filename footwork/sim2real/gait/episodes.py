"""Measuring the gait in a task's episodes, on any backend."""

import math
from typing import Any

import numpy as np

from footwork.physics import Parameter
from footwork.sim2real.gait.meter import GaitMeter, Means, Samples
from footwork.sim2real.gait.soles import Soles
from footwork.tasks.env import Env
from footwork.tasks.randomization import last_push

DROP_S = 0.5
"""A legged robot is dropped into an episode, so this much of its start is left out, or at most a quarter."""
SETTLE_S, COME_TO_REST_S = 1.0, 2.0
"""The time after a new command or a push from which tracking counts, and from which motion at rest does."""
BAND_M_S = 0.5
"""The width of the bands of commanded speed."""
_NEW_COMMAND_M_S = 0.05
_STILL = 0.01


class EpisodeMeter:
    """Measures the first episode of each environment after `start`.

    It makes the simulator take its physics steps one at a time, since a landing falls between control steps.
    """

    def __init__(self, env: Env) -> None:
        self._env, robot, model = env, env.task.robot, env.sim.model
        feet = [model.body(name).id for name in robot.feet]
        self._soles = Soles(model, feet) if feet and env.world.floating else None
        axes = [env.task.command_axes.get(name) for name in env.task.command_ranges]
        self._steered = np.array([[x == axis for axis in ("forward", "left", "turn")] for x in axes], float)
        self._drop_s = min(DROP_S, env.task.episode_s / 4) if self._soles else 0.0
        self._rows: list[tuple[np.ndarray, ...]] = []
        self._step, env.sim.step = env.sim.step, self._step_singly  # type: ignore[method-assign]

    def start(self) -> None:
        """Begin to measure, after all environments have been reset."""
        env, model, robot = self._env, self._env.sim.model, self._env.task.robot
        own = model.body_rootid == model.body_rootid[env.world.base]
        mass_kg = env.sim.parameter(Parameter.BODY_MASS).numpy(force=True)[:, own].sum(1)
        weight_n = mass_kg * np.linalg.norm(model.opt.gravity)
        self._meter = GaitMeter(robot.velocity_limit, robot.effort_limit, self._soles, weight_n)
        self._errors, self._elapsed_s = Means(env.num_envs), 0.0
        self._calm_s, self._still_s = np.zeros((2, env.num_envs))
        self._command = self._velocity_command()

    def after_step(self, running: np.ndarray) -> None:
        """Count the control step that was just taken, in the environments where `running` is true."""
        env, world = self._env, self._env.world
        samples, self._rows = Samples(*map(np.stack, zip(*self._rows))), []
        counted = running & ~env.sim.diverged.numpy(force=True) & (self._elapsed_s >= self._drop_s)
        self._elapsed_s += world.control_dt
        resting = np.zeros_like(counted)
        if self._soles and self._steered.any():
            command, self._command = self._command, self._velocity_command()
            at, speed = last_push(world).numpy(force=True).T
            pushed = (speed > 0) & (at == world.episode_steps.numpy(force=True) - 1)
            self._calm_s = (self._calm_s + world.control_dt) * ~pushed
            self._still_s = (self._still_s + world.control_dt) * (~pushed & (abs(command).max(1) < _STILL))
            resting = self._still_s > COME_TO_REST_S
            self._add_tracking(command, counted & (self._calm_s > SETTLE_S))
            self._calm_s *= np.linalg.norm((self._command - command)[:, :2], axis=1) < _NEW_COMMAND_M_S
        self._meter.add(samples, counted, resting)

    def metrics(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """The metrics of these environments' episodes, with NaN for what did not occur in one."""
        return self._meter.metrics(ids) | self._errors.of(ids)

    def _add_tracking(self, command: np.ndarray, counted: np.ndarray) -> None:
        actual = self._env.world.base_twist_h.numpy(force=True)
        error = np.linalg.norm((actual - command)[:, :2], axis=1)
        bands = np.ceil(np.linalg.norm(command[:, :2], axis=1) / BAND_M_S - 1e-4).clip(min=1)
        for band in range(1, math.ceil(np.nanmax(bands, initial=1)) + 1):  # all, to keep them in order
            name = f"tracking_error_{(band - 1) * BAND_M_S:.1f}_to_{band * BAND_M_S:.1f}_m_s"
            self._errors.add(name, error[None], counted & (bands == band))

    def _velocity_command(self) -> np.ndarray:
        """Forward, leftward and turning, whatever the task calls them."""
        return np.asarray(self._env.world.command.numpy(force=True) @ self._steered.reshape(-1, 3))

    def _step_singly(self, ctrl: Any, substeps: int = 1) -> None:
        sim, world = self._env.sim, self._env.world
        for _ in range(substeps):
            self._step(ctrl, 1)
            world.refresh()
            values = [x.numpy(force=True).copy() for x in (world.joint_vel, world.joint_torque)]
            if self._soles:
                arrays = (sim.body_pos_w, sim.body_quat_w, sim.body_lin_vel_w, sim.body_ang_vel_w)
                bodies = [x.numpy(force=True) for x in (*arrays, sim.contact_force_w)]
                values += [x[:, world.base].copy() for x in bodies[2:4]]
                values += [x[:, self._soles.feet] for x in bodies[:4]]
                values.append(np.stack([bodies[4][:, part > 0].sum(1) for part in self._soles.parts], 1))
            self._rows.append((*values, *[np.empty(0)] * (len(Samples._fields) - len(values))))
