"""Figures for the motors that a file does not give, from the robot's weight and size.

The factors are such that the Go2 and the G1 come out near the values that they walk with.
"""

import math

import numpy as np

from footwork.robots.description import JointDescription
from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.stance import LEG_STIFFNESS, pitch_joints

GRAVITY = 9.81
SAG = {"hinge": 0.08, "slide": 0.005}
"""How far gravity, at its worst, pulls a joint that is no leg's from its target. In rad and m."""
SPEED = {"hinge": 20.0, "slide": 1.0}
_SHARES_OF_EFFORT = {"armature": 3e-4, "damping": 3e-3, "friction": 6e-3}
_SLOWEST_RAD_S = 2 * math.pi * 3
_LEG_SATURATION_RAD = 0.4
_AMPLE = 3.0
"""A torque limit over this many times any joint's need is a placeholder, and says nothing of the motor."""


def propose(
    mechanism: Mechanism, legs: list[Leg], joint_pos: dict[str, float], height_m: float, notes: Notes
) -> dict[str, JointDescription]:
    """Also fills in the joints' own missing figures."""
    poses, proposed = mechanism.poses(joint_pos), {}
    weight_nm = mechanism.mass * GRAVITY * height_m
    loads = {x: _load(mechanism, poses, link, x) for link in mechanism.links for x in link.joints}
    for link in mechanism.links:
        for joint in link.joints:
            leg = next((leg for leg in legs if joint in leg.joints and joint.kind == "hinge"), None)
            inertia, gravity = loads[joint]
            heaviest = max(
                weight_nm / 2, *(3 * x for other, (_, x) in loads.items() if other.kind == joint.kind)
            )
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
            figures = {"kp": kp, "kd": kd, "action_scale": reach, "velocity_limit": joint.velocity}
            proposed[joint.name] = JointDescription(
                default_pos=joint_pos[joint.name], **{key: float(f"{x:.3g}") for key, x in figures.items()}
            )
    return proposed


def _for_leg(
    mechanism: Mechanism, leg: Leg, joint: Axis, legs: int, weight_nm: float, height_m: float
) -> tuple[float, float, float]:
    """kp, kd and the action's range."""
    pitching = pitch_joints(mechanism, leg)
    ankle = (
        len(pitching) > 2
        and leg.joints.index(joint) >= leg.joints.index(pitching[2]) - 1
        and joint is not pitching[1]
    )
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
    anchor, direction = (
        transformed(poses[link.name], joint.anchor),
        poses[link.name][:3, :3] @ joint.direction,
    )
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
    for name, share in _SHARES_OF_EFFORT.items():
        if not getattr(joint, name):
            setattr(joint, name, float(f"{share * min(joint.effort, ample_effort):.2g}"))
            notes.add(
                "guess", f"The {name} of joints, as up to {share:g} times their torque limit", joint.name
            )
