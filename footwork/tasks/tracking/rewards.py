"""Terms that say how well a clip is followed. Each is (N,)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import rewards
from footwork.tasks.constant import Constant
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Reward, Term
from footwork.tasks.tracking.player import look_up
from footwork.tasks.tracking.reference import Errors, Reference
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.world import World

_FOOT_AXES = Constant([1.0, 1.0, 3.0])  # a centimetre too low trips the robot
LOST_RAD = 0.8
STILL_SPEED = 0.15
FLOOR_REACH_M = 0.18
"""A link whose origin is lower than this, and which touches something, is taken to touch the floor."""


def tracking_rewards(robot: Robot, reference: Reference, settings: TrackSettings) -> dict[str, Reward]:
    moved, feet = np.zeros(robot.model.nq - 7), len(robot.feet)
    moved[robot.model.jnt_qposadr[robot.joint_ids] - 7] = robot.action_scale > 0
    shares = Constant(moved / moved.sum())
    squares: dict[str, Callable[[Errors], Tensor]] = {
        "bodies": lambda off: off.bodies_m2[:, :-feet].mean(1),
        "feet": lambda off: (off.feet.square() * _FOOT_AXES.like(off.feet)).sum((1, 2)) / feet,
        "rotation": lambda off: off.rotation_b.square().sum(1),
        "speed": lambda off: off.velocity[:, :3].square().sum(1),
        "spin": lambda off: off.velocity[:, 3:].square().sum(1),
        "joints": lambda off: off.joint_pos.square() @ shares.like(off.joint_pos),
    }
    widths = settings.widths
    terms = {name: _closeness(_of(reference, x), getattr(widths, name)) for name, x in squares.items()}
    terms |= {
        "position": _closeness(
            lambda world: reference.position_error(world).square().sum(1), widths.position
        ),
        "alive": rewards.alive,
        "swing_load": rewards.swing_load(reference.swinging),
        "stamping": rewards.contact_forces,
        "foot_slip": rewards.feet_slip,
        "action_rate": rewards.action_rate,
        "action_jerk": rewards.action_jerk,
        "collisions": collisions(reference),
        "fidgeting": fidgeting(robot, reference),
        "effort": rewards.torques(robot),
    }
    ramps = {"action_jerk": Ramp(0, settings.jerk_ramp_steps, 0.2)}
    return {name: Reward(weight, terms[name], ramps.get(name)) for name, weight in settings.rewards if weight}


def _of(reference: Reference, measure: Callable[[Errors], Tensor]) -> Term:
    return lambda world: measure(reference.errors(world))


def _closeness(square: Term, width: float) -> Term:
    """1 with no error, and a half at `width`. Its long tail still pulls where a bell would be flat."""
    return lambda world: width**2 / (width**2 + square(world))


def lost(robot: Robot, reference: Reference, lost_m: float, tilt_limit: float) -> Term:
    """An ending. So is touching the floor where the clip does not, or a hand would become a prop."""
    model = robot.model
    watched = [
        x
        for x in np.unique(model.geom_bodyid[model.geom_contype > 0])
        if model.body(x).name not in robot.feet
    ]
    ids, banned = (
        Constant(watched, torch.long),
        Constant(~reference.player.tables.on_floor[:, watched], torch.bool),
    )

    def term(world: World) -> Tensor:
        off, bodies = reference.errors(world), ids.like(world.command)
        astray = (off.bodies_m2.amax(1) > lost_m**2) | (off.height[:, 0].abs() > lost_m / 2)
        turned = (off.rotation_b.square().sum(1) > LOST_RAD**2) | (
            world.gravity_b[:, 2] > -math.cos(tilt_limit)
        )
        grounded = (world.touching[:, bodies] > 0) & (world.sim.body_pos_w[:, bodies, 2] < FLOOR_REACH_M)
        return astray | turned | (grounded & look_up(banned, world.memory.phase)).any(1)

    return term


def fidgeting(robot: Robot, reference: Reference) -> Term:
    """The action rate again, while the clip holds the corrected joints still. Motors that hunt get hot."""
    dofs = robot.model.jnt_dofadr[robot.joint_ids[robot.action_scale > 0]]
    still = Constant(np.exp(-np.square(reference.player.tables.qvel[:, dofs] / STILL_SPEED).mean(1)))
    return lambda world: rewards.action_rate(world) * look_up(still, world.memory.phase)


def collisions(reference: Reference) -> Term:
    """How many bodies touch something, but for the feet and those that the clip has on the floor."""
    banned = Constant(~reference.player.tables.on_floor)

    def term(world: World) -> Tensor:
        touching = world.touching * look_up(banned, world.memory.phase)
        return touching.sum(1) - touching[:, world.feet].sum(1)

    return term


def metrics(reference: Reference, feet: int) -> dict[str, Term]:
    return {
        "body_error": lambda world: reference.errors(world).bodies_m2[:, :-feet].sqrt().mean(1),
        "position_error": lambda world: reference.errors(world).strayed_w.norm(dim=1),
        "rotation_error": lambda world: reference.errors(world).rotation_b.norm(dim=1),
    }
