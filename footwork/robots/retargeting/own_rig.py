"""Recognizes a skeleton that was made from the robot itself, as for editing its clips in Blender.

A robot's hip or shoulder is several joints in a row, and such a rig stands on one of them or on all, where a
human's would stand on their centre. The bones' lengths tell which.
"""

from dataclasses import dataclass, replace

import numpy as np

from footwork.robots.retargeting.bones import Bones, Tree
from footwork.robots.retargeting.human import Exact
from footwork.robots.retargeting.humanoid import Chain, Humanoid
from footwork.robots.retargeting.parts import ARM, LEG, LIMBS, SIDES, Kind, Limb, unit

TOLERANCE = 0.006


@dataclass(frozen=True)
class OwnRig:
    """A skeleton that has the robot's dimensions."""

    bones: Bones
    """The skeleton's limbs, each from the joint just before its knee or elbow to the one just after."""
    humanoid: Humanoid
    """The robot, with the centres of its joints in those places."""
    limbs: dict[Limb, Exact]
    hips: tuple[int, int]
    """The skeleton's joints on either side of the robot's `hips_w`."""
    scale: float


@dataclass(frozen=True)
class _Match:
    joints: tuple[int, int, int]  # of the skeleton
    points: np.ndarray  # the same three on the robot
    exact: Exact
    has_both: bool  # whether the lower bone matched too


def find_own_rig(tree: Tree, bones: Bones, humanoid: Humanoid) -> OwnRig | None:
    """Match the bones to distances between the robot's joints, if too many match for it to be chance."""
    if len(humanoid.limbs) < len(LIMBS):
        return None
    leg, lengths = humanoid.limbs["left", LEG], np.linalg.norm(tree.skeleton.offsets, axis=1)
    below_knee = _after(bones.chains["left", LEG], bones.limbs["left", LEG][1], lengths)
    for ankle in leg.anchors[leg.middle + 1 :] if below_knee else ():
        scale = float(np.linalg.norm(ankle - leg.anchors[leg.middle]) / lengths[below_knee[0]])
        found = {x: y for x in LIMBS if (y := _limb(tree, bones, x, humanoid.limbs[x], scale * lengths))}
        if len(found) < len(LIMBS):
            continue
        hips, shoulders = (_width(tree, bones, humanoid, found, kind, scale) for kind in (LEG, ARM))
        if hips and (shoulders or all(x.has_both for x in found.values())):
            return OwnRig(
                replace(bones, limbs={limb: x.joints for limb, x in found.items()}),
                humanoid.with_points({limb: x.points for limb, x in found.items()}, hips[1]),
                {limb: x.exact for limb, x in found.items()},
                hips[0],
                scale,
            )
    return None


def _after(joints: list[int], middle: int, lengths: np.ndarray) -> list[int]:
    """The joints after a knee or an elbow that each end a bone."""
    return [joint for joint in joints[joints.index(middle) + 1 :] if lengths[joint]]


def _nearest(lengths: np.ndarray, length: float) -> int | None:
    misfit = np.abs(lengths - length)
    return int(misfit.argmin()) if len(misfit) and misfit.min() < TOLERANCE * length else None


def _limb(tree: Tree, bones: Bones, limb: Limb, chain: Chain, lengths_m: np.ndarray) -> _Match | None:
    """Find the joint whose two bones are the robot's. An arm without a wrist has only one to go by."""
    joints, first = bones.chains[limb], chain.middle + 1
    apart = np.linalg.norm(chain.anchors - chain.anchors[chain.middle], axis=1)
    for middle in (bones.limbs[limb][1], *joints[1:]):
        if not (after := _after(joints, middle, lengths_m)):
            continue
        top, end = (
            _nearest(apart[: chain.middle], lengths_m[middle]),
            _nearest(apart[first:], lengths_m[after[0]]),
        )
        if top is None or (end is None and (limb[1] is LEG or middle != bones.limbs[limb][1])):
            continue
        points, tip = chain.points.copy(), after[0]
        points[0] = chain.anchors[top]
        if end is not None:
            points[2], steps = chain.anchors[first + end], np.diff(chain.anchors[first + end :], axis=0)
            for joint, step in zip(after[1:], np.linalg.norm(steps, axis=1)):
                if abs(lengths_m[joint] - step) > 1e-3:
                    break
                tip = joint
        upper, lower = unit(np.diff(points, axis=0)) @ chain.hinge
        three = (tree.skeleton.parents[middle], middle, after[0])
        return _Match(three, points, Exact(tip, (upper, lower)), end is not None)
    return None


def _width(
    tree: Tree, bones: Bones, humanoid: Humanoid, found: dict[Limb, _Match], kind: Kind, scale: float
) -> tuple[tuple[int, int], np.ndarray] | None:
    """The first joints of two limbs that are as far apart as two of the robot's, and the middle of those."""
    left, right = (found[side, kind] for side in SIDES)
    chains = [humanoid.limbs[side, kind] for side in SIDES]
    anchors = list(zip(*(chain.anchors[: chain.middle] for chain in chains)))
    for pair in zip(*(bones.chains[side, kind] for side in SIDES)):
        if pair[0] == left.joints[1]:
            break
        places = np.array([(left.points[0], right.points[0])] if pair[0] == left.joints[0] else anchors)
        widths = np.linalg.norm(places[:, 0] - places[:, 1], axis=1)
        if (place := _nearest(widths, scale * tree.apart(*pair))) is not None:
            return (pair[0], pair[1]), places[place].mean(0)
    return None
