"""Retargeting from start to end: find both bodies' parts, turn the limbs, plant the feet, and review."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.motion import Motion, Skeleton
from footwork.robots.retargeting import footing, report
from footwork.robots.retargeting.balance import FOLLOWS, balancing_shift
from footwork.robots.retargeting.bones import Tree, find_bones
from footwork.robots.retargeting.human import AXES, Human, find_up, leg_length, measure, upright
from footwork.robots.retargeting.humanoid import find_humanoid
from footwork.robots.retargeting.own_rig import find_own_rig
from footwork.robots.retargeting.parts import SIDES, angle
from footwork.robots.retargeting.report import Retargeted
from footwork.robots.retargeting.smoothing import calmed
from footwork.robots.retargeting.solver import Goals, Solver
from footwork.robots.retargeting.support import Support, find_support
from footwork.robots.review import review
from footwork.robots.review.joints import JUMP_M
from footwork.robots.robot import Robot

log = logging.getLogger(__name__)

LONG_S = 30  # a clip that takes long enough to be announced
HIGHEST_FPS = 125  # of a faster capture, only every second or third frame is taken
MOST_ADDED_FRAMES = 3
CLEARANCE_M = 0.003  # between links
OWN_CLEARANCE_M = -0.012  # a robot's own clip keeps the slight overlaps of outlines that the review accepts
FLOOR_AT_ZERO_M = 0.05  # a robot's own clip that is nearer to it has the floor at 0, and faults


@dataclass(frozen=True)
class Corrections:
    """What to take in place of a guess. `footwork retarget --help` describes each."""

    bones: Mapping[str, str] = field(default_factory=dict)
    robot_joints: Mapping[str, str] = field(default_factory=dict)
    up: str | None = None
    forward: str | None = None
    scale: float | None = None
    floor: float | None = None
    start: float | None = None
    end: float | None = None
    keep_path: bool = False

    def __post_init__(self) -> None:
        for axis in (self.up, self.forward):
            if axis is not None and axis not in AXES:
                raise unknown("axis", axis, AXES)
        for name in ("scale", "floor", "start", "end"):
            if not math.isfinite(value := getattr(self, name) or 0) or (name != "floor" and value < 0):
                raise UserError(
                    f"{name} must be a finite number{' from 0 up' * (name != 'floor')}, not {value}"
                )
        if self.scale == 0:
            raise UserError("scale must be above 0")


def retarget(skeleton: Skeleton, robot: Robot, given: Corrections | None = None) -> Retargeted:
    """Make a clip of human motion for a biped."""
    given = given or Corrections()
    humanoid = find_humanoid(robot, given.robot_joints)
    try:
        frames, fps = _frames(skeleton, given)
        tree = Tree(skeleton, frames)
        bones = find_bones(tree, given.bones)
        up = given.up or find_up(tree, bones)
        if given.forward:
            if given.forward[-1] == up[-1]:
                raise UserError(f"forward is {given.forward} and up is {up}; correct --forward or --up")
            bones = find_bones(tree, given.bones, np.cross(AXES[up], AXES[given.forward]))
        leg = leg_length(tree, bones)
        own = None if given.bones else find_own_rig(tree, bones, humanoid)
        bones = own.bones if own else bones
        scale = given.scale or (own.scale if own else humanoid.leg_length / leg)
        if not 0.2 < scale * leg / humanoid.leg_length < 5:
            usual = humanoid.leg_length / leg
            raise UserError(f"a scale of {scale:g} is far from the {usual:.3g} that fits {robot.name}'s legs")
    except UserError as error:
        raise UserError(f"{skeleton.name}: {error}") from error
    if len(frames) > LONG_S * fps:
        log.info("Retargeting %.0f s of %s", len(frames) / fps, skeleton.name)
    human = measure(tree, bones, frames, up, own.limbs if own else {})
    support = find_support(human, leg, fps, given.floor, not (own or given.keep_path))
    solver = Solver(own.humanoid, fps, OWN_CLEARANCE_M) if own else Solver(humanoid, fps, CLEARANCE_M)
    if own:
        pos = skeleton.posed(frames, own.hips)[0]
        hips_w = scale * upright(pos[own.hips[0]] + pos[own.hips[1]], up) / 2
        qpos, goals = _as_given(solver, human, hips_w, None if given.floor is None else scale * given.floor)
    else:
        qpos, goals = _planted(solver, human, support, scale)
        shift = np.zeros(3) if given.keep_path else _balancing(solver, qpos, goals, support)
        goals = replace(goals, hips_w=goals.hips_w + shift)
    qpos = solver.place(qpos, goals)

    joint_pos = qpos[:, robot.model.jnt_qposadr[robot.joint_ids]]
    bones_w = scale * (human.bones_w - support.ground_w[:, None, None])
    motion = Motion(skeleton.name, fps, tuple(robot.joint_names), qpos[:, :3], qpos[:, 3:7], joint_pos)
    motion = replace(motion, fps_assumed=skeleton.fps_assumed, human_bones_w=bones_w)
    rot_w = solver.parts(qpos)[1]
    names = (f"{side}_{part}" for side, kind in humanoid.limbs for part in kind.parts[:2])
    errors = {
        x: round(math.degrees(angle(rot_w[x][..., 0], human.rot_w[x][..., 0]).mean()), 2) for x in names
    }
    guesses = (
        *report.about_skeleton(tree, bones, human, up, frames, given.start is None),
        *report.about_robot(humanoid),
        *report.about_fit(tree, bones, humanoid, own, scale, support, fps),
        *(() if own or given.keep_path else [report.about_path(shift, scale * support.ground_w)]),
    )
    return Retargeted(motion, guesses, errors, review(motion, robot))


def _frames(skeleton: Skeleton, given: Corrections) -> tuple[np.ndarray, float]:
    """The frames to take, and their rate."""
    first = _added_frames(skeleton) if given.start is None else math.ceil(given.start * skeleton.fps - 1e-6)
    last = (
        skeleton.frames - 1
        if given.end is None
        else int(min(given.end * skeleton.fps + 1e-6, skeleton.frames - 1))
    )
    stride = math.ceil(skeleton.fps / HIGHEST_FPS)
    if last - first < stride:
        lasts = f"it lasts {(skeleton.frames - 1) / skeleton.fps:g} s"
        raise UserError(f"{lasts}, and under 2 frames of it are left; correct --start or --end")
    return np.arange(first, last + 1, stride), skeleton.fps / stride


def _added_frames(skeleton: Skeleton) -> int:
    """Count the frames that were put before the motion, such as a T-pose: the pose leaps after them."""
    if skeleton.frames < 2 * MOST_ADDED_FRAMES + 2:
        return 0
    pos = np.array(list(skeleton.posed(np.arange(2 * MOST_ADDED_FRAMES + 2))[0].values()))
    moves = np.linalg.norm(np.diff(pos, axis=1), axis=2).max(0)
    size = np.linalg.norm(np.ptp(pos[:, -1], axis=0))
    leaps = moves[:MOST_ADDED_FRAMES] > max(0.05 * size, 5 * moves[MOST_ADDED_FRAMES:].max())
    return int(np.flatnonzero(leaps).max(initial=-1)) + 1


def _oriented(
    solver: Solver, rot_w: Mapping[str, np.ndarray], hips_w: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[footing.Foot]]:
    """Run the first stage, and hang the robot from the hips. Returns its qpos, hips and feet."""
    qpos, hips_w = solver.orient(rot_w), calmed(hips_w, JUMP_M / 3, np.inf, solver.fps)
    pos_w, reached_w = solver.parts(qpos)
    shift = hips_w - pos_w["pelvis"]
    qpos[:, :3] += shift
    feet = [f"{side}_foot" for side in SIDES]
    return (
        qpos,
        hips_w,
        [footing.Foot(pos_w[x] + shift, reached_w[x], sole) for x, sole in zip(feet, solver.soles())],
    )


def _planted(solver: Solver, human: Human, support: Support, scale: float) -> tuple[np.ndarray, Goals]:
    flat = [
        footing.flattened(human.rot_w[f"{side}_foot"], planted, ~other & ~support.on_body)
        for side, planted, other in zip(SIDES, support.planted.T, support.on_feet.T[::-1])
    ]
    rot_w = human.rot_w | {f"{side}_foot": x for side, x in zip(SIDES, flat)}
    qpos, hips_w, feet = _oriented(solver, rot_w, scale * (human.pos_w["hips"] - support.ground_w))
    # What smoothing moved the hips by, it moved the whole human by.
    ankles_w = (hips_w + scale * (human.pos_w[f"{side}_ankle"] - human.pos_w["hips"]) for side in SIDES)
    theirs = [footing.Foot(pos_w, x, foot.sole) for pos_w, x, foot in zip(ankles_w, flat, feet)]
    return qpos, footing.plan(hips_w, feet, theirs, support, solver.lowest(qpos[support.on_body]), solver.fps)


def _balancing(solver: Solver, qpos: np.ndarray, goals: Goals, support: Support) -> np.ndarray:
    com_w = solver.com_w(qpos) + FOLLOWS * (goals.hips_w - solver.parts(qpos)[0]["pelvis"])
    soles = [
        footing.Foot(goals.feet_w[:, i], goals.feet_rot_w[:, i], x).sole_w
        for i, x in enumerate(solver.soles())
    ]
    bears = support.on_feet.repeat([x.shape[1] for x in soles], axis=1)
    return balancing_shift(com_w, np.hstack(soles), bears, support.on_body, solver.fps, solver.spin_w(qpos))


def _as_given(
    solver: Solver, human: Human, hips_w: np.ndarray, floor_m: float | None
) -> tuple[np.ndarray, Goals]:
    """A clip on the robot's own rig has the robot's own steps, and only its height is set."""
    qpos, hips_w, feet = _oriented(solver, human.rot_w, hips_w)
    if floor_m is None:
        floor_m = float(np.quantile(solver.lowest(qpos[:: len(qpos) // 100 + 1]), 0.25))
        floor_m *= abs(floor_m) > FLOOR_AT_ZERO_M
    floor_w = np.array([0, 0, floor_m])
    return qpos, footing.unchanged(hips_w - floor_w, [replace(x, pos_w=x.pos_w - floor_w) for x in feet])
