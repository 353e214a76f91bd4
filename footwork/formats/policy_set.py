"""Several policies that take turns on one robot: their names, and the commands and joints that they share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from footwork.errors import UserError
from footwork.formats.policy_file import Command, GraphFile, PolicyInfo

MAX_POLICIES = 9
"""One for each digit's key."""
_PER_JOINT = (
    *("joint_names", "kp", "kd", "effort_limit", "velocity_limit"),
    *("joint_limits", "target_limits", "default_joint_pos", "joint_modes"),
)


class Member(NamedTuple):
    """One policy of a set, without its graph."""

    name: str
    """What the operator and the log call it."""
    info: PolicyInfo
    inputs: Mapping[str, tuple[int, ...]] = {}
    path: str | None = None


def members_of(files: Sequence[GraphFile]) -> tuple[Member, ...]:
    """Name each policy by its task, and add its number where several have the same."""
    tasks = [file.info.task for file in files]
    return tuple(
        Member(
            task if tasks.count(task) == 1 else f"{task}-{number}",
            file.info,
            file.inputs,
            str(Path(file.name).resolve()) if Path(file.name).is_file() else None,
        )
        for number, (task, file) in enumerate(zip(tasks, files), 1)
    )


def listed(members: Sequence[Member]) -> str:
    """The policies with their numbers, for the operator."""
    return ", ".join(f"{number} {member.name}" for number, member in enumerate(members, 1))


def merged_commands(infos: Sequence[PolicyInfo]) -> tuple[Command, ...]:
    """Every policy's commands, in the order in which they first appear, each with its widest range.

    Those of different policies are one command if they have the same axis or, with none, the same name.
    """
    merged = list(infos[0].commands)
    for command in (command for info in infos[1:] for command in info.commands):
        if (at := place_of(command, merged)) is not None:
            ends = (*merged[at].range, *command.range)
            merged[at] = merged[at].model_copy(update={"range": (min(ends), max(ends))})
        elif any(other.name == command.name for other in merged):
            raise UserError(
                f"the policies give the command {command.name!r} different axes; rename it in one's task"
            )
        else:
            merged.append(command)
    return tuple(merged)


def place_of(command: Command, among: Sequence[Command]) -> int | None:
    """The index of the same command among others, if it is there."""
    same = [i for i, x in enumerate(among) if x.axis == command.axis and (x.axis or x.name == command.name)]
    return min(same, key=lambda i: among[i].name != command.name, default=None)


def columns_of(info: PolicyInfo, merged: Sequence[Command]) -> list[int]:
    """The index of each of a policy's commands among the `merged_commands` of its set."""
    return [at for command in info.commands if (at := place_of(command, merged)) is not None]


def in_joint_order(info: PolicyInfo, names: Sequence[str]) -> PolicyInfo:
    """A policy's metadata with its per-joint values, but not its clips, in the order of the same `names`."""
    order = [info.joint_names.index(name) for name in names]
    present = {key: values for key in _PER_JOINT if (values := getattr(info, key))}
    return info.model_copy(update={key: tuple(values[i] for i in order) for key, values in present.items()})
