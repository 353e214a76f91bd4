"""What drives simulated robots for a dataset or a student: an expert, a policy, or one over the other."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.vla.base import cameras_of
from footwork.sim2real.export.reading import Graph
from footwork.sim2real.simulated import check_fit, check_inputs
from footwork.tasks.env import Env
from footwork.tasks.interface import Step
from footwork.tasks.pixels import readings_of
from footwork.tasks.task import Term

TAKEOVER_S = 0.8
"""A supervisor that has taken over drives for at least this long."""


class Driver:
    """A policy file, the task's base policy alone for any other file, or with no file an expert.

    It may be asked for targets in states that another drove to, as a teacher is.
    """

    def __init__(self, env: Env, file: GraphFile | None, expert: Term | None = None) -> None:
        """`expert` stands in for the task's own."""
        self.env, self.file, self._expert = env, file, expert or env.task.expert
        self._policy = file if isinstance(file, PolicyFile) else None
        check_fit(file, env.task)
        self._last_targets: slice | None = None
        if self._policy:
            check_inputs(self._policy, env)
            self._last_targets = Graph(Path(self._policy.name).read_bytes()).memory_columns.get("target")
        self._state: np.ndarray | None = None

    def reset(self, seed: int | None = None) -> None:
        """Start new episodes in all environments."""
        self.env.reset(seed=seed)
        self._state = None

    def targets(self) -> Tensor:
        """Its joint targets for this step. Ask once a step, since it may have a memory."""
        env = self.env
        if self.file is None:
            assert self._expert
            return self._expert(env.world).clone()  # it may be a buffer, which the next step changes
        if self._policy is None:
            return within_limits(env, env.sensors.others["base_action"])
        readings = readings_of(env, cameras_of(self._policy))
        target, self._state = self._policy.run(readings, self._state, check_values=False)
        return torch.from_numpy(target).to(env.device)

    def step(self, joint_target: Tensor) -> Step:
        """Run one control step with its own targets or another's."""
        if self._state is not None and self._last_targets:  # deltas go on from what the motors really got
            self._state[:, self._last_targets] = joint_target.numpy(force=True)
        return self.env.drive(joint_target)

    def chunk(self, steps: int) -> Tensor:
        """The targets (N, steps, J) that it would give if it drove from here. Nothing changes."""
        state, rows = None if self._state is None else self._state.copy(), []
        with self.env.undone(keeping_constants=True):
            for step in range(steps):
                rows.append(self.targets())
                if step < steps - 1:
                    self.step(rows[-1])
        self._state = state
        return torch.stack(rows, 1)


class Supervised(Driver):
    """A policy under a scripted supervisor, which takes over where their targets are far apart."""

    def __init__(self, env: Env, file: GraphFile | None, tolerance: float) -> None:
        """`tolerance` is a fraction of each joint's action scale."""
        super().__init__(env, file)
        self._supervisor = Driver(env, None, env.task.supervisor)
        scale = env.world.tensor(env.task.robot.action_scale)
        self._allowed = torch.where(scale > 0, tolerance * scale, torch.inf)
        self.has_taken_over = torch.zeros(env.num_envs, dtype=torch.bool)
        """Where the last targets were the supervisor's."""

    def targets(self) -> Tensor:
        own, better = super().targets(), self._supervisor.targets()
        steps_left = self.env.world.buffer("takeover_steps", episodic=True)
        begins = ((own - better).abs() > self._allowed).any(1) & (steps_left <= 0)
        steps_left[begins] = round(TAKEOVER_S / self.env.task.control_dt)
        self.has_taken_over = steps_left > 0
        steps_left -= 1
        return torch.where(self.has_taken_over[:, None], better, own)


def within_limits(env: Env, joint_target: Tensor) -> Tensor:
    """Clamp a base policy's targets to the joints' ranges, as the runtime does."""
    low, high = env.world.tensor(env.task.robot.joint_limits).T
    return torch.where(low < high, joint_target.clamp(low, high), joint_target)
