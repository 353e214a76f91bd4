"""All that the task looks up about its clips, worked out once for each frame.

Suffixes name frames: _c the clip's own world, _h the reference's heading, _b its base.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from footwork.formats.clip import ROOT, Clip
from footwork.robots import Robot
from footwork.tasks.tracking.clearing import cleared, heights, resting
from footwork.tasks.tracking.posing import heading_of

PREVIEW_S = (0.1, 0.24, 0.5)
PLANTED_M = 0.04
PLANTED_SPEED = 0.35
"""A foot bears no weight once it is this high, or this fast in m/s. Captured feet often skim the floor."""


@dataclass(frozen=True)
class Tables:
    """Row 0 is standing still; the clips follow one after another."""

    clip_qpos: np.ndarray
    qpos: np.ndarray
    """The same with the arms clear of the legs. All else follows from this."""
    qvel: np.ndarray
    bodies_h: np.ndarray
    """(T, 3, bodies), from the root. The feet are the last."""
    clearance: np.ndarray
    """(T, feet), of each sole's lowest point."""
    on_floor: np.ndarray
    """(T, nbody): those that may touch it."""
    swinging: np.ndarray
    """(T, feet), from 0 to 1."""
    joint_target: np.ndarray
    """What would hold the pose against gravity, and keep up with it. Actions add to this."""
    sway: np.ndarray
    """(T, 3, 3 + moved joints): how a turn of the base and of each joint moves the centre of mass over the
    supporting feet, forwards and leftwards, and turns the heading."""
    preview: np.ndarray
    """What the actor is told of the motion, now and ahead."""


def tabulate(robot: Robot, clips: Sequence[Clip], bodies: Sequence[str], dt: float) -> Tables:
    parts = [_tabulate(robot, robot.default_qpos[None], bodies, dt)]
    for clip in clips:
        rows, qpos = clip.rows, np.tile(robot.default_qpos, (clip.steps, 1))
        qpos[:, :ROOT], qpos[:, robot.model.jnt_qposadr[robot.joint_ids]] = rows[:, :ROOT], rows[:, ROOT:]
        parts.append(_tabulate(robot, qpos, bodies, dt))
    return Tables(*(np.concatenate([getattr(part, x.name) for part in parts]) for x in fields(Tables)))


def _tabulate(robot: Robot, clip_qpos: np.ndarray, bodies: Sequence[str], dt: float) -> Tables:
    model, data, on_floor = robot.model, mujoco.MjData(robot.model), resting(robot.model, clip_qpos)
    qpos = cleared(robot, clip_qpos, on_floor)
    base, ids = model.body(robot.base).id, [model.body(name).id for name in (*bodies, *robot.feet)]
    feet, dofs = ids[len(bodies) :], model.jnt_dofadr[robot.joint_ids]
    soles = [np.flatnonzero((model.geom_bodyid == foot) & (model.geom_contype > 0)) for foot in feet]
    count, weight_n = len(qpos), 9.81 * model.body_mass.sum()
    qvel = np.zeros((count, model.nv))
    pos_c, com_c, axes = np.zeros((count, len(ids), 3)), np.zeros((count, 3)), np.zeros((count, 3, 3))
    clearance, jacobians = np.zeros((count, len(feet))), np.zeros((count, len(feet) + 1, 3, model.nv))
    for t in range(count):
        mujoco.mj_differentiatePos(model, qvel[t], 2 * dt, qpos[max(t - 1, 0)], qpos[min(t + 1, count - 1)])
        data.qpos = qpos[t]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        pos_c[t], com_c[t], axes[t] = data.xpos[ids], data.subtree_com[base], data.xmat[base].reshape(3, 3)
        heights_m = heights(model, data)
        for i, (foot, sole) in enumerate(zip(feet, soles)):
            clearance[t, i] = heights_m[sole].min()
            mujoco.mj_jacBody(model, data, jacobians[t, i], None, foot)
        mujoco.mj_jacSubtreeCom(model, data, jacobians[t, -1], base)
    qvel, feet_c = gaussian_filter1d(qvel, 1.0, axis=0), pos_c[:, len(bodies) :]

    speed = np.linalg.norm(_ahead(feet_c, 1) - _ahead(feet_c, -1), axis=2) / (2 * dt)
    planted = np.exp(-((speed / PLANTED_SPEED) ** 2) - (clearance.clip(min=0) / PLANTED_M) ** 2)
    nearness = planted / (np.linalg.norm((feet_c - com_c[:, None])[..., :2], axis=2) + 0.05)
    load = gaussian_filter1d(nearness / (nearness.sum(1, keepdims=True) + 0.01), 2.0, axis=0)
    over_feet = jacobians[:, -1] - np.einsum("tf,tfxv->txv", load, jacobians[:, :-1])
    torque = weight_n * over_feet[:, 2, dofs] + robot.kd * qvel[:, dofs]
    joint_pos = qpos[:, model.jnt_qposadr[robot.joint_ids]]

    yaw = np.array([heading_of(pose) for pose in qpos])
    to_h = np.stack([np.cos(yaw), np.sin(yaw), -np.sin(yaw), np.cos(yaw)], 1).reshape(-1, 2, 2)
    moved = robot.action_scale > 0
    turning = np.concatenate([axes[:, 2], np.zeros((count, moved.sum()))], 1)
    sway = np.concatenate([to_h @ over_feet[:, :2, [3, 4, 5, *dofs[moved]]], turning[:, None]], 1)

    def in_heading(vectors_c: np.ndarray) -> np.ndarray:
        return np.asarray((to_h @ vectors_c[:, :2, None])[..., 0])

    preview = [joint_pos[:, moved], qvel[:, dofs[moved]], axes[:, 2, :2], qpos[:, 2:3], qvel[:, 2:6]]
    preview += [in_heading(qvel), planted, in_heading(com_c - qpos[:, :3])]
    for steps in (round(seconds / dt) for seconds in PREVIEW_S):
        way_c = _ahead(com_c, steps) - com_c
        preview += [_ahead(load, steps), in_heading(way_c), way_c[:, 2:]]
    bodies_c = (pos_c - qpos[:, None, :3]).transpose(0, 2, 1)
    return Tables(
        clip_qpos=clip_qpos,
        qpos=qpos,
        qvel=qvel,
        bodies_h=np.concatenate([to_h @ bodies_c[:, :2], bodies_c[:, 2:]], 1),
        clearance=clearance,
        on_floor=on_floor,
        swinging=(1 - 3 * planted).clip(min=0),
        # A target acts over the step that follows, and arrives late.
        joint_target=_ahead(joint_pos + torque / robot.kp, 1),
        sway=sway,
        preview=np.concatenate(preview, 1),
    )


def _ahead(values: np.ndarray, steps: int) -> np.ndarray:
    return np.asarray(values[(np.arange(len(values)) + steps).clip(0, len(values) - 1)])
