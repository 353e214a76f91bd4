"""Describes a robot with a fixed base. An arm gets a tool frame, and a pose that points it at the table."""

import re

import numpy as np

from footwork.robots.description import Description
from footwork.robots.importing import colliders, gains, grippers, self_collision, stance
from footwork.robots.importing.anatomy import DIRECTIONS
from footwork.robots.importing.grippers import Hand
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, Solid, pose_of, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.orientation import snapped
from footwork.robots.importing.shapes import around, extent, outline, pointing, surface
from footwork.robots.importing.skeleton import Skeleton

TOOL_SITE = "tool"
_FEWEST_JOINTS = 4
_AHEAD, _ABOVE = 0.42, 0.2
"""Where the tool is by default, in arm lengths from the first joint's axis and above the table."""
_STARTS = 8
_FLANGE = re.compile(r"attachment|tool|tcp|flange|pinch|(?<![a-z])ee(?![a-z])")


def describe_fixed(mechanism: Mechanism, may_turn: bool, notes: Notes) -> Description:
    """Give the robot its colliders, pose and gains, in place. With `may_turn`, an arm is turned to face x."""
    hand, joint_pos = grippers.find_hand(mechanism, notes), stance.resting_pos(mechanism, [])
    if wrist := hand.link if hand else _last_link(mechanism, notes):
        mechanism.tool = TOOL_SITE
        wrist.frames[TOOL_SITE] = hand.tool if hand else _flange(wrist)
        notes.add("guess", f"The site {TOOL_SITE}, on {wrist.name}, is the end effector")
        joint_pos |= _reaching(mechanism, wrist, joint_pos, may_turn, notes)
    if hand:
        joint_pos[hand.gripper.joint] = hand.gripper.open_pos
        stroke = grippers.add_grip(mechanism, hand, notes)
    joint_pos = {x.name: x.within_limits(round(joint_pos[x.name], 5)) for x in mechanism.joints}
    joints = gains.propose(mechanism, [], joint_pos, 0.0, notes)
    if hand:
        scale = {"action_scale": float(f"{0.45 * stroke:.3g}")}
        joints[hand.gripper.joint] = joints[hand.gripper.joint].model_copy(update=scale)
    _fit_colliders(mechanism, hand, joint_pos, notes)
    self_collision.add_pairs(mechanism, joints, {}, {}, notes)
    return Description(
        name=mechanism.name,
        base=mechanism.links[0].name,
        end_effector=mechanism.tool,
        gripper=hand.gripper if hand else None,
        joints=joints,
    )


def _last_link(mechanism: Mechanism, notes: Notes) -> Link | None:
    """The end of the chain that leaves the base, if that is long enough to be an arm."""
    link = mechanism.links[0]
    while len(children := [x for x in mechanism.links if x.parent == link.name]) == 1:
        link = children[0]
    if sum(x.driven for part in mechanism.chain(link.name) for x in part.joints) < _FEWEST_JOINTS:
        return None
    notes.add("guess", "The arm has no gripper with two fingers")
    return link


def _flange(link: Link) -> np.ndarray:
    """A frame that the file names as the tool's, or else the link's far end along its joint's axis."""
    joint, points = link.joints[-1], extent(link)
    outwards = joint.direction * (np.sign((link.com - joint.anchor) @ joint.direction) or 1)
    came = transformed(np.linalg.inv(link.pose), np.zeros(3))
    if abs(ahead := (joint.anchor - came) @ joint.direction) > 1e-3:
        outwards = joint.direction * np.sign(ahead)
    named = [pose[:3, 3] for name, pose in link.frames.items() if _FLANGE.search(name.lower())]
    end = joint.anchor + outwards * ((points - joint.anchor) @ outwards).max()
    return pose_of(max(named, key=lambda pos: pos @ outwards, default=end)) @ pointing(outwards)


def _reaching(
    mechanism: Mechanism, wrist: Link, joint_pos: dict[str, float], may_turn: bool, notes: Notes
) -> dict[str, float]:
    """A pose with the tool pointing down in front of the base, well within the limits."""
    base, chain, skeleton = mechanism.links[0], mechanism.chain(wrist.name), Skeleton(mechanism)
    motors = [joint for link in chain for joint in link.joints if joint.driven]
    names = [joint.name for joint in motors]

    def placed(angles: np.ndarray) -> np.ndarray:
        """The poses of the chain's links and then of the tool, in the world."""
        poses = skeleton.poses(joint_pos | dict(zip(names, angles)))
        return np.asarray(
            base.pose @ [*(poses[x.name] for x in chain), poses[wrist.name] @ wrist.frames[TOOL_SITE]]
        )

    own = np.array([joint_pos[name] for name in names])
    points = placed(own)[1:, :3, 3]
    length_m = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    if may_turn and _turn_to_front(base, motors[0], (points[-1] - points[0]) / length_m):
        notes.add("repair", f"{base.name} is turned, so that the arm faces x. --forward says otherwise")
    tool, first = placed(own)[[-1, 1]]
    ahead, aside, _ = (tool[:3, 3] - first[:3, 3]) / length_m
    if (
        mechanism.rest_pos
        and tool[2, 2] < -0.97
        and abs(aside) < 0.1 < ahead
        and tool[2, 3] > 0.05 * length_m
    ):
        notes.add("kept", "The file's own pose")
        return {}
    goal = np.array([first[0, 3] + _AHEAD * length_m, first[1, 3], _ABOVE * length_m + base.pose[2, 3]])
    low, high = np.array([_inner_range(joint) for joint in motors]).T
    middle = np.clip(own if mechanism.rest_pos else (low + high) / 2, low, high)

    def errors(angles: np.ndarray) -> np.ndarray:
        poses = placed(angles)
        sunk = (
            np.minimum(poses[2:-1, 2, 3] - min(goal[2], poses[2, 2, 3]), 0) / length_m
        )  # the elbow stays up
        down, across = poses[-1, :3, 2] - (0, 0, -1), poses[-1, 0, 1]
        near = (poses[-1, :3, 3] - goal) / length_m * (3, 10, 3)
        return np.concatenate([near, 10 * down, [0.3 * across], 3 * sunk, 0.05 * (angles - middle)])

    starts = [middle, *np.random.default_rng(0).uniform(low, high, (_STARTS, len(names)))]
    best = min((stance.fitted(errors, x, low, high) for x in starts), key=lambda fit: fit.cost).x
    if placed(best)[-1, 2, 2] > -0.95:
        notes.add("warning", "The arm cannot point its tool down in front of its base")
    text = "The default pose, with the tool pointing down in front of the base"
    notes.add("guess", text + (", which the file's own does not have" if mechanism.rest_pos else ""))
    return dict(zip(names, best.tolist()))


def _inner_range(joint: Axis) -> tuple[float, float]:
    low, high = joint.limits or (-np.pi, np.pi)
    margin = 0.1 * min(high - low, np.pi)
    return low + margin, high - margin


def _turn_to_front(base: Link, first: Axis, towards: np.ndarray) -> bool:
    """An arm that cannot turn all the way round faces where it is drawn to reach."""
    if not first.limits or np.ptp(first.limits) > 1.5 * np.pi or np.hypot(*towards[:2]) < 0.25:
        return False
    x, y, _ = snapped(towards * (1, 1, 0), DIRECTIONS, 0.0)
    base.pose = pose_of(np.zeros(3), np.array([[x, y, 0], [-y, x, 0], [0, 0, 1]])) @ base.pose
    return bool(x < 0.5)


def _fit_colliders(
    mechanism: Mechanism, hand: Hand | None, joint_pos: dict[str, float], notes: Notes
) -> None:
    """An arm gets one capsule on each link, since each is a pair with every object."""
    poses, base = Skeleton(mechanism).poses(joint_pos), mechanism.links[0]
    fingers = mechanism.carried(hand.link)[1:] if hand else []
    for link in mechanism.links:
        before = link.colliders
        if hand and link is hand.link:
            link.colliders = _palm(hand)
        elif mechanism.tool and before:
            link.colliders = [] if link in fingers else [around(outline(before))]
        table_z = 1e-3 if mechanism.tool and link is not base and base.pose[2, 3] >= 0 else -np.inf
        link.colliders = colliders.fitted(link, base.pose @ poses[link.name], table_z)
        link.colliders += [hand.pads[link]] if hand and link in hand.pads else []
        link.visuals = link.visuals or before
        if before:
            notes.add("guess", "Spheres and capsules replace the colliders of", link.name)


def _palm(hand: Hand) -> list[Solid]:
    """A capsule for the hand's front and one for its back, both clear of what the fingers hold."""
    points = transformed(np.linalg.inv(hand.tool), surface(hand.link.colliders or hand.link.visuals))
    clear_z = -0.6 * hand.finger_m
    points = points[points[:, 2] < clear_z]
    if len(points) < 20:
        return []
    is_front = points[:, 2] > (points[:, 2].min() + points[:, 2].max()) / 2
    halves = [around(points[x]) for x in (is_front, ~is_front) if x.sum() > 3]
    backs = [pose_of(np.array([0, 0, min(clear_z - outline([x])[:, 2].max(), 0)])) for x in halves]
    return [solid.moved(hand.tool @ back) for solid, back in zip(halves, backs)]
