"""A skeleton's motion as that of a human's parts, with z up, whatever the rig's own axes and rest pose."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.robots.retargeting.bones import Bones, Tree
from footwork.robots.retargeting.parts import ARM, LEG, LIMBS, SIDES, Limb, angle, frame, local, unit

AXES = {
    sign + name: factor * axis
    for name, axis in zip("xyz", np.eye(3))
    for sign, factor in (("", 1), ("-", -1))
}
SQUARE_RAD = 0.17  # a rig whose hips lie this near to an axis of its pelvis is built on such axes
LEAN_RAD = 0.6  # the most by which a part's usual pose may differ from that axis
FLAT_RISE = 0.02  # of a leg: how far above its lowest an ankle is while its foot lies flat
TOE = np.array([0.16, 0, -0.07])  # from the ankle, in legs, for a rig that has no toes
_CUBE = Rotation.create_group("O").as_matrix()


@dataclass(frozen=True)
class Human:
    """A human's motion with z up, in the file's unit of length. `parts` describes the frames."""

    rot_w: dict[str, np.ndarray]  # part: (frames, 3, 3)
    pos_w: dict[str, np.ndarray]  # such as left_knee, and hips for their middle: (frames, 3)
    soles_w: np.ndarray  # (frames, feet, 2, 3): the heel and the ball
    bones_w: np.ndarray  # (frames, bones, 2, 3), to draw


@dataclass(frozen=True)
class Exact:
    """What is known of a limb in a skeleton that was made from the robot."""

    tip: int  # the last joint that turns the foot or the hand
    skew: tuple[float, float]  # the cosine of each bone with the hinge


def leg_length(tree: Tree, bones: Bones) -> float:
    """Return the length from hip to knee to ankle, as the mean of both legs."""
    legs = [bones.limbs[side, LEG] for side in SIDES]
    return float(np.mean([tree.apart(hip, knee) + tree.apart(knee, ankle) for hip, knee, ankle in legs]))


def find_up(tree: Tree, bones: Bones) -> str:
    """Return the axis along which the person stands, and on which some part stays at one height."""
    leg, pos = leg_length(tree, bones), tree.pos
    joints = pos[[joint for chain in bones.chains.values() for joint in chain]]
    rising = unit(np.sum([pos[bones.limbs[x, ARM][0]] - pos[bones.limbs[x, LEG][2]] for x in SIDES], axis=0))

    def score(name: str) -> float:
        upright, lowest = rising @ AXES[name], (joints @ AXES[name]).min(0) / leg
        wander = np.abs(lowest - np.median(lowest)).mean()
        is_floor, is_usual = abs(np.median(lowest)) < 0.15, name in ("y", "z")
        return float(np.quantile(upright, 0.9) + upright.mean() / 4 - 3 * wander + is_floor + is_usual / 2)

    return max(AXES, key=score)


def measure(tree: Tree, bones: Bones, frames: np.ndarray, up: str, exact: Mapping[Limb, Exact]) -> Human:
    """Find the frame of each part in its joint's own frame, and follow it through these frames."""
    skeleton, turn = tree.skeleton, _to_z(AXES[up])
    drawn = _drawn(tree, bones)
    pos, rot = skeleton.posed(
        frames, [*(j for bone in drawn for j in bone), *(x.tip for x in exact.values())]
    )
    pos, rot = {j: x @ turn.T for j, x in pos.items()}, {j: turn @ x for j, x in rot.items()}
    pos_w = {
        f"{side}_{name}": pos[j]
        for side, kind in LIMBS
        for name, j in zip(kind.joints, bones.limbs[side, kind])
    }
    pos_w["hips"] = (pos_w["left_hip"] + pos_w["right_hip"]) / 2
    rot_w, is_square = _trunk(bones, pos_w, rot)

    leg, soles_w = leg_length(tree, bones), []
    for side, kind in LIMBS:
        top, middle, end = bones.limbs[side, kind]
        known, chain = exact.get((side, kind)), bones.chains[side, kind]
        upper, lower = (_carrier(tree, x) for x in (middle, end))
        along = [unit(pos[middle] - pos[top]), unit(pos[end] - pos[middle])]
        usual = rot_w["pelvis"][..., 1] if kind is LEG else np.cross(along[0], rot_w["chest"][..., 0])
        hinge = _hinge(local(rot[upper], along[0]), local(rot[upper], along[1]), local(rot[upper], usual))
        if known:
            along = [rot[skeleton.parents[j]] @ unit(skeleton.offsets[j]) for j in (middle, end)]
            hinge = _skewed_hinge(hinge, skeleton.offsets[middle], local(rot[upper], along[1]), known.skew)
        names = [f"{side}_{part}" for part in kind.parts]
        rot_w[names[0]], rot_w[names[1]] = (frame(x, rot[upper] @ hinge) for x in along)
        tip = known.tip if known else end
        if kind is ARM:
            forearm = local(rot[lower], along[1]).mean(0)
            rot_w[names[2]] = rot[tip] @ _hand(
                tree, tip, frame(forearm, hinge) if is_square else None, rot[tip], rot_w[names[1]]
            )
            continue
        beyond = tree.distinct(chain[chain.index(tip) :])
        toes = [local(rot[tip], pos[j] - pos[tip]).mean(0) for j in beyond[1:3]]
        foot = _foot(rot[tip], pos[end][:, 2] / leg, rot_w[names[1]], [x / leg for x in toes])
        foot = _squared(foot, LEAN_RAD / 2) if known and is_square else foot
        rot_w[names[2]] = rot[tip] @ foot
        ball = next((x @ foot for x in toes if (x @ foot)[0] > 0.08 * leg), TOE * leg)
        sole = np.array([[-0.25 * ball[0], 0, ball[2]], [ball[0], 0, ball[2]]])
        soles_w.append(pos[end][:, None] + sole @ rot_w[names[2]].transpose(0, 2, 1))
    if bones.head is not None:
        pos_w["head"] = pos[bones.head]
    bones_w = np.stack([np.stack([pos[a], pos[b]], axis=1) for a, b in drawn], axis=1)
    return Human(rot_w, pos_w, np.stack(soles_w, axis=1), bones_w)


def upright(points: np.ndarray, up: str) -> np.ndarray:
    """Turn points of the file as `measure` does."""
    return np.asarray(points @ _to_z(AXES[up]).T)


def _to_z(up: np.ndarray) -> np.ndarray:
    """The shortest turn, which takes a y-up file's z to -y, as Blender and GMR do."""
    axis = np.cross(up, AXES["z"]) if abs(up[2]) < 0.5 else AXES["x"]
    return np.asarray(Rotation.from_rotvec(axis * np.arccos(up[2])).as_matrix().round())


def _drawn(tree: Tree, bones: Bones) -> list[tuple[int, int]]:
    """The bones of a stick figure, with one finger to a hand."""
    skeleton = tree.skeleton
    tips = [chain[-1] for chain in bones.chains.values()]
    tips += [] if bones.head is None else tree.chain(bones.head)[:2]
    trunk = min(bones.pelvis, bones.chest)
    joints = {joint for tip in tips for joint in skeleton.lineage(tip) if joint > trunk}
    return [(skeleton.parents[joint], joint) for joint in sorted(joints)]


def _carrier(tree: Tree, joint: int) -> int:
    """The joint that turns the bone which ends at this one."""
    above = tree.skeleton.lineage(joint)[-2::-1]
    return next((x for x in above if tree.apart(x, joint) > 2e-3 * tree.reach[x]), above[0])


def _trunk(
    bones: Bones, pos_w: Mapping[str, np.ndarray], rot: Mapping[int, np.ndarray]
) -> tuple[dict[str, np.ndarray], bool]:
    """The frames of the pelvis, the chest and the head, and whether the rig is built on its joints' axes."""
    rising = pos_w["left_shoulder"] + pos_w["right_shoulder"] - 2 * pos_w["hips"]
    rot_w, is_square = {}, True
    for part, joint, ends in (("pelvis", bones.pelvis, "hip"), ("chest", bones.chest, "shoulder")):
        left, up = (
            local(rot[joint], x).mean(0) for x in (pos_w[f"left_{ends}"] - pos_w[f"right_{ends}"], rising)
        )
        usual = frame(left, up)[:, [2, 0, 1]]
        # The usual pose is upright only on average, but the rig's own axes are so exactly.
        is_square &= part == "chest" or np.abs(usual[:, 1]).max() > np.cos(SQUARE_RAD)
        rot_w[part] = rot[joint] @ (_squared(usual, LEAN_RAD) if is_square else usual)
    if bones.head is not None:
        usual = _mean_offset(rot[bones.head], rot_w["chest"])
        rot_w["head"] = rot[bones.head] @ (_squared(usual, LEAN_RAD) if is_square else usual)
    return rot_w, is_square


def _mean_offset(joint_w: np.ndarray, part_w: np.ndarray) -> np.ndarray:
    mean = (joint_w.transpose(0, 2, 1) @ part_w).mean(0)
    return frame(mean[:, 0], mean[:, 1])


def _turn_rad(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.arccos(np.clip(((first * second).sum((-2, -1)) - 1) / 2, -1, 1)))


def _squared(rotation: np.ndarray, within_rad: float) -> np.ndarray:
    """The nearest rotation that maps axes onto axes, if that is near."""
    turns = _turn_rad(_CUBE, rotation)
    return np.asarray(_CUBE[turns.argmin()] if turns.min() < within_rad else rotation)


def _hinge(upper: np.ndarray, lower: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The axis about which a limb bends, from its most bent frames. `usual` decides if it stays straight."""
    normals = np.cross(upper, lower)
    return unit((normals * np.linalg.norm(normals, axis=1, keepdims=True)).mean(0) + 0.02 * usual.mean(0))


def _skewed_hinge(
    near: np.ndarray, upper: np.ndarray, lower: np.ndarray, skew: tuple[float, float]
) -> np.ndarray:
    """A robot's bones are not at right angles to their hinge. Find the axis that has these cosines."""
    turns = np.linspace(-1, 1, 801)
    across = np.sqrt(1 - skew[0] ** 2) * np.array([np.cos(turns), np.sin(turns)])
    axes = frame(upper, near) @ np.vstack([np.full(len(turns), skew[0]), across])
    misfit = np.square(lower[:: len(lower) // 500 + 1] @ axes - skew[1]).mean(0) + 1e-5 * turns**2
    return np.asarray(axes[:, misfit.argmin()])


def _hand(
    tree: Tree, wrist: int, at_rest: np.ndarray | None, rot_w: np.ndarray, forearm_w: np.ndarray
) -> np.ndarray:
    """At rest, a rig's wrist is straight. Some rigs roll the hand's axes, which the thumb gives away."""
    usual = _mean_offset(rot_w, forearm_w)
    straight = at_rest if at_rest is not None and angle(usual[:, 0], at_rest[:, 0]) < 1 else usual
    below = [j for child in tree.children[wrist] for j in tree.chain(child)]
    thumbs = [j for j in below if re.search(r"thumb|finger0$", tree.word(j)) and tree.apart(wrist, j) > 0]
    if thumbs:
        _, y, z = local(tree.rot[wrist], tree.pos[thumbs[0]] - tree.pos[wrist]).mean(0) @ straight
        if abs(roll := np.arctan2(y, -z)) > 1.1:
            return np.asarray(
                straight @ Rotation.from_rotvec([np.pi / 2 * round(roll / np.pi * 2), 0, 0]).as_matrix()
            )
    return straight


def _foot(rot_w: np.ndarray, height: np.ndarray, shin_w: np.ndarray, toes: list[np.ndarray]) -> np.ndarray:
    """A foot lies flat when its ankle is lowest under an upright shin. Lengths are in legs."""
    stands = shin_w[:, 2, 0] < -np.cos(0.7)
    if stands.any():
        flat = stands & (height <= np.quantile(height[stands], 0.05) + FLAT_RISE)
        up = unit(np.median(rot_w[flat, 2], axis=0))
    else:
        up = unit(local(rot_w, -shin_w[..., 0]).mean(0))
    forward = np.cross(local(rot_w, shin_w[..., 1]).mean(0), up)
    ahead = [x for x in toes if np.linalg.norm(np.cross(x, up)) > 0.05 and x @ forward > 0]
    return frame(up, ahead[-1] if ahead else forward)[:, [1, 2, 0]]
