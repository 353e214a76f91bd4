"""Describes a robot with legs: searches its pose and gains until it stands."""

import copy
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.robots import description
from footwork.robots.description import Description
from footwork.robots.importing import colliders, gains, self_collision, stance, symmetry
from footwork.robots.importing.anatomy import Leg, drawn_poses, neutral_pos
from footwork.robots.importing.colliders import Sole
from footwork.robots.importing.mechanism import Mechanism, pose_of
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import capsule
from footwork.robots.importing.skeleton import Skeleton
from footwork.robots.importing.standing import is_balanced, try_standing
from footwork.robots.importing.writing import files_of
from footwork.robots.robot import Robot

_STANCES = ((1.0, 0.0), (0.72, 0.3), (0.5, 1.0))
"""The knees' bend and the feet's tuck, from the usual stance to the one that asks least of the motors."""
_STIFFNESSES = (1.0, 1.4, 2.0, 3.0)
_STRICTNESS = 1.2
"""Gains that are only guessed should pass the standing test with room to spare."""


@dataclass(frozen=True)
class _Attempt:
    """One choice of pose and gains. Each is None for the file's own."""

    stance: tuple[float, float] | None
    stiffness: float | None
    has_offsets: bool = False
    """Whether targets may leave the pose to carry the load, which keeps soft gains that the file states."""


def describe_walker(mechanism: Mechanism, legs: list[Leg], notes: Notes) -> Description:
    """Give a robot that faces forward its soles, colliders, pose and gains, in place."""
    drawn = drawn_poses(mechanism)
    soles = [colliders.first_sole(mechanism, leg, drawn, len(legs) == 2) for leg in legs]
    for leg in (leg for leg in legs if not (leg.foot.colliders or leg.foot.visuals)):
        notes.add("warning", "Feet with no shape get a sole where the link seems to end", leg.foot.name)
    pairs = symmetry.find_pairs(mechanism, legs, notes)
    posed = cache(lambda choice: _posed(mechanism, legs, soles, pairs, choice))
    hopeless: set[tuple[float, float] | None] = set()

    def stands(attempt: _Attempt) -> bool:
        if attempt.stance in hopeless:
            return False
        strictness = 1.0 if attempt.stiffness in (None, _STIFFNESSES[-1]) else _STRICTNESS
        with _trial(mechanism, legs, *posed(attempt.stance), attempt.stiffness) as robot:
            if robot and is_balanced(robot):
                return try_standing(robot, offsets=attempt.has_offsets, strictness=strictness).holds
        hopeless.add(attempt.stance)
        return False

    attempts = _attempts(mechanism, legs)
    chosen = next(filter(stands, attempts), attempts[0])
    if chosen.stance is None:
        notes.add("kept", "The file's own pose")
    elif attempts[0].stance is None:
        notes.add("repair", "The file's own pose does not stand, so another is in robot.toml")
    else:
        notes.add("guess", "The default pose and action scales in robot.toml, from the legs' shape")
    joint_pos, soles = posed(chosen.stance)
    described = _finish(mechanism, legs, joint_pos, soles, chosen.stiffness, notes)
    if not symmetry.stands_mirrored(mechanism, dict(zip(described.feet, legs)), joint_pos, pairs):
        notes.add("guess", "The robot is not symmetric, as its legs cannot stand alike")
        pairs = {}
    for leg in (leg for leg, x in zip(legs, soles) if x.corners[0, 1] > 1.3 * x.corners[0, 0]):
        notes.add(
            "warning", "Soles that are wider than long; check their shapes and --forward", leg.foot.name
        )
    joints = dict(described.joints)
    for name, (other, _) in pairs.items():
        least = min(joints[name].action_scale, joints[other].action_scale)
        joints[name] = joints[name].model_copy(update={"action_scale": least})
    feet = {x.foot: self_collision.foot_shape(x, sole) for x, sole in zip(legs, soles) if not sole.rolls}
    for leg, sole in ((leg, sole) for leg, sole in zip(legs, soles) if sole.rolls and leg.links[1:]):
        knee, centre = leg.links[-2], leg.foot.pose[:3, 3]  # a wheel has one collider, so its shin stands in
        feet[knee] = capsule(knee.joints[-1].anchor, centre, min(2 * sole.half_width, sole.radius))
    self_collision.add_pairs(mechanism, joints, feet, pairs, notes)
    motor_pos = {name: joint.default_pos for name, joint in joints.items()}
    sides = symmetry.sides_of(pairs, motor_pos, dict(zip(described.feet, legs)))
    return described.model_copy(update={"joints": joints, "sides": sides})


def _attempts(mechanism: Mechanism, legs: list[Leg]) -> list[_Attempt]:
    """Those that keep most of what the file states come first."""
    motors, neutral = [joint for leg in legs for joint in leg.motors], neutral_pos(mechanism)
    has_pose = any(abs(mechanism.rest_pos.get(x.name, x.reference) - x.reference) > 1e-3 for x in motors)
    has_pose &= any(abs(mechanism.rest_pos.get(x.name, 0) - neutral[x.name]) > 1e-3 for x in motors)
    stances = [None] * has_pose + list(_STANCES)
    has_gains = any(joint.kp for joint in mechanism.joints)
    attempts = [_Attempt(*x) for x in itertools.product(stances, [None] * has_gains + list(_STIFFNESSES))]
    if has_pose and has_gains:  # they were chosen together, for a controller that carries the load
        attempts.append(_Attempt(None, None, has_offsets=True))
    worst = _STANCES[-1]  # to walk in
    return sorted(attempts, key=lambda x: (x.stance is not None, x.stance == worst, x.stiffness is not None))


def _posed(
    mechanism: Mechanism,
    legs: list[Leg],
    soles: list[Sole],
    pairs: symmetry.Pairs,
    choice: tuple[float, float] | None,
) -> tuple[dict[str, float], list[Sole]]:
    """A pose, and the soles as they are in it."""
    joint_pos = (
        stance.standing_pos(mechanism, legs, soles, *choice)
        if choice
        else stance.resting_pos(mechanism, legs)
    )
    joint_pos |= {leg.joints[-1].name: 0.0 for leg, sole in zip(legs, soles) if sole.rolls}
    joint_pos = symmetry.symmetric(mechanism, joint_pos, pairs)
    poses = Skeleton(mechanism).poses(joint_pos)
    return joint_pos, [
        colliders.remeasured(leg, sole, poses[leg.foot.name]) for leg, sole in zip(legs, soles)
    ]


def _finish(
    mechanism: Mechanism,
    legs: list[Leg],
    joint_pos: dict[str, float],
    soles: list[Sole],
    stiffness: float | None,
    notes: Notes,
) -> Description:
    """Fit the colliders and the gains to this pose."""
    skeleton = Skeleton(mechanism)
    poses = skeleton.poses(joint_pos)
    if skeleton.gap_m > 1e-3:
        text = (
            f"A closed loop stays {1000 * skeleton.gap_m:.0f} mm open within the joints' limits, so it jams"
        )
        notes.add("warning", text)
    height_m = max(float(x.radius - (poses[leg.foot.name] @ x.pose)[2, 3]) for leg, x in zip(legs, soles))
    if height_m <= 0:
        raise UserError(f"the feet of {mechanism.source} cannot reach below its base; check --up and --feet")
    wheels = {leg.joints[-1]: sole.radius for leg, sole in zip(legs, soles) if sole.rolls}
    joints = gains.propose(mechanism, legs, joint_pos, height_m, notes, wheels, stiffness)
    lowest_z = -(1 - colliders.CLEARANCE_SHARE) * height_m
    for link in mechanism.links:
        before, link.colliders = link.colliders, colliders.fitted(link, poses[link.name], lowest_z)
        link.visuals = link.visuals or before
        if before or link.colliders:
            notes.add("guess", "Spheres and capsules replace the colliders of", link.name)
    mechanism.links[0].pose = pose_of(np.array([0, 0, height_m]))
    return Description(
        name=mechanism.name,
        base=mechanism.links[0].name,
        feet=tuple(colliders.add_sole(mechanism, leg, sole) for leg, sole in zip(legs, soles)),
        foot_height_m=round(max(sole.radius for sole in soles), 6),
        joints=joints,
    )


@contextmanager
def _trial(
    mechanism: Mechanism,
    legs: list[Leg],
    joint_pos: dict[str, float],
    soles: list[Sole],
    stiffness: float | None,
) -> Iterator[Robot | None]:
    """The robot as its folder would have it, but for the visual meshes, which are slow to write."""
    mechanism, legs = copy.deepcopy((mechanism, legs))
    try:
        described = _finish(mechanism, legs, joint_pos, soles, stiffness, Notes())
    except UserError:  # its feet are not below its base
        yield None
        return
    for link in mechanism.links:
        link.visuals = []
    files = files_of(mechanism, described.joints) | {description.NAME: described.toml().encode()}
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        yield description.load(Path(folder))
