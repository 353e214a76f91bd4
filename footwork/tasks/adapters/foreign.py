"""Another library's environment, whichever of them a task's name asks for."""

import torch

from footwork.tasks.adapters import isaaclab
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from footwork.tasks.adapters.isaaclab import IsaacLabEnvironment, IsaacLabSettings
from footwork.tasks.adapters.isaaclab_tasks import open_environment

ForeignSettings = GymSettings | IsaacLabSettings
ForeignEnvironment = GymEnvironment | IsaacLabEnvironment

CPU = torch.device("cpu")


def library_of(task: str) -> str:
    return "isaaclab" if task.startswith(isaaclab.PREFIX) else "gymnasium"


def default_settings(task: str) -> ForeignSettings:
    return IsaacLabSettings() if library_of(task) == "isaaclab" else GymSettings()


def open_foreign(
    task: str, settings: ForeignSettings, num_envs: int, seed: int, *, training: bool = False
) -> ForeignEnvironment:
    """Its tensors are on the CPU, where a policy file runs. For training they stay where they are made."""
    if isinstance(settings, GymSettings):
        return GymEnvironment(task, settings, num_envs, seed)
    env = open_environment(task, settings, num_envs, seed, None if training else CPU)
    if training:
        env.stagger()
    return env
