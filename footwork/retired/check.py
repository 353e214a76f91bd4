"""Released names of `check` and the emulator whose successors take other arguments."""

from pathlib import Path

import mujoco

from footwork.formats.policy_file import PolicyFile
from footwork.robots import Robot
from footwork.sim2real.check.episodes import TaskEpisodes
from footwork.sim2real.emulator.plant import AddScene, Plant, PlantSettings
from footwork.sim2real.mujoco_robot import on_model
from footwork.tasks.hand.scenarios import SPIN
from footwork.tasks.scenario import EpisodeRules, fixed_axes
from footwork.tasks.task import Task

ARM_AXES = fixed_axes(0.6)
HAND_EPISODES, TASK_EPISODES = SPIN.per_trial, EpisodeRules.per_trial


class InHand(TaskEpisodes):
    """The hand's scenario, on the model at `path`."""

    task, error_name, error_limit = "leap-spin", SPIN.error_name, SPIN.error_limit

    def __init__(
        self, policy: PolicyFile, task: Task, trials: int, seed: int, path: Path | str | None
    ) -> None:
        super().__init__(policy, on_model(task, path or task.robot.mjcf), trials, seed, SPIN)


def build(robot: Robot, file: Path | None, payload_kg: float, furnish: AddScene | None) -> mujoco.MjModel:
    """The emulator's MuJoCo model."""
    return Plant(robot, PlantSettings(model=file, payload_kg=payload_kg), furnish).model
