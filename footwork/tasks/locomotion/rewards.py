"""Reward terms of velocity tracking and gait. The others are in `footwork.tasks.rewards`."""

import math
from collections.abc import Sequence

from torch import Tensor

from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.locomotion.gait import MAX_SWING_FRACTION, com_b, commanded_speed
from footwork.tasks.observations import is_moving
from footwork.tasks.rewards import action_rate, recovering
from footwork.tasks.task import Term
from footwork.tasks.world import World

MEAN_S = 0.25
"""The time constant of `mean_velocity_error`."""


def speed_error(world: World) -> Tensor:
    """Error of the base's horizontal velocity from the command, in m/s."""
    x, y, _ = (world.base_twist_h - world.command).unbind(1)
    return x.hypot(y)


def turn_error(world: World) -> Tensor:
    """Error of the yaw rate from the command, in rad/s."""
    return (world.base_twist_h[:, 2] - world.command[:, 2]).abs()


def mean_velocity_error(world: World) -> Tensor:
    """The low-passed error of vx, vy and the yaw rate that `track_mean_vel` saw, (N, 3), for a critic."""
    return world.buffer("mean_velocity_error", 3, episodic=True)


def track_mean_vel(std: float, turn_std: float) -> Term:
    """exp(-|mean velocity error| / std), and half of that for the yaw rate.

    Averaging takes out the sway of each step, which would hide a steady error.
    """

    def term(world: World) -> Tensor:
        mean = mean_velocity_error(world)
        mean += (world.base_twist_h - world.command - mean) * min(world.control_dt / MEAN_S, 1)
        return (-mean[:, :2].norm(dim=1) / std).exp() + 0.5 * (-mean[:, 2].abs() / turn_std).exp()

    return term


def capture_point(robot: Robot, upset: Term) -> Term:
    """Metres from the middle of the feet to the capture point, where a step would bring the commanded speed.

    A biped topples too slowly for its fall to teach it; this tells it at once, and shows where to step.
    It counts at rest and while `upset`, and not in a steady walk, which it would slow down.
    """
    lead_s = math.sqrt(max(float(robot.default_qpos[2]), 0.01) / 9.81)
    ahead_m = float(com_b(robot)[0])

    def term(world: World) -> Tensor:
        (cos, sin), (x, y, _) = world.heading, (world.base_pos_w - world.foot_pos_w.mean(1)).unbind(1)
        forward, left, _ = (lead_s * (world.base_twist_h - world.command)).unbind(1)
        counts = (1 - is_moving(world.command) + world.shared(upset)).clamp(max=1)[:, 0]
        return counts * (cos * x + sin * y + ahead_m + forward).hypot(cos * y - sin * x + left)

    return term


def should_step(recovery_speed: float) -> Term:
    """Stepping mask, (N, 1): 1 when told to move or, unless `recovery_speed` is 0, when recovering."""
    if not recovery_speed:
        return lambda world: is_moving(world.command)
    pushed = recovering(recovery_speed)
    return lambda world: is_moving(world.command).maximum(pushed(world) > 0)


def swing_arcs(
    offsets: Sequence[float],
    swing_fraction: float,
    stepping: Term,
    *,
    per_speed: float = 0.0,
    is_soft: bool = False,
    peak_fraction: float = 0.5,
) -> Term:
    """Target height of each foot by the gait clock, (N, feet), from 0 to 1. All are 0 when standing."""
    starts = Constant([[offset] for offset in offsets])

    def term(world: World) -> Tensor:
        fraction = (swing_fraction + per_speed * commanded_speed(world.command).T).clamp(
            max=MAX_SWING_FRACTION
        )
        swing = ((world.memory.phase.T + starts.like(world.command)).frac() / fraction).clamp(max=1)
        if peak_fraction != 0.5:
            swing = swing / (swing + (1 - swing) * (peak_fraction / (1 - peak_fraction)))
        arcs = swing.mul_(math.pi).sin_()
        return ((arcs.square() if is_soft else arcs) * world.shared(stepping).T).T

    return term


def feet_swing_height(arcs: Term, lift_m: float, *, per_speed: float = 0.0) -> Term:
    """Distance of the soles from their arcs. It is linear, since a narrow kernel teaches a shuffle."""

    def term(world: World) -> Tensor:
        wanted_m = world.shared(arcs) * (lift_m + per_speed * commanded_speed(world.command))
        return (world.foot_clearance.clamp(min=0) - wanted_m).abs().sum(1)

    return term


def feet_clearance(arcs: Term, lift_m: float, *, per_speed: float = 0.0) -> Term:
    """Metres by which soles stay below three quarters of their arcs. It bars a soft shuffle."""

    def term(world: World) -> Tensor:
        least_m = 0.75 * world.shared(arcs) * (lift_m + per_speed * commanded_speed(world.command))
        return (least_m - world.foot_clearance.clamp(min=0)).clamp(min=0).sum(1)

    return term


def feet_too_close(least_m: float) -> Term:
    """Metres by which the first two feet, left and right, are too close sideways, as when legs cross."""

    def term(world: World) -> Tensor:
        (cos, sin), apart = world.heading, world.foot_pos_w[:, 0] - world.foot_pos_w[:, 1]
        return (least_m - (cos * apart[:, 1] - sin * apart[:, 0])).clamp(min=0)

    return term


def stand_still(stepping: Term) -> Term:
    """Action rate while the robot should stand, since motors that hunt wear and get hot."""
    return lambda world: action_rate(world) * (1 - world.shared(stepping)[:, 0])


def motion_at_rest(stepping: Term) -> Term:
    """Angular speed of the base while the robot should stand. It is linear, so that a slight sway counts."""
    return lambda world: world.base_ang_vel_b.norm(dim=1) * (1 - world.shared(stepping)[:, 0])
