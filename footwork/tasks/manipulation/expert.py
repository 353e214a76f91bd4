"""Scripted experts for the named cubes. They see the simulator, and keep no state but their last targets."""

import math

import torch
from torch import Tensor

from footwork.tasks.manipulation import cubes
from footwork.tasks.tabletop import Arm
from footwork.tasks.tabletop.expert import last_targets
from footwork.tasks.world import World

OPEN_RAD, SHUT_RAD = 0.5, -0.1
HOVER_M = 0.05
"""Above the height of a grasp."""
CLEARANCE_M = 0.01
"""Between the fixed finger and the cube, on the way down."""
STRIDE_M = 0.016
SINK_M = 0.008
TURN_RAD = 0.1
GAIN = 0.5
TREMOR_RAD = 0.03
SNATCH_CHANCE = 0.15
PUSHING_M, PUSH_M, STAND_OFF_M = 0.015, 0.007, 0.03
"""The height of a push, its length in a step, and how far behind the cube's middle it begins."""
LEVER_M = 0.05
"""An error of one radian counts as much as one of this length."""


def pick_expert(world: World, arm: Arm, slips: float = 1.0) -> Tensor:
    """The joint targets that grasp the named cube, and put it down where it belongs.

    `slips` is a factor on its tremor and on how often it snatches.
    """
    now, joint_pos = cubes.progress(world, arm), world.joint_pos
    tip, last = now.end_effector, last_targets(world)
    closing = last[:, -1] < OPEN_RAD - 0.1
    goal, shut = _goal(now, closing, opening=joint_pos[:, -1])
    # Now and then it snatches too early, and so shows how to try again.
    height = tip.pos[:, 2] - now.cube[:, 2]
    early = (height > 0.025) & (height < 0.038) & (last[:, -1] > OPEN_RAD - 0.01) & (world.episode_steps < 15)
    begins = early & (world.uniform(0, 1, world.num_envs) < slips * SNATCH_CHANCE)
    snatching = begins | (closing & (world.joint_vel[:, -1] < -0.5) & (last[:, -1] < joint_pos[:, -1]))
    snatching &= ~(shut | now.placed) & (slips > 0)
    goal, shut = torch.where(snatching[:, None], tip.pos, goal), shut | snatching
    bearing = torch.atan2(now.cube[:, 1], now.cube[:, 0])
    square_on = bearing + (now.yaw - bearing + math.pi / 4) % (math.pi / 2) - math.pi / 4
    fetching = ~(now.held | now.placed)
    turn = fetching * (square_on - torch.atan2(tip.axes[:, 1, 0], tip.axes[:, 0, 0]))
    return _towards(world, arm, goal, turn, shut, slips * ~now.solved)


def push_expert(world: World, arm: Arm, slips: float = 1.0) -> Tensor:
    """The joint targets that bring the shut fingers behind the named cube, and push it to the target."""
    now = cubes.progress(world, arm)
    tip, way = now.end_effector, (now.target - now.cube)[:, :2]
    fingers, left_m, ahead = arm.between_fingers(tip), way.norm(dim=1), torch.nn.functional.normalize(way)
    offset = (fingers - now.cube)[:, :2]
    behind_m = -(offset * ahead).sum(1)
    aside_m = (offset + behind_m[:, None] * ahead).norm(dim=1)
    is_low = fingers[:, 2] < PUSHING_M + 0.008
    pushes = is_low & (behind_m > 0.008) & (aside_m < 0.013) & (left_m > 0.012)
    done = ~pushes & (left_m < 0.8 * cubes.TARGET_RADIUS_M)
    over = now.cube[:, :2] - ahead * torch.where(pushes, 0.019 - PUSH_M / GAIN, STAND_OFF_M)[:, None]
    # A funnel, as for a grasp. From the wrong side it rises first, and passes over the cube.
    height = PUSHING_M + ~pushes * (2.5 * ((over - fingers[:, :2]).norm(dim=1) - 0.008)).clamp(0, 0.036)
    clear = (1 - (height - fingers[:, 2] - 0.006) / 0.012).clamp(0, 1) * ~done
    goal = torch.column_stack([fingers[:, :2].lerp(over, clear[:, None]), height.where(~done, 0.07)])
    turn = torch.atan2(tip.outward[:, 1], tip.outward[:, 0]) - torch.atan2(
        tip.axes[:, 1, 0], tip.axes[:, 0, 0]
    )
    # Behind a far cube the hand cannot point straight down, so it leans outward.
    lean = (6 * (tip.pos[:, :2].norm(dim=1, keepdim=True) - 0.23)).clamp(0, 0.6)
    return _towards(world, arm, goal + tip.pos - fingers, turn, torch.ones_like(done), slips * ~done, lean)


def _towards(
    world: World,
    arm: Arm,
    goal: Tensor,
    yaw_error: Tensor,
    shut: Tensor,
    slips: Tensor,
    lean: Tensor | float = 0.0,
) -> Tensor:
    """One step of damped least-squares inverse kinematics, with the hand down but for its `lean`."""
    tip, joint_pos = arm.tip(world), world.joint_pos
    last = last_targets(world)
    move = GAIN * (goal - tip.pos)
    move[:, 2].clamp_(min=-SINK_M)
    move *= (STRIDE_M / move.norm(dim=1, keepdim=True)).clamp(max=1)
    up = torch.cat([-lean * tip.outward, torch.ones_like(move[:, :1])], 1)
    turn = torch.linalg.cross(tip.axes[..., 2], up)
    turn[:, 2] = yaw_error

    weights = world.tensor([1.0] * 3 + [LEVER_M] * 3)[:, None]
    wanted = weights * torch.cat([move, (GAIN * turn).clamp(-TURN_RAD, TURN_RAD)], 1)[..., None]
    jacobian = weights * arm.jacobian(joint_pos)
    damped = jacobian.mT @ jacobian + 1e-5 * torch.eye(len(arm.joints), device=world.device)
    # Adding to the last targets makes up for sag; the clamp keeps a blocked arm from winding up.
    target = joint_pos + (last - joint_pos).clamp(-0.06, 0.06)
    target[:, arm.joints] += torch.linalg.solve(damped, jacobian.mT @ wanted)[..., 0]
    # Demonstrations without slips hold no corrections, and a policy that copies them never makes one.
    tremor = TREMOR_RAD * ((tip.pos[:, 2:] - cubes.HALF_SIDE_M) / HOVER_M).clamp(0.25, 1) * slips[:, None]
    target[:, :3] += tremor * world.uniform(-1, 1, world.num_envs, 3)
    target[:, -1] = last[:, -1] + (torch.where(shut, SHUT_RAD, OPEN_RAD) - last[:, -1]).clamp(-0.3, 0.3)
    limits = world.tensor(world.robot.joint_limits)
    return target.clamp(*limits.T)


def _goal(now: cubes.Progress, closing: Tensor, opening: Tensor) -> tuple[Tensor, Tensor]:
    """Where the fingers should go, and whether they should be shut."""
    pos, across = now.end_effector.pos, now.end_effector.axes[:, :2, 0]
    beside = now.cube[:, :2] - CLEARANCE_M * across
    over = torch.where(now.held[:, None], now.target[:, :2] + (pos - now.cube)[:, :2], beside)
    miss = (over - pos[:, :2]).norm(dim=1)
    # A funnel: the nearer, the lower.
    seat_m = now.seat_m * (now.held | now.placed)
    level, near_m = cubes.HALF_SIDE_M + seat_m, 0.007 - 0.12 * seat_m
    height = level + (2.5 * (miss - near_m)).clamp(min=0).minimum(HOVER_M - 0.8 * seat_m)
    height = torch.where(~now.held & (opening < 0.35), height.clamp(min=cubes.HALF_SIDE_M + 0.028), height)
    arrived = (pos[:, 2] < level + 0.005) & (miss < near_m + 0.001) & (now.held | (opening > 0.35))
    # Far away and still low, it rises first, so as not to sweep the other cubes along.
    clear = (1 - (height - pos[:, 2] - 0.015) / 0.02).clamp(0, 1)
    goal = torch.cat([pos[:, :2].lerp(over, clear[:, None]), height[:, None]], 1)

    gripping = closing & ((now.cube - pos).norm(dim=1) < 0.02) & ~now.held & (opening > 0.05)
    done = now.placed & (~now.held | arrived)
    stay = gripping | (done & (opening < 0.35))
    above = torch.cat([now.cube[:, :2] - 0.5 * CLEARANCE_M * across, 0.075 + 0.4 * seat_m[:, None]], 1)
    goal = torch.where(stay[:, None], pos, torch.where(done[:, None], above, goal))
    return goal, ~done & (now.held | arrived | gripping)
