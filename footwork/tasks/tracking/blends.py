"""From standing into a motion, and from its end back to standing."""

import numpy as np

from footwork.formats.clip import ROOT, Clip
from footwork.robots import Robot
from footwork.tasks.tracking.posing import Footsteps, eased, heading_of, stance_of, turned

STAND_S = 0.5
"""Before the blend in, and after the blend out."""
NEAR_M = 0.025
NEAR_RAD = 0.15
"""A foot that is this near to its place needs no step."""
JOINT_SPEED = 1.2
"""The most that a blend asks of any joint on average, in rad/s."""
DIP_M = 0.02
"""Straight knees leave a leg no reach for a step."""


def blended(robot: Robot, name: str, qpos: np.ndarray, dt: float) -> Clip:
    """`qpos` has a row for each control step."""
    before, after = to_standing(robot, qpos[0], dt)[:0:-1], to_standing(robot, qpos[-1], dt)[1:]
    whole = np.concatenate([before, qpos, after])
    whole[:, :2] -= whole[0, :2].copy()
    whole = turned(whole, -heading_of(whole[0]))
    rows = np.concatenate([whole[:, :ROOT], whole[:, robot.model.jnt_qposadr[robot.joint_ids]]], 1)
    return Clip.of(name, rows, len(before), len(before) + len(qpos) - 1)


def to_standing(robot: Robot, qpos: np.ndarray, dt: float) -> np.ndarray:
    """From this pose to the default one, facing the same way and between the same feet."""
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
