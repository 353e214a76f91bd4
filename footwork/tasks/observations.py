"""Terms for the actor. They see sensor readings and the controller's memory, as the real robot does."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.robots import Robot
from footwork.tasks import mirrors
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.interface import Mirror
from footwork.tasks.rotations import gravity_direction
from footwork.tasks.world import selection

STILL = 0.05
"""A velocity command whose elements add up to less than this asks the robot to stand."""


def joint_pos(robot: Robot, names: Sequence[str] | None = None) -> Observation:
    """Joint positions from the default pose; by default, of the joints that actions move, but for wheels."""
    names = names or [name for name in mirrors.moved_joints(robot) if robot.joints[name].mode == "position"]
    choose = _chooser(robot, names)
    default = Constant(choose(torch.tensor(robot.default_joint_pos)[None])[0])
    return Observation(
        lambda sensors, _: choose(sensors.joint_pos) - default.like(sensors.joint_pos),
        mirrors.joints(robot, names),
    )


def joint_vel(robot: Robot, names: Sequence[str] | None = None) -> Observation:
    """Joint velocities; by default, of the joints that actions move."""
    names = names or mirrors.moved_joints(robot)
    choose = _chooser(robot, names)
    return Observation(lambda sensors, _: choose(sensors.joint_vel), mirrors.joints(robot, names))


def last_action(robot: Robot, mirror: Mirror | None = None) -> Observation:
    """The last action. Give the `mirror` of an action space that is not the joints'."""
    mirror = mirror or mirrors.joints(robot, mirrors.moved_joints(robot))
    return Observation(lambda _, memory: memory.action, mirror)


def last_target(robot: Robot) -> Observation:
    """The last joint targets, which joint deltas add to."""
    return Observation(lambda _, memory: memory.target, mirrors.joints(robot, robot.joint_names))


def target_lead(robot: Robot) -> Observation:
    """How far the last targets are ahead of the joints, which tells the motors' torques."""
    wheels = Constant(robot.is_velocity, torch.bool) if robot.is_velocity.any() else None

    def term(sensors: Sensors, memory: Memory) -> Tensor:
        now = sensors.joint_pos
        return memory.target - (torch.where(wheels.like(now), sensors.joint_vel, now) if wheels else now)

    return Observation(term, mirrors.joints(robot, robot.joint_names))


def gravity() -> Observation:
    """Projected gravity, from the IMU's orientation."""
    return Observation(lambda sensors, _: gravity_direction(sensors.imu_quat), mirrors.VECTOR)


def gyro() -> Observation:
    """The angular velocity that the IMU reads."""
    return Observation(lambda sensors, _: sensors.imu_gyro, mirrors.ROTATION)


def command(mirror: Mirror | None = None) -> Observation:
    """The command."""
    return Observation(lambda sensors, _: sensors.command, mirror)


def reading(name: str, mirror: Mirror | None = None) -> Observation:
    """One of the task's own sensors, as it reads."""

    def term(sensors: Sensors, _: Memory) -> Tensor:
        if name not in sensors.others:
            raise UserError(f"the actor reads the sensor {name!r}; add it to the task's `sensors`")
        return sensors.others[name]

    return Observation(term, mirror)


def is_moving(velocity_command: Tensor) -> Tensor:
    """Whether a velocity command asks the robot to move, as 1 or 0 in (B, 1)."""
    return (velocity_command.abs().sum(1, keepdim=True) > STILL).float()


def gait_clock(
    runs_at_rest: bool = False, stepping: Callable[[Tensor, Memory], Tensor] | None = None
) -> Observation:
    """The gait phase's sine and cosine, and whether to move. Its mirror is half a cycle later.

    `stepping` says whether to move, from the command and the memory. By default the command alone does.
    """

    def term(sensors: Sensors, memory: Memory) -> Tensor:
        moving = stepping(sensors.command, memory) if stepping else is_moving(sensors.command)
        angle = 2 * math.pi * memory.phase
        wave = torch.cat([angle.sin(), angle.cos()], 1)
        return torch.cat([wave if runs_at_rest else moving * wave, moving], 1)

    return Observation(term, Mirror.signs(-1, -1, 1))


def _chooser(robot: Robot, names: Sequence[str]) -> Callable[[Tensor], Tensor]:
    for name in names:
        if name not in robot.joints:
            raise unknown(f"joint of {robot.name}", name, robot.joints)
    if isinstance(chosen := selection([robot.joint_names.index(name) for name in names]), slice):
        return lambda values: values[:, chosen]
    columns = Constant(chosen, torch.long)  # indices on the host would be copied to a GPU in every step
    return lambda values: values[:, columns.like(values)]
