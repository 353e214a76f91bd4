"""Proposes PD gains, action scales and missing motor limits, from a robot's weight and size.

The factors are such that the Go2 and the G1 come out near the values that they walk with.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from footwork.robots.description import JointDescription
from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.mechanism import TIMESTEP_S, Axis, Link, Mechanism, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.skeleton import Poses, Skeleton, centre_of_mass
from footwork.robots.importing.stance import LEG_STIFFNESS, pitch_joints, sprawls

GRAVITY = 9.81
SAG = {"hinge": 0.08, "slide": 0.005}
"""How far gravity, at its worst, pulls a joint that is no leg's from its target. In rad and m."""
SPEED = {"hinge": 20.0, "slide": 1.0}
ARM_ACTION_RAD = 0.35
_ARM_SAG_SHARE = 0.2
"""Of `SAG`, for an arm, whose tool must go where it is sent."""
_LEG_SAG_RAD = 0.2
_FRACTIONS_OF_EFFORT = {"armature": 3e-4, "damping": 3e-3, "friction": 6e-3}
_SLOWEST_RAD_S = 2 * math.pi * 3
_LEG_SATURATION_RAD = 0.4
_WHEEL_LAG_S = 0.05
_AMPLE = 3.0
"""A torque limit over this many times any joint's need is a placeholder, and says nothing of the motor."""


def propose(
    mechanism: Mechanism,
    legs: list[Leg],
    joint_pos: dict[str, float],
    height_m: float,
    notes: Notes,
    wheel_radii: Mapping[Axis, float] | None = None,
    stiffness: float | None = None,
) -> dict[str, JointDescription]:
    """Propose each motor's PD gains and action scale, and fill in the joints' missing limits and losses.

    The file's own gains are kept, unless `stiffness` is given: a factor on the proposed ones.
    """
    skeleton, proposed, wheels = Skeleton(mechanism), {}, wheel_radii or {}
    standing_nm = _standing_torques(mechanism, skeleton, legs, joint_pos)
    poses, weight_nm = skeleton.poses(joint_pos), mechanism.mass * GRAVITY * height_m
    loads = {x: _load(mechanism, poses, link, x) for link in mechanism.links for x in link.joints}
    for joint, (inertia, gravity) in loads.items():
        if not joint.driven:
            _steady_spring(joint, inertia, notes)
            continue
        leg = next((leg for leg in legs if joint in leg.motors), None)
        lever_m = height_m if joint.kind == "slide" else 1.0  # a leg that slides takes a force
        heaviest = max(weight_nm / 2, *(3 * x for j, (_, x) in loads.items() if j.kind == joint.kind))
        needed = max(weight_nm / 2 / lever_m, 3 * standing_nm[joint]) if leg else 3 * gravity
        _fill_in(joint, needed, _AMPLE * max(heaviest, needed, 0.5), notes)
        if joint in wheels:
            proposed[joint.name] = _for_wheel(
                joint, wheels[joint], mechanism.mass / len(legs), height_m, notes
            )
            continue
        if leg:
            kp, lag_s, reach = _for_leg(mechanism, leg, joint, len(legs), weight_nm, height_m)
            kp = (
                max(min(kp / lever_m, joint.effort / _LEG_SATURATION_RAD), standing_nm[joint] / _LEG_SAG_RAD)
                / lever_m
            )
            kd, reach = kp * lag_s, reach * (0.5 * lever_m if joint.kind == "slide" else 1)
        else:
            kp, kd, reach = _for_other(mechanism, joint, inertia + joint.armature, gravity)
        kp, kd = kp * (stiffness or 1), kd * (stiffness or 1)
        if joint.kp and (stiffness is None or joint.kp >= kp):
            if leg and joint in pitch_joints(mechanism, leg):  # a stiffer joint needs less for a torque
                reach *= float(np.clip(math.sqrt(kp / joint.kp), 0.75, 1))
            values: dict[str, Any] = {"kp": float(f"{joint.kp:.9g}"), "kd": float(f"{joint.kd:.9g}")}
            notes.add("kept", "The file's own gains", joint.name)
            if not joint.kd:  # the joint's damping does that work in the file
                wanted = kd * joint.kp / kp if leg else kd * math.sqrt(joint.kp / kp)
                values |= _rounded(kd=max(wanted - joint.damping, 0.1 * wanted))
                notes.add("guess", "A kd for position actuators that have none", joint.name)
        else:
            values = _rounded(kp=kp, kd=kd)
            text = (
                "Gains that could not hold the pose are raised"
                if joint.kp
                else "Gains, from the weight and size"
            )
            notes.add("repair" if joint.kp else "guess", text, joint.name)
        values |= _rounded(action_scale=reach, velocity_limit=joint.velocity)
        proposed[joint.name] = JointDescription(default_pos=joint_pos[joint.name], **values)
    return proposed


def _rounded(**values: float) -> dict[str, Any]:
    return {key: float(f"{x:.3g}") for key, x in values.items()}


def _for_leg(
    mechanism: Mechanism, leg: Leg, joint: Axis, legs: int, weight_nm: float, height_m: float
) -> tuple[float, float, float]:
    """Return kp, kd over kp, and the action scale."""
    pitching, order = pitch_joints(mechanism, leg), leg.motors.index
    is_low = legs == 2 and len(pitching) > 2 and pitching[2].limits and order(joint) >= order(pitching[2]) - 1
    ankle = is_low and joint is not pitching[1]
    kp = weight_nm * (0.18 if ankle else 0.55 if legs == 2 else LEG_STIFFNESS / legs)
    lag_s = (0.18 if ankle else 0.1) * math.sqrt(height_m / GRAVITY)
    if legs > 2 and sprawls(mechanism, leg):
        return 2 * kp, lag_s, 0.8
    return kp, lag_s, (1.1 if joint in pitching else 0.55) * (0.73 if ankle else 1.0)


def _for_wheel(
    joint: Axis, radius_m: float, load_kg: float, height_m: float, notes: Notes
) -> JointDescription:
    """A full action rolls at a Froude number of 1."""
    notes.add("guess", "Wheels, whose targets are speeds", joint.name)
    speed = min(math.sqrt(GRAVITY * height_m) / radius_m, joint.velocity)
    kd = joint.kd if joint.kd and not joint.kp else load_kg * radius_m**2 / _WHEEL_LAG_S
    values = _rounded(kd=kd, action_scale=speed, velocity_limit=joint.velocity)
    return JointDescription(default_pos=0, kp=0, mode="velocity", **values)


def _for_other(
    mechanism: Mechanism, joint: Axis, inertia: float, gravity: float
) -> tuple[float, float, float]:
    """Return kp, kd and the action scale of a joint that is no leg's. A walker holds it."""
    sag = SAG[joint.kind] * (_ARM_SAG_SHARE if mechanism.tool else 1)
    kp = min(max(gravity / sag, inertia * _SLOWEST_RAD_S**2), joint.effort / max(sag, 0.4 * SAG[joint.kind]))
    low, high = joint.limits or (-math.pi, math.pi)
    reach = min(ARM_ACTION_RAD, (high - low) / 8) if mechanism.tool else (high - low) / 2
    return kp, 1.4 * math.sqrt(kp * inertia), 0.0 if mechanism.floating else reach


def _standing_torques(
    mechanism: Mechanism, skeleton: Skeleton, legs: list[Leg], joint_pos: dict[str, float]
) -> dict[Axis, float]:
    """What each leg's motors hold with the weight shared equally. Virtual work covers linkages too."""
    poses = skeleton.poses(joint_pos)
    feet = [
        transformed(np.linalg.inv(poses[x.foot.name]), x.points(poses)[-1]) for x in legs if len(legs) > 2
    ]

    def height_m(joint: Axis, change: float) -> float:
        moved = skeleton.poses(joint_pos | {joint.name: joint_pos[joint.name] + change})
        ground = [transformed(moved[leg.foot.name], foot)[2] for leg, foot in zip(legs, feet)]
        return float(centre_of_mass(mechanism.links, moved)[2] - np.mean(ground)) if ground else 0.0

    rates = {x: (height_m(x, 1e-3) - height_m(x, -1e-3)) / 2e-3 for leg in legs for x in leg.motors}
    return {joint: mechanism.mass * GRAVITY * abs(rate) for joint, rate in rates.items()}


def _load(mechanism: Mechanism, poses: Poses, link: Link, joint: Axis) -> tuple[float, float]:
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


def _steady_spring(joint: Axis, inertia: float, notes: Notes) -> None:
    """A spring that swings faster than a radian in a time step would make the simulation unstable."""
    if joint.stiffness * TIMESTEP_S**2 > joint.armature + inertia:
        joint.armature = float(f"{joint.stiffness * TIMESTEP_S**2:.2g}")
        notes.add("repair", "Springs too stiff for the time step got an armature", joint.name)


def _fill_in(joint: Axis, needed_effort: float, ample_effort: float, notes: Notes) -> None:
    if not joint.effort:
        joint.effort = float(f"{max(needed_effort, 0.5):.2g}")
        notes.add("guess", "Torque limits, from the load. Put the motors' own in robot.xml", joint.name)
    if not joint.velocity:
        joint.velocity = SPEED[joint.kind]
        notes.add("guess", "Speed limits. Put the motors' own in robot.toml", joint.name)
    motor_size = min(joint.effort, ample_effort)
    if joint.effort > 3 * ample_effort:
        motor_size = max(needed_effort / 2, 0.1)  # losses that the robot lacks would steady it in training
        notes.add("warning", "Torque limits far above any load. Put the motors' own in robot.xml", joint.name)
    for name, fraction in _FRACTIONS_OF_EFFORT.items():
        if not getattr(joint, name):
            setattr(joint, name, float(f"{fraction * motor_size:.2g}"))
            text = f"The {name} of joints, as up to {fraction:g} times their torque limit"
            notes.add("guess", text, joint.name)
