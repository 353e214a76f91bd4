"""Batched quaternion arithmetic; w comes first.

It uses no matrix product, whose rounding would depend on the size of the batch.
"""

import torch
from torch import Tensor


def gravity_direction(quat: Tensor) -> Tensor:
    """Projected gravity: the world's down in the body's frame. It does not depend on yaw."""
    w, x, y, z = quat.unbind(1)
    return 2 * torch.stack([w * y - x * z, -(y * z + w * x), x * x + y * y - 0.5], 1)


def heading(quat: Tensor) -> tuple[Tensor, Tensor]:
    """Cosine and sine of the yaw of the body's x axis."""
    w, x, y, z = quat.unbind(-1)
    yaw = torch.atan2(x * y + w * z, 0.5 - y * y - z * z)
    return yaw.cos(), yaw.sin()


def to_body(quat: Tensor, vector_w: Tensor) -> Tensor:
    """Rotate a vector from the world's frame into the body's."""
    twice = 2 * torch.linalg.cross(vector_w, quat[..., 1:])
    return vector_w + quat[..., :1] * twice + torch.linalg.cross(twice, quat[..., 1:])


def nudged(quat: Tensor, rotation_b: Tensor) -> Tensor:
    """Turn `quat` by a small rotation vector in its own frame, and normalize it."""
    (w, x, y, z), (a, b, c) = quat.unbind(1), (rotation_b / 2).unbind(1)
    turned = [
        w - x * a - y * b - z * c,
        x + w * a + y * c - z * b,
        y + w * b + z * a - x * c,
        z + w * c + x * b - y * a,
    ]
    length = (turned[0].square() + turned[1].square() + turned[2].square() + turned[3].square()).sqrt()
    return torch.stack(turned, 1) / length[:, None]


def from_yaw(yaw: Tensor) -> Tensor:
    """The quaternions of rotations about the vertical."""
    zero = torch.zeros_like(yaw)
    return torch.stack([(yaw / 2).cos(), zero, zero, (yaw / 2).sin()], 1)
