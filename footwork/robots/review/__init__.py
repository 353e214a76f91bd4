"""Reviews a motion clip by kinematics alone, for infeasible motion and for signs of another convention."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.formats.motion import Motion
from footwork.formats.motion.findings import LEVELS, Finding, Review
from footwork.robots.reference import (
    BODY_TOLERANCE_M,
    body_mismatch_m,
    breadth_first,
    column_names,
    matched,
    posed,
    qpos_of,
    reference,
)
from footwork.robots.review.joints import joint_findings, past_limits
from footwork.robots.review.surfaces import surface_findings
from footwork.robots.robot import Robot

__all__ = ["DT", "Finding", "Review", "review"]

DT = 0.02  # surfaces are checked this often, so that the frame rate changes neither the cost nor the result
SAMPLED_FRAMES = 100
LENGTH_UNITS_M = {"centimetres": 0.01, "millimetres": 0.001}
FAR_PAST_LIMIT_RAD = 0.2
ODD_STANCE_M = 0.03
PLAUSIBLE_STANCE_M = 0.2
BETTER = 3  # how many times better a guess must fit
TILT_LEVER_M = 0.2  # weighs a foot's tilt against its height
Y_TO_Z = Rotation.from_euler("x", 90, degrees=True)


def review(motion: Motion, robot: Robot) -> Review:
    """Review a clip for a robot. Pass the clip as it was read: its names and bodies are evidence too."""
    clip = matched(motion, robot)
    # All else that a misread clip shows is a symptom.
    findings = list(misreadings(clip, robot))
    if not findings:
        findings += joint_findings(clip, robot)
        findings += surface_findings(reference(clip, robot, DT), robot, clip.fps)
        findings += _file_findings(motion, robot)
    findings.sort(key=lambda finding: LEVELS.index(finding.level))
    return Review(motion.name, robot.name, motion.frames, motion.fps, tuple(findings))


def _file_findings(motion: Motion, robot: Robot) -> Iterator[Finding]:
    names = column_names(motion, robot)
    if missing := [name for name in robot.joints if name not in names]:
        yield Finding("warning", "joints", f"not in the clip, so held at their default: {', '.join(missing)}")
    if extra := [name for name in names if name not in robot.joints]:
        listed = ", ".join(repr(name[:40]) for name in extra[:8]) + ", ..." * (len(extra) > 8)
        yield Finding("note", "joints", f"not joints of {robot.name}, so left out: {listed}")
    if motion.body_pos_w is not None and (apart := body_mismatch_m(motion, robot, names)) > BODY_TOLERANCE_M:
        text = f"its joint angles put a link {100 * apart:.0f} cm from the file's own bodies"
        remedy = f"check joint_names, and that it was made for {robot.name}"
        yield Finding("warning", "bodies", f"{text}; {remedy}")
    if motion.joint_names is None and len(names) != len(robot.joints):
        text = f"its {len(names)} unnamed joints are taken for those of the {robot.name} that has so many"
        yield Finding("note", "joints", text)
    if motion.fps_assumed:
        yield Finding("note", "frame rate", f"the file gives none, so {motion.fps:g} a second is assumed")


def misreadings(clip: Motion, robot: Robot) -> Iterator[Finding]:
    """Find signs of other units, joint orders, quaternion orders or up axes than the clip was read with.

    A guess is reported only if it explains what is wrong, and is applied before the next is tried.
    """
    frames = np.unique(np.linspace(0, clip.frames - 1, SAMPLED_FRAMES).astype(int))
    pos_w, quat_w, joint_pos = clip.root_pos_w[frames], clip.root_quat_w[frames], clip.joint_pos[frames]

    if np.median(np.abs(joint_pos).max(1)) > 2 * np.pi > np.median(np.abs(np.radians(joint_pos)).max(1)):
        text = f"joint angles reach {np.abs(joint_pos).max():.0f}, so they look like degrees"
        yield Finding("error", "unit", f"{text}; convert them to radians")
        joint_pos = np.radians(joint_pos)

    outside = past_limits(joint_pos, robot)
    reordered = joint_pos[:, [breadth_first(robot).index(name) for name in robot.joints]]
    stuck = np.count_nonzero(np.median(outside, axis=0) > FAR_PAST_LIMIT_RAD)
    several = np.count_nonzero(outside.max(0) > FAR_PAST_LIMIT_RAD) >= 2
    if several and outside.sum() > 10 * past_limits(reordered, robot).sum():
        text = "the joints fit their limits only when read in Isaac Lab's order, level by level"
        yield Finding("error", "joint order", f"{text}; give each column its joint's name")
        joint_pos = reordered
    elif stuck >= 2:
        text = f"{stuck} joints are far past their limits for most of the clip, so they look mixed up"
        yield Finding("error", "joint order", f"{text}; name each column's joint, and check its sign")

    standing_m, height = robot.default_qpos[2], np.median(pos_w[:, 2])
    if height > 10 * standing_m > 0:
        unit = min(LENGTH_UNITS_M, key=lambda unit: abs(np.log(height * LENGTH_UNITS_M[unit] / standing_m)))
        text = f"the root is {height:.0f} above the floor, so lengths look like {unit}"
        yield Finding("error", "unit", f"{text}; convert the root's position to metres")
        pos_w = pos_w * LENGTH_UNITS_M[unit]

    if robot.feet:
        yield from _orientation(robot, pos_w, quat_w, joint_pos)


def _orientation(
    robot: Robot, pos_w: np.ndarray, quat_w: np.ndarray, joint_pos: np.ndarray
) -> Iterator[Finding]:
    quat_xyzw = np.roll(quat_w, -1, axis=1)
    upright_w, upright_quat = Y_TO_Z.apply(pos_w), Y_TO_Z * Rotation.from_quat(quat_xyzw)
    order = "the robot stands on its feet only if the quaternions are {}; save them as {}"
    y_up = "the robot stands on its feet only if y is up; turn the clip so that z is"
    guesses = [
        ("quaternion order", order.format("wxyz", "xyzw, or name the columns"), pos_w, quat_xyzw),
        ("quaternion order", order.format("xyzw", "wxyz"), pos_w, np.roll(quat_w, 1, 1)),
        ("up axis", y_up, upright_w, np.roll(upright_quat.as_quat(), 1, 1)),
        ("up axis", y_up, upright_w, np.roll((upright_quat * Y_TO_Z.inv()).as_quat(), 1, 1)),
    ]
    as_read = _oddness_m(robot, pos_w, quat_w, joint_pos)
    scored = ((_oddness_m(robot, pos, quat, joint_pos), kind, text) for kind, text, pos, quat in guesses)
    oddness, kind, text = min(scored)
    if oddness < PLAUSIBLE_STANCE_M and as_read > max(ODD_STANCE_M, BETTER * oddness):
        yield Finding("error", kind, text)


def _oddness_m(robot: Robot, pos_w: np.ndarray, quat_w: np.ndarray, joint_pos: np.ndarray) -> float:
    """How far the robot is, on average, from having a foot flat on the floor and nothing below it."""
    model = robot.model
    feet = [model.body(foot).id for foot in robot.feet]
    up_b = next(posed(model, robot.default_qpos[None])).xmat[feet, 6:].copy()
    oddness = []
    for data in posed(model, qpos_of(robot, pos_w, quat_w, joint_pos)):
        tilt = np.arccos(np.clip((data.xmat[feet, 6:] * up_b).sum(1), -1, 1)).min()
        oddness.append(abs(data.xpos[1:, 2].min() - robot.foot_height_m) + TILT_LEVER_M * tilt)
    return float(np.mean(oddness))
