"""Chooses the few pairs of links that may collide with each other, by sampling poses."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from footwork.robots.description import JointDescription
from footwork.robots.importing.anatomy import Leg
from footwork.robots.importing.colliders import Sole
from footwork.robots.importing.mechanism import Link, Mechanism, Solid, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import capsule, ends, volume
from footwork.robots.importing.skeleton import Skeleton
from footwork.robots.importing.symmetry import Pairs

_SAMPLES = 400
_RAREST = 0.005
"""A pair is left out unless it is the only one to touch in this fraction of the poses."""
_MOST_PAIRS, _MOST_ON_A_BIPED = 4, 6
_NEAR = 0.1
"""Of the standing height. Thin legs that are this near are about to cross."""
_FOOT_WEIGHT = 10
"""Feet count for more, since a gait brings them together more often than random poses do."""
_ARM_REACH_RAD = 1.5


def foot_shape(leg: Leg, sole: Sole) -> Solid:
    """Return one capsule for a whole foot, or for a shin down to its ball."""
    if not sole.flat:
        return capsule(leg.joints[-1].anchor, sole.pose[:3, 3], sole.radius)
    half_length, half_width = sole.corners.max(0)[:2] + sole.radius
    radius = 0.8 * min(half_length, half_width)
    heel, toe = (np.array([x * (half_length - radius), 0, radius - sole.radius]) for x in (-1, 1))
    return capsule(heel, toe, radius).moved(sole.pose)


def add_pairs(
    mechanism: Mechanism,
    joints: Mapping[str, JointDescription],
    feet: Mapping[Link, Solid],
    mirror: Pairs,
    notes: Notes,
) -> None:
    """Let those links collide that meet most often within the actions' reach. Each pair costs time."""
    shapes = {x: max(x.colliders, key=volume) for x in mechanism.links if _is_rounded(x)} | dict(feet)
    candidates = [pair for pair in itertools.combinations(shapes, 2) if _may_meet(mechanism, *pair)]
    touching = _touching(mechanism, joints, shapes, candidates)
    by_joint = {link.joints[0].name: link for link in shapes if link.joints}
    opposite = {by_joint[a]: by_joint[b] for a, (b, _) in mirror.items() if a in by_joint and b in by_joint}
    chosen: list[tuple[Link, Link]] = []
    most = _MOST_ON_A_BIPED if len(feet) == 2 else max(_MOST_PAIRS, len(feet))
    weights = [_FOOT_WEIGHT ** sum(link in feet for link in pair) for pair in candidates]
    while candidates and touching.mean(1).max() >= _RAREST:
        best = candidates[int((touching.sum(1) * weights).argmax())]
        both = [i for i, x in enumerate(candidates) if {*x} in ({*best}, {opposite.get(y, y) for y in best})]
        if len(chosen) + len(both) > most:
            touching[both] = False
            continue
        chosen += [candidates[i] for i in both]
        touching &= ~touching[both].any(0)
    for link in dict.fromkeys(link for pair in chosen for link in pair):
        named = replace(
            shapes[link], name=f"{link.name}_shape", role="paired" if link in feet else "collider"
        )
        link.colliders = [x for x in link.colliders if x is not shapes[link]] + [named]
    for first, second in chosen:
        mechanism.pairs.append((f"{first.name}_shape", f"{second.name}_shape"))
        notes.add("guess", "The links that collide with each other", f"{first.name} with {second.name}")


def _is_rounded(link: Link) -> bool:
    is_sole = not link.joints and link.parent is not None
    return (
        bool(link.colliders) and not is_sole and all(x.kind in ("sphere", "capsule") for x in link.colliders)
    )


def _may_meet(mechanism: Mechanism, first: Link, second: Link) -> bool:
    """Links that are joined closely overlap by design, and their joints' limits keep them apart."""
    is_excluded = any({first.name, second.name} == {*pair} for pair in mechanism.excluded)
    return not is_excluded and sum(len(link.joints) for link in mechanism.between(first, second)) > 3


def _touching(
    mechanism: Mechanism,
    joints: Mapping[str, JointDescription],
    shapes: Mapping[Link, Solid],
    candidates: list[tuple[Link, Link]],
) -> np.ndarray:
    """Whether each pair touches in each of the random poses. One that does so at rest never counts."""
    skeleton, random = Skeleton(mechanism), np.random.default_rng(0)
    default = np.array([joint.default_pos for joint in joints.values()])
    reach = np.array([x.action_scale * (x.mode == "position") for x in joints.values()])
    reach = reach if mechanism.floating else np.full(len(reach), _ARM_REACH_RAD)
    limits = {joint.name: joint.limits or (-np.inf, np.inf) for joint in mechanism.joints}
    offsets = random.uniform(-1, 1, (_SAMPLES // (4 if mechanism.loops else 1), len(default))) * reach
    samples = np.clip([default, *(default + offsets)], *np.array([limits[name] for name in joints]).T)
    poses = [skeleton.poses(dict(zip(joints, sample))) for sample in (samples if candidates else ())]
    axes = {}
    for link, caps in ((link, ends(solid)) for link, solid in shapes.items()):
        axes[link] = np.array([transformed(pose[link.name], caps) for pose in poses])
    touching = np.zeros((len(candidates), len(offsets)), bool)
    near_m = _NEAR * mechanism.links[0].pose[2, 3] * bool(mechanism.floating)
    for row, (first, second) in zip(touching, candidates):
        gaps = _distance(axes[first], axes[second]) - shapes[first].size[0] - shapes[second].size[0]
        row[:] = (gaps[1:] < min(near_m, gaps[0] / 4)) & (gaps[0] > 0.1 * shapes[first].size[0])
    return touching


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between line segments, (N, 2, 3), from points along the first."""
    points = np.linspace(first[:, 0], first[:, 1], 12) - second[:, 0]
    along = second[:, 1] - second[:, 0]
    fraction = ((points * along).sum(-1) / ((along * along).sum(-1) + 1e-12)).clip(0, 1)
    return np.asarray(np.linalg.norm(points - fraction[..., None] * along, axis=-1).min(0))
