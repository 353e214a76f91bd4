"""The robot's own limits, against which a policy file is refused before anything moves."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import Command, PolicyInfo
from footwork.sim2real.runtime.driver import Description, Limits, Range

Shapes = Mapping[str, tuple[int, ...]]

_DEFAULT = Limits()
_LONGEST_DT = {True: 0.05, False: 0.15}  # by whether the robot can fall
_MAX_START_POS = 2 * math.pi
_MAX_COMMAND = 1000.0
_MAX_IDLE_VELOCITY = 0.25
_MAX_OVERSHOOT = math.pi
_RANGE_MARGIN = 0.1  # in rad, by which models of one robot differ


def check_limits(info: PolicyInfo, robot: Description, inputs: Shapes) -> None:
    """Raise `UserError`, naming the key, if a policy file's metadata is outside what the robot can take."""
    falls = robot.limits.falls
    if falls is None:
        falls = robot.needs_support or info.balances or bool({"imu_quat", "imu_gyro"} & set(inputs))
    for breach in (
        *_of_joints(info, robot),
        *_of_targets(info),
        *_of_body(info, robot, falls),
        *_of_commands(info, robot, inputs),
    ):
        raise UserError(f"the policy file's {breach}; correct that in its task, and train or export it again")


def speed_limits(info: PolicyInfo, robot: Description) -> np.ndarray:
    """The speed past which each joint is a fault, in rad/s and in the policy's order."""
    return np.array([for_joint(robot.limits, "joint_speed", name) for name in info.joint_names], np.float32)


def overshoots(info: PolicyInfo) -> np.ndarray:
    """How far each joint's target may lie past its lower and its upper limit, (J, 2) in rad."""
    past = np.maximum(np.subtract(info.target_limits or info.joint_limits, info.joint_limits) * [-1, 1], 0)
    return np.where(info.is_velocity[:, None], 0.0, past)


def useful_overshoot(info: PolicyInfo) -> np.ndarray:
    """How far past a limit each target must lie for its motor to give all of its torque there, in rad."""
    if info.control_mode != "pd":
        return np.zeros(len(info.joint_names))
    return np.minimum(np.divide(info.effort_limit, np.maximum(info.kp, 1e-9)), _MAX_OVERSHOOT)


def _of_targets(info: PolicyInfo) -> Iterator[str]:
    for name, asked, useful in zip(info.joint_names, overshoots(info).max(1), useful_overshoot(info)):
        if asked > useful + 1e-6:
            yield f"target_limits for {name} reach {asked:.3g} past its limit, and {useful:.3g} is the most"


def for_joint(limits: Limits, key: str, joint: str) -> Any:
    """One joint's `kp`, `kd` or `joint_speed`, however the limits state it."""
    stated = getattr(limits, key)
    return stated.get(joint, getattr(_DEFAULT, key)) if isinstance(stated, Mapping) else stated


def _outside(what: str, value: float, allowed: Range, robot: Description) -> Iterator[str]:
    low, high = allowed
    if not low - 1e-9 <= value <= high + 1e-9:
        yield f"{what} is {value:g}, and the {robot.robot} takes {low:g} to {high:g}"


def _of_joints(info: PolicyInfo, robot: Description) -> Iterator[str]:
    for i, name in enumerate(info.joint_names):
        is_wheel = name in robot.wheels
        for key in () if robot.control_mode != "pd" else ("kd",) if is_wheel else ("kp", "kd"):
            allowed = for_joint(robot.limits, key, name)
            yield from _outside(f"{key} for {name}", getattr(info, key)[i], allowed, robot)
        stated = robot.joint_limits.get(name)
        if is_wheel:  # the graph clamps its target to the velocity limit
            allowed = 0.0, for_joint(robot.limits, "joint_speed", name)
            yield from _outside(f"velocity_limit for {name}", info.velocity_limit[i], allowed, robot)
            if robot.control_mode == "pd" and not info.kd[i]:
                yield f"kd for {name} is 0, so nothing would drive or brake that wheel"
        elif stated is None:
            allowed = -_MAX_START_POS, _MAX_START_POS
            yield from _outside(f"default_joint_pos for {name}", info.default_joint_pos[i], allowed, robot)
        elif robot.limits.falls:  # a target past the robot's own range is a fault, which would drop it
            (low, high), (least, most) = info.joint_limits[i], stated
            if low < least - _RANGE_MARGIN or high > most + _RANGE_MARGIN:
                yield f"joint_limits for {name} are {low:g} to {high:g}, past its {least:g} to {most:g}"


def _of_body(info: PolicyInfo, robot: Description, falls: bool) -> Iterator[str]:
    limits = robot.limits
    periods = limits.control_dt or (robot.period_s, max(robot.period_s, _LONGEST_DT[falls]))
    yield from _outside("control_dt", info.control_dt, periods, robot)
    if not falls or info.starts_from == "anywhere":
        return
    if info.tilt_limit is None:
        yield f"tilt_limit is missing, so nothing would stop the policy once the {robot.robot} has fallen"
    else:
        yield from _outside("tilt_limit", info.tilt_limit, (0.0, limits.tilt), robot)


def _of_commands(info: PolicyInfo, robot: Description, inputs: Shapes) -> Iterator[str]:
    if inputs.get("command", (len(info.commands),)) != (len(info.commands),):
        yield f"commands are {len(info.commands)}, and its graph takes {math.prod(inputs['command'])}"
    for command in info.commands:
        yield from _of_command(command, robot)


def _of_command(command: Command, robot: Description) -> Iterator[str]:
    (low, high), idle, whose = command.range, command.on_timeout, f"of {command.name} in commands"
    if low > high:
        yield f"range {whose} is {low:g} to {high:g}, with its high end first"
    most = {**_DEFAULT.commands, **robot.limits.commands}.get(command.axis or "", _MAX_COMMAND)
    for end in command.range:
        yield from _outside(f"end of the range {whose}", end, (-most, most), robot)
    if idle and not low <= idle <= high:  # a zero is clamped into the range, as any command is
        yield f"on_timeout {whose} is {idle:g}, outside its range of {low:g} to {high:g}"
    if idle and command.axis and abs(idle) > _MAX_IDLE_VELOCITY:
        yield f"on_timeout {whose} is {idle:g}, so the robot would move on with nobody steering"
