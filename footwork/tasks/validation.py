"""Checks of what a task's terms return, so that a mistake gets one line that names the term."""

from typing import Any

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks.controller import Observation, Sensors
from footwork.tasks.randomization import Randomizer
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.world import World

_KINDS = {
    "actor": Observation,
    "critic": Privileged,
    "rewards": Reward,
    "sensors": Sensor,
    "randomizers": Randomizer,
}


def check_declarations(task: Task) -> None:
    """Refuse a task without rewards, or with a bare function where a wrapped term belongs."""
    if not task.rewards:
        raise UserError(f"{task.name} needs at least one reward term")
    for group, kind in _KINDS.items():
        for name, entry in getattr(task, group).items():
            if not hasattr(entry, {Sensor: "read", Randomizer: "setup"}.get(kind, "term")):
                found = type(entry).__name__
                raise UserError(f"{task.name}: {group}[{name!r}] is a {found}; make it a {kind.__name__}")


def check_value(
    task: Task, what: str, value: Any, count: int, *size: int | None, boolean: bool = False
) -> None:
    """Refuse anything but a tensor of the shape (count, *size), where None stands for any size."""
    is_tensor, shape = isinstance(value, Tensor), (count, *size)
    fits = is_tensor and value.ndim == len(shape) and all(x in (None, y) for x, y in zip(shape, value.shape))
    if not fits or (boolean and value.dtype != torch.bool):
        needed = f"(N, {', '.join(str(x or 'size') for x in size)})" if size else "(N,)"
        kind = str(value.dtype).removeprefix("torch.") if is_tensor else ""
        found = f"{kind} of shape {tuple(value.shape)}" if is_tensor else f"a {type(value).__name__}"
        raise UserError(
            f"{task.name}: {what} returned {found}; it must return a {'boolean ' * boolean}tensor of shape "
            f"{needed}, with N = {count} environments"
        )


def check_start(task: Task, state: Any, count: int, values_too: bool = True) -> None:
    """Refuse an initial state of the wrong shape, or with a number that is not finite."""
    if not (isinstance(state, tuple | list) and len(state) == 2):
        raise UserError(f"{task.name}: start returned a {type(state).__name__}; it must return (qpos, qvel)")
    for name, given, size in zip(("qpos", "qvel"), state, (task.model.nq, task.model.nv)):
        values = torch.as_tensor(given)
        if values.shape not in ((size,), (1, size)):  # one state for all is taken too
            check_value(task, f"start, for {name},", values, count, size)
        if values_too and not values.isfinite().all():
            raise UserError(
                f"{task.name}: start returned a {name} that is not finite; it must return finite numbers "
                f"of shape (N, {size})"
            )


def check_controller(task: Task, sensors: Sensors) -> None:
    """Check the actor's terms and the action space."""
    count, joints = sensors.joint_pos.shape
    memory = task.controller.blank(sensors)
    for name, observation in task.actor.items():
        check_value(task, f"the actor's term {name!r}", observation.term(sensors, memory), count, None)
    check_value(task, "the action space", task.controller.space.targets(memory.action, memory), count, joints)


def check_terms(task: Task, world: World) -> None:
    """Check the terms that run once in each step, and leave no trace of it."""
    count = world.num_envs
    with world.dry_run(), world.scoring():
        for name, reward in task.rewards.items():
            check_value(task, f"the reward {name!r}", reward.term(world), count)
        for name, term in task.metrics.items():
            check_value(task, f"the metric {name!r}", world.shared(term), count)
        for kind, terms in (("termination", task.terminations), ("truncation", task.truncations)):
            for name, term in terms.items():
                check_value(task, f"the {kind} {name!r}", term(world), count, boolean=True)
        if task.success:
            check_value(task, "success", task.success(world), count, boolean=True)
