"""The state at the start of a window. A log has no base position or velocity, so the feet must give them."""

import mujoco
import numpy as np

from footwork.robots import Robot
from footwork.sim2real.identification.windows import Windows

_SINKING_M = 0.003
"""Into MuJoCo's soft ground."""
_STANCE_M = 0.003
"""A sole counts for 1/e as much for each such height above the lowest."""


def start_states(model: mujoco.MjModel, robot: Robot, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """qpos and qvel. A legged robot is taken to stand on level ground, on soles that do not slip."""
    qpos, qvel = np.tile(model.qpos0, (len(windows), 1)), np.zeros((len(windows), model.nv))
    first = {name: values[:, 0] for name, values in windows.readings.items()}
    qpos[:, model.jnt_qposadr[robot.joint_ids]] = first["joint_pos"]
    qvel[:, model.jnt_dofadr[robot.joint_ids]] = first["joint_vel"]
    if robot.feet:
        qpos[:, 3:7], qvel[:, 3:6] = first["imu_quat"], first["imu_gyro"]
        feet = [model.body(foot).id for foot in robot.feet]
        soles = np.flatnonzero(np.isin(model.geom_bodyid, feet) & (model.geom_contype > 0))
        data = mujoco.MjData(model)
        for row in range(len(windows)):
            data.qpos, data.qvel = qpos[row], qvel[row]
            height_m, velocity_w = _stance(model, data, soles)
            qpos[row, 2] -= height_m + _SINKING_M
            qvel[row, :3] -= velocity_w
    return qpos, qvel


def _stance(model: mujoco.MjModel, data: mujoco.MjData, soles: np.ndarray) -> tuple[float, np.ndarray]:
    """The height of the lowest sole, which is a sphere, and the velocity of those near it."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    points_w = data.geom_xpos[soles] - model.geom_size[soles, :1] * [0, 0, 1]
    jacobian, velocities_w = np.zeros((3, model.nv)), []
    for geom, point_w in zip(soles, points_w):
        mujoco.mj_jac(model, data, jacobian, None, point_w, model.geom_bodyid[geom])
        velocities_w.append(jacobian @ data.qvel)
    lowest_m = float(points_w[:, 2].min())
    return lowest_m, np.average(velocities_w, axis=0, weights=np.exp((lowest_m - points_w[:, 2]) / _STANCE_M))
