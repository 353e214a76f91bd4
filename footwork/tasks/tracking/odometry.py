"""Leg odometry in the policy file: where the feet are and how they move, from the joints and the IMU."""

from collections.abc import Callable
from dataclasses import replace

import mujoco
import numpy as np
import torch
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from torch import Tensor

from footwork.robots import Robot
from footwork.robots.reference import posed
from footwork.tasks import mirrors, rotations
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Filter, Memory, Observation, Sensors
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.interface import Mirror
from footwork.tasks.tracking.player import CONJUGATE, between, heading_quat, look_up
from footwork.tasks.tracking.tables import Tables

SMOOTHING_S = 0.035
SUPPORT_FRACTION = 0.02
"""A foot that is lower than the other by this fraction of the base's height counts as the main support."""


class Odometry:
    """The feet as seen from the centre of mass, in a level frame that faces where the base does.

    The robot senses no linear velocity, and this is how it notices a push and finds where to step.
    """

    def __init__(self, robot: Robot, control_dt: float) -> None:
        self._robot, self._legs = robot, [Kinematics(robot, foot) for foot in robot.feet]
        standing = next(posed(robot.model, robot.default_qpos[None]))
        mujoco.mj_comPos(robot.model, standing)
        base = standing.body(robot.base)
        self._com_b = Constant((base.subtree_com - base.xpos) @ base.xmat.reshape(3, 3))
        self._sole_normals = [Constant(standing.body(foot).xmat[6:]) for foot in robot.feet]
        self._joints = [Constant(leg.joints, torch.long) for leg in self._legs]
        self._support_m = SUPPORT_FRACTION * float(robot.default_qpos[2])
        self._rate = min(control_dt / SMOOTHING_S, 1)
        self.filter = Filter(6, lambda sensors, state: state.lerp(self._velocities(sensors), self._rate))
        """Its state is the feet's low-passed velocities."""

    def errors(self, tables: Tables) -> Observation:
        """Observation of how far `stance` is from what it would be on the reference motion."""
        model, ids = self._robot.model, self._robot.joint_ids
        qpos, qvel = (torch.tensor(x, dtype=torch.float32) for x in (tables.qpos, tables.qvel))
        joint_pos, joint_vel = qpos[:, model.jnt_qposadr[ids]], qvel[:, model.jnt_dofadr[ids]]
        ideal = Sensors(joint_pos, joint_vel, qpos[:, 3:7], qvel[:, 3:6], qpos[:, :0])
        smooth = lfilter([self._rate], [1, self._rate - 1], self._velocities(ideal).numpy(), axis=0)
        wanted = Constant(self.stance(ideal, torch.tensor(smooth, dtype=torch.float32)))

        def term(sensors: Sensors, memory: Memory) -> Tensor:
            return self.stance(sensors, self.filter.state(memory)) - look_up(wanted, memory.phase)

        each = [mirrors.VECTOR, mirrors.VECTOR, Mirror.signs(1, -1), mirrors.SCALAR]
        parts = [*(mirrors.feet(self._robot, x) for x in each), mirrors.VECTOR, mirrors.VECTOR]
        return Observation(term, Mirror.join(parts))

    def stance(self, sensors: Sensors, velocities: Tensor) -> Tensor:
        """The feet's positions, velocities, tilts and support, then the support's position and velocity."""
        pos, tilts = [], []
        for leg, normal in zip(self._legs, self._sole_normals):
            foot = leg.end_effector(sensors.joint_pos)
            pos.append(_level(sensors, foot.pos - self._com_b.like(foot.pos)))
            tilts.append(_level(sensors, foot.axes @ normal.like(foot.pos))[:, :2])
        first = ((pos[1] - pos[0])[:, 2:] / self._support_m).sigmoid()
        support = [pos[1].lerp(pos[0], first), velocities[:, 3:].lerp(velocities[:, :3], first)]
        return torch.cat([*pos, velocities, *tilts, first, 1 - first, *support], 1)

    def _velocities(self, sensors: Sensors) -> Tensor:
        q, velocities = sensors.joint_pos, []
        for leg, joints in zip(self._legs, self._joints):
            by_joints = (leg.jacobian(q)[:, :3] * sensors.joint_vel[:, None, joints.like(q)]).sum(2)
            by_base = torch.linalg.cross(sensors.imu_gyro, leg.end_effector(q).pos - self._com_b.like(q))
            velocities.append(_level(sensors, by_joints + by_base))
        return torch.cat(velocities, 1)


def as_in_base(robot: Robot) -> Callable[[Sensors], Sensors]:
    """A function that gives the readings as an IMU in the base would have them, wherever the robot's is."""
    model, imu = robot.model, robot.imu_body or robot.base
    if imu == robot.base:
        return lambda sensors: sensors
    standing = next(posed(model, robot.default_qpos[None]))
    mounted = Rotation.from_matrix(
        standing.body(robot.base).xmat.reshape(3, 3).T @ standing.body(imu).xmat.reshape(3, 3)
    )
    mounting, to_imu = Constant(np.roll(mounted.as_quat(), 1)[None]), Constant(mounted.as_matrix().T)
    is_rigid = model.body(imu).weldid[0] == model.body(robot.base).weldid[0]
    waist = None if is_rigid else Kinematics(robot, imu)
    joints = Constant(waist.joints if waist else [], torch.long)

    def convert(sensors: Sensors) -> Sensors:
        q, conjugate = sensors.joint_pos, sensors.imu_quat * CONJUGATE.like(sensors.imu_quat)
        quat = between(conjugate, mounting.like(q) * CONJUGATE.like(q))
        gyro = sensors.imu_gyro @ to_imu.like(q)
        if waist:  # its turn from the default pose is far from half a circle, where this would fail
            turn = waist.end_effector(q).axes @ to_imu.like(q)
            skew = [turn[:, j, i] - turn[:, i, j] for i, j in ((2, 1), (0, 2), (1, 0))]
            back = torch.stack([1 + turn[:, 0, 0] + turn[:, 1, 1] + turn[:, 2, 2], *skew], 1)
            quat = between(quat * CONJUGATE.like(q), back / back.norm(dim=1, keepdim=True))
            bending = (waist.jacobian(q)[:, 3:] * sensors.joint_vel[:, None, joints.like(q)]).sum(2)
            gyro = (turn * gyro[:, None]).sum(2) - bending
        return replace(sensors, imu_quat=quat, imu_gyro=gyro)

    return convert


def _level(sensors: Sensors, vector_b: Tensor) -> Tensor:
    return rotations.to_body(between(sensors.imu_quat, heading_quat(sensors.imu_quat)), vector_b)
