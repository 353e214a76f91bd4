"""When a robot that is told to stand still steps: to come to a stop, and by reflex to keep its balance."""

import math

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Filter, Memory, Sensors
from footwork.tasks.observations import is_moving
from footwork.tasks.rotations import gravity_direction

SMOOTHING_S = 0.035
SETTLE_S = 0.5
"""After the last step, the reflex takes this long to become fully sensitive again."""


class Stepping:
    """Runs the gait clock for one more stride after a command to stand, since stopping takes steps too."""

    def __init__(self, stride_s: float, control_dt: float, *, rolls: bool = False) -> None:
        """A robot that `rolls` on wheels steps only to go sideways or to turn."""
        self._stride_s, self._dt, self._first = stride_s, control_dt, int(rolls)
        self.filter = Filter(1, self._update)
        """Its state is the seconds of stepping that are left."""

    def stepping(self, command: Tensor, memory: Memory) -> Tensor:
        """1 while the robot is told to move, or has time left to step, (B, 1)."""
        return is_moving(command[:, self._first :]).maximum((self.filter.state(memory)[:, :1] > 0).float())

    def _update(self, sensors: Sensors, state: Tensor) -> Tensor:
        return (state - self._dt).maximum(is_moving(sensors.command[:, self._first :]) * self._stride_s)


class Reflex(Stepping):
    """Estimates the capture point by leg odometry, and runs the gait clock while it is far from the feet.

    A walking policy catches itself far better than a standing one, so a push borrows the walk.
    """

    def __init__(self, robot: Robot, recovery_speed: float, stride_s: float, control_dt: float) -> None:
        super().__init__(stride_s, control_dt)
        feet_imu, slopes = _feet_from_com(robot)
        self._feet_imu, self._slopes = Constant(feet_imu), Constant(slopes)
        self._default = Constant(robot.default_joint_pos)
        self._lead_s = math.sqrt(float(np.linalg.norm(feet_imu)) / 9.81)
        self._reach_m = recovery_speed * self._lead_s
        self.filter = Filter(4, self._update)
        """Its state is the seconds of stepping that are left, negative once it has ended, and the capture
        point in the IMU's axes."""

    def capture_point(self, sensors: Sensors) -> Tensor:
        """The level offset of the capture point from the middle of the feet, (B, 3), in the IMU's axes."""
        q, down = sensors.joint_pos, gravity_direction(sensors.imu_quat)
        feet = self._feet_imu.like(q) + (q - self._default.like(q)) @ self._slopes.like(q)
        feet_vel = sensors.joint_vel @ self._slopes.like(q) + torch.cross(sensors.imu_gyro, feet, dim=1)
        point = -feet - self._lead_s * feet_vel
        return point - down * (point * down).sum(1, keepdim=True)

    def _update(self, sensors: Sensors, state: Tensor) -> Tensor:
        left_s, point = state[:, :1], state[:, 1:]
        point = point + (self.capture_point(sensors) - point) * min(self._dt / SMOOTHING_S, 1)
        # Stepping itself sways the point, and must not keep the reflex going for ever.
        reach_m = self._reach_m * (3 + 2 * (left_s / SETTLE_S).clamp(max=0))
        is_upset = (point.square().sum(1, keepdim=True) > reach_m.square()).float()
        wanted_s = (1.5 * is_upset).maximum(0.5 * is_moving(sensors.command)) * self._stride_s
        least_s = wanted_s - SETTLE_S * (wanted_s <= 0).float()
        return torch.cat([(left_s - self._dt).maximum(least_s), point], 1)


def _feet_from_com(robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the feet from the centre of mass in the IMU's axes, and its slope by each joint."""
    model, data = robot.model, mujoco.MjData(robot.model)

    def at(change_rad: np.ndarray) -> np.ndarray:
        data.qpos = robot.default_qpos
        data.qpos[model.jnt_qposadr[robot.joint_ids]] += change_rad
        robot.place_followers(data.qpos)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        feet_w = np.mean([data.body(foot).xpos for foot in robot.feet], 0) - data.body(robot.base).subtree_com
        return np.array(feet_w @ data.body(robot.imu_body or robot.base).xmat.reshape(3, 3))

    steps = 1e-4 * np.eye(len(robot.joints))
    return at(0 * steps[0]), np.array([(at(x) - at(-x)) / 2e-4 for x in steps])
