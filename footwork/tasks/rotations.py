"""Batched quaternion arithmetic; w comes first."""

import torch
from torch import Tensor

from footwork.tasks.constant import Constant

# Row i holds q's ith element's share of q*i, q*j and q*k, so that products need one matmul.
_RIGHT_PRODUCTS = Constant(
    [
        [0.0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1],
        [-1, 0, 0, 0, 0, 0, 0, 1, 0, 0, -1, 0],
        [0, 0, 0, -1, -1, 0, 0, 0, 0, 1, 0, 0],
        [0, 0, 1, 0, 0, -1, 0, 0, -1, 0, 0, 0],
    ]
)


def gravity_direction(quat: Tensor) -> Tensor:
    """World down in the body's axes. It does not depend on yaw."""
    w, x, y, z = quat.unbind(1)
    return 2 * torch.stack([w * y - x * z, -(y * z + w * x), x * x + y * y - 0.5], 1)


def heading(quat: Tensor) -> tuple[Tensor, Tensor]:
    """Cosine and sine of the yaw of the body's x axis."""
    w, x, y, z = quat.unbind(-1)
    yaw = torch.atan2(x * y + w * z, 0.5 - y * y - z * z)
    return yaw.cos(), yaw.sin()


def to_body(quat: Tensor, vector_w: Tensor) -> Tensor:
    twice = 2 * torch.linalg.cross(vector_w, quat[..., 1:])
    return vector_w + quat[..., :1] * twice + torch.linalg.cross(twice, quat[..., 1:])


def nudged(quat: Tensor, rotation_b: Tensor) -> Tensor:
    """`quat` turned by a small rotation vector in its own axes, and normalized."""
    turns = (quat @ _RIGHT_PRODUCTS.like(quat)).view(-1, 3, 4)
    quat = torch.baddbmm(quat[:, None], rotation_b[:, None], turns, alpha=0.5)[:, 0]
    return quat / quat.norm(dim=1, keepdim=True)


def from_yaw(yaw: Tensor) -> Tensor:
    zero = torch.zeros_like(yaw)
    return torch.stack([(yaw / 2).cos(), zero, zero, (yaw / 2).sin()], 1)
