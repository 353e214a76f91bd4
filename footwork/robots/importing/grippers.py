"""Finds a gripper with two fingers, fits pads to them, and gives it a grip."""

import math
from dataclasses import dataclass, replace

import numpy as np

from footwork.robots.description import GripperDescription
from footwork.robots.importing import names
from footwork.robots.importing.anatomy import DIRECTIONS, neutral_pos
from footwork.robots.importing.mechanism import (
    TIMESTEP_S,
    Axis,
    Link,
    Mechanism,
    Solid,
    pose_of,
    transformed,
    turned,
)
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.orientation import snapped
from footwork.robots.importing.shapes import flat_side, surface
from footwork.robots.importing.skeleton import Poses, Skeleton

_PAD_SHARE = 0.35
"""Of a finger's length."""
_WIDEST_RAD = 0.85
"""A pad that has turned further than this from closed holds nothing."""
_STEEPEST_RAD = 0.3
"""An inner face that falls away to the tip more steeply is that of a convex hull, from palm to tip."""
_GRIP_N_PER_M = 700.0
"""Each pad's force, where the motor allows it, for a metre of the gripper's opening."""
_CLOSING_S = 0.1


@dataclass(frozen=True)
class Hand:
    """The link that carries a gripper's fingers, and what they do."""

    link: Link
    tool: np.ndarray
    """In the link's frame, between the pads. Its z points out of the hand, and the fingers open along y."""
    finger_m: float
    opening_m: float
    gripper: GripperDescription
    pads: dict[Link, Solid]


def find_hand(mechanism: Mechanism, notes: Notes) -> Hand | None:
    """Find the gripper at the end of an arm. Two fingers that each have a motor are coupled."""
    if (found := _fingers(mechanism)) is None:
        return None
    hand, fingers = found
    motor, *others = (x for finger in fingers for link in finger for x in link.joints if x.driven)
    clouds = {x: surface(x.colliders or x.visuals) for x in mechanism.carried(hand)}
    fingers = [[link for link in finger if len(clouds[link])] for finger in [*fingers, [hand]][:2]]
    if not motor.limits or not all(fingers):
        notes.add("warning", "A gripper has no range or no shapes, so it gets no pads", motor.name)
        return None
    for other in others:
        _couple(mechanism, motor, other, fingers)
        notes.add("guess", f"The second finger follows {motor.name}", other.name)
    sweep, wrist = _sweep(mechanism, hand, motor), hand.joints[-1].anchor
    tips = dict(
        _tip(finger, clouds, sweep[len(sweep) // 2][1], wrist, hand in fingers[1]) for finger in fingers
    )
    ends = np.array([[transformed(poses[link.name], x) for link, x in tips.items()] for _, poses in sweep])
    if math.dist(*ends[-1]) < math.dist(*ends[0]):
        sweep, ends = sweep[::-1], ends[::-1]
    closed, apart = sweep[0][1], ends[:, 0] - ends[:, 1]
    axes = _tool_axes(hand, ends[0].mean(0) - wrist, apart[len(sweep) // 6] - apart[0])
    points = {link: transformed(axes.T @ closed[link.name], cloud) for link, cloud in clouds.items()}
    finger_m, pads = float(np.ptp(np.concatenate([points[link] for link in fingers[0]])[:, 2])), {}
    for link, side in zip(tips, (1, -1)):
        pad = _pad(points[link], side, _PAD_SHARE * finger_m).moved(np.linalg.inv(closed[link.name]) @ axes)
        pads[link] = replace(pad, name=f"{link.name}_pad")
    return _measured(hand, motor, pads, sweep, axes, finger_m)


def _sweep(mechanism: Mechanism, hand: Link, motor: Axis) -> list[tuple[float, Poses]]:
    """Positions across the motor's range, each with the links' poses in the hand's frame."""
    skeleton, neutral, sweep = Skeleton(mechanism), neutral_pos(mechanism), []
    low, high = motor.limits or (0.0, 0.0)
    for position in np.linspace(low, high, 61).tolist():
        poses = skeleton.poses(neutral | {motor.name: position})
        back = np.linalg.inv(poses[hand.name])
        sweep.append((position, {name: back @ pose for name, pose in poses.items()}))
    return sweep


def _tip(
    finger: list[Link], clouds: dict[Link, np.ndarray], poses: Poses, wrist: np.ndarray, has_jaw: bool
) -> tuple[Link, np.ndarray]:
    """The link at a finger's end, and that end in its frame."""
    reach = {x: np.linalg.norm(transformed(poses[x.name], clouds[x]) - wrist, axis=1) for x in finger}
    link = max(finger, key=lambda x: reach[x].max())
    if has_jaw and link.joints[0].kind == "hinge":  # a jaw may open so far that it points back
        reach[link] = np.linalg.norm(clouds[link] - link.joints[0].anchor, axis=1)
    far = clouds[link][reach[link] > reach[link].max() - 0.1 * np.ptp(reach[link])]
    return link, (far.min(0) + far.max(0)) / 2


def _fingers(mechanism: Mechanism) -> tuple[Link, list[list[Link]]] | None:
    """The hand, and the links of each finger that moves: two that work together, or one jaw."""
    hand = mechanism.links[0]
    while len(children := [x for x in mechanism.links if x.parent == hand.name]) == 1:
        hand = children[0]
    if not children:
        is_jaw = len(mechanism.links) > 4 and names.says_gripper([hand])
        above = mechanism.link(str(hand.parent))
        spins = (
            is_jaw
            and above.joints
            and abs(hand.joints[0].placed(hand.pose)[1] @ above.joints[-1].direction) > 0.9
        )
        return (above, [[hand]]) if is_jaw and not spins and hand.joints[0].driven else None
    fingers = [mechanism.carried(child) for child in children]
    for loop in mechanism.loops:  # the rods of a linkage belong to its finger
        joined = [x for x in fingers if any(mechanism.link_with(end) in x for end in loop.ends)]
        fingers = [x for x in fingers if x not in joined] + [[link for x in joined for link in x]] * bool(
            joined
        )
    fingers.sort(key=lambda finger: not any(x.driven for link in finger for x in link.joints))
    motors = [sum(x.driven for link in finger for x in link.joints) for finger in fingers]
    follows = len(fingers) == 2 and any(x.follows for link in fingers[1] for x in link.joints)
    is_gripper = motors == [1, 1] or (motors == [1, 0] and follows)
    return (hand, fingers) if is_gripper and len(mechanism.chain(hand.name)) > 3 else None


def _couple(mechanism: Mechanism, leader: Axis, follower: Axis, fingers: list[list[Link]]) -> None:
    """Make the second finger move against the first."""
    poses, speeds = mechanism.poses({}), []
    for joint, finger in zip((leader, follower), fingers):
        anchor, direction = joint.placed(poses[mechanism.link_of(joint).name])
        tip = transformed(poses[finger[-1].name], surface(finger[-1].colliders or finger[-1].visuals).mean(0))
        speeds.append(direction if joint.kind == "slide" else np.cross(direction, tip - anchor))
    sign = -float(np.sign(speeds[0] @ speeds[1])) or 1.0
    offset = np.mean(follower.limits or follower.reference) - sign * np.mean(
        leader.limits or leader.reference
    )
    follower.follows, follower.driven = (leader.name, (float(offset), sign)), False
    leader.effort, leader.kp, leader.kd = (
        getattr(leader, x) + getattr(follower, x) for x in ("effort", "kp", "kd")
    )


def _tool_axes(hand: Link, outwards: np.ndarray, opening: np.ndarray) -> np.ndarray:
    """The tool's axes as a pose in the hand's frame. They lie along the wrist's or the hand's, if near."""
    along = [sign * joint.direction for joint in hand.joints for sign in (1, -1)]
    approach = snapped(outwards, np.array([*along, *DIRECTIONS]), 0.9)
    across = snapped(opening - approach * (approach @ opening), DIRECTIONS, 0.999)
    across = snapped(across - approach * (approach @ across), DIRECTIONS, 1.0)
    return pose_of(np.zeros(3), np.column_stack([np.cross(across, approach), across, approach]))


def _pad(points: np.ndarray, side: int, length_m: float) -> Solid:
    """A box behind the inner face of a fingertip, which is on this `side` of the tool's y axis.

    The box's own y axis points into the finger.
    """
    flip = turned((0, 0, np.pi * (side < 0)))
    tip = transformed(flip.T, points[points[:, 2] > points[:, 2].max() - length_m])
    if (slope := _slope(tip[:, [2, 1]])) > _STEEPEST_RAD:
        slope, tip[:, 1] = (
            0.0,
            tip[:, 1].clip(min=tip[tip[:, 2] > tip[:, 2].max() - 0.05 * length_m, 1].min()),
        )
    tilt = turned((-slope, 0, 0))
    tip = transformed(tilt.T, tip)
    face = tip[tip[:, 1] < tip[:, 1].min() + 0.15 * length_m]
    low, high = np.array([face[:, 0].min(), tip[:, 1].min(), face[:, 2].min()]), tip.max(0)
    high[:2] = face[:, 0].max(), min(high[1], low[1] + 0.4 * length_m)
    half = np.maximum((high - low) / 2, 0.1 * length_m)
    centre = np.array([(low[0] + high[0]) / 2, low[1] + half[1], high[2] - half[2]])
    return Solid("box", flip @ tilt @ pose_of(centre), tuple(half.tolist()), role="pad")


def _slope(profile: np.ndarray) -> float:
    """The slope of a fingertip's inner face. If the face has steps, that of the last one counts."""
    end, length_m = profile[:, 0].max(), np.ptp(profile[:, 0])
    for share in (1.0, 0.5, 0.25):
        part = profile[profile[:, 0] >= end - share * length_m]
        slope = flat_side(part, 0.7, 0.5)
        heights = part @ (-math.sin(slope), math.cos(slope))
        on_face = part[heights < heights.min() + 0.02 * length_m, 0]
        if np.ptp(on_face) > 0.6 * share * length_m and np.histogram(on_face, 5)[0].all():
            return slope
    return 0.0


def _measured(
    hand: Link,
    motor: Axis,
    pads: dict[Link, Solid],
    sweep: list[tuple[float, Poses]],
    axes: np.ndarray,
    finger_m: float,
) -> Hand:
    """Follow the pads from closed to open, to find both ends of the stroke and the point between them."""
    faces = np.array(
        [
            [x[link.name] @ pad.pose @ pose_of(np.array([0, -pad.size[1], 0])) for link, pad in pads.items()]
            for _, x in sweep
        ]
    )
    positions, gaps = np.array([x for x, _ in sweep]), (faces[:, 0, :3, 3] - faces[:, 1, :3, 3]) @ axes[:3, 1]
    is_facing = (faces[:, 0, :3, 1] @ faces[0, 0, :3, 1]) > math.cos(_WIDEST_RAD)
    widest = int(np.where(is_facing, gaps, -np.inf).argmax()) or len(gaps) - 1
    closed_pos = float(np.interp(0.0, gaps[: widest + 1], positions[: widest + 1]))
    tool = axes.copy()
    tool[:3, 3] = faces[widest // 2, :, :3, 3].mean(0)
    if hand in pads:  # the object lies against the finger that does not move
        parallel = (faces[: widest + 1, 0, :3, 1] @ faces[0, 1, :3, 1]).argmin()
        width_m = min(max(gaps[parallel], 0.3 * finger_m), gaps[widest])
        tool[:3, 3] = faces[0, 1, :3, 3] + axes[:3, 1] * width_m / 2
    first, second = (pad.name for pad in pads.values())
    ends = (motor.within_limits(round(x, 5)) for x in (float(positions[widest]), closed_pos))
    gripper = GripperDescription(
        joint=motor.name, open_pos=next(ends), closed_pos=next(ends), pads=(first, second)
    )
    return Hand(hand, tool, finger_m, float(gaps[widest] - max(gaps[0], 0)), gripper, pads)


def add_grip(mechanism: Mechanism, hand: Hand, notes: Notes) -> float:
    """Set the gripper's gains so that it grips an object of a third of its opening. Returns its stroke."""
    motor = next(joint for joint in mechanism.joints if joint.name == hand.gripper.joint)
    stroke = abs(hand.gripper.open_pos - hand.gripper.closed_pos)
    lever = hand.opening_m / stroke
    wanted = _GRIP_N_PER_M * hand.opening_m * lever
    if not motor.effort:
        motor.effort = float(f"{wanted:.2g}")
        notes.add("guess", "Torque limits, from the load. Put the motors' own in robot.xml", motor.name)
    kp = min(wanted, motor.effort) / (stroke / 3)
    if motor.kp < kp / 3:
        if motor.kp:
            grip_n = motor.kp * stroke / 3 / lever
            notes.add("repair", f"The gains of {motor.name} gripped with {grip_n:.2g} N, and are raised")
        motor.kp, motor.kd = float(f"{kp:.3g}"), float(f"{kp * _CLOSING_S / 2:.3g}")
    # Without the inertia of its gears, a light finger would cross an object within one time step.
    armature = float(f"{min(motor.effort, motor.kp * stroke) * TIMESTEP_S * _CLOSING_S / stroke / 2:.2g}")
    for joint in (x for link in mechanism.carried(hand.link)[1:] for x in link.joints):
        if (joint is motor or joint.follows) and joint.kind == motor.kind and joint.armature < armature:
            joint.armature = armature
            notes.add(
                "repair", f"Fingers got an armature of {armature:g}, which a firm grip needs", joint.name
            )
    grip_n = min(motor.kp * stroke / 3, motor.effort) / lever
    opening = f"opens by {1000 * hand.opening_m:.0f} mm, and grips a third of that with {grip_n:.0f} N"
    notes.add("guess", f"The gripper {motor.name} {opening}. Its pads", *hand.gripper.pads)
    return stroke
