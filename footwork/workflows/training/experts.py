"""A policy file as the expert of behaviour cloning, for a network whose weights cannot be read or matched."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.policy_file import PolicyFile
from footwork.policies import cloning
from footwork.tasks.env import Env
from footwork.workflows.training.origin import Origin


def file_expert(origin: Origin, env: Any) -> cloning.Expert:
    """Return an expert that runs a policy file as it is, on the environment's readings."""
    file = origin.file
    assert file
    file.reset()
    if isinstance(file, ExternalPolicyFile):
        low, high = (np.ravel(x) for x in (env.actions.low, env.actions.high))

        def external(begun: Tensor) -> Tensor:
            file.reset(begun.numpy(force=True))
            action = file(env.observations.actor.numpy(force=True))
            return torch.from_numpy(2 * (action - low) / (high - low) - 1).float()

        return external
    return _RobotFile(file, env)


class _RobotFile:
    """A robot's policy file as an expert. It needs every joint, command and other input that it reads."""

    def __init__(self, file: PolicyFile, env: Env) -> None:
        self._file, self._env, info = file, env, file.info
        joints, commands, readings = (
            env.task.robot.joint_names,
            list(env.task.command_ranges),
            env.sensors.inputs(),
        )
        lacking = [x for x in info.joint_names if x not in joints]
        lacking += [x.name for x in info.commands if x.name not in commands]
        lacking += [
            key
            for key, shape in file.inputs.items()
            if key not in ("joint_pos", "joint_vel", "command")
            and (key not in readings or readings[key].shape[1:] != shape)
        ]
        if lacking:
            raise UserError(
                f"{file.name} can only be cloned, and needs {lacking[0]}, which {env.task.name} does not "
                "have; choose a task that does"
            )
        self._joints = [joints.index(x) for x in info.joint_names]
        self._commands = [commands.index(x.name) for x in info.commands]

    def __call__(self, begun: Tensor) -> Tensor:
        readings = {key: x.numpy(force=True) for key, x in self._env.sensors.inputs().items()}
        target = np.tile(self._env.task.robot.default_joint_pos, (len(begun), 1))
        readings |= {key: readings[key][:, self._joints] for key in ("joint_pos", "joint_vel")}
        self._file.reset(begun.numpy(force=True))
        target[:, self._joints] = self._file(readings | {"command": readings["command"][:, self._commands]})
        return self._env.action_towards(torch.from_numpy(target).float())
