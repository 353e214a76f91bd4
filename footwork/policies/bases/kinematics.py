"""An arm's forward and inverse kinematics in NumPy, which a robot's computer can run without MuJoCo."""

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.formats.policy_file import Chain

TURN_WEIGHT_M = 0.05
"""An error of one radian counts as this distance, so an arm that cannot do both keeps the position."""
DAMPING_M, ITERATIONS = 0.01, 4


def forward(chain: Chain, joint_pos: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hand's position (B, 3), its axes (B, 3, 3), and its Jacobian (B, 6, n) with linear rows first."""
    rotation, shift = np.tile(np.eye(3), (len(joint_pos), 1, 1)), np.zeros((len(joint_pos), 3))
    columns = []
    for joint, home, twist in zip(chain.joints, chain.home_joint_pos, np.array(chain.twists)):
        angle, linear, axis = joint_pos[:, joint, None] - home, twist[:3], twist[3:]
        columns.append((rotation @ linear + np.cross(shift, rotation @ axis), rotation @ axis))
        turn, centre = Rotation.from_rotvec(angle * axis).as_matrix(), np.cross(axis, linear)
        move = centre - turn @ centre if axis.any() else angle * linear
        rotation, shift = rotation @ turn, shift + (rotation @ move[..., None])[..., 0]
    pos = rotation @ np.array(chain.home_pos) + shift
    jacobian = np.stack([np.hstack([x + np.cross(axis, pos), axis]) for x, axis in columns], 2)
    return pos, rotation @ np.array(chain.home_axes), jacobian


def moved(
    chain: Chain, joint_pos: np.ndarray, delta: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The joint positions at which the hand has moved by (B, 6): metres, and a rotation vector.

    Both are along the base's axes. It solves by damped least squares, between the (B, J) bounds.
    """
    joint_pos, joints = joint_pos.copy(), list(chain.joints)
    weights = np.repeat([1.0, TURN_WEIGHT_M], 3)
    for iteration in range(ITERATIONS):
        pos, axes, jacobian = forward(chain, joint_pos)
        if not iteration:
            goal_pos, goal_axes = pos + delta[:, :3], Rotation.from_rotvec(delta[:, 3:]).as_matrix() @ axes
        turn = Rotation.from_matrix(goal_axes @ axes.transpose(0, 2, 1)).as_rotvec()
        error, jacobian = weights * np.hstack([goal_pos - pos, turn]), weights[:, None] * jacobian
        gram = jacobian @ jacobian.transpose(0, 2, 1) + DAMPING_M**2 * np.eye(6)
        joint_pos[:, joints] += (jacobian.transpose(0, 2, 1) @ np.linalg.solve(gram, error[..., None]))[
            ..., 0
        ]
        joint_pos = joint_pos.clip(low, high)
    return joint_pos


def rotation_vector(axes: np.ndarray) -> np.ndarray:
    """As robosuite gives it: near (pi, 0, 0) for a hand that points down, with no jump at half a turn."""
    quat = Rotation.from_matrix(axes).as_quat()
    quat *= np.where(quat[:, :1] < 0, -1, 1)
    length = np.linalg.norm(quat[:, :3], axis=1, keepdims=True)
    return np.asarray(quat[:, :3] * 2 * np.arctan2(length, quat[:, 3:]) / length.clip(min=1e-12))
