"""The G1's default clip: a squat, five steps round a corner, and a wave."""

import numpy as np

from footwork.robots import Robot
from footwork.robots.g1 import g1
from footwork.tasks.tracking.posing import Footsteps, eased, stance_of, turned

NAME = "squat_step_wave"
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


def suits(robot: Robot) -> bool:
    return set(robot.joints) == set(g1().joints)


def routine(robot: Robot, dt: float) -> np.ndarray:
    """qpos for each control step."""
    standing = robot.default_qpos
    plan, frames, postures = Footsteps(robot, standing, dt), [0], [standing]

    def reach(posture: np.ndarray, seconds: float = 0.0) -> None:
        if seconds:
            plan.wait(seconds)
        frames.append(plan.frame)
        postures.append(posture)

    squat = _with(robot, standing, _SQUAT, "left", "right")
    squat[2:7] = 0.56, np.cos(0.2), 0, np.sin(0.2), 0
    reach(squat, 1.1)
    reach(squat, 0.3)
    reach(_with(robot, standing, {}, lower_m=0.025), 1.1)

    for count, (x, y, yaw) in enumerate(_PATH):
        foot, there = (count + 1) % 2, turned(standing, yaw)
        there[:2] += x, y
        plan.step(foot, stance_of(robot, there)[0][foot])
        swing = 0.25 * (count < len(_PATH) - 1)
        posture = turned(standing, (yaw + _PATH[max(count - 1, 0)][2]) / 2)
        posture = _with(robot, posture, {"shoulder_pitch": 0.2 + swing}, ("left", "right")[foot])
        reach(_with(robot, posture, {"shoulder_pitch": 0.2 - swing}, ("right", "left")[foot], lower_m=0.025))
    plan.shift(0.3, stance_of(robot, there)[1])

    reach(_with(robot, there, _RAISED | {"elbow": 0.0}, "right"), 0.7)
    for elbow in (0.7, -0.2, 0.7, -0.2):
        reach(_with(robot, there, _RAISED | {"elbow": elbow}, "right"), 0.36)
    reach(there, 1.0)
    return plan.carry(eased(frames, postures))


def _with(
    robot: Robot, qpos: np.ndarray, angles: dict[str, float], *sides: str, lower_m: float = 0
) -> np.ndarray:
    """`angles` are the left side's, and are mirrored for the right."""
    qpos = qpos.copy()
    qpos[2] -= lower_m
    for side in sides:
        for joint, angle in angles.items():
            sign = robot.joint_mirror[f"left_{joint}_joint"][1] if side == "right" else 1
            qpos[robot.model.joint(f"{side}_{joint}_joint").qposadr] = sign * angle
    return qpos
