"""A pose to stand in: knees bent, soles level, and the feet under the centre of mass."""

import numpy as np
from scipy.optimize import least_squares

from footwork.robots.importing.anatomy import Leg, neutral_pos
from footwork.robots.importing.colliders import Sole
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, transformed

BIPED_KNEE_RAD, OTHER_KNEE_RAD = 0.42, 1.5
SPLAY_RAD = 0.1
"""Legs on ball feet lean outwards, for a wider stance."""
ARM_OUT_RAD = 0.3
"""From hanging straight down, to clear the hips."""
LEG_STIFFNESS = 3.0
"""With over two legs: a joint's kp, times the number of legs, over the weight times the height."""
_ROUNDS = 8
_MARGIN = 0.05  # of a joint's range, kept from each limit


def placed(mechanism: Mechanism, leg: Leg) -> list[tuple[Axis, np.ndarray, np.ndarray]]:
    """Each driven hinge of the leg, with its place and its direction when the robot is as drawn."""
    poses = mechanism.poses({})
    return [
        (joint, transformed(poses[link.name], joint.anchor), poses[link.name][:3, :3] @ joint.direction)
        for link in leg.links
        for joint in link.joints
        if joint.kind == "hinge" and joint.driven
    ]


def pitch_joints(mechanism: Mechanism, leg: Leg) -> list[Axis]:
    """Those that swing the leg forward and back, from the hip down."""
    return [joint for joint, _, direction in placed(mechanism, leg) if abs(direction[1]) > 0.8]


def standing_pos(mechanism: Mechanism, legs: list[Leg], soles: list[Sole]) -> dict[str, float]:
    """Joints of no leg take the file's own pose, if it has one."""
    on_legs = {joint.name for leg in legs for joint in leg.joints}
    suggested = {name: x for name, x in mechanism.rest_pos.items() if name not in on_legs}
    joint_pos, forward_m = neutral_pos(mechanism) | suggested, 0.0
    if legs and not suggested:
        joint_pos |= _arms_lowered(mechanism, legs, joint_pos)
    for leg, sole in zip(legs, soles):
        for joint, pos, direction in placed(mechanism, leg)[:1] if not sole.flat else ():
            if abs(direction[0]) > 0.8:
                outwards = joint.reference + SPLAY_RAD * np.sign(pos[1] * direction[0])
                joint_pos[joint.name] = float(np.clip(outwards, *_room(joint)))
    for _ in range(_ROUNDS if legs else 0):  # bending the legs moves the centre of mass
        for leg, sole in zip(legs, soles):
            joint_pos |= _bent(mechanism, leg, sole, joint_pos, forward_m, len(legs) == 2)
        behind_m = _behind_m(mechanism, legs, soles, joint_pos)
        if abs(behind_m) < 5e-4:
            break
        forward_m += behind_m / 2  # a whole step overshoots, since the legs' giving grows with it
    return joint_pos


def _arms_lowered(mechanism: Mechanism, legs: list[Leg], joint_pos: dict[str, float]) -> dict[str, float]:
    """Many humanoids are drawn with their arms stretched out, which no motor should hold for long."""
    poses, lowered = mechanism.poses(joint_pos), {}
    settled = {link for leg in legs for link in mechanism.chain(leg.foot.name)}
    for link in mechanism.links:
        for joint in (x for x in link.joints if x.kind == "hinge" and x.driven and link not in settled):
            arm, forward = mechanism.carried(link), (poses[link.name][:3, :3] @ joint.direction)[0]
            ahead, y, z = _com(arm, poses) - transformed(poses[link.name], joint.anchor)
            raised = np.arctan2(abs(y), -z)
            if abs(forward) > 0.9 and abs(raised - np.pi / 2) < 0.6 and abs(y) > abs(ahead) and arm[1:]:
                angle = joint_pos[joint.name] - np.sign(y * forward) * (raised - ARM_OUT_RAD)
                lowered[joint.name] = float(np.clip(angle, *_room(joint)))
                settled.update(arm)
    return lowered


def _com(links: list[Link], poses: dict[str, np.ndarray]) -> np.ndarray:
    centres = [transformed(poses[link.name], link.com) for link in links]
    return np.asarray(np.average(centres, axis=0, weights=[link.mass for link in links]))


def _behind_m(mechanism: Mechanism, legs: list[Leg], soles: list[Sole], joint_pos: dict[str, float]) -> float:
    """How far the middle of the loaded soles is behind the centre of mass."""
    poses = mechanism.poses(joint_pos)
    soles_m = [
        (poses[leg.foot.name] @ sole.pose)[0, 3] + (_giving_m(poses, leg, sole) if len(legs) > 2 else 0.0)
        for leg, sole in zip(legs, soles)
    ]
    return float(_com(mechanism.links, poses)[0] - np.mean(soles_m))


def _giving_m(poses: dict[str, np.ndarray], leg: Leg, sole: Sole) -> float:
    """How far forward a sole moves as its leg gives, with the weight on half of the legs.

    Left uncorrected, it tips a quadruped onto its haunches.
    """
    foot = (poses[leg.foot.name] @ sole.pose)[:3, 3]
    rates = [
        np.cross(
            poses[link.name][:3, :3] @ joint.direction, foot - transformed(poses[link.name], joint.anchor)
        )
        for link in leg.links
        for joint in link.joints
    ]
    return float(sum(x * z for x, _, z in rates) * 2 / (LEG_STIFFNESS * max(-foot[2], 1e-3)))


def _room(joint: Axis) -> tuple[float, float]:
    low, high = joint.limits or (-np.pi, np.pi)
    return low + _MARGIN * (high - low), high - _MARGIN * (high - low)


def _bent(
    mechanism: Mechanism, leg: Leg, sole: Sole, joint_pos: dict[str, float], forward_m: float, biped: bool
) -> dict[str, float]:
    """The sole goes `forward_m` ahead of the hip."""
    joints = pitch_joints(mechanism, leg)
    if len(joints) < 2:
        return {}
    names, carrier = [x.name for x in joints], {x: link for link in leg.links for x in link.joints}
    limb = Mechanism("", mechanism.source, mechanism.chain(leg.foot.name))

    def shape(angles: np.ndarray) -> tuple[float, float, float]:
        """The knee's bend, the sole's distance ahead in leg lengths, and its slope."""
        poses = limb.poses(joint_pos | dict(zip(names, angles)))
        points = [transformed(poses[carrier[x].name], x.anchor) for x in joints]
        foot = poses[leg.foot.name] @ sole.pose
        hip, knee, ankle = (complex(-x[2], -x[0]) for x in [*points, foot[:3, 3]][:3])
        length_m = abs(knee - hip) + abs(ankle - knee) + 1e-9
        bend = float(np.angle((ankle - knee) * (knee - hip).conjugate()))
        return bend, (foot[0, 3] - points[0][0] - forward_m) / length_m, foot[2, 0] * sole.flat

    def solved(bend: float) -> tuple[float, np.ndarray]:
        def errors(angles: np.ndarray) -> list[float]:
            return [*(np.subtract(shape(angles), (bend, 0, 0)) * (1, 5, 5)), *1e-3 * (angles - start)]

        fit = least_squares(errors, start, bounds=(low, high))
        return fit.cost, fit.x

    low, high = np.array([_room(joint) for joint in joints]).T
    start = np.clip([mechanism.rest_pos.get(name, joint_pos[name]) for name in names], low, high)
    # Where the limits allow both, a knee bends as the file has it, or else as a person's or a dog's elbow.
    drawn = shape(start)[0]
    usual = np.sign(drawn) if abs(drawn) > 0.3 else 1.0 if biped else -1.0
    bend = usual * (BIPED_KNEE_RAD if biped else OTHER_KNEE_RAD)
    (cost, angles), (other_cost, other) = solved(bend), solved(-bend)
    return dict(zip(names, (other if other_cost < cost - 1e-3 else angles).tolist()))
