"""Learning from pixels: any task with cameras, changed so that images stand in for its own sensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.formats.vla.base import IMAGE_PREFIX
from footwork.tasks import observations
from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.env import Env
from footwork.tasks.interface import Images
from footwork.tasks.landmarks import landmarks_of, locate
from footwork.tasks.objects import Dropout, TrackerDelay
from footwork.tasks.randomization import SensorError
from footwork.tasks.residual import require
from footwork.tasks.task import Privileged, Task
from footwork.tasks.vision.cameras import capture, render
from footwork.tasks.world import World


def chosen_cameras(task: Task, names: Sequence[str] = ()) -> tuple[str, ...]:
    """The cameras of these names, or all, in the task's own order."""
    require(task, "learning from pixels", "cameras")
    if strays := [name for name in names if name not in task.cameras]:
        raise unknown(f"camera of {task.name}", strays[0], task.cameras)
    return tuple(name for name in task.cameras if name in names or not names)


def on_pixels(task: Task, cameras: Sequence[str] = ()) -> Task:
    """The task whose actor has its joints, its IMU and the command, but none of the task's own `sensors`.

    The terms that read those go to the critic. The images are no terms: the learner gets `TaskCameras`.
    """
    chosen_cameras(task, cameras)
    if task.base_policy:
        raise UserError(f"{task.name} is a residual's task, which cannot be learnt from pixels")
    keeps_filter, hidden = _reading_own_sensors(task)
    actor = {name: Observation(x.term) for name, x in task.actor.items() if name not in hidden}
    actor.setdefault("joint_pos", Observation(observations.joint_pos(task.robot).term))
    if task.end_effector:
        actor.setdefault("end_effector", _pose(Kinematics(task.robot, task.end_effector)))
    if task.commands:
        actor.setdefault("command", observations.command())
    if keeps_filter:
        moved = {f"actor/{name}": _on_the_truth(task, task.actor[name]) for name in hidden}
    else:  # its terms may read a state that is gone, so the critic gets what that was made from
        moved = {f"sensors/{name}": Privileged(x.read) for name, x in task.sensors.items()}
    # Only the critic and a guide still read those sensors, and they gain nothing from errors.
    randomizers = {
        name: x
        for name, x in task.randomizers.items()
        if not (
            isinstance(x, Dropout | TrackerDelay) or (isinstance(x, SensorError) and x.sensor in task.sensors)
        )
    }
    return replace(
        task,
        actor=actor,
        critic={**task.critic, **moved},
        randomizers=randomizers,
        filter=task.filter if keeps_filter else None,
    )


class _Hidden(Exception):
    """A term has asked for what an actor on pixels does not have."""


class _NoSensors(Mapping[str, Tensor]):
    def __getitem__(self, name: str) -> Tensor:
        raise _Hidden

    def __iter__(self) -> Iterator[str]:
        raise _Hidden

    def __len__(self) -> int:
        raise _Hidden


class _NoFilter(Memory):
    @property
    def history(self) -> Tensor:  # type: ignore[override]
        raise _Hidden


def _reading_own_sensors(task: Task) -> tuple[bool, list[str]]:
    """Whether any filter does without the task's own sensors, and the actor's terms that do not."""
    pose, controller = torch.tensor(task.robot.default_joint_pos).float().repeat(2, 1), task.controller
    command = torch.zeros(2, len(task.command_ranges))
    sensors = Sensors(pose, 0 * pose, torch.eye(1, 4).repeat(2, 1), torch.zeros(2, 3), command, _NoSensors())
    memory = controller.blank(sensors)
    if task.filter and _is_hidden(task.filter.update, sensors, memory.history):
        memory = _NoFilter(*memory)
    if (
        task.actions.origin
        or _is_hidden(controller.space.targets, memory.action, memory)
        or (task.clock and _is_hidden(task.clock.read, sensors, memory.phase))
    ):
        raise UserError(
            f"the action space of {task.name} reads a sensor that a policy on pixels does not have, such as "
            "an object tracker; choose another, as with --env.actions joint"
        )
    hidden = [name for name, x in task.actor.items() if _is_hidden(x.term, sensors, memory)]
    return not isinstance(memory, _NoFilter), hidden


def _is_hidden(function: Callable[..., Tensor], *arguments: object) -> bool:
    try:
        function(*arguments)
    except _Hidden:
        return True
    return False


def _pose(arm: Kinematics) -> Observation:
    """An actor's term: the end effector's position and two of its axes, which place a wrist camera's view."""

    def term(sensors: Sensors, _: Memory) -> Tensor:
        tip = arm.end_effector(sensors.joint_pos)
        return torch.cat([tip.pos, tip.axes[..., 0], tip.axes[..., 2]], 1)

    return Observation(term)


def _on_the_truth(task: Task, observation: Observation) -> Privileged:
    """An actor's term as the critic's, on readings without errors."""

    def term(world: World) -> Tensor:
        own = {name: sensor.read(world) for name, sensor in task.sensors.items()}
        imu = world.base_quat_w, world.base_ang_vel_b
        return observation.term(
            Sensors(world.joint_pos, world.joint_vel, *imu, world.command, own), world.memory
        )

    return Privileged(term)


def readings_of(env: Env, cameras: Mapping[str, tuple[int, int]]) -> dict[str, Tensor]:
    """An environment's readings on the CPU, and images of these sizes, by a policy file's names for them."""
    images = render(env.world, env.task.cameras, cameras, torch.arange(env.num_envs, device=env.device))
    readings = {name: x.cpu() for name, x in env.sensors.inputs().items()}
    return readings | {IMAGE_PREFIX + name: torch.from_numpy(x) for name, x in images.items()}


class TaskCameras:
    """An environment's cameras for a learner, with the task's landmarks."""

    def __init__(self, env: Env, names: Sequence[str] = ()) -> None:
        self._env, self.names, self.landmarks = env, chosen_cameras(env.task, names), landmarks_of(env.task)

    def __call__(self, size: int) -> Images:
        """Render the present state as squares of this many pixels."""
        env, sizes = self._env, dict.fromkeys(self.names, (size, size))
        by_name = capture(env.world, env.task.cameras, sizes, torch.arange(env.num_envs, device=env.device))
        shots = [by_name[name] for name in self.names]
        rgb = torch.from_numpy(np.stack([shot.rgb for shot in shots], 1))
        return Images(rgb, *locate(env.task, env.world, shots))
