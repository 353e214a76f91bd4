"""A few spheres and capsules in place of a file's colliders. They run on lanes, on any ground."""

import itertools
from dataclasses import dataclass

import numpy as np

from footwork.errors import UserError
from footwork.robots.importing import shapes
from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.mechanism import Link, Solid, transformed

MOST_ON_A_LINK = 3
CLEARANCE_SHARE = 0.15
"""Of the standing height. Only soles are lower, since walking is charged for any other contact."""
_CORNER_RADIUS_M = 0.005
_FLAT_LEG_JOINTS = 5


@dataclass(frozen=True)
class Sole:
    """In the foot link's frame."""

    pose: np.ndarray
    """Its middle, one radius above the ground. For a flat sole, z is up."""
    radius: float
    corners: np.ndarray
    """The centres of its spheres, in its own frame."""

    @property
    def flat(self) -> bool:
        return len(self.corners) > 1


def sole_of(leg: Leg, foot_pose: np.ndarray, biped: bool) -> Sole:
    """`foot_pose` is that of the leg as drawn. A leg with an ankle gets four corners, any other a ball."""
    solids = [solid.moved(foot_pose) for solid in leg.foot.colliders or leg.foot.visuals]
    if not solids:
        raise UserError(f"the foot {leg.foot.name!r} has no shape; give it a collider")
    points, back = shapes.outline(solids), np.linalg.inv(foot_pose)
    bottom = points[:, 2].min()
    if biped and len(leg.joints) >= _FLAT_LEG_JOINTS:
        under = points[points[:, 2] < bottom + 0.015 * -bottom, :2]
        low, high = under.min(0), under.max(0)
        half = np.maximum((high - low) / 2 - _CORNER_RADIUS_M, _CORNER_RADIUS_M)
        corners = np.array([[x * half[0], y * half[1], 0] for x, y in itertools.product((1, -1), repeat=2)])
        middle = shapes.sphere(np.array([*(low + high) / 2, bottom + _CORNER_RADIUS_M]), _CORNER_RADIUS_M)
        return Sole(back @ middle.pose, _CORNER_RADIUS_M, corners)
    ball = min(solids, key=lambda solid: shapes.outline([solid])[:, 2].min())
    if ball.kind != "sphere":
        tip = points[points[:, 2] < bottom + 0.06 * -bottom, :2]
        radius = float(np.clip(np.ptp(tip, axis=0).min() / 2, 0.02 * -bottom, 0.1 * -bottom))
        ball = shapes.sphere(np.array([*(tip.min(0) + tip.max(0)) / 2, bottom + radius]), radius)
    return Sole(back @ ball.pose, ball.size[0], np.zeros((1, 3)))


def fitted(link: Link, pose: np.ndarray, lowest_z: float) -> list[Solid]:
    """The link's largest, rounded, and cut back to stay above `lowest_z` when the link is at `pose`."""
    solids = link.colliders or (link.visuals if link.parent is None else [])
    kept = []
    for solid in map(shapes.rounded, solids):
        radius, points = solid.size[0], shapes.ends(solid)
        room = transformed(pose, points)[:, 2] - radius - lowest_z
        low, high = points[room.argmin()], points[1 - room.argmin()]
        if room.max() >= 0:
            share = 1.0 if room.min() >= 0 else room.max() / np.ptp(room)
            kept.append(shapes.capsule(high, high + share * (low - high), radius))
    return sorted(kept, key=shapes.volume, reverse=True)[:MOST_ON_A_LINK]
