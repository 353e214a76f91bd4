"""Batched quaternion arithmetic; w comes first."""

import torch
from torch import Tensor

from footwork.tasks.constant import Constant


def _sums(second: str, *rows: dict[str, float]) -> Constant:
    """The matrix that gives each of these sums from all products of a quaternion's elements with `second`."""
    return Constant([[row.get(a + b, 0.0) for a in "wxyz" for b in second] for row in rows])


# One product and one matmul take a fraction of the time of a dozen operations on single columns.
_DOWN, _FORWARD = Constant([[0], [0], [-1]]), Constant([[1], [0]])
_DOWN_CHANGES = _sums("wxyz", {"wy": 2, "xz": -2}, {"yz": -2, "wx": -2}, {"xx": 2, "yy": 2})
_FORWARD_CHANGES = _sums("wxyz", {"yy": -2, "zz": -2}, {"xy": 2, "wz": 2})
_TURNS = _sums(
    "xyz",
    {"xx": -1, "yy": -1, "zz": -1},
    {"wx": 1, "yz": 1, "zy": -1},
    {"wy": 1, "zx": 1, "xz": -1},
    {"wz": 1, "xy": 1, "yx": -1},
)


def _products(quat: Tensor) -> Tensor:
    """(16, B). With the batch last, each operation runs along whole vectors."""
    rows = quat.T.contiguous()
    return (rows[:, None] * rows).flatten(0, 1)


def gravity_direction(quat: Tensor) -> Tensor:
    """Projected gravity: the world's down in the body's frame. It does not depend on yaw."""
    return torch.addmm(_DOWN.like(quat), _DOWN_CHANGES.like(quat), _products(quat)).T


def heading(quat: Tensor) -> tuple[Tensor, Tensor]:
    """Cosine and sine of the yaw of the body's x axis."""
    rows = quat.reshape(-1, 4)
    x, y = torch.addmm(_FORWARD.like(quat), _FORWARD_CHANGES.like(quat), _products(rows)).unbind()
    yaw = torch.atan2(y, x).view(quat.shape[:-1])
    return yaw.cos(), yaw.sin()


def to_body(quat: Tensor, vector_w: Tensor) -> Tensor:
    """Rotate a vector from the world's frame into the body's."""
    twice = 2 * torch.linalg.cross(vector_w, quat[..., 1:])
    return vector_w + quat[..., :1] * twice + torch.linalg.cross(twice, quat[..., 1:])


def nudged(quat: Tensor, rotation_b: Tensor) -> Tensor:
    """Turn `quat` by a small rotation vector in its own frame, and normalize it."""
    rows = quat.T.contiguous()
    products = (rows[:, None] * rotation_b.T.contiguous()).flatten(0, 1)
    rows = torch.addmm(rows, _TURNS.like(quat), products, alpha=0.5)
    return (rows * rows.square().sum(0).rsqrt()).T


def from_yaw(yaw: Tensor) -> Tensor:
    """The quaternions of rotations about the vertical."""
    zero = torch.zeros_like(yaw)
    return torch.stack([(yaw / 2).cos(), zero, zero, (yaw / 2).sin()], 1)
