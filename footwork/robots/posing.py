"""Puts a robot into the poses of a clip."""

from collections.abc import Iterator

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.robots.robot import Robot


def qpos_of(robot: Robot, pos_w: np.ndarray, quat_w: np.ndarray, joint_pos: np.ndarray) -> np.ndarray:
    """(frames, nq), from the root's poses and the joints' in the robot's order."""
    model = robot.model
    if model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"a clip moves the whole robot, but {robot.name} is fixed in place; choose another")
    qpos = np.tile(robot.default_qpos, (len(pos_w), 1))
    qpos[:, :3], qpos[:, 3:7] = pos_w, quat_w
    qpos[:, model.jnt_qposadr[robot.joint_ids]] = joint_pos
    robot.place_followers(qpos.T)
    return qpos


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> Iterator[mujoco.MjData]:
    """The same data again and again, with its bodies and geoms placed for each row in turn."""
    data = mujoco.MjData(model)
    for row in qpos:
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        yield data
