"""Finds a mechanism's legs, soles and symmetry, and fits spheres and capsules to its colliders.

The base's x is taken to be forward, and its z up.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from footwork.errors import UserError
from footwork.robots.importing.mechanism import (
    Axis,
    Link,
    Mechanism,
    Notes,
    Solid,
    capsule,
    ends,
    outline,
    rounded,
    sphere,
    transformed,
    volume,
)

_LOW_SHARE = 0.75
"""A limb is a leg if it reaches this share of the way from the base down to the lowest point."""
_REFLECT = np.array([1.0, -1.0, 1.0])
MOST_ON_A_LINK = 3
CLEARANCE_SHARE = 0.15
"""Of the standing height. Only soles are lower, since walking is charged for any other contact."""
_CORNER_RADIUS_M = 0.005
_FLAT_LEG_JOINTS = 5


@dataclass(frozen=True)
class Leg:
    """A limb that ends in a foot."""

    foot: Link
    links: tuple[Link, ...]
    """Those that carry no other foot, from the hip down."""

    @property
    def joints(self) -> list[Axis]:
        """The leg's joints, from the hip down."""
        return [joint for link in self.links for joint in link.joints]


def neutral_pos(mechanism: Mechanism) -> dict[str, float]:
    """Return the joint positions nearest to the file's zero pose that the limits allow."""
    return {x.name: x.within_limits(x.reference) for x in mechanism.joints}


def find_legs(mechanism: Mechanism, named: Sequence[str]) -> list[Leg]:
    """Find the legs that end in the `named` links, or else the limbs that reach lowest. Left comes first."""
    poses, parents = mechanism.poses(neutral_pos(mechanism)), {link.parent for link in mechanism.links}
    feet = [mechanism.link(name) for name in dict.fromkeys(named)]
    if not named:
        tips = [x for x in mechanism.links if x.name not in parents and len(mechanism.chain(x.name)) > 2]
        depths = [-transformed(poses[x.name], _extent(x))[:, 2].min() for x in tips]
        feet = [x for x, depth in zip(tips, depths) if depth > max(_LOW_SHARE * max(depths), 0)]
    chains = [mechanism.chain(foot.name) for foot in feet]
    legs = [
        Leg(chain[-1], tuple(x for x in chain[1:] if sum(x in other for other in chains) == 1))
        for chain in chains
    ]
    if named and (len(legs) < 2 or not all(leg.links for leg in legs)):
        raise UserError(f"{', '.join(named)} do not each end a limb of their own; give two or more that do")
    return sorted(legs, key=lambda leg: poses[leg.foot.name][1, 3] < 0) if len(legs) > 1 else []


def find_pairs(mechanism: Mechanism, legs: list[Leg], notes: Notes) -> dict[str, tuple[str, float]]:
    """Find each joint's mirror image and the sign between their angles, or none if any joint lacks one.

    It goes by geometry, since names follow no rule.
    """
    poses = mechanism.poses({})
    depths = {link: len(mechanism.chain(link.name)) for link in mechanism.links}
    placed = [(x, depths[link], *x.placed(poses[link.name])) for link in depths for x in link.joints]
    near_m = 0.02 * max(np.linalg.norm(pos) for _, _, pos, _ in placed) + 1e-4
    pairs: dict[str, tuple[str, float]] = {}
    on_legs = {joint for leg in legs for joint in leg.joints}
    for joint, depth, pos, direction in placed:
        image = direction * _REFLECT * (-1 if joint.kind == "hinge" else 1)
        fitting = [
            (float(np.linalg.norm(pos * _REFLECT - there)), other.name, sign)
            for other, other_depth, there, along in placed
            for sign in (1.0, -1.0)
            if (depth, joint in on_legs) == (other_depth, other in on_legs)
            and sign * image @ along > 0.995
            and _alike(joint, other, sign)
        ]
        distance, opposite, sign = min(fitting, default=(np.inf, "", 0.0))
        if distance > near_m:
            notes.add("guess", f"The robot is not symmetric, as {joint.name} has no mirror image")
            return {}
        pairs[joint.name] = opposite, sign
    if stray := next((name for name, (other, _) in pairs.items() if pairs[other][0] != name), None):
        notes.add("guess", f"The robot is not symmetric, as {stray} has no mirror image of its own")
        return {}
    return pairs


def _alike(joint: Axis, other: Axis, sign: float) -> bool:
    if (joint.kind, joint.driven, not joint.limits) != (other.kind, other.driven, not other.limits):
        return False
    mine, theirs = (np.array([x.reference, *(x.limits or ())]) for x in (joint, other))
    return bool(np.allclose(np.sort(sign * mine), np.sort(theirs), atol=0.1))


def _extent(link: Link) -> np.ndarray:
    return np.concatenate([np.zeros((1, 3)), outline(link.colliders or link.visuals)])


@dataclass(frozen=True)
class Sole:
    """A foot's contact spheres, in the foot link's frame."""

    pose: np.ndarray
    """Its middle, one radius above the ground. For a flat sole, z is up."""
    radius: float
    corners: np.ndarray
    """The centres of its spheres, in its own frame."""

    @property
    def flat(self) -> bool:
        """Whether the sole has corners, and is not one ball."""
        return len(self.corners) > 1


def sole_of(leg: Leg, foot_pose: np.ndarray, biped: bool) -> Sole:
    """Fit a sole to a foot at `foot_pose`: four corner spheres for a leg with an ankle, else one ball."""
    solids = [solid.moved(foot_pose) for solid in leg.foot.colliders or leg.foot.visuals]
    if not solids:
        raise UserError(f"the foot {leg.foot.name!r} has no shape; give it a collider")
    points, back = outline(solids), np.linalg.inv(foot_pose)
    bottom = points[:, 2].min()
    if biped and len(leg.joints) >= _FLAT_LEG_JOINTS:
        under = points[points[:, 2] < bottom + 0.015 * -bottom, :2]
        low, high = under.min(0), under.max(0)
        half = np.maximum((high - low) / 2 - _CORNER_RADIUS_M, _CORNER_RADIUS_M)
        corners = np.array([[x * half[0], y * half[1], 0] for x, y in itertools.product((1, -1), repeat=2)])
        middle = sphere(np.array([*(low + high) / 2, bottom + _CORNER_RADIUS_M]), _CORNER_RADIUS_M)
        return Sole(back @ middle.pose, _CORNER_RADIUS_M, corners)
    ball = min(solids, key=lambda solid: outline([solid])[:, 2].min())
    if ball.kind != "sphere":
        tip = points[points[:, 2] < bottom + 0.06 * -bottom, :2]
        radius = float(np.clip(np.ptp(tip, axis=0).min() / 2, 0.02 * -bottom, 0.1 * -bottom))
        ball = sphere(np.array([*(tip.min(0) + tip.max(0)) / 2, bottom + radius]), radius)
    return Sole(back @ ball.pose, ball.size[0], np.zeros((1, 3)))


def fitted(link: Link, pose: np.ndarray, lowest_z: float) -> list[Solid]:
    """Fit capsules to a link's largest colliders, cut back to stay above `lowest_z` when it is at `pose`."""
    solids = link.colliders or (link.visuals if link.parent is None else [])
    kept = []
    for solid in map(rounded, solids):
        radius, points = solid.size[0], ends(solid)
        room = transformed(pose, points)[:, 2] - radius - lowest_z
        low, high = points[room.argmin()], points[1 - room.argmin()]
        if room.max() >= 0:
            share = 1.0 if room.min() >= 0 else room.max() / np.ptp(room)
            kept.append(capsule(high, high + share * (low - high), radius))
    return sorted(kept, key=volume, reverse=True)[:MOST_ON_A_LINK]
