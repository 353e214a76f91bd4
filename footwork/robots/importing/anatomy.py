"""Finds a mechanism's legs, and which way is up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from footwork.errors import UserError
from footwork.robots.importing import names
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, transformed
from footwork.robots.importing.shapes import extent, outline
from footwork.robots.importing.skeleton import Poses, Skeleton

DIRECTIONS = np.concatenate([np.eye(3)[::-1], -np.eye(3)[::-1]])
"""Both ways along each axis, with z first."""
_LOW_SHARE = 0.75
"""A limb is a leg if it reaches this share of the way from the base down to the lowest point."""


@dataclass(frozen=True)
class Leg:
    """A limb that ends in a foot."""

    foot: Link
    links: tuple[Link, ...]
    """Those that carry no other foot, from the hip down."""
    linkage: tuple[Link, ...] = ()
    """Further links, in closed loops with those."""

    @property
    def joints(self) -> list[Axis]:
        """The leg's joints, from the hip down."""
        return [joint for link in self.links for joint in link.joints]

    @property
    def motors(self) -> list[Axis]:
        """The driven joints of the leg and of its linkage."""
        return [joint for link in (*self.links, *self.linkage) for joint in link.joints if joint.driven]

    def points(self, poses: Poses) -> np.ndarray:
        """Return the joints' anchors from the hip down, and last the foot's far end, (P, 3)."""
        anchors = [
            transformed(poses[link.name], joint.anchor) for link in self.links for joint in link.joints
        ]
        ends = transformed(poses[self.foot.name], extent(self.foot))
        reach = np.linalg.norm(ends - anchors[-1], axis=1)
        far = ends[reach >= 0.9 * reach.max()]
        return np.array([*anchors, (far.min(0) + far.max(0)) / 2])

    def length_m(self, poses: Poses) -> float:
        """Return the leg's length along its joints."""
        return float(np.linalg.norm(np.diff(self.points(poses), axis=0), axis=1).sum()) + 1e-9


class Footing(NamedTuple):
    """A robot's legs, and the direction in its base's frame that is up when it stands on them."""

    legs: list[Leg]
    up: np.ndarray


def neutral_pos(mechanism: Mechanism) -> dict[str, float]:
    """Return the joint positions nearest to the file's zero pose that the limits allow."""
    return {x.name: x.within_limits(x.reference) for x in mechanism.joints}


def drawn_poses(mechanism: Mechanism) -> Poses:
    """Return the links' poses in the file's own pose, or failing that in the neutral one."""
    return Skeleton(mechanism).poses(neutral_pos(mechanism) | mechanism.rest_pos)


def find_legs(mechanism: Mechanism, named: Sequence[str]) -> list[Leg]:
    """Find the legs that end in the `named` links, or else those of a robot whose z axis is up."""
    return find_footing(mechanism, named, DIRECTIONS[0], is_sure=True).legs


def find_footing(mechanism: Mechanism, named: Sequence[str], up: np.ndarray, *, is_sure: bool) -> Footing:
    """Find the legs, or take those that end in the `named` links. Unless `is_sure`, they overrule `up`."""
    poses, feet = drawn_poses(mechanism), [mechanism.link(name) for name in dict.fromkeys(named)]
    limbs = _limbs(mechanism, feet or _tips(mechanism, poses))
    if named and (len(limbs) < 2 or not all(leg.links for leg in limbs)):
        raise UserError(f"{', '.join(named)} do not each end a limb of their own; give two or more that do")
    ring = _ring(mechanism, limbs if named else _alike(limbs, poses), poses, up)
    if ring and is_sure:
        ring = Footing(ring.legs, up) if abs(ring.up @ up) > 0.9 else None
    if ring and _uprightness(ring, poses) > 0.3:
        more = limbs if named else _lowest(mechanism, limbs, poses, ring.up)
        return Footing(max(ring.legs, more, key=len), ring.up)
    ways = [up] if is_sure else [up, *DIRECTIONS]
    usual, *others = (Footing(limbs if named else _lowest(mechanism, limbs, poses, x), x) for x in ways)
    if _uprightness(usual, poses) > 0.5:
        return usual
    if ring and (named or mechanism.floating or _could_stand(ring.legs, poses)):
        return ring
    pairs = [x for x in others if _uprightness(x, poses) > 0.7 and (named or _is_pair(x.legs, poses))]
    return max(pairs, key=lambda x: _uprightness(x, poses), default=usual)


def _limbs(mechanism: Mechanism, feet: list[Link]) -> list[Leg]:
    chains = [mechanism.chain(foot.name) for foot in feet]
    loops, limbs = [mechanism.between(*map(mechanism.link_with, x.ends)) for x in mechanism.loops], []
    for chain in chains:
        own = tuple(x for x in chain[1:] if sum(x in other for other in chains) == 1)
        beside = (x for loop in loops if set(loop) & set(own) for x in loop if x not in chain)
        limbs.append(Leg(chain[-1], own, tuple(dict.fromkeys(beside))))
    return limbs


def _tips(mechanism: Mechanism, poses: Poses) -> list[Link]:
    """The ends of the limbs, without those of side branches such as a linkage's rods."""
    parents = {link.parent for link in mechanism.links}
    tips = [x for x in mechanism.links if x.name not in parents and len(mechanism.chain(x.name)) > 2]
    chains = {tip: mechanism.chain(tip.name)[1:] for tip in tips}
    loops = [set(mechanism.between(*map(mechanism.link_with, x.ends))) for x in mechanism.loops]

    def is_beside(tip: Link, other: Link) -> bool:
        mine, theirs = set(chains[tip]), set(chains[other])
        is_joined = mine & theirs or any(loop & mine and loop & theirs for loop in loops)
        return bool(is_joined) and sum(x.driven for link in mine - theirs for x in link.joints) < 2

    def rank(tip: Link) -> tuple[bool, float]:
        ends = transformed(poses[tip.name], extent(tip)) - poses[chains[tip][0].name][:3, 3]
        return bool(tip.colliders or tip.visuals), float(np.linalg.norm(ends, axis=1).max())

    kept: list[Link] = []
    for tip in sorted(tips, key=rank, reverse=True):
        if not any(is_beside(tip, other) and not _is_twin(rank(tip), rank(other), loops) for other in kept):
            kept.append(tip)
    return [tip for tip in tips if tip in kept]


def _is_twin(rank: tuple[bool, float], other: tuple[bool, float], loops: list[set[Link]]) -> bool:
    """Two legs with one motor each may hang from one waist."""
    return not loops and abs(rank[1] - other[1]) < 1e-3 * other[1]


def _alike(limbs: list[Leg], poses: Poses) -> list[Leg]:
    """The largest group of limbs with the same joints, and about the same length and mass."""
    long = [leg for leg in limbs if len(leg.joints) > 1]
    sizes = np.log([(leg.length_m(poses), sum(x.mass for x in leg.links)) for leg in long] or [(1, 1)])
    groups = (
        [
            other
            for other, apart in zip(long, np.abs(sizes - size))
            if len(other.joints) == len(leg.joints) and (apart < (0.3, 0.6)).all()
        ]
        for leg, size in zip(long, sizes)
    )
    return max(groups, key=len, default=[])


def _ring(mechanism: Mechanism, legs: list[Leg], poses: Poses, up: np.ndarray) -> Footing | None:
    """Four hips or more lie in a level plane, whatever pose the legs are drawn in."""
    if len(legs) < 4 or all(names.says_arm(list(leg.links)) for leg in legs):
        return None
    hips = np.array([leg.points(poses)[0] for leg in legs])
    _, (most, middle, least), axes = np.linalg.svd(hips - hips.mean(0))
    if middle < 0.05 * most or least > 0.4 * middle or not most:
        return None
    normal = max((up, -up, *DIRECTIONS), key=lambda x: round(abs(x @ axes[2]), 1))
    halfway = Skeleton(mechanism).poses(
        {x.name: float(np.mean(x.limits)) for x in mechanism.joints if x.limits}
    )
    for pose in (poses, halfway):
        for sign in (1, -1):
            is_expected = sign * normal @ up > -0.5 or pose is poses  # limits alone do not turn a robot over
            if is_expected and _uprightness(Footing(legs, sign * normal), pose) > 0.3:
                return Footing(legs, sign * normal)
    return Footing(legs, normal)


def _could_stand(legs: list[Leg], poses: Poses) -> bool:
    """Legs that are drawn flat point away from each other, and fingers do not."""
    points = [leg.points(poses) for leg in legs]
    along = np.mean([(x[-1] - x[0]) / leg.length_m(poses) for leg, x in zip(legs, points)], axis=0)
    is_long = legs[0].length_m(poses) > 0.2 * np.ptp([x[0] for x in points], axis=0).max()
    is_jointed = sum(bool(joint.limits) for joint in legs[0].joints) > 1  # not a steered wheel or a rotor
    return names.says_leg(legs[0].links) or bool(np.linalg.norm(along) < 0.35 and is_long and is_jointed)


def _uprightness(footing: Footing, poses: Poses) -> float:
    """The least that a foot is below its hip, in leg lengths."""
    drops = (
        (x.points(poses)[0] - x.points(poses)[-1]) @ footing.up / x.length_m(poses) for x in footing.legs
    )
    return float(min(drops, default=-1.0))


def _is_pair(legs: list[Leg], poses: Poses) -> bool:
    if len(legs) != 2 or len(_alike(legs, poses)) != 2:
        return False
    first, second = (leg.points(poses) for leg in legs)
    is_parallel = np.linalg.norm(first[-1] - first[0] - second[-1] + second[0]) < 0.3 * legs[0].length_m(
        poses
    )
    return bool(is_parallel)


def _lowest(mechanism: Mechanism, limbs: list[Leg], poses: Poses, up: np.ndarray) -> list[Leg]:
    """The limbs that reach lowest, measured from where the limbs leave the base."""
    tops = [poses[x.name][:3, 3] @ up for x in mechanism.links if x.parent == mechanism.links[0].name]

    def depth(link: Link, points: np.ndarray) -> float:
        return float(np.mean(tops) - (transformed(poses[link.name], points) @ up).min(initial=np.inf))

    depths = {leg: depth(leg.foot, extent(leg.foot)) for leg in limbs}
    deepest, feet = max(depths.values(), default=0.0), []
    for leg in (leg for leg in limbs if depths[leg] > max(_LOW_SHARE * deepest, 0)):
        above = mechanism.link(str(leg.foot.parent))
        is_toe = len(leg.joints) > 5 and depth(above, outline(above.colliders)) > 0.99 * depths[leg]
        feet.append(above if is_toe else leg.foot)
    legs = _limbs(mechanism, list(dict.fromkeys(feet)))
    if len(legs) < 2 or not all(leg.motors and leg.length_m(poses) > 0.4 * deepest for leg in legs):
        return []
    return [] if not mechanism.floating and all(names.says_arm(list(leg.links)) for leg in legs) else legs
