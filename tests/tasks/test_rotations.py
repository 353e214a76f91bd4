import mujoco
import numpy as np
import torch

from footwork.tasks import rotations

GENERATOR = torch.Generator().manual_seed(0)
QUATS = torch.nn.functional.normalize(torch.randn(50, 4, generator=GENERATOR))
VECTORS = torch.randn(50, 3, generator=GENERATOR)


def matrices(quats):
    found = np.zeros((len(quats), 9))
    for matrix, quat in zip(found, quats.tolist()):
        mujoco.mju_quat2Mat(matrix, quat)
    return found.reshape(-1, 3, 3)


def test_gravity_direction():
    np.testing.assert_allclose(rotations.gravity_direction(QUATS), -matrices(QUATS)[:, 2], atol=1e-6)


def test_heading():
    forward = matrices(QUATS)[:, :2, 0].T
    np.testing.assert_allclose(torch.stack(rotations.heading(QUATS)), forward / np.hypot(*forward), atol=1e-5)


def test_to_body():
    expected = np.einsum("nji,nj->ni", matrices(QUATS), VECTORS)
    np.testing.assert_allclose(rotations.to_body(QUATS, VECTORS), expected, atol=1e-5)


def test_nudged():
    expected = QUATS.double().numpy()
    for quat, vector in zip(expected, VECTORS.tolist()):
        mujoco.mju_quatIntegrate(quat, vector, 0.02)
    np.testing.assert_allclose(rotations.nudged(QUATS, 0.02 * VECTORS), expected, atol=3e-5)


def test_from_yaw():
    yaws, expected = torch.linspace(-4, 4, 9), np.zeros((9, 4))
    for quat, yaw in zip(expected, yaws.tolist()):
        mujoco.mju_axisAngle2Quat(quat, [0, 0, 1], yaw)
    np.testing.assert_allclose(rotations.from_yaw(yaws), expected, atol=1e-6)
