"""Importing another stack's network, with its configuration, as a policy file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats import files
from footwork.formats.policy_file import Axis, Command, PolicyFile, PolicyInfo, Training
from footwork.robots import Robot
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.export.graph import with_metadata
from footwork.sim2real.export.robot import describe
from footwork.sim2real.foreign import graph
from footwork.sim2real.foreign.layout import Layout
from footwork.sim2real.foreign.network import Network
from footwork.sim2real.foreign.stacks import read_layout
from footwork.sim2real.runtime.limits import check_limits, useful_overshoot
from footwork.tasks import registry
from footwork.version import VERSION

_AXES: tuple[Axis, ...] = ("forward", "left", "turn")


@dataclass(frozen=True)
class ImportedPolicy:
    """A policy file that was made of another stack's network, and what it was found to be."""

    path: Path
    stack: str
    robot: str
    task: str
    """The task that `eval` and `play` run it on."""
    control_dt: float
    terms: list[str]
    """The observation terms in order, each with the length of any history."""
    moved_joints: list[str]
    """In the order of the network's actions."""
    commands: dict[str, tuple[float, float]]
    notes: list[str]
    """What had to be assumed, and what would keep it off the robot."""

    def __str__(self) -> str:
        ranges = ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in self.commands.items())
        lines = [
            f"Wrote {self.path}, a policy from {self.stack} for the {self.robot}",
            f"It moves {len(self.moved_joints)} joints at {1 / self.control_dt:g} Hz",
            f"Observations: {', '.join(self.terms)}",
            f"Commands: {ranges}",
        ]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def import_policy(
    network: Path | str,
    *,
    robot: Path | str,
    out: Path | str,
    config: Path | str | None = None,
    weights: Path | str | None = None,
    motors: Sequence[str] = (),
) -> ImportedPolicy:
    """Import an ONNX or TorchScript walking policy as the policy file `out`. No code in its files is run.

    It may be from unitree_rl_lab, unitree_rl_mjlab, unitree_rl_gym or Holosoma. Without `config`, the ONNX
    metadata describes it. `weights` is the file of an ONNX network's external data, if that is not beside it
    under its own name. `motors` are the joints in the SDK's order, for a robot whose order is not built in.
    """
    path = Path(out)
    if path.suffix.lower() != ".onnx":
        raise UserError(f"a policy file is ONNX; make {path} end in .onnx")
    files.check_free(path)
    source = robots.located(robot)
    body = robots.load(source)
    if body.servo:
        raise UserError(f"{body.name} has servos, and these policies need PD motors; check --robot")
    for name in motors:
        if name not in body.joints and name != "none":
            raise unknown(f"joint of {body.name}", name, body.joints)
    model = MODELS.get(body.name)
    slots = motors or (model.slot_names or model.description.joint_names if model else ())
    actor = Network(Path(network), None if weights is None else Path(weights))
    layout = read_layout(actor, None if config is None else Path(config), slots, body.joint_names)
    info = _described(layout, body, source)
    whole = graph.build(layout, actor, info)
    if not any(node.name == "command" for node in whole.graph.input):
        raise UserError(f"{config or network} observes no velocity command; give a walking policy")
    contents = with_metadata(whole, info)
    policy, notes = PolicyFile(contents), list(layout.notes)
    if model:
        try:
            check_limits(info, model.description, policy.inputs)
        except UserError as error:
            notes.append(f"`footwork deploy` will refuse it, as {str(error).rpartition(';')[0]}.")
    terms = [
        term.name + (f" x{term.history}" if term.history > 1 else "")
        for group in layout.groups.values()
        for term in group.terms
    ]
    commands = {x.name: x.range for x in info.commands}
    written, moved = files.write_new(path, contents), list(layout.joint_names)
    return ImportedPolicy(
        written, layout.stack, info.robot, info.task, info.control_dt, terms, moved, commands, notes
    )


def _described(layout: Layout, robot: Robot, source: str) -> PolicyInfo:
    """The metadata: that of the robot's walking task, with what the policy brings of its own."""
    _check_joints(layout, robot)
    general = next(iter(registry.FOR_ANY_ROBOT))
    is_built_in = source in robots.ROBOTS
    name = own if is_built_in and (own := f"{robot.name}-{general}") in registry.TASKS else general
    task = registry.make(name, robot=source)
    joints = dict(robot.joints)
    for joint, kp, kd, pos in (
        *zip(layout.joint_names, layout.kp, layout.kd, layout.default_joint_pos),
        *((joint, x.kp, x.kd, x.target) for joint, x in layout.holds.items()),
    ):
        gains: dict[str, Any] = {} if kp is None else {"kp": kp, "kd": kd}
        joints[joint] = replace(joints[joint], default_pos=pos, **gains)
    info = describe(replace(task, robot=replace(robot, joints=joints)), Training(), ["command"])
    for joint, pos, (low, high) in zip(info.joint_names, info.default_joint_pos, info.joint_limits):
        if not low <= pos <= high:
            raise UserError(
                f"the policy's default pose has {joint} at {pos:g}, outside {low:g} to {high:g}; "
                "check --robot, and the configuration's joint order"
            )
    names = {axis: name for name, axis in task.command_axes.items()}
    commands = []
    for axis, (low, high) in zip(_AXES, layout.command_ranges):
        if not low <= 0 <= high:
            raise UserError(
                f"the policy's range of {names[axis]} is {low:g} to {high:g}, so it could never stand; "
                "give a policy whose ranges include 0"
            )
        commands.append(Command(name=names[axis], range=(low, high), on_timeout=0.0, axis=axis))
    reach = useful_overshoot(info) * np.isin(info.joint_names, layout.joint_names)
    changes = {
        "requires": ("target_limits",),
        "control_dt": layout.control_dt,
        "target_limits": (info.joint_limits + reach[:, None] * [-1, 1]).tolist(),
        "commands": commands,
        "training": Training(version=VERSION, stack=layout.stack, imported_robot=not is_built_in or None),
    }
    return PolicyInfo.model_validate(dict(info) | changes)


def _check_joints(layout: Layout, robot: Robot) -> None:
    driven = [*layout.joint_names, *layout.holds]
    if len(set(driven)) < len(driven):
        raise UserError(f"the policy names {max(driven, key=driven.count)} twice; name each joint once")
    if set(driven) == set(robot.joints):
        return
    fitting = (key for key, make in robots.ROBOTS.items() if set(make().joints) == set(driven))
    remedy = (
        f"give --robot {key}" if (key := next(fitting, None)) else "give the robot that it was trained for"
    )
    if strays := [name for name in driven if name not in robot.joints]:
        raise UserError(f"the policy drives {strays[0]}, which this {robot.name} does not have; {remedy}")
    idle = next(name for name in robot.joints if name not in driven)
    raise UserError(f"the policy has no target for {idle}, which this {robot.name} has; {remedy}")
