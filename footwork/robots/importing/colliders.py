"""Fits soles and wheels to a robot's feet, and spheres and capsules to its other links."""

import itertools
from dataclasses import dataclass

import numpy as np

from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.mechanism import Link, Mechanism, Solid, pose_of, transformed, turned
from footwork.robots.importing.shapes import (
    capsule,
    ends,
    extent,
    flat_side,
    outline,
    pointing,
    rounded,
    sphere,
    volume,
)
from footwork.robots.importing.skeleton import Poses

MOST_ON_A_LINK = 3
CLEARANCE_SHARE = 0.15
"""Of the standing height. Only soles are lower, since walking is charged for any other contact."""
_CORNER_RADIUS_M = 0.005
_FLAT_LEG_JOINTS = 5
_ROUNDNESS = 0.93
_AROUND = np.array([(np.cos(x), np.sin(x)) for x in np.arange(24) * np.pi / 12])


@dataclass(frozen=True)
class Sole:
    """A foot's contact spheres, or its wheel, in the foot link's frame."""

    pose: np.ndarray
    """Its middle, one radius above the ground. For a flat sole, z is up, and for a wheel along the axle."""
    radius: float
    corners: np.ndarray
    """The centres of its spheres, in its own frame."""
    half_width: float = 0.0
    """Of a wheel. It is 0 for any other foot."""

    @property
    def flat(self) -> bool:
        """Whether the sole has corners, and is not one ball."""
        return len(self.corners) > 1

    @property
    def rolls(self) -> bool:
        """Whether it is a wheel."""
        return self.half_width > 0


def first_sole(mechanism: Mechanism, leg: Leg, poses: Poses, biped: bool) -> Sole:
    """Fit a sole to a foot before the standing pose is known. A wheel's origin moves to its centre."""
    if wheel := _wheel(mechanism, leg, poses[leg.foot.name]):
        return wheel
    points, pose = leg.points(poses), poses[leg.foot.name]
    turn = _levelling(leg, pose) if _has_ankle(leg, poses, biped) else None
    is_flat = turn is not None
    if turn is None:  # a ball is at the end of the shin, whichever way that is drawn
        turn = np.linalg.inv(pointing(points[-2] - points[-1]))
    lowered = pose_of(np.array([0, 0, -leg.length_m(poses)])) @ turn @ pose_of(-points[-1]) @ pose
    return _flat_sole(leg, lowered) if is_flat else _ball(leg, lowered)


def sole_of(leg: Leg, foot_pose: np.ndarray, biped: bool) -> Sole:
    """Fit a sole to a foot at `foot_pose`: four corner spheres for a leg with an ankle, else one ball."""
    return (_flat_sole if biped and len(leg.joints) >= _FLAT_LEG_JOINTS else _ball)(leg, foot_pose)


def remeasured(leg: Leg, sole: Sole, foot_pose: np.ndarray) -> Sole:
    """Fit a ball again, to what touches the ground when the foot is at `foot_pose`."""
    is_ball = not (sole.rolls or sole.flat)
    return _ball(leg, foot_pose) if is_ball and (foot_pose @ sole.pose)[2, 3] < 0 else sole


def _has_ankle(leg: Leg, poses: Poses, biped: bool) -> bool:
    axes = [joint.placed(poses[link.name])[1] for link in leg.links for joint in link.joints]
    is_jointed = len(axes) >= _FLAT_LEG_JOINTS or sum(abs(axis[1]) > 0.8 for axis in axes) > 2
    return biped and is_jointed


def _shape(leg: Leg, foot_pose: np.ndarray) -> np.ndarray:
    points = outline(leg.foot.colliders or leg.foot.visuals)
    return transformed(foot_pose, points if len(points) else extent(leg.foot)[1:])


def _levelling(leg: Leg, foot_pose: np.ndarray) -> np.ndarray:
    """The rotation that lays a foot on its sole, which need not be drawn level."""
    points = _shape(leg, foot_pose)
    pitch = turned((0, flat_side(points[:, ::2], 0.8, 0.4), 0))
    return turned((-flat_side(transformed(pitch, points)[:, 1:], 0.45, 0.5), 0, 0)) @ pitch


def _flat_sole(leg: Leg, foot_pose: np.ndarray) -> Sole:
    points = _shape(leg, foot_pose)
    bottom = points[:, 2].min()
    under = points[points[:, 2] <= bottom + 0.015 * abs(bottom), :2]
    low, high = under.min(0), under.max(0)
    half = np.maximum((high - low) / 2 - _CORNER_RADIUS_M, _CORNER_RADIUS_M)
    corners = np.array([[x * half[0], y * half[1], 0] for x, y in itertools.product((1, -1), repeat=2)])
    middle = pose_of(np.array([*(low + high) / 2, bottom + _CORNER_RADIUS_M]))
    return Sole(np.linalg.inv(foot_pose) @ middle, _CORNER_RADIUS_M, corners)


def _ball(leg: Leg, foot_pose: np.ndarray) -> Sole:
    solids = [solid.moved(foot_pose) for solid in leg.foot.colliders or leg.foot.visuals]
    points = _shape(leg, foot_pose)
    depth = abs(bottom := points[:, 2].min())
    caps = [
        (x, solid.size[0]) for solid in solids if solid.kind in ("sphere", "capsule") for x in ends(solid)
    ]
    centre, radius = min(caps, key=lambda cap: cap[0][2] - cap[1], default=(np.full(3, np.inf), 0.0))
    if centre[2] - radius > bottom + 0.01 * depth:
        tip = points[points[:, 2] <= bottom + 0.06 * depth, :2]
        radius = float(np.clip(np.ptp(tip, axis=0).min() / 2, 0.02 * depth, 0.1 * depth))
        under = points[points[:, 2] <= bottom + 0.1 * radius, :2]
        centre = np.array([*(under.min(0) + under.max(0)) / 2, bottom + radius])
    return Sole(np.linalg.inv(foot_pose) @ sphere(centre, radius).pose, radius, np.zeros((1, 3)))


def _wheel(mechanism: Mechanism, leg: Leg, foot_pose: np.ndarray) -> Sole | None:
    """A wheel turns without end about a level axle, and is round about it."""
    joint, points = leg.joints[-1], outline(leg.foot.colliders or leg.foot.visuals)
    is_endless = not joint.limits or np.ptp(joint.limits) > 4 * np.pi
    if joint.kind != "hinge" or not is_endless or not len(points) or abs(joint.placed(foot_pose)[1][1]) < 0.8:
        return None
    axle = pointing(joint.direction)
    points = (points - joint.anchor) @ axle[:3, :3]
    radii = (points[:, :2] @ _AROUND.T).max(0)
    if radii.min() < _ROUNDNESS * radii.max() or len(leg.foot.joints) > 1:
        return None
    tread = points[np.linalg.norm(points[:, :2], axis=1) > 0.97 * radii.max(), 2]
    mechanism.reframe(leg.foot, pose_of(joint.anchor + joint.direction * (tread.min() + tread.max()) / 2))
    joint.anchor, joint.limits, joint.reference = np.zeros(3), None, 0.0
    radius = float(radii.max())
    return Sole(axle, radius, np.zeros((1, 3)), max(float(np.ptp(tread)) / 2, 0.05 * radius))


def add_sole(mechanism: Mechanism, leg: Leg, sole: Sole) -> str:
    """Put a sole on its foot, and return the name of the body that touches the ground."""
    if sole.rolls:
        leg.foot.colliders = [Solid("cylinder", sole.pose, (sole.radius, sole.half_width))]
        return leg.foot.name
    # A body of its own, so that contact of the foot can be told from that of the shin.
    link = Link(mechanism.unused(f"{leg.foot.name}_sole"), leg.foot.name, sole.pose)
    link.colliders = [sphere(corner, sole.radius) for corner in sole.corners]
    mechanism.links.insert(mechanism.links.index(leg.foot) + 1, link)
    return link.name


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
