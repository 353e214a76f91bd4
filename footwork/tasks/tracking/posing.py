"""Footstep planning and inverse kinematics, for motion that a biped can balance through."""

from collections.abc import Sequence

import mujoco
import numpy as np

from footwork.robots import Robot

SHIFT_S = 0.24
SWING_S = 0.36
LIFT_M = 0.06
_ROUNDS = 6


def eased(frames: Sequence[float], keys: Sequence[np.ndarray]) -> np.ndarray:
    """Interpolate keyframes by smoothstep, with a row for each frame up to the last of `frames`."""
    place = np.interp(np.arange(round(frames[-1]) + 1), frames, np.arange(len(keys)))
    before = np.minimum(place.astype(int), len(keys) - 2)
    fraction = (place - before).reshape(-1, *[1] * np.ndim(keys[0]))
    values = np.array(keys)
    return values[before] + fraction**2 * (3 - 2 * fraction) * (values[before + 1] - values[before])


def turned(poses: np.ndarray, yaw: float) -> np.ndarray:
    """Rotate poses, rows that begin with a position and a quaternion, about the world's vertical."""
    x, y, z, qw, qx, qy, qz = np.moveaxis(poses[..., :7], -1, 0)
    cos, sin, c, s = np.cos(yaw), np.sin(yaw), np.cos(yaw / 2), np.sin(yaw / 2)
    position = [cos * x - sin * y, sin * x + cos * y, z]
    quat = [c * qw - s * qz, c * qx - s * qy, c * qy + s * qx, c * qz + s * qw]
    return np.concatenate([np.stack([*position, *quat], -1), poses[..., 7:]], -1)


def heading_of(pose: np.ndarray) -> float:
    """A pose's yaw once its tilt is taken out, so that bending over does not upset it."""
    return float(2 * np.arctan2(pose[6], pose[3]))


def stance_of(robot: Robot, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The feet's positions and quaternions (feet, 7), and the centre of mass."""
    data = mujoco.MjData(robot.model)
    _place(robot.model, data, qpos)
    feet = [np.concatenate([data.body(foot).xpos, data.body(foot).xquat]) for foot in robot.feet]
    return np.array(feet), data.body(robot.base).subtree_com.copy()


class Footsteps:
    """A footstep plan: the poses of two feet and the centre of pressure, for each frame."""

    def __init__(self, robot: Robot, qpos: np.ndarray, dt: float) -> None:
        feet, com_w = stance_of(robot, qpos)
        self.robot, self.dt, self.feet, self.pressure_w = robot, dt, [feet], [com_w[:2]]
        self._com_height_m = com_w[2]

    @property
    def frame(self) -> int:
        """The number of the last frame so far."""
        return len(self.feet) - 1

    def shift(self, seconds: float, pressure_w: np.ndarray, feet: np.ndarray | None = None) -> None:
        """Move the centre of pressure there, and the feet in a straight line to `feet`."""
        frames, now = [0, round(seconds / self.dt)], self.feet[-1]
        goal = now if feet is None else feet.copy()
        goal[:, 3:] *= np.where((goal[:, 3:] * now[:, 3:]).sum(1, keepdims=True) < 0, -1, 1)
        self.feet += list(eased(frames, [now, goal])[1:])
        self.pressure_w += list(eased(frames, [self.pressure_w[-1], pressure_w[:2]])[1:])

    def wait(self, seconds: float) -> None:
        """Stand still."""
        self.shift(seconds, self.pressure_w[-1])

    def step(self, foot: int, pose: np.ndarray) -> None:
        """Shift the weight off a foot, and swing it to `pose`."""
        goal, support_w = self.feet[-1].copy(), self.feet[-1][1 - foot]
        goal[foot] = pose
        self.shift(SHIFT_S, support_w)
        lifted = self.frame
        self.shift(SWING_S, support_w, goal)
        for feet, angle in zip(self.feet[lifted:], np.linspace(0, np.pi, self.frame - lifted + 1)):
            feet[foot, 2] += LIFT_M * np.sin(angle) ** 2

    def carry(self, postures: np.ndarray) -> np.ndarray:
        """Solve for the qpos nearest to each posture that has these feet, and its centre of mass balanced."""
        model, data = self.robot.model, mujoco.MjData(self.robot.model)
        goals = zip(postures, self.feet, self._com_path_w(), strict=True)
        return np.array([_solve(self.robot, model, data, *goal) for goal in goals])

    def _com_path_w(self) -> np.ndarray:
        """An inverted pendulum: pressure = com - height / g * com'', with both ends given."""
        count, stiffness = len(self.feet), self._com_height_m / 9.81 / self.dt**2
        system = np.eye(count)
        system[1:-1] -= stiffness * np.diff(np.eye(count), 2, axis=0)
        return np.linalg.solve(system, np.array(self.pressure_w))


def _place(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)


def _solve(
    robot: Robot,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    posture: np.ndarray,
    feet: np.ndarray,
    com_w: np.ndarray,
) -> np.ndarray:
    """Damped least squares on the root's position and the legs. The root's height gives way first."""
    qpos, base = posture.copy(), model.body(robot.base).id
    qpos[3:7] /= np.linalg.norm(qpos[3:7])
    jacobian, error = np.zeros((6 * len(feet) + 4, model.nv)), np.zeros(6 * len(feet) + 4)
    jacobian[-1, 2] = height_weight = 0.1
    for _ in range(_ROUNDS):
        _place(model, data, qpos)
        for i, (name, goal) in enumerate(zip(robot.feet, feet)):
            body, turn_b = data.body(name), np.zeros(3)
            mujoco.mj_jacBody(model, data, *np.split(jacobian[6 * i : 6 * i + 6], 2), body.id)
            mujoco.mju_subQuat(turn_b, goal[3:] / np.linalg.norm(goal[3:]), body.xquat)
            error[6 * i : 6 * i + 6] = *(goal[:3] - body.xpos), *(body.xmat.reshape(3, 3) @ turn_b)
        free = np.asarray(jacobian[:-4].any(0))
        free[3:6] = False
        mujoco.mj_jacSubtreeCom(model, data, jacobian[-4:-1], base)
        jacobian[-2] = 0
        error[-4:] = *(com_w - data.subtree_com[base, :2]), 0, height_weight * (posture[2] - qpos[2])
        moving, change = jacobian[:, free], np.zeros(model.nv)
        change[free] = np.linalg.solve(moving.T @ moving + 1e-4 * np.eye(free.sum()), moving.T @ error)
        mujoco.mj_integratePos(model, qpos, change / max(1, 2 * np.abs(change).max()), 1.0)
        low, high = model.jnt_range[1:].T
        qpos[7:] = np.where(low < high, qpos[7:].clip(low, high), qpos[7:])
    return qpos
