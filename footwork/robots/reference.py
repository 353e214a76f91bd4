"""A clip as one robot would perform it, at one time step."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from footwork.formats.motion import Motion
from footwork.robots.joint_matching import matched
from footwork.robots.posing import qpos_of
from footwork.robots.robot import Robot


@dataclass(frozen=True, eq=False)
class Reference:
    """One row a step. Joints are in the robot's order; bodies are its model's, the world included."""

    name: str
    dt: float
    body_names: tuple[str, ...]
    qpos: np.ndarray  # (steps, nq)
    qvel: np.ndarray  # (steps, nv); as in MuJoCo, the root's angular velocity is in its own frame
    joint_pos: np.ndarray  # (steps, joints)
    joint_vel: np.ndarray
    body_pos_w: np.ndarray  # (steps, bodies, 3)
    body_quat_w: np.ndarray  # (steps, bodies, 4), wxyz
    body_lin_vel_w: np.ndarray  # (steps, bodies, 3), of the body's origin
    body_ang_vel_w: np.ndarray

    @property
    def steps(self) -> int:
        return len(self.qpos)

    @property
    def duration_s(self) -> float:
        return (self.steps - 1) * self.dt


def reference(motion: Motion, robot: Robot, dt: float) -> Reference:
    """The clip every `dt` seconds. Bodies are placed by the robot's own kinematics, never by the file."""
    motion, model = matched(motion, robot), robot.model
    frames = np.arange(motion.frames)
    steps = max(2, int(motion.duration_s / dt + 1e-6) + 1)
    at = np.minimum(np.arange(steps) * dt * motion.fps, frames[-1])
    pos_w, joint_pos = (
        np.stack([np.interp(at, frames, column) for column in x.T], axis=1)
        for x in (motion.root_pos_w, motion.joint_pos)
    )
    turn = Slerp(frames, Rotation.from_quat(np.roll(motion.root_quat_w, -1, axis=1)))(at)
    qpos = qpos_of(robot, pos_w, np.roll(turn.as_quat(), 1, axis=1), joint_pos)

    forward = np.zeros((steps - 1, model.nv))
    for step in range(steps - 1):
        mujoco.mj_differentiatePos(model, forward[step], dt, qpos[step], qpos[step + 1])
    qvel = np.concatenate([forward[:1], (forward[:-1] + forward[1:]) / 2, forward[-1:]])
    joint_vel = qvel[:, model.jnt_dofadr[robot.joint_ids]]
    names = tuple(model.body(i).name for i in range(model.nbody))
    return Reference(motion.name, dt, names, qpos, qvel, joint_pos, joint_vel, *_bodies(model, qpos, qvel))


def _bodies(
    model: mujoco.MjModel, qpos: np.ndarray, qvel: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    data = mujoco.MjData(model)
    pos_w, quat_w, com_w, twist = (np.empty((len(qpos), model.nbody, n)) for n in (3, 4, 3, 6))
    for step in range(len(qpos)):
        data.qpos, data.qvel = qpos[step], qvel[step]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        pos_w[step], quat_w[step], com_w[step], twist[step] = (
            data.xpos,
            data.xquat,
            data.subtree_com,
            data.cvel,
        )
    # MuJoCo gives each body's velocity at the centre of mass of its whole tree.
    ang_vel_w = twist[..., :3].copy()
    return pos_w, quat_w, twist[..., 3:] + np.cross(ang_vel_w, pos_w - com_w[:, model.body_rootid]), ang_vel_w
