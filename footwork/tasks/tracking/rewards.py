"""Rewards, the termination and the metrics of motion tracking. Each is (N,)."""

import math

import numpy as np
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import rewards
from footwork.tasks.constant import Constant
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Reward, Term
from footwork.tasks.tracking.balance import Balance
from footwork.tasks.tracking.player import look_up
from footwork.tasks.tracking.reference import Reference
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.tables import leg_joints
from footwork.tasks.world import World

_FOOT_AXES = Constant([1.0, 1.0, 3.0])  # a centimetre too low trips the robot
_STYLE = ("swing_load", "missed_flight", "stand_still", "motion_at_rest")
"""The penalties that are waived while the robot catches itself."""
LOST_RAD = 0.8
STILL_SPEED = 0.15
FLOOR_REACH_M = 0.18
"""A link whose origin is lower than this, and which touches something, is taken to touch the floor."""


def tracking_rewards(robot: Robot, reference: Reference, settings: TrackSettings) -> dict[str, Reward]:
    """The weighted reward terms of motion tracking."""
    balance = Balance(robot, reference)
    moved, feet = np.zeros(robot.model.nq - 7), len(robot.feet)
    moved[robot.model.jnt_qposadr[robot.joint_ids] - 7] = robot.action_scale > 0
    mean = Constant(moved / moved.sum())
    errors, widths = reference.errors, dict(settings.widths)
    squares: dict[str, Term] = {
        "body_pos": lambda w: errors(w).bodies_m2[:, :-feet].mean(1),
        "feet_pos": lambda w: (errors(w).feet.square() * _FOOT_AXES.like(w.command)).sum((1, 2)) / feet,
        "root_pos": lambda w: reference.position_error(w).square().sum(1),
        "root_orientation": lambda w: errors(w).rotation_b.square().sum(1),
        "root_lin_vel": lambda w: errors(w).velocity[:, :3].square().sum(1),
        "root_ang_vel": lambda w: errors(w).velocity[:, 3:].square().sum(1),
        "joint_pos": lambda w: errors(w).joint_pos.square() @ mean.like(w.command),
    }
    terms = {
        "capture_point": balance.capture_point,
        "missed_step": balance.missed_step,
        **{f"track_{name}": _cauchy_kernel(square, widths[name]) for name, square in squares.items()},
        "alive": rewards.alive,
        "swing_load": rewards.swing_load(reference.swinging),
        "missed_flight": missed_flight(reference),
        "contact_forces": rewards.contact_forces,
        "feet_slip": rewards.feet_slip,
        "action_rate": rewards.action_rate,
        "action_jerk": rewards.action_jerk,
        "collisions": collisions(reference),
        "stand_still": stand_still(robot, reference),
        "motion_at_rest": motion_at_rest(robot, reference),
        "torques": rewards.torques(robot),
    }
    if settings.recovery_speed:
        upset = rewards.upset(settings.recovery_speed)
        terms |= {name: rewards.unless_upset(terms[name], upset) for name in _STYLE}
        terms["recovery_step"] = balance.recovery_step(upset)
        on_the_spot = terms["track_feet_pos"]
        missed = rewards.unless_upset(lambda world: 1 - on_the_spot(world), upset)
        terms["track_feet_pos"] = lambda world: 1 - missed(world)
    # A robot that must keep still from the start never stumbles on a step.
    middle = settings.jerk_ramp_steps
    ramps = {"action_jerk": Ramp(0, middle, 0.2), "motion_at_rest": Ramp(4 * middle // 5, 6 * middle // 5)}
    weights = {name: weight for name, weight in settings.rewards if weight and name in terms}
    return {name: Reward(weight, terms[name], ramps.get(name)) for name, weight in weights.items()}


def _cauchy_kernel(square: Term, width: float) -> Term:
    """1 with no error, and a half at `width`. Its long tail still pulls where a bell would be flat."""
    return lambda world: width**2 / (width**2 + square(world))


def lost(
    robot: Robot, reference: Reference, lost_m: float, tilt_limit: float, height_m: float | None = None
) -> Term:
    """Termination for straying from the clip, or touching the floor where it does not, as with a hand."""
    model = robot.model
    solid = np.unique(model.geom_bodyid[model.geom_contype > 0])
    watched = [x for x in solid if model.body(x).name not in robot.feet]
    ids = Constant(watched, torch.long)
    banned = Constant(~reference.player.tables.on_floor[:, watched], torch.bool)

    def term(world: World) -> Tensor:
        off, bodies = reference.errors(world), ids.like(world.command)
        astray = (off.bodies_m2.amax(1) > lost_m**2) | (off.height[:, 0].abs() > (height_m or lost_m / 2))
        turned = off.rotation_b.square().sum(1) > LOST_RAD**2
        tilted = world.gravity_b[:, 2] > -math.cos(tilt_limit)
        grounded = (world.touching[:, bodies] > 0) & (world.sim.body_pos_w[:, bodies, 2] < FLOOR_REACH_M)
        return astray | turned | tilted | (grounded & look_up(banned, world.memory.phase)).any(1)

    return term


def missed_flight(reference: Reference) -> Term:
    """Foot contact while the clip is in flight. Without it, a jump is learnt as a slide on tiptoe."""
    airborne = Constant(reference.player.tables.flying)
    return lambda world: world.foot_contact.amax(1) * look_up(airborne, world.memory.phase)


def stand_still(robot: Robot, reference: Reference) -> Term:
    """Action rate while the clip holds the corrected joints still, since motors that hunt get hot."""
    still = _stillness(reference, robot.model.jnt_dofadr[robot.joint_ids[robot.action_scale > 0]])
    return lambda world: rewards.action_rate(world) * look_up(still, world.memory.phase)


def motion_at_rest(robot: Robot, reference: Reference) -> Term:
    """The root's angular speed while the clip holds the legs still. Without it, the robot keeps rocking."""
    still = _stillness(reference, np.array([robot.model.joint(x).dofadr[0] for x in leg_joints(robot)]))
    return lambda world: (
        reference.errors(world).velocity[:, 3:].norm(dim=1) * look_up(still, world.memory.phase)
    )


def _stillness(reference: Reference, dofs: np.ndarray) -> Constant:
    return Constant(np.exp(-np.square(reference.player.tables.qvel[:, dofs] / STILL_SPEED).mean(1)))


def collisions(reference: Reference) -> Term:
    """Number of bodies in contact, other than the feet and those that the clip has on the floor."""
    banned = Constant(~reference.player.tables.on_floor)

    def term(world: World) -> Tensor:
        touching = world.touching * look_up(banned, world.memory.phase)
        return touching.sum(1) - touching[:, world.feet].sum(1)

    return term


def metrics(reference: Reference, feet: int) -> dict[str, Term]:
    """Tracking errors of the links and the root's position, in m, and of its orientation, in rad."""
    return {
        "body_error": lambda world: reference.errors(world).bodies_m2[:, :-feet].sqrt().mean(1),
        "position_error": lambda world: reference.errors(world).strayed_w.norm(dim=1),
        "rotation_error": lambda world: reference.errors(world).rotation_b.norm(dim=1),
    }
