"""Several policies in `footwork play`. The runtime's own modes and policy runner decide who drives."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.deploy_log import Event
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile
from footwork.formats.policy_set import merged_commands
from footwork.formats.vla.base import IMAGE_PREFIX, cameras_of
from footwork.physics import Parameter
from footwork.sim2real.runtime.driver import Description, Fault, MotorCommand, Response, responses
from footwork.sim2real.runtime.guards import tilt_of
from footwork.sim2real.runtime.inputs import InputSource, LiveCommand, Tick
from footwork.sim2real.runtime.link import Job, Request, floats
from footwork.sim2real.runtime.modes import DOWN, Modes
from footwork.sim2real.runtime.policy_runner import PolicyRunner
from footwork.sim2real.runtime.switching import blaming, check_policies
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.env import Env
from footwork.tasks.pixels import readings_of
from footwork.tasks.task import Task

log = logging.getLogger(__name__)

_GAINS = (Parameter.KP, Parameter.KD)


class _TaskInputs(InputSource):
    """The inputs that a task has beyond a robot's own sensors, such as a height scan or images."""

    def __init__(self, env: Env, files: Sequence[PolicyFile]) -> None:
        self._env, self._sizes = env, [cameras_of(file) for file in files]
        images = (IMAGE_PREFIX + name for name in env.task.cameras)
        self.names = (*(name for name in env.sensors.inputs() if name not in STANDARD_INPUTS), *images)

    def read(self, tick: Tick) -> Mapping[str, np.ndarray]:
        offered = readings_of(self._env, self._sizes[tick.policy])
        return {name: x[0].numpy() for name, x in offered.items() if name in self.names}


class SwitchedRobot(SimulatedRobots):
    """One simulated robot in the first policy's task, which several policies drive in turn."""

    def __init__(self, files: Sequence[PolicyFile], job: Job, task: Task, backend: str, seed: int) -> None:
        """As on a real robot, a legged one has fallen when it tilts too far, whatever the task says."""
        first = job.info
        merged = merged_commands([file.info for file in files])
        if merged and [x.name for x in first.commands] != list(task.command_ranges):
            raise UserError(f"{job.name} does not take the commands of {task.name}; leave out --task")
        if task.robot.feet:
            robot = task.robot.fully_colliding() if job.recovers else task.robot
            task = replace(task, robot=robot, terminations={})
        super().__init__(files[0], task, 1, backend=backend, seed=seed)
        safe = Response.DAMP if first.control_mode == "pd" else Response.HOLD
        self._robot = Description(
            robot=first.robot,
            joint_names=first.joint_names,
            control_mode=first.control_mode,
            responses=responses(safe),
            period_s=task.control_dt,
            imu_body=first.imu_body,
            at_rest=safe,
            wheels=tuple(compress(first.joint_names, first.is_velocity)),
        )
        check_policies(job, self._robot)
        self._periods = [self._period_of(job, i) for i in range(len(files))]
        self.job, self._command = job, LiveCommand()
        self._runner = PolicyRunner(
            files[0], job, self._robot, self._command, [_TaskInputs(self.env, files)], files[1:]
        )
        added = merged[len(first.commands) :]
        self.added_commands = [sum(x.range) / 2 if x.on_timeout is None else x.on_timeout for x in added]
        """The values of the commands that the other policies add to the task's."""
        self.counts: Counter[str] = Counter()
        """The number of falls, switches and recoveries."""
        self._begin()

    def reset(self, ids: Tensor | None = None, *, seed: int | None = None) -> None:
        """Start a new episode, with the first policy."""
        for parameter, values in zip(_GAINS, self._drawn_gains):
            self.env.sim.set_parameter(parameter, values)
        super().reset(ids, seed=seed)
        self._begin()

    def step(self) -> None:
        modes, sensed = self.modes, self.env.sensors.inputs()
        readings = [sensed[x][0].numpy(force=True) for x in STANDARD_INPUTS if x in sensed and x != "command"]
        modes.time_s, modes.joint_pos = self._steps * self.env.task.control_dt, readings[0].copy()
        if "imu_quat" in sensed and modes.mode not in ("damp", "hold"):
            modes.tilt = tilt_of(*sensed["imu_quat"][0].tolist())
            limit = self.job.policies[modes.switching.active].info.tilt_limit or self.job.info.tilt_limit
            if modes.tilt > (limit or math.inf) and modes.mode not in DOWN:
                self.counts["falls"] += 1
                modes.trip(Fault.TILT, "")
        if modes.drives and self._steps >= self._next_step:
            self._command.set([*self.env.world.command[0].tolist(), *self.added_commands])
            self._follow(np.concatenate(readings, dtype=np.float32).tobytes())
        self._steps += 1
        self._drive(modes.command())

    def _begin(self) -> None:
        self._drawn_gains = [self.env.sim.parameter(parameter).clone() for parameter in _GAINS]
        self._gains, self._next_step = np.array([self.job.info.kp, self.job.info.kd]), 0
        joint_pos = self.env.sensors.inputs()["joint_pos"][0].numpy(force=True).copy()
        self.modes = Modes(self.job, self._robot, joint_pos, self._hear)
        self.modes.start_at_once()

    def _period_of(self, job: Job, policy: int) -> int:
        member, dt = job.policies[policy], self.env.task.control_dt
        offered = {name: tuple(x.shape[1:]) for name, x in self.env.sensors.inputs().items()}
        offered |= {x: member.inputs.get(x, ()) for x in (IMAGE_PREFIX + x for x in self.env.task.cameras)}
        with blaming(member, job):
            if not math.isclose(member.info.control_dt, (period := round(member.info.control_dt / dt)) * dt):
                raise UserError(
                    f"its control period is no multiple of the first policy's {dt:g} s; play it alone"
                )
            for name, shape in member.inputs.items():
                if name != "command" and offered.get(name) != shape:
                    raise UserError(
                        f"it needs the input {name}, which {self.env.task.name} lacks; name it first"
                    )
            own, first = (
                x and (x.sha256 or x.name, x.follow_steps) for x in (member.info.base, job.info.base)
            )
            if own not in (None, first):
                raise UserError("its base or its follow_steps is not the first policy's; play it alone")
        return period

    def _follow(self, readings: bytes) -> None:
        modes, incoming = self.modes, self.modes.incoming
        policy, starts = modes.switching.active if incoming is None else incoming, incoming is not None
        idle = modes.switching.idles(modes.time_s)
        reply = self._runner.answer(
            Request(modes.time_s, modes.mode, True, readings, policy=policy, starts=starts, idle=idle)
        )
        if reply.target is None:
            raise UserError(f"{self.job.policies[policy].name} cannot go on: {reply.error or reply.lacking}")
        modes.follow(floats(reply.target), reply.playing, self._runner.command or (), starts)
        self._next_step = self._steps + self._periods[policy]

    def _drive(self, command: MotorCommand | None) -> None:
        assert command, "the first policy starts at once"
        gains, sim = np.array([command.kp, command.kd]), self.env.sim
        if self._robot.control_mode == "pd" and not np.array_equal(gains, self._gains):
            self._gains, by_motor = gains, self.env.task.robot.actuator_ids.argsort()
            for parameter, drawn, values in zip(_GAINS, self._drawn_gains, gains):
                nominal = sim.nominal(parameter)  # the episode's randomization stays, as a factor
                factor = torch.where(nominal > 0, drawn / nominal, 1.0)
                sim.set_parameter(parameter, factor * torch.tensor(values[by_motor]).to(factor))
        self.env.drive(torch.tensor(command.target + command.speeds, dtype=torch.float32)[None])

    def _hear(self, event: Event) -> None:
        if event.kind == "note":
            log.info("%s", event.name)
        elif event.kind == "policy":
            self.counts["switches"] += event.time_s > 0
        elif (event.kind, event.name, self.modes.mode) == ("mode", "run", "recover"):
            self.counts["recoveries"] += 1
