"""An emulated robot in a task's scene, and the task's verdict on what a policy did there."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch

from footwork.errors import UserError
from footwork.policies.algorithms.overlap import torch_threads
from footwork.robots import Robot
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.mujoco_robot import on_model, scene_spec
from footwork.sim2real.plant import contact_forces
from footwork.sim2real.runtime.driver import MotorCommand
from footwork.tasks.env import Env
from footwork.tasks.task import Task

log = logging.getLogger(__name__)

READY_S, AT_START_RAD = 0.3, 0.02
"""A driver is ready once its targets have stood still for this long, this near the start pose."""
DISTURBED_M = 0.005
_STILL_RAD = 1e-4


class Moment(NamedTuple):
    """The plant's true state at the end of a control step."""

    qpos: np.ndarray
    qvel: np.ndarray
    contact_force_w: np.ndarray
    joint_torque: np.ndarray
    joint_target: np.ndarray


class TaskPlant(Plant):
    """A plant in a task's scene, laid out by the task's `start`, which records the policy's episode.

    No protocol says when a policy starts. Here, it is when targets that stood at the start pose move on.
    The episode ends after the task's `episode_s`, or when the motors go slack.
    """

    def __init__(
        self,
        task: Task,
        settings: PlantSettings | None = None,
        command: Sequence[float] | None = None,
        decorate: Callable[[mujoco.MjSpec], None] | None = None,
    ) -> None:
        """`command` replaces the one that the task draws. `decorate` adds what is only seen."""
        settings = settings or PlantSettings()
        self.task = task = replace(task, randomizers={}, base_policy=None)
        is_compiled = isinstance(task.scene, mujoco.MjModel)  # then its geoms must be the robot's own
        lying = task if is_compiled else replace(task, robot=task.robot.fully_colliding())
        spec = scene_spec(lying, settings.model)
        if decorate:
            decorate(spec)
        self._judged = on_model(task, settings.model) if settings.model else task
        with torch_threads(1):
            env = _Replay(self._judged, settings.seed, command)
        self.task_command: list[float] = env.world.command[0].tolist()
        self.instruction = task.instructions.now(env.world, torch.arange(1))[0] if task.instructions else None
        self._start = env.sim.qpos[0].numpy().astype(float)
        self._ground_m = float(env.sim.ground_height(env.world.base_pos_w[:, None, :2])) * env.world.floating
        self._moments: list[Moment] = []
        self._began_s: float | None = None
        self._target: np.ndarray | None = None
        self._changed_s = 0.0
        super().__init__(task.robot, settings, spec=spec)
        self._laid_out_w = self.data.xpos.copy()
        if not self.robot.feet:  # as brakes would, or an arm would fall among the objects
            self.command_built_in(MotorCommand(self.data.qpos[self.qpos_ids], self.robot.kp, self.robot.kd))

    def advance(self, seconds: float) -> None:
        super().advance(seconds)
        if self.powered_s is not None:
            self._follow()

    def rebuild(self, robot: Robot) -> None:
        raise UserError(
            f"{self.task.name} is set up for the {self.robot.name} {self.robot.variant}, and cannot be "
            f"played with the {robot.variant}; give the task that robot, or leave out --mode-machine"
        )

    def verdict(self) -> dict[str, Any]:
        """Judge the last episode by the task's own terms. `success` is None if no policy has run."""
        report = {"task": self.task.name, "command": self.task_command, "instruction": self.instruction}
        if len(self._moments) < 2:
            return report | {"success": None}
        with torch_threads(1):
            return report | _Replay(self._judged, self.settings.seed, self.task_command).judge(self._moments)

    def _place(self) -> None:
        """A legged robot takes only its place and heading from `start`, and is switched on there as usual."""
        robot = self.robot
        self.data.qpos[:] = self._start
        if not robot.feet or (self.task.starts_from == "anywhere" and not self.settings.fallen):
            return
        w, x, y, z = self._root[3:]
        half_yaw = np.arctan2(x * y + w * z, 0.5 - y * y - z * z) / 2
        self._root[2:] = robot.default_qpos[2] + self._ground_m, np.cos(half_yaw), 0, 0, np.sin(half_yaw)
        super()._place()
        self._root[2] += 0.0 if self.settings.fallen else self._ground_m

    def _follow(self) -> None:
        task, applied, before = self.task, self.applied, self._target
        stiff = applied.kp * applied.torque_on > 0
        self._target = target = applied.target if stiff.any() else None
        moved = target is not None and (before is None or np.abs(target - before)[stiff].max() > _STILL_RAD)
        if self._began_s is not None:
            if target is not None and self.time_s >= self._began_s + len(self._moments) * task.control_dt:
                self._moments.append(self._now())
            if target is None or len(self._moments) > task.episode_steps:
                self._began_s = None
        elif moved and self._was_ready(before, stiff):
            # The targets came during the step that has just been taken.
            self._began_s, self._moments = self.time_s - 1e-9, [self._now()]
            self._warn_of_disturbed_objects()
        if moved:
            self._changed_s = self.time_s

    def _was_ready(self, target: np.ndarray | None, stiff: np.ndarray) -> bool:
        anywhere = self.task.starts_from == "anywhere"
        if target is None:
            return anywhere and not self.robot.servo  # there is no ramp, and a servo first holds its place
        at_start = np.abs(target - self.robot.default_joint_pos)[stiff].max() < AT_START_RAD
        return bool(anywhere or at_start) and self.time_s - self._changed_s >= READY_S

    def _warn_of_disturbed_objects(self) -> None:
        for name in self.task.objects.names if self.task.objects else ():
            body = self.model.body(name).id
            if (moved_m := np.hypot(*(self.data.xpos[body] - self._laid_out_w[body])[:2])) > DISTURBED_M:
                log.warning("%s was moved by %.0f mm before the policy started", name, 1000 * moved_m)

    def _now(self) -> Moment:
        data, applied, forces_w = self.data, self.applied, contact_forces(self.model, self.data)
        target = np.where(self.robot.is_velocity, applied.speeds, applied.target)
        return Moment(
            data.qpos.copy(), data.qvel.copy(), forces_w, data.actuator_force[self.motor_ids], target
        )


class _Replay(Env):
    """One environment whose terms see a plant's recorded states in place of its simulator's."""

    def __init__(self, task: Task, seed: int, command: Sequence[float] | None) -> None:
        super().__init__(task, 1, backend="mujoco", threads=1, seed=seed, auto_reset=False)
        if command is not None and (len(command) or task.commands):
            self.hold_command(list(command))

    def judge(self, moments: Sequence[Moment]) -> dict[str, Any]:
        task, world, solved_s = self.task, self.world, None
        self._step_limit[:] = len(moments) - 1
        self._moment = moments[0]
        self._impose()
        for step, self._moment in enumerate(moments[1:], 1):
            self.drive(torch.tensor(self._moment.joint_target).float()[None])
            if solved_s is None and task.success and self._results["succeeded"]:
                solved_s = round(step * task.control_dt, 6)
            if self.ended:
                break
        ended = self.ended
        assert ended
        return {
            "success": bool(ended.succeeded),
            "episode_seconds": round(float(ended.seconds), 3),
            "first_success_seconds": solved_s,
            "terminations": [name for name, term in task.terminations.items() if term(world)],
            "metrics": {name: float(x) for name, x in ended.metrics.items()},
        }

    def _score(self) -> None:
        self._impose()  # it comes straight after the physics, and before every term
        super()._score()

    def _impose(self) -> None:
        sim, moment = self.sim, self._moment
        sim.set_state(moment.qpos[None], moment.qvel[None])
        sim.contact_force_w[0, 1:] = torch.from_numpy(moment.contact_force_w[1 : sim.model.nbody])
        sim.motor_torque[0, self.world.actuators] = torch.from_numpy(moment.joint_torque).float()
        self.world.refresh()
