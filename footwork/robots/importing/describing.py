"""Turns a mechanism as its file has it into the one that is simulated, and writes its description."""

import re
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError, unknown
from footwork.robots.description import Description
from footwork.robots.importing import anatomy, stance
from footwork.robots.importing.anatomy import Leg, Sole
from footwork.robots.importing.mechanism import Link, Mechanism, Notes, outline, pose_of, sphere, transformed

_LARGEST_LINK_M = 20.0

Pairs = dict[str, tuple[str, float]]
TOKEN_MASS = 1e-6
"""For a moving link that has none, such as the middle of a universal joint. Armature gives it inertia."""
_SMALLEST_HALF_SIZE_M = 0.005
_FLATNESS = 1 - 1e-5  # just inside the triangle inequality, so that rounding does not break it


def describe(mechanism: Mechanism, floating: bool | None, feet: Sequence[str], notes: Notes) -> Description:
    """Prepare the mechanism for simulation, in place, and return the contents of its robot.toml."""
    repair(mechanism, notes)
    centre_base(mechanism)
    carriers = weld(mechanism, notes)
    _check_size(mechanism)
    legs = _legs(mechanism, floating, feet, carriers, notes)
    drawn = mechanism.poses(anatomy.neutral_pos(mechanism))
    soles = [anatomy.sole_of(leg, drawn[leg.foot.name], len(legs) == 2) for leg in legs]
    pairs = anatomy.find_pairs(mechanism, legs, notes) if legs else {}
    joint_pos = _tidied(mechanism, stance.standing_pos(mechanism, legs, soles), pairs)
    height_m = _fit_colliders(mechanism, legs, soles, joint_pos, notes)
    joints = stance.propose(mechanism, legs, joint_pos, height_m, notes)
    notes.add("guess", "The default pose, gains and action scales in robot.toml, from the weight and size")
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
    mean = joint_pos | {a: (joint_pos[a] + sign * joint_pos[b]) / 2 for a, (b, sign) in pairs.items()}
    return {joint.name: joint.within_limits(round(mean[joint.name], 3)) for joint in mechanism.joints}


def _sides(pairs: Pairs, parts: dict[str, str]) -> list[tuple[str, str]]:
    """Each pair of `parts` once. They are by the name of a joint that stands for them."""
    order = list(parts)
    firsts = (name for i, name in enumerate(order) if name in pairs and pairs[name][0] in order[i + 1 :])
    return [(parts[name], parts[pairs[name][0]]) for name in firsts]


def _check_size(mechanism: Mechanism) -> None:
    for link in mechanism.links:
        points = outline(link.colliders + link.visuals)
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
        fault = f"found no legs in {mechanism.source}"
        raise UserError(f"{fault}; name its feet with --feet, or add --base fixed")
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
    lowest_z = -(1 - anatomy.CLEARANCE_SHARE) * height_m if legs else -np.inf
    for link in mechanism.links:
        before, link.colliders = link.colliders, anatomy.fitted(link, poses[link.name], lowest_z)
        link.visuals = link.visuals or before
        if before or link.colliders:
            text = "Spheres and capsules that meet only the ground replace the colliders of"
            notes.add("guess", text, link.name)
    if legs:
        mechanism.links[0].pose = pose_of(np.array([0, 0, height_m]))
    return height_m


def _add_sole(mechanism: Mechanism, leg: Leg, sole: Sole) -> str:
    """A body of its own, so that contact of the foot can be told from that of the shin."""
    name = mechanism.unused(f"{leg.foot.name}_sole")
    spheres = [sphere(corner, sole.radius) for corner in sole.corners]
    link = Link(name, leg.foot.name, sole.pose, colliders=spheres)
    mechanism.links.insert(mechanism.links.index(leg.foot) + 1, link)
    return name


def _imu(mechanism: Mechanism, carriers: dict[str, str], notes: Notes) -> str | None:
    base = mechanism.links[0].name
    found = [carrier for name, carrier in carriers.items() if re.search(r"(?<![a-z])imu", name.lower())]
    body = found[0] if found and base not in found else None
    if mechanism.floating:
        text = f"The IMU's readings are in the axes of {body or base}. Your driver must give them so"
        notes.add("guess", text)
    return body


def repair(mechanism: Mechanism, notes: Notes) -> None:
    """Repair missing and impossible inertia tensors. No mass changes, so the total stays the file's."""
    if not mechanism.mass > 0:
        raise UserError(f"no link of {mechanism.source} has a mass; add the links' <inertial> blocks")
    for link in mechanism.links:
        moments, axes = np.linalg.eigh(link.inertia)
        if not link.mass:
            link.inertia = np.zeros((3, 3))
            if link.visuals or link.colliders:
                notes.add("guess", "Links with a shape but no mass weigh nothing", link.name)
            continue
        if moments[0] <= 1e-12:
            link.inertia, how = _as_box(link), "missing" if not moments.any() else "not positive"
        elif moments[0] + moments[1] < moments[2] * (1 - 1e-3):
            link.inertia, how = _flattened(moments, axes), "impossible, as one exceeds the other two together"
        else:  # a flat part's moments, which have been rounded
            link.inertia = _flattened(moments, axes)
            continue
        old, new = (" ".join(f"{x:.3g}" for x in xs) for xs in (moments, np.linalg.eigvalsh(link.inertia)))
        notes.add("repair", f"The moments of inertia of {link.name} were {how}: {old} became {new} kg m^2")


def centre_base(mechanism: Mechanism) -> None:
    """Move the origin of an empty first link, such as a footprint on the floor, to the body that it holds."""
    root = body = mechanism.links[0]
    while not (body.mass or body.visuals or body.colliders):
        held = [link for link in mechanism.links if link.parent == body.name]
        if len(held) != 1 or held[0].joints:
            break
        body = held[0]
    if body is not root:
        shift = pose_of(mechanism.poses({})[body.name][:3, 3])
        root.pose, mechanism.links[1].pose = root.pose @ shift, np.linalg.inv(shift) @ mechanism.links[1].pose


def weld(mechanism: Mechanism, notes: Notes) -> dict[str, str]:
    """Merge each fixed link into the link that carries it, and return each link's carrier."""
    carriers: dict[str, str] = {}
    poses: dict[str, np.ndarray] = {}
    for link in mechanism.links:
        if link.parent is not None:
            link.parent, link.pose = carriers[link.parent], poses[link.parent] @ link.pose
        if link.parent is None or link.joints:
            carriers[link.name], poses[link.name] = link.name, np.eye(4)
        else:
            carriers[link.name], poses[link.name] = link.parent, link.pose
            _absorb(mechanism.link(link.parent), link)
    mechanism.links = [link for link in mechanism.links if carriers[link.name] == link.name]
    for link in mechanism.links:
        if link.mass < TOKEN_MASS:
            link.mass, link.inertia = TOKEN_MASS, np.eye(3) * TOKEN_MASS * 1e-3
            notes.add("repair", f"Links that need a mass and had none got {TOKEN_MASS:g} kg", link.name)
    return carriers


def _absorb(carrier: Link, link: Link) -> None:
    axes, total = link.pose[:3, :3], carrier.mass + link.mass
    if link.mass:
        com = transformed(link.pose, link.com)
        apart = com - carrier.com
        spread = (apart @ apart * np.eye(3) - np.outer(apart, apart)) * carrier.mass * link.mass / total
        carrier.inertia = carrier.inertia + axes @ link.inertia @ axes.T + spread
        carrier.com, carrier.mass = carrier.com + apart * link.mass / total, total
    carrier.visuals += [solid.moved(link.pose) for solid in link.visuals]
    carrier.colliders += [solid.moved(link.pose) for solid in link.colliders]


def _as_box(link: Link) -> np.ndarray:
    """Of a uniform box about the link's shapes."""
    points = outline(link.colliders or link.visuals)
    half = np.maximum(np.ptp(points, axis=0) / 2 if len(points) else np.zeros(3), _SMALLEST_HALF_SIZE_M)
    return np.diag(link.mass / 3 * (half @ half - half**2))


def _flattened(moments: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The nearest moments that a solid can have, about the same axes."""
    excess = max(moments[2] - _FLATNESS * (moments[0] + moments[1]), 0.0)
    return np.asarray(axes * (moments + excess / 3 * np.array([1, 1, -1])) @ axes.T)
