"""External environments: opening the Gymnasium or Isaac Lab environment that a task's name asks for."""

import torch

from footwork.errors import UserError
from footwork.formats.external_policy import FrozenPolicy
from footwork.tasks.adapters import isaaclab
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from footwork.tasks.adapters.isaaclab import IsaacLabEnvironment, IsaacLabSettings
from footwork.tasks.adapters.isaaclab_tasks import open_environment
from footwork.tasks.adapters.residual import ResidualEnvironment
from footwork.tasks.control.env import TwinEnvironment

ExternalSettings = GymSettings | IsaacLabSettings
ExternalEnvironment = GymEnvironment | IsaacLabEnvironment
TrainedOn = ExternalEnvironment | TwinEnvironment | ResidualEnvironment

CPU = torch.device("cpu")


def library_of(task: str) -> str:
    """The name of the library that the environment belongs to."""
    return "isaaclab" if task.startswith(isaaclab.PREFIX) else "gymnasium"


def default_settings(task: str) -> ExternalSettings:
    """The default settings of an external environment."""
    return IsaacLabSettings() if library_of(task) == "isaaclab" else GymSettings()


def open_external(
    task: str, settings: ExternalSettings, num_envs: int, seed: int, *, training: bool = False
) -> ExternalEnvironment:
    """Open an external environment. Outside training its tensors are on the CPU, where a policy file runs."""
    if isinstance(settings, GymSettings):
        return GymEnvironment(task, settings, num_envs, seed)
    env = open_environment(task, settings, num_envs, seed, None if training else CPU)
    if training:
        env.stagger()
    return env


def open_for_training(
    task: str,
    settings: ExternalSettings,
    num_envs: int,
    seed: int,
    backend: str,
    threads: int | None,
    base: tuple[FrozenPolicy, float] | None = None,
) -> TrainedOn:
    """Open an external environment to train on or, with the lanes backend, its compiled twin.

    With a `base` and a bound, the learner's actions are a residual on that policy's.
    """
    if base:
        if backend != "auto" or not isinstance(settings, GymSettings):
            raise UserError(f"a residual trains in Gymnasium's own {task}; leave out --backend")
        return ResidualEnvironment(GymEnvironment(task, settings, num_envs, seed), *base)
    if backend == "auto":
        return open_external(task, settings, num_envs, seed, training=True)
    if backend != "lanes" or not isinstance(settings, GymSettings):
        raise UserError(f"{task} brings its own simulator; leave out --backend")
    env = TwinEnvironment(task, settings, num_envs, seed, threads)
    env.stagger()
    return env
