"""A network's signature: the names and units of its inputs and outputs, by which two policies are matched."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, PositiveInt
from torch import Tensor

from footwork.tasks.controller import Actions, Memory, Sensors
from footwork.tasks.env import Env
from footwork.tasks.task import Task

_NUDGES = (0.125, -0.25)
"""Two changes to each reading, which tell an affine observation from any other."""


class Column(NamedTuple):
    """One element of an observation frame. If it `reads` one quantity, it is `gain` times that + `offset`."""

    term: str
    element: str
    """The name of its joint or command, or else its place in the term."""
    reads: str = ""
    gain: float = 1.0
    offset: float = 0.0


class Output(NamedTuple):
    """One element of the action. For joint offsets, the target is `origin` + `scale` times the action."""

    name: str
    scale: float = 1.0
    origin: float = 0.0


class Signature(BaseModel):
    """What a network's inputs and outputs mean."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    frame: tuple[Column, ...]
    history: PositiveInt = 1
    actions: tuple[Output, ...]
    action_space: Literal["joint offsets", "joint deltas", "offsets from a clock", "other"] = "other"

    @staticmethod
    def unnamed(observations: int, actions: int) -> "Signature":
        """Return the signature of an environment that names nothing, as Gymnasium's do."""
        frame = tuple(Column("observation", element) for element in places(observations))
        return Signature(frame=frame, actions=tuple(map(Output, places(actions))))


def places(count: int) -> list[str]:
    """Name elements by their places, so that they match only those of a vector of the same size."""
    return [f"{i + 1}/{count}" for i in range(count)]


def signature_of(env: Env) -> Signature:
    """Find the signature of a task's actor, by nudging each joint and command and seeing what responds."""
    task = env.task
    space, outputs = _outputs(task)
    names = {
        **dict.fromkeys(("joint_pos", "joint_vel", "target"), task.robot.joint_names),
        "action": [x.name for x in outputs],
        "command": [] if task.clock else list(task.command_ranges),  # a clock's command may be an index
    }
    nudged = [(kind, name, i) for kind, group in names.items() for i, name in enumerate(group)]
    values = at_rest(env, 1 + len(_NUDGES) * len(nudged))
    for row, (kind, _, i) in enumerate(nudged):
        values[kind][1 + 2 * row : 3 + 2 * row, i] += torch.tensor(_NUDGES)
    frame: list[Column] = []
    for term, observed in terms_of(task, values).items():
        slopes = (observed[1:] - observed[0]).unflatten(0, (-1, 2)) / torch.tensor(_NUDGES)[:, None]
        columns = []
        for rest, slope in zip(observed[0].tolist(), slopes.permute(2, 0, 1)):
            causes = (slope.abs().amax(1) > 1e-4).nonzero()[:, 0].tolist()
            column = Column(term, nudged[causes[0]][1] if len({nudged[i][1] for i in causes}) == 1 else "")
            if len(causes) == 1 and slope[causes[0], 0].isclose(slope[causes[0], 1], rtol=1e-3):
                (kind, _, i), gain = nudged[causes[0]], float(f"{slope[causes[0], 1]:.5g}")
                offset = round(rest - gain * float(values[kind][0, i]), 6)
                column = column._replace(reads=kind, gain=gain, offset=offset)
            columns.append(column)
        frame += _distinct(columns)
    return Signature(frame=tuple(frame), history=task.history, actions=outputs, action_space=space)


def _distinct(columns: list[Column]) -> list[Column]:
    unnamed, seen = iter(places(sum(not x.element for x in columns))), Counter[str]()
    for i, column in enumerate(columns):
        seen[element := column.element or next(unnamed)] += 1
        columns[i] = column._replace(
            element=element if seen[element] == 1 else f"{element} ({seen[element]})"
        )
    return columns


def _outputs(task: Task) -> tuple[Any, tuple[Output, ...]]:
    robot, actions = task.robot, task.actions
    if not isinstance(actions, Actions):
        return "other", tuple(map(Output, places(actions.size)))
    space = "joint deltas" if actions.relative else "offsets from a clock" if task.clock else "joint offsets"
    origins = robot.default_joint_pos * (space == "joint offsets")
    joints = zip(robot.joint_names, (actions.scale * robot.action_scale).tolist(), origins.tolist())
    return space, tuple(Output(*joint) for joint in joints if joint[1])


def at_rest(env: Env, count: int) -> dict[str, Tensor]:
    """Return the readings and memory, by name, of `count` level robots at rest in the default pose."""
    first = {k: x[:1].cpu() for k, x in (env.sensors.inputs() | env.world.memory._asdict()).items()}
    pose = torch.tensor(env.task.robot.default_joint_pos, dtype=torch.float32)[None]
    first |= {name: torch.zeros_like(first[name]) for name in ("joint_vel", "imu_gyro", "command", "action")}
    first |= {"joint_pos": pose, "target": pose, "imu_quat": torch.eye(1, 4), "begun": torch.ones(1, 1)}
    if base := env.task.base_policy:  # what a base policy said is no part of the residual's own file
        first |= {name: torch.zeros_like(first[name]) for name in base.descriptions if name in first}
    first["phase"] = torch.zeros_like(first["phase"])
    return {name: x.repeat_interleave(count, 0) for name, x in first.items()}


@torch.no_grad()
def terms_of(task: Task, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Evaluate each of the actor's terms, on readings and memory like those of `at_rest`."""
    memory = Memory(*(values[name] for name in Memory._fields))
    sensors = Sensors.from_inputs({name: x for name, x in values.items() if name not in Memory._fields})
    if task.actions.origin:
        memory = memory._replace(target=sensors.others[task.actions.origin])
    if task.clock:
        memory = memory._replace(phase=task.clock.read(sensors, memory.phase))
    return {name: x.term(sensors, memory).float().nan_to_num(0, 0, 0) for name, x in task.actor.items()}
