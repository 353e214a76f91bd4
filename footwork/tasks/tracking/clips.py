"""The clips that a policy plays: motion files or the default routine, blended from and to standing."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion import Motion, is_human, read_human, read_motion
from footwork.formats.motion.clip import ROOT, Clip
from footwork.robots import Robot
from footwork.robots.g1 import g1, g1_23dof
from footwork.robots.reference import reference
from footwork.robots.review import review
from footwork.tasks.tracking.posing import Footsteps, eased, heading_of, stance_of, turned

log = logging.getLogger(__name__)

CONTROL_DT = 0.02
"""The control period, unless the settings give a decimation."""
LONGEST_S = 1800
"""The limit on all clips together. A policy file grows by about 70 kB for each second."""
STAND_S = 0.5
"""Time spent standing before the blend in, and after the blend out."""
NEAR_M = 0.025
NEAR_RAD = 0.15
"""A foot that is this near to its place needs no step."""
JOINT_SPEED = 1.2
"""The most that a blend asks of any joint on average, in rad/s."""
G1_HEIGHT_M = 0.78
DIP_M = 0.02
"""How far the root dips in a blend, since straight knees leave a leg no reach for a step."""

_RETARGETED: dict[tuple, Motion] = {}
"""Settings are resolved more than once in a run, and retargeting takes seconds."""
_REPORTED: set[str] = set()

ROUTINE_NAME = "squat_step_wave"
_SQUAT = {
    "hip_pitch": -1.35,
    "knee": 1.6,
    "ankle_pitch": -0.65,
    "shoulder_pitch": -1.5,
    "shoulder_roll": 0.15,
    "elbow": 1.2,
}
_RAISED = {"shoulder_pitch": -0.9, "shoulder_roll": 1.25, "shoulder_yaw": 0.9}
_PATH = ((0.17, 0.0, 0.0), (0.36, 0.02, 0.2), (0.53, 0.09, 0.5), (0.66, 0.19, 0.75), (0.66, 0.19, 0.75))
"""Each step sets a foot where it would be if the robot stood at this x, y and yaw. The right one begins."""


def can_track(robot: Robot) -> bool:
    """Whether the robot is a biped whose whole pose a clip's root and joint angles give."""
    return len(robot.feet) == 2 and robot.model.nq == ROOT + len(robot.joints) and not robot.is_velocity.any()


def read_clips(
    robot: Robot, files: Sequence[str], fps: float | None = None, dt: float = CONTROL_DT
) -> tuple[Clip, ...]:
    """Read motion files as clips, and log what the robot cannot do. With no files, give the default clip."""
    if not can_track(robot):
        raise UserError(
            f"tracking needs two feet without wheels, and a motor on every joint; "
            f"choose another robot than {robot.name}"
        )
    if not files:
        return (
            blended(robot, ROUTINE_NAME if suits_routine(robot) else "squat_step", routine(robot, dt), dt),
        )
    motions, total_s = [], 0.0
    for file in files:
        motions.append(_read(Path(file), robot, fps))
        if (total_s := total_s + motions[-1].duration_s) > LONGEST_S:
            raise UserError(f"the clips last more than {LONGEST_S} s in all; give fewer or shorter ones")
    for motion in motions:
        found = review(motion, robot)
        found.require_usable()
        if (report := str(found)) not in _REPORTED:
            log.info("%s", report)
            _REPORTED.add(report)
    return tuple(blended(robot, x.name, reference(x, robot, dt).qpos, dt) for x in motions)


def _read(path: Path, robot: Robot, fps: float | None) -> Motion:
    if not is_human(path):
        return read_motion(path, fps)
    from footwork.robots.retargeting.pipeline import retarget  # only this needs mink

    skeleton, saved = read_human(path, fps), path.expanduser().stat()
    key = (path.absolute(), saved.st_mtime_ns, saved.st_size, fps, robot.mjcf, tuple(robot.joints.items()))
    if key not in _RETARGETED:
        result = retarget(skeleton, robot)
        log.info("Retargeted %s. To correct a guess, use `footwork retarget`.\n%s", path, result.described())
        _RETARGETED[key] = result.motion
    return _RETARGETED[key]


def blended(robot: Robot, name: str, qpos: np.ndarray, dt: float) -> Clip:
    """Make a clip of `qpos`, one row per control step, with blends from and back to standing."""
    before, after = to_standing(robot, qpos[0], dt)[:0:-1], to_standing(robot, qpos[-1], dt)[1:]
    whole = np.concatenate([before, qpos, after])
    whole[:, :2] -= whole[0, :2].copy()
    whole = turned(whole, -heading_of(whole[0]))
    rows = np.concatenate([whole[:, :ROOT], whole[:, robot.model.jnt_qposadr[robot.joint_ids]]], 1)
    return Clip.of(name, rows, len(before), len(before) + len(qpos) - 1)


def to_standing(robot: Robot, qpos: np.ndarray, dt: float) -> np.ndarray:
    """A trajectory from this pose to the default one, facing the same way and between the same feet."""
    feet, com_w = stance_of(robot, qpos)
    standing = turned(robot.default_qpos, heading_of(qpos))
    standing[:2] += (feet - stance_of(robot, standing)[0])[:, :2].mean(0)
    goals, goal_com_w = stance_of(robot, standing)
    plan = Footsteps(robot, qpos, dt)
    # The foot that bears less moves first: the higher one, or that farther from the centre of mass.
    for foot in np.argsort(-np.linalg.norm(feet[:, :2] - com_w[:2], axis=1) - 3 * feet[:, 2]):
        aligned = abs(feet[foot, 3:] @ goals[foot, 3:]) > np.cos(NEAR_RAD / 2)
        if not aligned or np.linalg.norm(feet[foot, :3] - goals[foot, :3]) > NEAR_M:
            plan.step(foot, goals[foot])
    stepping = plan.frame
    needed_s = np.abs(standing - qpos)[ROOT:].max() / JOINT_SPEED
    plan.shift(max(0.3, needed_s - stepping * dt), goal_com_w, goals)
    postures = eased([0, plan.frame, plan.frame + round(STAND_S / dt)], [qpos, standing, standing])
    if stepping:
        postures[: plan.frame, 2] -= DIP_M * np.sin(np.linspace(0, np.pi, plan.frame)) ** 2
    plan.wait(STAND_S)
    return plan.carry(postures)


def size_of(robot: Robot) -> float:
    """The height of the robot's base over the G1's, on which the task's lengths were chosen."""
    return float(robot.default_qpos[2]) / G1_HEIGHT_M


def suits_routine(robot: Robot) -> bool:
    """Whether the robot has the joints of a G1 of any variant, which the default routine's gestures need."""
    return set(g1_23dof().joints) <= set(robot.joints) <= set(g1().joints)


def routine(robot: Robot, dt: float) -> np.ndarray:
    """The default motion, as qpos per control step: a squat, five steps round a corner, and a G1's wave."""
    standing, is_g1 = robot.default_qpos, suits_routine(robot)
    size = 1.0 if is_g1 else size_of(robot)
    plan, frames, postures = Footsteps(robot, standing, dt), [0], [standing]

    def reach(posture: np.ndarray, seconds: float = 0.0) -> None:
        if seconds:
            plan.wait(seconds)
        frames.append(plan.frame)
        postures.append(posture)

    squat = _with(robot, standing, _SQUAT, "left", "right")
    squat[2:7] = 0.56 if is_g1 else 0.85 * standing[2], np.cos(0.2), 0, np.sin(0.2), 0
    reach(squat, 1.1)
    reach(squat, 0.3)
    reach(_with(robot, standing, {}, lower_m=0.025 * size), 1.1)

    for count, (x, y, yaw) in enumerate(_PATH):
        foot, there = (count + 1) % 2, turned(standing, yaw)
        there[:2] += size * x, size * y
        plan.step(foot, stance_of(robot, there)[0][foot])
        swing = 0.25 * (count < len(_PATH) - 1)
        posture = turned(standing, (yaw + _PATH[max(count - 1, 0)][2]) / 2)
        posture = _with(robot, posture, {"shoulder_pitch": 0.2 + swing}, ("left", "right")[foot])
        reach(
            _with(
                robot, posture, {"shoulder_pitch": 0.2 - swing}, ("right", "left")[foot], lower_m=0.025 * size
            )
        )
    plan.shift(0.3, stance_of(robot, there)[1])

    for elbow in (0.0, 0.7, -0.2, 0.7, -0.2) if is_g1 else ():
        reach(_with(robot, there, _RAISED | {"elbow": elbow}, "right"), 0.36 if elbow else 0.7)
    reach(there, 1.0)
    return plan.carry(eased(frames, postures))


def _with(
    robot: Robot, qpos: np.ndarray, angles: dict[str, float], *sides: str, lower_m: float = 0
) -> np.ndarray:
    """`angles` are the left side's, and are mirrored for the right. Only a G1 takes them."""
    qpos = qpos.copy()
    qpos[2] -= lower_m
    for side in sides if suits_routine(robot) else ():
        for joint, angle in angles.items():
            sign = robot.joint_mirror[f"left_{joint}_joint"][1] if side == "right" else 1
            qpos[robot.model.joint(f"{side}_{joint}_joint").qposadr] = sign * angle
    return qpos
