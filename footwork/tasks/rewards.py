"""Reward terms and terminations for any task. Each gives (N,), and a penalty takes a negative weight."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.randomization import last_push
from footwork.tasks.task import Term
from footwork.tasks.world import World

RECOVERY_S = 1.2
"""How long a robot may take to catch itself after a push."""
Width = Annotated[float, Field(ge=1e-3)]
"""The type of a setting that gives a tracking kernel's width."""


def alive(world: World) -> Tensor:
    """Survival bonus: 1 at every step."""
    return torch.ones(world.num_envs, device=world.device)


def exp_kernel(error: Term, std: float) -> Term:
    """Exponential tracking reward, exp(-error² / std²): 1 with no error, and 1/e at `std`."""
    return lambda world: world.shared(error).square().mul_(-1 / std**2).exp_()


def _action_step(world: World) -> Tensor:
    return world.memory.action - world.previous.action


def _squared_action_step(world: World) -> Tensor:
    return world.shared(_action_step).square().sum(1)


def action_rate(world: World) -> Tensor:
    """Squared change of the action since the last step."""
    return world.shared(_squared_action_step)


def action_change(world: World) -> Tensor:
    """The last change of the action that `action_jerk` saw, (N, actions), for a critic."""
    return world.buffer("action_change", world.memory.action.shape[1], episodic=True)


def action_jerk(world: World) -> Tensor:
    """Squared second difference of the action. It tells buzzing from a quick, smooth swing."""
    change, earlier = world.shared(_action_step), action_change(world)
    jerk = (change - earlier).square().sum(1)
    earlier.copy_(change)
    return jerk


def torques(robot: Robot) -> Term:
    """Squared joint torques, each as a fraction of its motor's limit."""
    weights = Constant(robot.effort_limit**-2)
    return lambda world: world.joint_torque.square() @ weights.like(world.joint_pos)


def joint_pos_limits(robot: Robot, margin_rad: float = 0.05) -> Term:
    """Radians by which joints pass their soft limits, which lie `margin_rad` inside the hard ones."""
    hard = robot.joint_limits
    soft = np.where(hard[:, :1] < hard[:, 1:], hard + np.array([1, -1]) * margin_rad, [-np.inf, np.inf])
    bounds = Constant(soft.T)
    return lambda world: (world.joint_pos - world.joint_pos.clamp(*bounds.like(world.joint_pos))).abs().sum(1)


def joint_vel_limits(robot: Robot, fraction: float = 0.55) -> Term:
    """How far joint speeds pass a fraction of their motors' no-load speeds, as fractions of those."""
    limits = Constant(robot.velocity_limit)
    return lambda world: (world.joint_vel.abs() / limits.like(world.joint_vel) - fraction).clamp(min=0).sum(1)


def torque_limits(robot: Robot, fraction: float = 0.8) -> Term:
    """How far torques pass a fraction of their motors' limits, as fractions of those."""
    limits = Constant(robot.effort_limit)
    return lambda world: (
        (world.joint_torque.abs() / limits.like(world.joint_vel) - fraction).clamp(min=0).sum(1)
    )


def joint_pos_error(robot: Robot) -> Term:
    """Squared joint angles from the default pose, in rad². Wheels do not count."""
    return _weighted_pose_error(robot, np.ones(len(robot.joints)))


def pose_error(robot: Robot) -> Term:
    """Squared joint angles from the default pose, each over its action scale. Unmoved joints do not count."""
    scale = robot.action_scale
    return _weighted_pose_error(robot, np.divide(1, scale**2, out=0 * scale, where=scale > 0))


def _weighted_pose_error(robot: Robot, each: np.ndarray) -> Term:
    default, weights = Constant(robot.default_joint_pos), Constant(each * ~robot.is_velocity)
    return lambda world: (
        (world.joint_pos - default.like(world.joint_pos)).square() @ weights.like(world.joint_pos)
    )


def target_error(world: World) -> Tensor:
    """Squared distance of the joints from their targets. A target far past a blocked joint only heats it."""
    error = world.memory.target - world.joint_pos
    if world.robot.is_velocity.any():  # a wheel's target is a speed, and its angle grows without end
        error = error * world.tensor(~world.robot.is_velocity)
    return error.square().sum(1)


def flat_orientation(world: World) -> Tensor:
    """Squared horizontal part of projected gravity, which is the squared sine of the base's tilt."""
    return world.gravity_b[:, :2].square().sum(1)


def lin_vel_z(world: World) -> Tensor:
    """Squared vertical velocity of the base."""
    return world.sim.body_lin_vel_w[:, world.base, 2].square()


def ang_vel_xy(world: World) -> Tensor:
    """Squared roll and pitch rates of the base."""
    return world.base_ang_vel_b[:, :2].square().sum(1)


def base_height(height_m: float) -> Term:
    """Squared error of the base's height. It prevents crouching, which makes other terms easier."""
    return lambda world: (world.base_height - height_m).square()


def feet_load(world: World) -> Tensor:
    """Vertical ground reaction force on each foot, (N, feet), as a fraction of the robot's weight."""
    weight_n = world.constant("weight_n", lambda: 9.81 * float(world.robot.model.body_mass.sum()))
    return world.sim.contact_force_w[:, world.feet, 2] / weight_n


def swing_load(arcs: Term) -> Term:
    """Load on the feet that `arcs`, (N, feet), wants in the air. It teaches a biped to shift its weight."""
    return lambda world: (world.shared(feet_load).clamp(0, 1) * world.shared(arcs)).sum(1)


def contact_forces(world: World) -> Tensor:
    """Foot forces beyond 1.3 times their share of the weight, when half of the feet carry it."""
    return (world.shared(feet_load) * (len(world.robot.feet) / 2) - 1.3).clamp(0, 2).sum(1)


def foot_descent(world: World) -> Tensor:
    """The downward speed of each foot in the air as `touchdown` last saw it, (N, feet), for a critic."""
    return world.buffer("foot_descent", len(world.robot.feet), episodic=True)


def touchdown_owed(world: World) -> Tensor:
    """What a `touchdown` that is spread has yet to charge, (N, 1), for a critic."""
    return world.buffer("touchdown_owed", 1, episodic=True)


def touchdown(robot: Robot, spread_s: float = 0.0) -> Term:
    """Squared speed at which feet land, over g times the base's height, so that it suits any size.

    With `spread_s`, the same cost is charged over about that time. Charged in one step, a large one
    is cut off by the task's `min_reward`, and then a harder landing costs no more.
    """
    per_speed_squared = 1 / (9.81 * max(float(robot.default_qpos[2]), 0.01))

    def term(world: World) -> Tensor:
        descent = foot_descent(world)
        landed = (descent.square() * world.foot_contact).sum(1) * per_speed_squared
        descent.copy_(world.foot_vel_w[..., 2].neg().clamp(min=0) * (1 - world.foot_contact))
        if not spread_s:
            return landed
        owed = touchdown_owed(world)
        due = owed + landed[:, None]
        charged = due * min(world.control_dt / spread_s, 1)
        owed.copy_(due - charged)
        return charged[:, 0]

    return term


def feet_slip(world: World) -> Tensor:
    """Squared horizontal velocity of the feet that are in contact."""
    return (world.foot_vel_w[..., :2].square().sum(2) * world.foot_contact).sum(1)


def feet_orientation(world: World) -> Tensor:
    """Squared tilt of the soles, nearly in rad². It prevents walking on toes, heels or edges."""
    return world.sim.body_quat_w[:, world.feet, 1:3].square().sum((1, 2)) * 4


def collisions(world: World) -> Tensor:
    """Number of bodies in contact, other than the feet."""
    return world.touching.sum(1) - world.foot_contact.sum(1)


def recovering(recovery_speed: float) -> Term:
    """Recovery timer, (N, 1): it falls from 1 to 0 after a push that is faster than `recovery_speed`.

    It goes by the push and not by the robot's speed, or a robot would drift in order to be allowed to step.
    """

    def term(world: World) -> Tensor:
        step, speed = last_push(world).unbind(1)
        left = 1 - (world.episode_steps - step) * (world.control_dt / RECOVERY_S)
        return (left.clamp(min=0) * (speed > recovery_speed))[:, None]

    return term


def upset(recovery_speed: float) -> Term:
    """The latest push's speed over `recovery_speed`, fading to 0 as `recovering` does, (N, 1)."""
    left = recovering(recovery_speed)
    return lambda world: left(world) * last_push(world)[:, 1:] / (recovery_speed or math.inf)


def unless_upset(term: Term, upset: Term) -> Term:
    """A term that is waived while the robot catches itself, since style must not stand in the way of that."""
    return lambda world: term(world) * (1 - world.shared(upset)[:, 0]).clamp(min=0)


def fallen(tilt_rad: float, height_m: float) -> Term:
    """Termination for a base that tilts past `tilt_rad` or sinks below `height_m`."""
    return lambda world: (world.gravity_b[:, 2] > -math.cos(tilt_rad)) | (world.base_height < height_m)
