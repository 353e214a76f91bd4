"""Terms that say what good walking is. Each is (N,); those that are costs take a negative weight."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.observations import is_moving
from footwork.tasks.randomization import last_push
from footwork.tasks.task import Term
from footwork.tasks.world import World

RECOVERY_S = 1.2


def alive(world: World) -> Tensor:
    return torch.ones(world.num_envs, device=world.device)


def speed_error(world: World) -> Tensor:
    x, y, _ = (world.base_twist_h - world.command).unbind(1)
    return x.hypot(y)


def turn_error(world: World) -> Tensor:
    return (world.base_twist_h[:, 2] - world.command[:, 2]).abs()


def closeness(error: Term, width: float) -> Term:
    """1 with no error, and 1/e at `width`."""
    return lambda world: world.shared(error).square().mul_(-1 / width**2).exp_()


def recovering(recovery_speed: float) -> Term:
    """(N, 1): falls from 1 to 0 in the time after a push that is faster than `recovery_speed`.

    It goes by the push and not by the robot's speed, or a robot would keep drifting so as to be let step.
    """

    def term(world: World) -> Tensor:
        step, speed = last_push(world).unbind(1)
        left = 1 - (world.episode_steps - step) * (world.control_dt / RECOVERY_S)
        return (left.clamp(min=0) * (speed > recovery_speed))[:, None]

    return term


def should_step(recovery_speed: float) -> Term:
    """(N, 1), 1 or 0: when told to move, or when recovering, unless `recovery_speed` is 0."""
    if not recovery_speed:
        return lambda world: is_moving(world.command)
    knocked = recovering(recovery_speed)
    return lambda world: is_moving(world.command).maximum(knocked(world) > 0)


def swing_arcs(offsets: Sequence[float], swing_share: float, stepping: Term) -> Term:
    """(N, feet): how high the gait clock wants each foot, from 0 to 1. All are down when standing."""
    starts = Constant([[offset] for offset in offsets])

    def term(world: World) -> Tensor:
        swing = ((world.memory.phase.T + starts.like(world.command)).frac() / swing_share).clamp(max=1)
        return (swing.mul_(math.pi).sin_() * world.shared(stepping).T).T

    return term


def foot_timing(arcs: Term, lift_m: float) -> Term:
    """Linear, since a narrow bell gives no pull to a foot far from its arc, and teaches a shuffle."""
    return lambda world: (
        world.foot_clearance.clamp(min=0).sub_(world.shared(arcs), alpha=lift_m).abs_().sum(1)
    )


def foot_load(world: World) -> Tensor:
    """(N, feet): the ground's upward force, in the robot's weights."""
    weight_n = world.constant("weight_n", lambda: 9.81 * float(world.robot.model.body_mass.sum()))
    return world.sim.contact_force_w[:, world.feet, 2] / weight_n


def swing_load(arcs: Term) -> Term:
    """The share of the weight on feet that should be up. It pays a biped to shift before it dares to step."""
    return lambda world: (world.shared(foot_load).clamp(0, 1) * world.shared(arcs)).sum(1)


def stamping(world: World) -> Tensor:
    """Landings harder than walking needs wear the gears."""
    return (world.shared(foot_load) - 1.3).clamp(0, 2).sum(1)


def foot_slip(world: World) -> Tensor:
    return (world.foot_vel_w[..., :2].square().sum(2) * world.foot_contact).sum(1)


def foot_tilt(world: World) -> Tensor:
    """Against walking on toes, heels or edges."""
    return world.sim.body_quat_w[:, world.feet, 1:3].square().sum((1, 2)) * 4


def feet_too_close(least_m: float) -> Term:
    """Against crossed legs: by how much the first two feet, left and right, are too near sideways."""

    def term(world: World) -> Tensor:
        (cos, sin), apart = world.heading, world.foot_pos_w[:, 0] - world.foot_pos_w[:, 1]
        return (least_m - (cos * apart[:, 1] - sin * apart[:, 0])).clamp(min=0)

    return term


def tilt(world: World) -> Tensor:
    return world.gravity_b[:, :2].square().sum(1)


def bounce(world: World) -> Tensor:
    return world.sim.body_lin_vel_w[:, world.base, 2].square()


def wobble(world: World) -> Tensor:
    return world.base_ang_vel_b[:, :2].square().sum(1)


def height_error(height_m: float) -> Term:
    """Against crouching, which makes every other term easier."""
    return lambda world: (world.base_height - height_m).square()


def pose_error(robot: Robot) -> Term:
    """Joints with little range to act in, such as hips' sideways ones, are held the closest."""
    default, action_scale = Constant(robot.default_joint_pos), robot.action_scale
    weights = Constant(np.divide(1, action_scale**2, out=0 * action_scale, where=action_scale > 0))
    return lambda world: (
        (world.joint_pos - default.like(world.joint_pos)).square() @ weights.like(world.joint_pos)
    )


def _action_step(world: World) -> Tensor:
    return world.memory.action - world.previous.action


def _squared_action_step(world: World) -> Tensor:
    return world.shared(_action_step).square().sum(1)


def action_rate(world: World) -> Tensor:
    return world.shared(_squared_action_step)


def action_change(world: World) -> Tensor:
    """(N, actions), as `action_jerk` last saw it."""
    return world.buffer("action_change", world.memory.action.shape[1], episodic=True)


def action_jerk(world: World) -> Tensor:
    """Against buzzing, which the rate alone cannot tell from a quick, smooth swing."""
    change, earlier = world.shared(_action_step), action_change(world)
    jerk = (change - earlier).square().sum(1)
    earlier.copy_(change)
    return jerk


def fidgeting(stepping: Term) -> Term:
    """Motors that hunt while standing wear and get hot."""
    return lambda world: action_rate(world) * (1 - world.shared(stepping)[:, 0])


def effort(robot: Robot) -> Term:
    weights = Constant(robot.effort_limit**-2)
    return lambda world: world.joint_torque.square() @ weights.like(world.joint_pos)


def near_limits(robot: Robot, margin_rad: float = 0.05) -> Term:
    limits = robot.joint_limits
    inner = np.where(
        limits[:, :1] < limits[:, 1:], limits + np.array([1, -1]) * margin_rad, [-np.inf, np.inf]
    )
    bounds = Constant(inner.T)
    return lambda world: (world.joint_pos - world.joint_pos.clamp(*bounds.like(world.joint_pos))).abs().sum(1)


def collisions(world: World) -> Tensor:
    """How many bodies touch something, feet aside."""
    return world.touching.sum(1) - world.foot_contact.sum(1)


def fallen(tilt_rad: float, height_m: float) -> Term:
    """An ending. Knees on the ground only cost, since a robot can get up from there."""
    return lambda world: (world.gravity_b[:, 2] > -math.cos(tilt_rad)) | (world.base_height < height_m)
