"""From a mechanism as its file has it to the one that is simulated, and its description."""

import re
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError, unknown
from footwork.robots.description import Description
from footwork.robots.importing import anatomy, colliders, gains, masses, shapes, stance
from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.colliders import Sole
from footwork.robots.importing.mechanism import Link, Mechanism, pose_of
from footwork.robots.importing.notes import Notes

_LARGEST_LINK_M = 20.0

Pairs = dict[str, tuple[str, float]]


def describe(mechanism: Mechanism, floating: bool | None, feet: Sequence[str], notes: Notes) -> Description:
    """Changes the mechanism in place."""
    masses.repair(mechanism, notes)
    masses.centre_base(mechanism)
    carriers = masses.weld(mechanism, notes)
    _check_size(mechanism)
    legs = _legs(mechanism, floating, feet, carriers, notes)
    drawn = mechanism.poses(anatomy.neutral_pos(mechanism))
    soles = [colliders.sole_of(leg, drawn[leg.foot.name], len(legs) == 2) for leg in legs]
    pairs = anatomy.find_pairs(mechanism, legs, notes) if legs else {}
    joint_pos = _tidied(mechanism, stance.standing_pos(mechanism, legs, soles), pairs)
    height_m = _fit_colliders(mechanism, legs, soles, joint_pos, notes)
    joints = gains.propose(mechanism, legs, joint_pos, height_m, notes)
    notes.add("guess", "The default pose, gains and action ranges in robot.toml, from the weight and size")
    sole_names = {leg.joints[0].name: _add_sole(mechanism, leg, sole) for leg, sole in zip(legs, soles)}
    sides = (*_sides(pairs, {name: name for name in joints}), *_sides(pairs, sole_names))
    paired = tuple(name for pair in sides for name in pair)
    # Sides go by prefixes, so a part in the middle whose name starts as another's has to be listed too.
    alike = [x for x in (*joints, *sole_names.values()) if x not in paired and x.startswith(paired)]
    return Description(
        name=re.sub(r"(?<=.)[_-]description$", "", mechanism.name),
        base=mechanism.links[0].name,
        imu_body=_imu(mechanism, carriers, notes),
        feet=tuple(sole_names.values()),
        foot_height_m=round(max((sole.radius for sole in soles), default=0.0), 6),
        sides=(*sides, *((name, name) for name in alike)),
        joints=joints,
    )


def _tidied(mechanism: Mechanism, joint_pos: dict[str, float], pairs: Pairs) -> dict[str, float]:
    """Rounded, and exactly symmetric."""
    mean = joint_pos | {
        name: (joint_pos[name] + sign * joint_pos[x]) / 2 for name, (x, sign) in pairs.items()
    }
    return {joint.name: joint.within_limits(round(mean[joint.name], 3)) for joint in mechanism.joints}


def _sides(pairs: Pairs, parts: dict[str, str]) -> list[tuple[str, str]]:
    """Each pair of `parts` once. They are by the name of a joint that stands for them."""
    order = list(parts)
    return [
        (parts[name], parts[pairs[name][0]])
        for i, name in enumerate(order)
        if name in pairs and pairs[name][0] in order[i + 1 :]
    ]


def _check_size(mechanism: Mechanism) -> None:
    for link in mechanism.links:
        points = shapes.outline(link.colliders + link.visuals)
        if len(points) and (size_m := np.ptp(points, axis=0).max()) > _LARGEST_LINK_M:
            raise UserError(
                f"the link {link.name!r} is {size_m:.0f} m across; "
                'if its mesh is in millimetres, give it scale="0.001 0.001 0.001"'
            )


def _legs(
    mechanism: Mechanism, floating: bool | None, feet: Sequence[str], carriers: dict[str, str], notes: Notes
) -> list[Leg]:
    for name in feet:
        if name not in carriers:
            raise unknown("link", name, carriers)
    if feet and floating is False:
        raise UserError("a robot with a fixed base has no feet; leave out one of the two")
    stated = floating if floating is not None else True if feet else mechanism.floating
    legs = [] if stated is False else anatomy.find_legs(mechanism, [carriers[name] for name in feet])
    mechanism.floating = bool(legs) if stated is None else stated
    if mechanism.floating and not legs:
        raise UserError(
            f"found no legs in {mechanism.source}; name its feet with --feet, or add --base fixed"
        )
    if stated is None:
        kind = "floats, since the robot has legs" if legs else "is fixed, since no legs were found"
        notes.add("guess", f"The base {kind}. --base says otherwise")
    if legs and not feet:
        notes.add("guess", "The feet, which --feet names otherwise", *(leg.foot.name for leg in legs))
    if legs:
        notes.add("guess", f"The x axis of {mechanism.links[0].name} points forward, and its z axis up")
        mechanism.links[0].pose = np.eye(4)
    return legs


def _fit_colliders(
    mechanism: Mechanism, legs: list[Leg], soles: list[Sole], joint_pos: dict[str, float], notes: Notes
) -> float:
    """Returns the base's height when it stands."""
    poses = mechanism.poses(joint_pos)
    depths = [sole.radius - (poses[leg.foot.name] @ sole.pose)[2, 3] for leg, sole in zip(legs, soles)]
    height_m = float(max(depths, default=0.0))
    if legs and height_m <= 0:
        raise UserError(f"the feet of {mechanism.source} are above its base; draw it with z up and x forward")
    lowest_z = -(1 - colliders.CLEARANCE_SHARE) * height_m if legs else -np.inf
    for link in mechanism.links:
        before, link.colliders = link.colliders, colliders.fitted(link, poses[link.name], lowest_z)
        link.visuals = link.visuals or before
        if before or link.colliders:
            notes.add(
                "guess", "Spheres and capsules that meet only the ground replace the colliders of", link.name
            )
    if legs:
        mechanism.links[0].pose = pose_of(np.array([0, 0, height_m]))
    return height_m


def _add_sole(mechanism: Mechanism, leg: Leg, sole: Sole) -> str:
    """A body of its own, so that contact of the foot can be told from that of the shin."""
    name = mechanism.unused(f"{leg.foot.name}_sole")
    spheres = [shapes.sphere(corner, sole.radius) for corner in sole.corners]
    mechanism.links.insert(
        mechanism.links.index(leg.foot) + 1, Link(name, leg.foot.name, sole.pose, colliders=spheres)
    )
    return name


def _imu(mechanism: Mechanism, carriers: dict[str, str], notes: Notes) -> str | None:
    base = mechanism.links[0].name
    found = [carrier for name, carrier in carriers.items() if re.search(r"(?<![a-z])imu", name.lower())]
    body = found[0] if found and base not in found else None
    if mechanism.floating:
        notes.add(
            "guess", f"The IMU's readings are in the axes of {body or base}. Your driver must give them so"
        )
    return body
