"""A policy file at the controls of simulated robots: its own targets go to the motors."""

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.tasks.env import Env
from footwork.tasks.task import Task


class SimulatedRobots:
    """An environment whose episode has ended runs on until `reset`.

    With a base file or no file, the task's base policy drives alone.
    """

    def __init__(
        self, file: GraphFile | None, task: Task, count: int, *, backend: str | None, seed: int
    ) -> None:
        self.policy = file if isinstance(file, PolicyFile) else None
        if self.policy:
            _check_robot(self.policy, task)
        self.env = Env(task, count, backend=backend, seed=seed, auto_reset=False)
        if self.policy:
            _check_inputs(self.policy, self.env)
            self.policy.reset()

    def reset(self, ids: Tensor | None = None) -> None:
        self.env.reset(ids)
        if self.policy:
            self.policy.reset(None if ids is None else ids.cpu())

    def step(self) -> None:
        if self.policy is None:
            self.env.step(torch.zeros(self.env.num_envs, self.env.spaces.action))
            return
        readings = {name: x.cpu() for name, x in self.env.sensors.inputs().items()}
        # A bad reading must not stop the batch: the environment ends that one episode, and counts it.
        self.env.drive(torch.from_numpy(self.policy(readings, check_values=False)))


def _check_robot(policy: PolicyFile, task: Task) -> None:
    info, robot = policy.info, task.robot
    if list(info.joint_names) != robot.joint_names:
        raise _misfit(policy, task, f"its joints are not those of {robot.name}, in their order")
    if not (np.allclose(info.kp, robot.kp) and np.allclose(info.kd, robot.kd)):
        raise _misfit(policy, task, f"its gains are not those of {robot.name}")
    if not np.isclose(info.control_dt, task.control_dt):
        raise _misfit(policy, task, f"it runs every {info.control_dt} s, not every {task.control_dt} s")
    commands = [command.name for command in info.commands]
    if "command" in policy.inputs and commands != list(task.command_ranges):
        raise _misfit(policy, task, f"it needs the commands {', '.join(commands)}")


def _check_inputs(policy: PolicyFile, env: Env) -> None:
    offered = {name: tuple(x.shape[1:]) for name, x in env.sensors.inputs().items()}
    for name, shape in policy.inputs.items():
        if offered.get(name) != shape:
            raise _misfit(policy, env.task, f"it needs the input {name} of shape {list(shape)}")


def _misfit(policy: PolicyFile, task: Task, reason: str) -> UserError:
    if policy.info.task == task.name:
        remedy = "use the task settings that it was trained with, or train it again"
    else:
        remedy = f"it was trained on {policy.info.task}, so choose another task or train it again"
    return UserError(f"{policy.name} cannot run on {task.name}: {reason}; {remedy}")
