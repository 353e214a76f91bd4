"""Pairs the joints of a robot's left and right sides. It goes by geometry, since names follow no rule."""

import numpy as np

from footwork.robots.importing.anatomy import Leg, neutral_pos
from footwork.robots.importing.mechanism import Axis, Mechanism
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.skeleton import Skeleton
from footwork.robots.robot import MIRROR_COS

Pairs = dict[str, tuple[str, float]]
"""By joint: its mirror image, and the sign between their angles."""
_REFLECT = np.array([1.0, -1.0, 1.0])
_NEAR, _FAR = 0.02, 0.12
"""In leg lengths: how far from its mirror image a joint is still exact, and a hip or foot still paired."""


def find_pairs(mechanism: Mechanism, legs: list[Leg], notes: Notes) -> Pairs:
    """Pair the motors. There are no pairs if the legs differ; any other odd joint is only left out."""
    poses = Skeleton(mechanism).poses(neutral_pos(mechanism))
    placed = {x: x.placed(poses[link.name]) for link in mechanism.links for x in link.joints if x.driven}
    length_m, ends = legs[0].length_m(poses), np.array([leg.points(poses)[[0, -1]] for leg in legs])

    def compared(joint: Axis, other: Axis) -> tuple[float, float]:
        """The cosine between the two axes, and their distance. A joint may sit anywhere along its axis."""
        (pos, direction), (there, along) = placed[joint], placed[other]
        cos = direction * _REFLECT @ along * (-1 if joint.kind == "hinge" else 1) * (joint.kind == other.kind)
        return float(cos), float(np.linalg.norm(np.cross(pos * _REFLECT - there, along))) / length_m

    pairs: Pairs = {}
    apart = np.linalg.norm(ends[:, None] * _REFLECT - ends, axis=-1).max(-1) / length_m
    for i, (leg, j) in enumerate(zip(legs, apart.argmin(1))):
        mine, theirs = leg.motors, legs[j].motors
        fits = apart[i, j] < _FAR and apart[j].argmin() == i and len(mine) == len(theirs)
        if not fits or any(abs(compared(a, b)[0]) < MIRROR_COS for a, b in zip(mine, theirs)):
            text = f"The robot is not symmetric, as the leg of {leg.foot.name} has no mirror image"
            notes.add("guess", text)
            return {}
        for joint, other in zip(mine, theirs):
            cos, distance = compared(joint, other)
            pairs[joint.name] = other.name, float(np.sign(cos))
            if abs(cos) < 0.995 or distance > _NEAR or not _same_range(joint, other, np.sign(cos)):
                notes.add("warning", "Joints that are paired, though their axes or limits differ", joint.name)
    rest = [joint for joint in placed if joint.name not in pairs]
    depths = {joint: len(mechanism.chain(mechanism.link_of(joint).name)) for joint in rest}
    nearest: Pairs = {}
    for joint in rest:
        fitting = [
            (float(np.linalg.norm(placed[joint][0] * _REFLECT - placed[x][0])), x.name, float(np.sign(cos)))
            for x in rest
            if depths[x] == depths[joint]
            for cos, distance in [compared(joint, x)]
            if abs(cos) > 0.995 and distance < 2 * _NEAR
        ]
        if fitting:
            nearest[joint.name] = min(fitting)[1:]
    for name in (joint.name for joint in rest):
        if name in nearest and nearest.get(nearest[name][0], "?")[0] == name:
            pairs[name] = nearest[name]
        else:
            notes.add("guess", "Joints with no mirror image, which are held", name)
    return pairs


def _same_range(joint: Axis, other: Axis, sign: float) -> bool:
    if not (joint.limits and other.limits):
        return joint.limits == other.limits
    return bool(np.allclose(np.sort(sign * np.array(joint.limits)), other.limits, atol=0.1))


def symmetric(mechanism: Mechanism, joint_pos: dict[str, float], pairs: Pairs) -> dict[str, float]:
    """Round a pose, and make the pairs that nearly mirror each other do so exactly."""
    mean = {a: (joint_pos[a] + sign * joint_pos[b]) / 2 for a, (b, sign) in pairs.items()}
    tidy = joint_pos | {name: x for name, x in mean.items() if abs(x - joint_pos[name]) < 0.03}
    return {joint.name: joint.within_limits(round(tidy[joint.name], 4)) for joint in mechanism.joints}


def stands_mirrored(
    mechanism: Mechanism, soles: dict[str, Leg], joint_pos: dict[str, float], pairs: Pairs
) -> bool:
    """Return whether paired legs have mirrored angles in this pose, or at least mirrored soles."""
    poses, height_m = Skeleton(mechanism).poses(joint_pos), mechanism.links[0].pose[2, 3]
    places = {joint.name: poses[name][:3, 3] for name, leg in soles.items() for joint in leg.motors}
    return all(
        abs(joint_pos[a] - sign * joint_pos[b]) < 0.01
        or np.linalg.norm(places[a] * _REFLECT - places[b]) < 0.015 * height_m
        for a, (b, sign) in pairs.items()
        if a in places
    )


def sides_of(pairs: Pairs, joint_pos: dict[str, float], soles: dict[str, Leg]) -> tuple[tuple[str, str], ...]:
    """List the `sides` of robot.toml, for these motors and the legs of these soles."""
    on_legs = {joint.name for leg in soles.values() for joint in leg.motors}
    order, by_hip = list(joint_pos), {leg.motors[0].name: name for name, leg in soles.items()}
    sides = [
        (a, b)
        for a, (b, sign) in pairs.items()
        if order.index(a) < order.index(b)
        and (a in on_legs or abs(joint_pos[a] - sign * joint_pos[b]) < 0.01)
    ]
    sides.sort(key=lambda pair: order.index(pair[0]))
    sides += [(by_hip[a], by_hip[b]) for a, b in sides if a in by_hip]
    paired = tuple(name for pair in sides for name in pair)
    # Sides go by prefixes, so a part in the middle whose name starts as another's has to be listed too.
    alike = [x for x in (*order, *soles) if x not in paired and x.startswith(paired)]
    return (*sides, *((name, name) for name in alike))
