"""Running a policy file on a task's simulated robots, if it fits them."""

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.vla.base import IMAGE_PREFIX, cameras_of
from footwork.tasks.env import Env
from footwork.tasks.pixels import readings_of
from footwork.tasks.task import Task


class SimulatedRobots:
    """A batch of simulated robots whose motors take a policy file's joint targets.

    An environment whose episode has ended runs on until `reset`. With a base file or no file, the task's base
    policy drives alone. With `holding`, a file may run at a multiple of the task's control period.
    """

    def __init__(
        self,
        file: GraphFile | None,
        task: Task,
        count: int,
        *,
        backend: str | None,
        seed: int,
        holding: bool = False,
    ) -> None:
        self.policy = file if isinstance(file, PolicyFile) else None
        self._period, self._steps = check_fit(file, task, holding=holding), 0
        self.env = Env(task, count, backend=backend, seed=seed, auto_reset=False)
        if self.policy:
            check_inputs(self.policy, self.env)
            self.policy.reset()

    def reset(self, ids: Tensor | None = None, *, seed: int | None = None) -> None:
        """Start new episodes in the given environments, or in all."""
        self.env.reset(ids, seed=seed)
        self._steps = 0
        if self.policy:
            self.policy.reset(None if ids is None else ids.cpu())

    def step(self) -> None:
        """Run one control step."""
        if self.policy is None:
            self.env.step(torch.zeros(self.env.num_envs, self.env.spaces.action))
            return
        if self._steps % self._period == 0:
            readings = readings_of(self.env, cameras_of(self.policy))
            # A bad reading must not stop the batch: the environment ends that one episode, and counts it.
            self._target = torch.from_numpy(self.policy(readings, check_values=False))
        self._steps += 1
        self.env.drive(self._target)


def check_fit(policy: GraphFile | None, task: Task, *, holding: bool = False) -> int:
    """Refuse a policy that cannot run on a task. Return the control steps for which each target is held."""
    if not isinstance(policy, PolicyFile):
        return 1
    info, robot = policy.info, task.robot
    period = max(round(info.control_dt / task.control_dt), 1) if holding else 1
    if list(info.joint_names) != robot.joint_names:
        raise _misfit(policy, task, f"its joints are not those of {robot.name}, in their order")
    if not (np.allclose(info.kp, robot.kp) and np.allclose(info.kd, robot.kd)):
        raise _misfit(policy, task, f"its gains are not those of {robot.name}")
    if not np.isclose(info.control_dt, period * task.control_dt):
        raise _misfit(policy, task, f"it runs every {info.control_dt} s, not every {task.control_dt} s")
    commands = [command.name for command in info.commands]
    if "command" in policy.inputs and commands != list(task.command_ranges):
        raise _misfit(policy, task, f"it needs the commands {', '.join(commands)}")
    return period


def check_inputs(policy: PolicyFile, env: Env) -> None:
    """Refuse a policy that needs a reading or a camera which the environment lacks."""
    offered = {name: tuple(x.shape[1:]) for name, x in env.sensors.inputs().items()}
    for camera, size in cameras_of(policy).items():
        if camera not in env.task.cameras:
            raise _misfit(policy, env.task, f"it needs the camera {camera!r}")
        offered[IMAGE_PREFIX + camera] = (*size, 3)
    for name, shape in policy.inputs.items():
        if offered.get(name) != shape:
            raise _misfit(policy, env.task, f"it needs the input {name} of shape {list(shape)}")


def _misfit(policy: PolicyFile, task: Task, reason: str) -> UserError:
    if policy.info.task == task.name:
        remedy = "use the task settings that it was trained with, or train it again"
    else:
        remedy = f"it was trained on {policy.info.task}, so choose another task or train it again"
    return UserError(f"{policy.name} cannot run on {task.name}: {reason}; {remedy}")
