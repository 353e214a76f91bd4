"""Reward terms of velocity tracking and gait. The others are in `footwork.tasks.rewards`."""

import math
from collections.abc import Sequence

from torch import Tensor

from footwork.tasks.constant import Constant
from footwork.tasks.observations import is_moving
from footwork.tasks.randomization import last_push
from footwork.tasks.rewards import action_rate
from footwork.tasks.task import Term
from footwork.tasks.world import World

RECOVERY_S = 1.2


def speed_error(world: World) -> Tensor:
    """Error of the base's horizontal velocity from the command, in m/s."""
    x, y, _ = (world.base_twist_h - world.command).unbind(1)
    return x.hypot(y)


def turn_error(world: World) -> Tensor:
    """Error of the yaw rate from the command, in rad/s."""
    return (world.base_twist_h[:, 2] - world.command[:, 2]).abs()


def recovering(recovery_speed: float) -> Term:
    """Recovery timer, (N, 1): it falls from 1 to 0 after a push that is faster than `recovery_speed`.

    It goes by the push and not by the robot's speed, or a robot would drift in order to be allowed to step.
    """

    def term(world: World) -> Tensor:
        step, speed = last_push(world).unbind(1)
        left = 1 - (world.episode_steps - step) * (world.control_dt / RECOVERY_S)
        return (left.clamp(min=0) * (speed > recovery_speed))[:, None]

    return term


def should_step(recovery_speed: float) -> Term:
    """Stepping mask, (N, 1): 1 when told to move or, unless `recovery_speed` is 0, when recovering."""
    if not recovery_speed:
        return lambda world: is_moving(world.command)
    pushed = recovering(recovery_speed)
    return lambda world: is_moving(world.command).maximum(pushed(world) > 0)


def swing_arcs(offsets: Sequence[float], swing_fraction: float, stepping: Term) -> Term:
    """Target height of each foot by the gait clock, (N, feet), from 0 to 1. All are 0 when standing."""
    starts = Constant([[offset] for offset in offsets])

    def term(world: World) -> Tensor:
        swing = ((world.memory.phase.T + starts.like(world.command)).frac() / swing_fraction).clamp(max=1)
        return (swing.mul_(math.pi).sin_() * world.shared(stepping).T).T

    return term


def feet_swing_height(arcs: Term, lift_m: float) -> Term:
    """Distance of the soles from their arcs. It is linear, since a narrow kernel teaches a shuffle."""
    return lambda world: (
        world.foot_clearance.clamp(min=0).sub_(world.shared(arcs), alpha=lift_m).abs_().sum(1)
    )


def feet_too_close(least_m: float) -> Term:
    """Metres by which the first two feet, left and right, are too close sideways, as when legs cross."""

    def term(world: World) -> Tensor:
        (cos, sin), apart = world.heading, world.foot_pos_w[:, 0] - world.foot_pos_w[:, 1]
        return (least_m - (cos * apart[:, 1] - sin * apart[:, 0])).clamp(min=0)

    return term


def stand_still(stepping: Term) -> Term:
    """Action rate while the robot should stand, since motors that hunt wear and get hot."""
    return lambda world: action_rate(world) * (1 - world.shared(stepping)[:, 0])
