"""The simulated robot of `footwork play`."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.vla.base import cameras_of, needs_of
from footwork.physics import Parameter
from footwork.sim2real.runtime.link import Job
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.pixels import readings_of
from footwork.tasks.residual import ActionChunking, with_instruction
from footwork.tasks.task import Task
from footwork.workflows.playing_switching import SwitchedRobot
from footwork.workflows.replaying import Recorder

log = logging.getLogger(__name__)

PUSH_S = 0.1
FALLEN_S = 1.0  # a failure stays in view for this long before the reset


class Simulation:
    """One simulated robot that can be commanded, pushed, reset and given another policy as it runs."""

    def __init__(
        self,
        file: GraphFile,
        task: Task,
        backend: str,
        seed: int,
        several: tuple[Sequence[PolicyFile], Job] | None = None,
    ) -> None:
        """With `several` policies, of which `file` is the first, they take turns as their job says."""
        chunking = task.base_policy
        self.takes_instructions = isinstance(chunking, ActionChunking) and needs_of(chunking.base).instruction
        self._said: str | None = None
        if self.takes_instructions:
            task = with_instruction(task, lambda: self._said)
        self.switched = SwitchedRobot(*several, task, backend, seed) if several else None
        self._robots = self.switched or SimulatedRobots(file, task, 1, backend=backend, seed=seed)
        self.file, self.env, self.recorder = file, self._robots.env, Recorder(self._robots)
        self.steps = 0
        self.counts: Counter[str] = Counter()
        """The number of falls, resets, pushes, checkpoints, switches and recoveries."""
        world, model = self.env.world, self.env.task.model
        self._pushed = world.base if world.floating else int(model.jnt_bodyid[world.joint_ids[-1]])
        self._mass_kg = float(model.body_subtreemass[model.body_rootid[self._pushed]])
        self._random = np.random.default_rng(seed)
        self._held: list[float] | None = None
        self._push_w, self._push_steps = np.zeros(3), 0
        self._reset_at: int | None = None

    @property
    def fallen(self) -> bool:
        """Whether the episode has failed, and is about to be reset."""
        return self._reset_at is not None

    @property
    def instruction(self) -> str | None:
        """What a base policy is being told."""
        said = self.env.task.instructions
        return said.now(self.env.world, torch.arange(1))[0] if said else None

    def say(self, text: str | None) -> None:
        """Tell the base policy this from its next chunk on, or with None the task's own instructions."""
        try:
            if text is not None and isinstance(chunking := self.env.task.base_policy, ActionChunking):
                chunking.try_instruction(self.env.world, self.env.sensors, text)
            self._said = text
        except UserError as error:
            log.warning("the instruction stays as it is: %s", error)

    def hold(self, command: list[float] | None) -> None:
        """Hold a command, or with None leave the commands to the task."""
        if self.switched and command is not None:
            command = command[: len(self.env.task.command_ranges)] or None
        if command != self._held:
            self.env.hold_command(command)
            self._held = command

    def push(self, speed: float, angle: float | None) -> None:
        """Push the base, or an arm's last link, with the impulse that gives the robot's mass this speed.

        The angle is from the robot's heading, and random if it is None.
        """
        cos, sin = (float(x[0]) for x in self.env.world.heading)
        angle = math.atan2(sin, cos) + (self._random.uniform(0, math.tau) if angle is None else angle)
        self._push_steps = max(1, round(PUSH_S / self.env.task.control_dt))
        force_n = self._mass_kg * speed / (self._push_steps * self.env.task.control_dt)
        self._push_w = force_n * np.array([math.cos(angle), math.sin(angle), 0.0])
        self.counts["pushes"] += 1

    @property
    def push_w(self) -> np.ndarray | None:
        """The point of a push that is under way, and its force as a fraction of the robot's weight."""
        if not self._push_steps:
            return None
        point_w = self.env.sim.body_pos_w[0, self._pushed].numpy(force=True)
        return np.array([point_w, self._push_w / (9.81 * self._mass_kg)])

    def reset(self) -> None:
        """Start a new episode."""
        self._robots.reset()
        self._push_steps, self._reset_at = 0, None
        self.counts["resets"] += 1

    def switch_to(self, file: PolicyFile) -> None:
        """Let a later checkpoint's policy take over in mid-stride, with the history and clock of this one."""
        old, keys = self._robots.policy, {"task", "joint_names", "kp", "kd", "control_dt"}
        fits = old and old.inputs == file.inputs
        if not (old and fits and old.info.model_dump(include=keys) == file.info.model_dump(include=keys)):
            log.warning("the policy stays as it is: the newest checkpoint is for another task or robot")
            return
        readings = readings_of(self.env, cameras_of(file))
        if old.state is not None and file.run(readings, check_values=False)[1].shape == old.state.shape:
            file.state = old.state
        self.file = self._robots.policy = file
        self.counts["checkpoints"] += 1

    def step(self, wrench_w: np.ndarray | None = None) -> None:
        """Take a control step, with a further force and torque on each body, (bodies, 6)."""
        sim = self.env.sim
        added = torch.zeros(sim.model.nbody, 6) if wrench_w is None else torch.tensor(wrench_w).float()
        if self._push_steps:
            added[self._pushed, :3] += torch.from_numpy(self._push_w)
            self._push_steps -= 1
        if added.any():
            own = sim.parameter(Parameter.EXTERNAL_WRENCH).clone()  # the task may have one too
            sim.set_parameter(Parameter.EXTERNAL_WRENCH, own + added.to(own.device))
            self.recorder.step()
            sim.set_parameter(Parameter.EXTERNAL_WRENCH, own)
        else:
            self.recorder.step()
        self.steps += 1
        if self.switched:
            self._count_turns(self.switched)
        if not self.fallen and (ended := self.env.ended):
            failed = bool(ended.failed[0])
            self.counts["falls"] += failed
            self._reset_at = self.steps + failed * round(FALLEN_S / self.env.task.control_dt)
        if self.steps == self._reset_at:
            self.reset()

    def _count_turns(self, robot: SwitchedRobot) -> None:
        self.counts.update(robot.counts)
        robot.counts.clear()
        if robot.modes.latched and not self.fallen:  # with no recovery policy, a fall ends the episode
            self._reset_at = self.steps + round(FALLEN_S / self.env.task.control_dt)
