"""Candidates side by side: each replays every window, in an environment of its own."""

import copy
from collections.abc import Mapping

import numpy as np

from footwork import physics
from footwork.physics import Motors, Simulator
from footwork.robots import Robot
from footwork.sim2real.identification.odometry import start_states
from footwork.sim2real.identification.unknowns import set_parameters, unknowns_of
from footwork.sim2real.identification.windows import STEP_S, Windows
from footwork.tasks.locomotion.scene import scene

Errors = dict[str, np.ndarray]
"""By sensor, predictions less readings (candidates, windows, steps, size); 0 where no state came."""


class Replay:
    def __init__(self, robot: Robot, known: Mapping[str, float], backend: str, threads: int | None) -> None:
        """A candidate has a value for each of `unknowns`, which leaves out the `known` ones."""
        self.robot, self.known = robot, known
        self.unknowns = {name: x for name, x in unknowns_of(robot).items() if name not in known}
        self.model = scene(robot) if robot.feet else copy.copy(robot.model)
        self.model.opt.timestep = STEP_S
        self._by_motor = robot.actuator_ids.argsort()
        self._backend, self._threads = backend, threads
        self._sims: dict[int, Simulator] = {}

    def __call__(self, candidates: np.ndarray, windows: Windows, nudges: np.ndarray | None = None) -> Errors:
        """`nudges` (candidates, windows, 4) are added to the height and velocity that a base starts with."""
        count, values = len(candidates), dict(zip(self.unknowns, candidates.T))
        values |= {name: np.full(count, value) for name, value in self.known.items()}
        sim = self._simulator(count * len(windows))
        set_parameters(sim, self.robot, {name: x.repeat(len(windows)) for name, x in values.items()})
        qpos, qvel = (np.tile(x, (count, 1)) for x in start_states(self.model, self.robot, windows))
        if nudges is not None and self.robot.feet:
            qpos[:, 2] += nudges[..., 0].ravel()
            qvel[:, :3] += nudges[..., 1:].reshape(-1, 3)
        sim.set_state(qpos, qvel)
        targets = np.concatenate(
            [windows.targets.between(windows.time_s - x / 1000) for x in values["delay"]]
        )
        sources = {name: source for name, source in self._sources(sim).items() if name in windows.readings}
        traces = {name: np.empty((windows.steps, *x.T.shape), np.float32) for name, (x, _) in sources.items()}
        joint_pos, joint_columns = sources["joint_pos"]
        play_rad = values["backlash"].repeat(len(windows))[:, None] / 2 if self.robot.servo else None
        for step in range(windows.steps):
            target = targets[:, step]
            if play_rad is not None:  # as Motors.backlash does, which is the same for all environments
                target = target - (target - joint_pos[:, joint_columns]).clip(-play_rad, play_rad)
            sim.step(target[:, self._by_motor])
            for name, (live, _) in sources.items():
                traces[name][step] = live.T
        errors = {}
        for name, (_, columns) in sources.items():
            predicted = (
                traces[name][:, columns].transpose(2, 0, 1).reshape(count, len(windows), windows.steps, -1)
            )
            errors[name] = (predicted - windows.readings[name][:, 1:]) * windows.seen[:, 1:, None]
        return errors

    def _sources(self, sim: Simulator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each sensor, a view that the simulator keeps fresh, and its columns there."""
        model, joints = self.model, self.robot.joint_ids
        return {
            "joint_pos": (sim.qpos.numpy(), model.jnt_qposadr[joints]),
            "joint_vel": (sim.qvel.numpy(), model.jnt_dofadr[joints]),
            "joint_torque": (sim.motor_torque.numpy(), self.robot.actuator_ids),
            "imu_gyro": (sim.qvel.numpy(), np.arange(3, 6)),
        }

    def _simulator(self, count: int) -> Simulator:
        if count not in self._sims:
            motors = Motors(no_load_speed=tuple(self.robot.velocity_limit[self._by_motor].tolist()))
            self._sims[count] = physics.create(self._backend, self.model, count, self._threads, motors)
        return self._sims[count]
