"""Finds a robot's legs, arms, chest and head from its kinematic tree. Its names play no part."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.robots.reference import posed
from footwork.robots.retargeting.parts import ARM, LEG, LIMBS, SIDES, Kind, Limb, check_names, frame, unit
from footwork.robots.robot import Robot

PLACES = tuple(f"{side}_{kind.joints[1]}" for side, kind in LIMBS)
"""The joints that can be named in place of a guess."""
LEVEL_RAD = 0.15
_MIDDLE = {LEG: 0.48, ARM: 0.42}  # how far along a limb its knee or elbow usually is


@dataclass(frozen=True)
class Chain:
    """A robot's limb. Points and axes are in the world, with every joint as near to 0 as it can be."""

    joints: list[int]  # ids in the model, from the trunk outwards
    anchors: np.ndarray  # (joints, 3)
    middle: int  # the knee's or elbow's place among them
    points: np.ndarray  # (3, 3): the centres of the hip, knee and ankle, or of an arm's three
    hinge: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        """The lengths of the upper and of the lower bone."""
        return np.asarray(np.linalg.norm(np.diff(self.points, axis=0), axis=1))


@dataclass(frozen=True)
class Humanoid:
    """A robot as a human's parts."""

    robot: Robot
    zero: mujoco.MjData
    """The robot in the pose of its chains."""
    pelvis: int
    chest: int
    head: int | None
    limbs: dict[Limb, Chain]
    hips_w: np.ndarray
    """The middle between the hips."""

    @property
    def leg_length(self) -> float:
        """The length from hip to knee to ankle, as the mean of both legs."""
        return float(np.mean([self.limbs[side, LEG].lengths.sum() for side in SIDES]))

    def foot(self, side: str) -> int:
        """Return the body that carries a sole."""
        model = self.robot.model
        last = model.jnt_bodyid[self.limbs[side, LEG].joints[-1]]
        return next(x for name in self.robot.feet if model.body_weldid[x := model.body(name).id] == last)

    def frames(self) -> dict[str, tuple[int, np.ndarray, np.ndarray]]:
        """Return each part's body, and its position and rotation matrix in that body's frame."""
        model, zero, found = self.robot.model, self.zero, {}

        def add(part: str, body: int, pos_w: np.ndarray, rot_w: np.ndarray) -> None:
            to_body = zero.xmat[body].reshape(3, 3).T
            found[part] = (body, to_body @ (pos_w - zero.xpos[body]), to_body @ rot_w)

        add("pelvis", self.pelvis, self.hips_w, np.eye(3))
        for part, body in (("chest", self.chest), ("head", self.head)):
            if body is not None:
                add(part, body, zero.xpos[body], np.eye(3))
        standing = next(posed(model, self.robot.default_qpos[None]))
        for (side, kind), chain in self.limbs.items():
            bodies, names = model.jnt_bodyid[chain.joints], [f"{side}_{part}" for part in kind.parts]
            upper, lower = frame(np.diff(chain.points, axis=0), chain.hinge)
            add(names[0], model.body_parentid[bodies[chain.middle]], chain.points[0], upper)
            add(names[1], bodies[chain.middle], chain.points[1], lower)
            if kind is LEG:
                foot = self.foot(side)
                flat = zero.xmat[foot].reshape(3, 3) @ standing.xmat[foot].reshape(3, 3).T
                # Most soles are exactly level in the zero pose, and only nearly so in the standing one.
                add(names[2], foot, chain.points[2], np.eye(3) if flat[2, 2] > np.cos(LEVEL_RAD) else flat)
            elif chain.middle < len(bodies) - 1:
                add(names[2], bodies[-1], chain.points[2], lower)
        return found

    def with_points(self, points: Mapping[Limb, np.ndarray], hips_w: np.ndarray) -> "Humanoid":
        """Return this robot with the centres of its joints taken to be elsewhere."""
        limbs = {limb: replace(chain, points=points[limb]) for limb, chain in self.limbs.items()}
        return replace(self, limbs=limbs, hips_w=hips_w)


def find_humanoid(robot: Robot, chosen: Mapping[str, str]) -> Humanoid:
    """Find a biped's parts. It may lack arms and a head. `chosen` names any of `PLACES`."""
    model = robot.model
    if len(robot.feet) != 2 or model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"human motion needs a robot with two feet, and {robot.name} has {len(robot.feet)}")
    check_names(f"joint of {robot.name}", chosen, PLACES, robot.joint_names)
    qpos = robot.default_qpos.copy()
    qpos[model.jnt_qposadr[robot.joint_ids]] = np.clip(0, *robot.joint_limits.T)
    robot.place_followers(qpos)
    zero = next(posed(model, qpos[None]))

    pelvis, legs = _forked(model, [model.body(foot).id for foot in robot.feet])
    if passive := [joint for leg in legs for joint in leg if joint not in robot.joint_ids]:
        fault = f"{robot.name}'s {model.joint(passive[0]).name} has no motor of its own"
        raise UserError(
            f"{fault}, and retargeting needs legs whose every joint is driven; choose another robot"
        )
    chest, arms = _arms(robot, zero, {joint for leg in legs for joint in leg}, chosen)
    limbs = {}
    for kind, pair in ((LEG, legs), (ARM, arms)):
        for side, joints in zip(SIDES, sorted(pair, key=lambda joints: -zero.xanchor[joints, 1].mean())):
            limbs[side, kind] = _chain(robot, zero, joints, kind, chosen.get(f"{side}_{kind.joints[1]}"))
    taken = {joint for chain in limbs.values() for joint in chain.joints}
    hips_w = np.mean([limbs[side, LEG].points[0] for side in SIDES], axis=0)
    return Humanoid(robot, zero, pelvis, chest, _head(robot, zero, chest, taken, bool(arms)), limbs, hips_w)


def _lineage(model: mujoco.MjModel, body: int) -> list[int]:
    return [*_lineage(model, model.body_parentid[body]), int(body)] if body else []


def _joints(model: mujoco.MjModel, bodies: list[int]) -> list[int]:
    return np.flatnonzero(np.isin(model.jnt_bodyid, bodies)).tolist()


def _forked(model: mujoco.MjModel, tips: list[int]) -> tuple[int, list[list[int]]]:
    """The link where the ways to two bodies part, and the joints from there to each."""
    lines = [_lineage(model, tip) for tip in tips]
    fork = max(set(lines[0]) & set(lines[1]))
    return int(model.body_weldid[fork]), [_joints(model, line[line.index(fork) + 1 :]) for line in lines]


def _arms(
    robot: Robot, zero: mujoco.MjData, legs: set[int], chosen: Mapping[str, str]
) -> tuple[int, list[list[int]]]:
    """The arms are the longest pair of like chains, one on each side. Each ends where fingers fork."""
    model = robot.model
    bodies = {int(model.jnt_bodyid[joint]) for joint in robot.joint_ids if joint not in legs}
    named = {model.joint(name).id for place, name in chosen.items() if place.endswith("elbow")}
    pairs = []
    for tips in combinations(sorted(bodies), 2):
        chest, pair = _forked(model, list(tips))
        if min(map(len, pair)) < 2 or not named <= {*pair[0], *pair[1]}:
            continue
        left, right = (zero.xanchor[joints[0]] for joints in pair)
        on_trunk = all(_is_unforked(robot, joints) for joints in pair)
        if on_trunk and left[1] * right[1] < 0 and len(pair[0]) == len(pair[1]):
            pairs.append((len(pair[0]), chest, pair))
    if not pairs:
        if named:
            raise UserError(f"the elbows given are not in two like arms of {robot.name}; give others")
        return model.body(robot.base).id, []
    return max(pairs, key=lambda found: found[0])[1:]


def _is_unforked(robot: Robot, joints: list[int]) -> bool:
    """Whether every joint is driven, and carries no other joints than the chain's and what its last does."""
    model = robot.model
    first, last = model.jnt_bodyid[[joints[0], joints[-1]]]
    lines = [_lineage(model, body) for body in model.jnt_bodyid]
    carried = {joint for joint, line in enumerate(lines) if first in line and last not in line[:-1]}
    return carried == set(joints) and set(joints) <= set(robot.joint_ids)


def _head(robot: Robot, zero: mujoco.MjData, chest: int, taken: set[int], has_arms: bool) -> int | None:
    model = robot.model
    lines = (_lineage(model, model.jnt_bodyid[joint]) for joint in robot.joint_ids if joint not in taken)
    heads = [x for x in lines if chest in x[:-1] and not taken & set(_joints(model, x))]
    heads = [x for x in heads if zero.xipos[x[-1], 2] > zero.xipos[chest, 2]]
    return max(heads, key=len)[-1] if heads and has_arms else None


def _centre(zero: mujoco.MjData, joints: list[int]) -> np.ndarray:
    """The point that is nearest to all these joints' axes, and then to their anchors."""
    across = 1.001 * np.eye(3) - np.einsum("ji,jk->jik", zero.xaxis[joints], zero.xaxis[joints])
    return np.asarray(np.linalg.solve(across.sum(0), np.einsum("jik,jk->i", across, zero.xanchor[joints])))


def _chain(robot: Robot, zero: mujoco.MjData, joints: list[int], kind: Kind, named: str | None) -> Chain:
    model, anchors = robot.model, zero.xanchor[joints].copy()
    last = model.jnt_bodyid[joints[-1]]
    ends = np.vstack([zero.geom_xpos[model.body_weldid[model.geom_bodyid] == last], zero.xipos[last]])
    tip = ends[np.linalg.norm(ends - anchors[-1], axis=1).argmax()]

    def points(middle: int) -> np.ndarray:
        top, after = _centre(zero, joints[:middle]), joints[middle + 1 :]
        end = _centre(zero, after) if after else tip
        is_near = np.linalg.norm(end - anchors[middle]) < 0.4 * np.linalg.norm(anchors[middle] - top)
        return np.array([top, anchors[middle], tip if is_near else end])

    def cost(middle: int) -> float:
        top, there, end = points(middle)
        along = np.abs(unit(np.array([there - top, end - there])) @ zero.xaxis[joints[middle]]).max()
        upper, lower = np.linalg.norm(there - top), np.linalg.norm((tip if kind is ARM else end) - there)
        return float(abs(upper / (upper + lower) - _MIDDLE[kind]) + (along > 0.7))

    hinges = [i for i in range(1, len(joints)) if model.jnt_type[joints[i]] == mujoco.mjtJoint.mjJNT_HINGE]
    hinges = [i for i in hinges if named in (None, model.joint(joints[i]).name)]
    if not hinges:
        listed = ", ".join(model.joint(joint).name for joint in joints[1:]) or "nothing"
        raise UserError(f"the {kind.joints[1]} of {robot.name} must be a hinge, and one of: {listed}")
    middle = min(hinges, key=cost)
    found, axis = points(middle), zero.xaxis[joints[middle]]
    found -= np.outer(
        (found - found[1]) @ axis, axis
    )  # a link's offset along the hinge is no part of its aim
    if kind is LEG:
        return Chain(joints, anchors, middle, found, axis * np.copysign(1, axis[1]))
    # An elbow bends to the side on which it has the most room.
    upper, lower = np.diff(found, axis=0)
    bent = np.arctan2(np.cross(upper, lower) @ axis, upper @ lower)
    room = bent + model.jnt_range[joints[middle]].mean() - zero.qpos[model.jnt_qposadr[joints[middle]]]
    forwards = np.cross(axis, lower)[0]
    return Chain(joints, anchors, middle, found, axis * np.copysign(1, room if abs(room) > 0.1 else forwards))
