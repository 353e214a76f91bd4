"""Proposes a standing pose, and the PD gains and motor limits that hold it, from weight and size.

The factors are such that the Go2 and the G1 come out near the values that they walk with.
"""

import math

import numpy as np
from scipy.optimize import least_squares

from footwork.robots.description import JointDescription
from footwork.robots.importing.anatomy import Leg, Sole, neutral_pos
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, Notes, transformed

BIPED_KNEE_RAD, OTHER_KNEE_RAD = 0.42, 1.5
SPLAY_RAD = 0.1
"""Legs on ball feet lean outwards, for a wider stance."""
ARM_OUT_RAD = 0.3
"""From hanging straight down, to clear the hips."""
LEG_STIFFNESS = 3.0
"""With over two legs: a joint's kp, times the number of legs, over the weight times the height."""
_ROUNDS = 8
_MARGIN = 0.05  # of a joint's range, kept from each limit
GRAVITY = 9.81
SAG = {"hinge": 0.08, "slide": 0.005}
"""How far gravity, at its worst, pulls a joint that is no leg's from its target. In rad and m."""
SPEED = {"hinge": 20.0, "slide": 1.0}
_FRACTIONS_OF_EFFORT = {"armature": 3e-4, "damping": 3e-3, "friction": 6e-3}
_SLOWEST_RAD_S = 2 * math.pi * 3
_LEG_SATURATION_RAD = 0.4
_AMPLE = 3.0
"""A torque limit over this many times any joint's need is a placeholder, and says nothing of the motor."""


def placed(mechanism: Mechanism, leg: Leg) -> list[tuple[Axis, np.ndarray, np.ndarray]]:
    """Return each driven hinge of the leg, with its anchor and direction in the file's zero pose."""
    poses = mechanism.poses({})
    joints = ((joint, *joint.placed(poses[link.name])) for link in leg.links for joint in link.joints)
    return [(x, pos, direction) for x, pos, direction in joints if x.kind == "hinge" and x.driven]


def pitch_joints(mechanism: Mechanism, leg: Leg) -> list[Axis]:
    """Return the joints that swing the leg forward and back, from the hip down."""
    return [joint for joint, _, direction in placed(mechanism, leg) if abs(direction[1]) > 0.8]


def standing_pos(mechanism: Mechanism, legs: list[Leg], soles: list[Sole]) -> dict[str, float]:
    """Find a standing pose: knees bent, soles level, and the feet under the centre of mass.

    Joints of no leg take the file's own pose, if it has one.
    """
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
            arm, (anchor, (forward, _, _)) = mechanism.carried(link), joint.placed(poses[link.name])
            ahead, y, z = _com(arm, poses) - anchor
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
    axes = (joint.placed(poses[link.name]) for link in leg.links for joint in link.joints)
    rates = [np.cross(direction, foot - anchor) for anchor, direction in axes]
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


def propose(
    mechanism: Mechanism, legs: list[Leg], joint_pos: dict[str, float], height_m: float, notes: Notes
) -> dict[str, JointDescription]:
    """Propose each motor's PD gains and action scale, and fill in the joints' missing limits and losses."""
    poses, proposed = mechanism.poses(joint_pos), {}
    weight_nm = mechanism.mass * GRAVITY * height_m
    loads = {x: _load(mechanism, poses, link, x) for link in mechanism.links for x in link.joints}
    for link in mechanism.links:
        for joint in link.joints:
            leg = next((leg for leg in legs if joint in leg.joints and joint.kind == "hinge"), None)
            inertia, gravity = loads[joint]
            heaviest = max(weight_nm / 2, *(3 * x for j, (_, x) in loads.items() if j.kind == joint.kind))
            _fill_in(joint, weight_nm / 2 if leg else 3 * gravity, _AMPLE * max(heaviest, 0.5), notes)
            if not joint.driven:
                continue
            if leg:
                kp, kd, reach = _for_leg(mechanism, leg, joint, len(legs), weight_nm, height_m)
            else:
                inertia, sag = inertia + joint.armature, SAG[joint.kind]
                kp = min(max(gravity / sag, inertia * _SLOWEST_RAD_S**2), joint.effort / sag)
                low, high = joint.limits or (-math.pi, math.pi)
                kd, reach = 1.4 * math.sqrt(kp * inertia), 0.0 if legs else (high - low) / 2
            values = {"kp": kp, "kd": kd, "action_scale": reach, "velocity_limit": joint.velocity}
            rounded = {key: float(f"{x:.3g}") for key, x in values.items()}
            proposed[joint.name] = JointDescription(default_pos=joint_pos[joint.name], **rounded)
    return proposed


def _for_leg(
    mechanism: Mechanism, leg: Leg, joint: Axis, legs: int, weight_nm: float, height_m: float
) -> tuple[float, float, float]:
    """Return kp, kd and the action scale."""
    pitching = pitch_joints(mechanism, leg)
    order = leg.joints.index
    ankle = len(pitching) > 2 and order(joint) >= order(pitching[2]) - 1 and joint is not pitching[1]
    kp = weight_nm * (0.18 if ankle else 0.55 if legs == 2 else LEG_STIFFNESS / legs)
    kp = min(kp, joint.effort / _LEG_SATURATION_RAD)
    lag_s = (0.18 if ankle else 0.1) * math.sqrt(height_m / GRAVITY)
    return kp, kp * lag_s, (1.1 if joint in pitching else 0.55) * (0.73 if ankle else 1.0)


def _load(mechanism: Mechanism, poses: dict[str, np.ndarray], link: Link, joint: Axis) -> tuple[float, float]:
    """The inertia that the joint moves, and the most that gravity could ask of it."""
    carried = mechanism.carried(link)
    if joint.kind == "slide":
        mass = sum(x.mass for x in carried)
        return mass, mass * GRAVITY
    anchor, direction = joint.placed(poses[link.name])
    inertia = moment = 0.0
    for part in carried:
        own = poses[part.name][:3, :3].T @ direction
        lever_m = float(np.linalg.norm(transformed(poses[part.name], part.com) - anchor))
        inertia += own @ part.inertia @ own + part.mass * lever_m**2
        moment += part.mass * lever_m
    return float(inertia), moment * GRAVITY


def _fill_in(joint: Axis, needed_effort: float, ample_effort: float, notes: Notes) -> None:
    if not joint.effort:
        joint.effort = float(f"{max(needed_effort, 0.5):.2g}")
        if joint.driven:
            notes.add("guess", "Torque limits, from the load. Put the motors' own in robot.xml", joint.name)
    if not joint.driven:
        return
    if not joint.velocity:
        joint.velocity = SPEED[joint.kind]
        notes.add("guess", "Speed limits. Put the motors' own in robot.toml", joint.name)
    if joint.effort > 3 * ample_effort:
        notes.add("warning", "Torque limits far above any load. Put the motors' own in robot.xml", joint.name)
    for name, fraction in _FRACTIONS_OF_EFFORT.items():
        if not getattr(joint, name):
            setattr(joint, name, float(f"{fraction * min(joint.effort, ample_effort):.2g}"))
            text = f"The {name} of joints, as up to {fraction:g} times their torque limit"
            notes.add("guess", text, joint.name)
