"""Finding a mechanism's legs, and its left and right. The base's x is taken to be forward, and its z up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from footwork.errors import UserError
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import outline

_LOW_SHARE = 0.75
"""A limb is a leg if it reaches this share of the way from the base down to the lowest point."""
_REFLECT = np.array([1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Leg:
    foot: Link
    links: tuple[Link, ...]
    """Those that carry no other foot, from the hip down."""

    @property
    def joints(self) -> list[Axis]:
        return [joint for link in self.links for joint in link.joints]


def neutral_pos(mechanism: Mechanism) -> dict[str, float]:
    """As near to the pose that the file is drawn in as the limits allow."""
    return {x.name: x.within_limits(x.reference) for x in mechanism.joints}


def find_legs(mechanism: Mechanism, named: Sequence[str]) -> list[Leg]:
    """Those that end in the `named` links, or else the limbs that reach lowest. The left ones come first."""
    poses, parents = mechanism.poses(neutral_pos(mechanism)), {link.parent for link in mechanism.links}
    feet = [mechanism.link(name) for name in dict.fromkeys(named)]
    if not named:
        tips = [x for x in mechanism.links if x.name not in parents and len(mechanism.chain(x.name)) > 2]
        depths = [-transformed(poses[x.name], _extent(x))[:, 2].min() for x in tips]
        feet = [x for x, depth in zip(tips, depths) if depth > max(_LOW_SHARE * max(depths), 0)]
    chains = [mechanism.chain(foot.name) for foot in feet]
    legs = [
        Leg(chain[-1], tuple(x for x in chain[1:] if sum(x in other for other in chains) == 1))
        for chain in chains
    ]
    if named and (len(legs) < 2 or not all(leg.links for leg in legs)):
        raise UserError(f"{', '.join(named)} do not each end a limb of their own; give two or more that do")
    return sorted(legs, key=lambda leg: poses[leg.foot.name][1, 3] < 0) if len(legs) > 1 else []


def find_pairs(mechanism: Mechanism, legs: list[Leg], notes: Notes) -> dict[str, tuple[str, float]]:
    """For each joint, its mirror image and the sign between their angles. Empty if any joint has none.

    It goes by where the joints are, since names follow no rule.
    """
    poses = mechanism.poses({})
    placed = [
        (
            x,
            len(mechanism.chain(link.name)),
            transformed(poses[link.name], x.anchor),
            poses[link.name][:3, :3] @ x.direction,
        )
        for link in mechanism.links
        for x in link.joints
    ]
    near_m = 0.02 * max(np.linalg.norm(pos) for _, _, pos, _ in placed) + 1e-4
    pairs: dict[str, tuple[str, float]] = {}
    on_legs = {joint for leg in legs for joint in leg.joints}
    for joint, depth, pos, direction in placed:
        image = direction * _REFLECT * (-1 if joint.kind == "hinge" else 1)
        fitting = [
            (float(np.linalg.norm(pos * _REFLECT - there)), other.name, sign)
            for other, other_depth, there, along in placed
            for sign in (1.0, -1.0)
            if (depth, joint in on_legs) == (other_depth, other in on_legs)
            and sign * image @ along > 0.995
            and _alike(joint, other, sign)
        ]
        distance, opposite, sign = min(fitting, default=(np.inf, "", 0.0))
        if distance > near_m:
            notes.add("guess", f"The robot is not symmetric, as {joint.name} has no mirror image")
            return {}
        pairs[joint.name] = opposite, sign
    if stray := next((name for name, (other, _) in pairs.items() if pairs[other][0] != name), None):
        notes.add("guess", f"The robot is not symmetric, as {stray} has no mirror image of its own")
        return {}
    return pairs


def _alike(joint: Axis, other: Axis, sign: float) -> bool:
    if (joint.kind, joint.driven, not joint.limits) != (other.kind, other.driven, not other.limits):
        return False
    mine, theirs = (np.array([x.reference, *(x.limits or ())]) for x in (joint, other))
    return bool(np.allclose(np.sort(sign * mine), np.sort(theirs), atol=0.1))


def _extent(link: Link) -> np.ndarray:
    return np.concatenate([np.zeros((1, 3)), outline(link.colliders or link.visuals)])
