"""The policies that a run imitates: its guide, and an `--init` file whose weights cannot be copied."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.policy_file import PolicyFile
from footwork.policies import cloning
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.external import ExternalBase
from footwork.policies.bases.local import PolicyBase
from footwork.sim2real.export.reading import Graph
from footwork.sim2real.export.signature import signature_of
from footwork.tasks.env import Env
from footwork.tasks.guide import Guide
from footwork.workflows.loading import base_for
from footwork.workflows.training.origin import Origin
from footwork.workflows.training.settings import GuidedSettings


def open_guide(settings: GuidedSettings, env: Any) -> cloning.Expert:
    """Open the guide that a run's settings name, for its environment."""
    assert settings.guide
    if isinstance(env, Env):
        base = base_for(env.task.robot, settings.guide, settings.base_settings, env.task.control_dt)
        return Guide(env, base, _shared_memory(base, env) if isinstance(base, PolicyBase) else {})
    if settings.base_settings != BaseSettings():
        raise UserError(f"the guide of {settings.task} works in its own units; leave out --base-settings")
    guide = ExternalBase(settings.guide)
    return _external(guide.reset, lambda observation: guide(observation, env.spaces.action), env)


def _shared_memory(base: PolicyBase, env: Env) -> dict[str, slice]:
    """The columns of a policy file's state for the last targets and, in the same action space, the action."""
    columns = Graph(base.path.read_bytes()).memory_columns
    own, theirs = signature_of(env).model_dump(mode="json"), getattr(base.info.training, "signature", None)
    alike = isinstance(theirs, dict) and all(theirs.get(x) == own[x] for x in ("actions", "action_space"))
    return {name: x for name, x in columns.items() if name == "target" or (name == "action" and alike)}


def file_expert(origin: Origin, env: Any) -> cloning.Expert:
    """Return an expert that runs a policy file as it is, on the environment's readings."""
    file = origin.file
    assert file
    file.reset()
    return _external(file.reset, file, env) if isinstance(file, ExternalPolicyFile) else _RobotFile(file, env)


def _external(
    reset: Callable[[np.ndarray], None], act: Callable[[np.ndarray], np.ndarray], env: Any
) -> cloning.Expert:
    """An expert from a policy that acts in an external environment's own units."""
    low, high = (np.ravel(x) for x in (env.actions.low, env.actions.high))

    def expert(begun: Tensor) -> Tensor:
        reset(begun.numpy(force=True))
        action = act(env.observations.actor.numpy(force=True))
        return torch.from_numpy(2 * (action - low) / (high - low) - 1).float()

    return expert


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
