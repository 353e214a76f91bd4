"""Clips made for the tests, and files laid out as other stacks write them."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest

from footwork.formats.motion import Motion
from footwork.robots import g1

G1 = g1()
SHARED = Path(__file__).parents[3] / "shared"
# As Isaac Lab lists them, by their places in Unitree's order.
ISAAC_ORDER = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24]
ISAAC_ORDER += [18, 25, 19, 26, 20, 27, 21, 28]


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not here")
    return SHARED / name


def joint(name):
    return G1.joint_names.index(f"{name}_joint")


def bodies(qpos):
    data, pos, quat = mujoco.MjData(G1.model), [], []
    for data.qpos in qpos:
        mujoco.mj_kinematics(G1.model, data)
        pos.append(data.xpos.copy())
        quat.append(data.xquat.copy())
    return np.array(pos), np.array(quat)


def qpos(motion):
    return np.hstack([motion.root_pos_w, motion.root_quat_w, motion.joint_pos])


def squat(fps=30.0, seconds=2.0, yaw=0.7):
    """A squat with a raised arm, on feet that stay where they are."""
    depth = (1 - np.cos(np.pi * np.arange(round(fps * seconds) + 1) / fps)) / 2
    poses = np.tile(G1.default_qpos, (len(depth), 1))
    poses[:, 3:7] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
    moves = {"left_shoulder_pitch": -1.2, "left_elbow": -0.5, "right_shoulder_roll": -0.4, "waist_yaw": 0.2}
    for side in ("left", "right"):
        moves |= {f"{side}_hip_pitch": -0.5, f"{side}_knee": 0.9, f"{side}_ankle_pitch": -0.4}
    for name, angle in moves.items():
        poses[:, 7 + joint(name)] += angle * depth
    poses[:, :3] += (0.4, -1.5, G1.foot_height_m) - bodies(poses)[0][:, G1.model.body("left_foot").id]
    return Motion("squat", fps, tuple(G1.joint_names), poses[:, :3], poses[:, 3:7], poses[:, 7:])


def with_joint(motion, name, values, frames=slice(None)):
    joint_pos = motion.joint_pos.copy()
    joint_pos[frames, joint(name)] = values
    return replace(motion, joint_pos=joint_pos)


def table(motion):
    """The 36 columns of a CSV file."""
    return np.hstack([motion.root_pos_w, motion.root_quat_w[:, [1, 2, 3, 0]], motion.joint_pos])


def lines(motion):
    return [",".join(map(repr, row)) for row in table(motion).tolist()]


def mjlab(motion, joints=slice(None), links=slice(None)):
    """No names, no world and no massless feet; the root is the first body."""
    kept = np.flatnonzero(G1.model.body_jntnum)[links]
    pos, quat = bodies(qpos(motion))
    return {
        "fps": [motion.fps],
        "joint_pos": motion.joint_pos[:, joints],
        "body_pos_w": pos[:, kept],
        "body_quat_w": quat[:, kept],
    }


def holosoma(motion, joints=slice(None)):
    pos, quat = bodies(qpos(motion))
    return {
        "fps": [int(motion.fps)],
        "joint_pos": np.hstack([qpos(motion)[:, :7], motion.joint_pos[:, joints]]),
        "joint_names": np.array(motion.joint_names)[joints],
        "body_names": [G1.model.body(i).name for i in range(G1.model.nbody)],
        "body_pos_w": pos,
        "body_quat_w": quat,
        "object_pos_w": np.ones((motion.frames, 3)),
    }
