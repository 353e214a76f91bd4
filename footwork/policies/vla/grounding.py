"""The labels and auxiliary losses that teach the VLA which things an instruction means.

From actions alone, a few episodes teach a network to memorize them and not to look.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from footwork.policies.networks.images import DESCRIPTOR_SIZE

UNKNOWN = -1


class Labels(NamedTuple):
    """What a simulator knows of B views from V cameras, for K keypoints and R referents."""

    present: Tensor
    """(B, V, K): 1 where a keypoint's thing is in view, 0 where it is not, or `UNKNOWN`."""
    place: Tensor
    descriptor: Tensor
    """(B, V, K, 3): the logarithm of its distance, and the cosine and sine of its yaw from the camera's."""
    referents: Tensor
    """(B, R): the keypoint in each role, K for none, or `UNKNOWN`."""

    @staticmethod
    def unknown(count: int, cameras: int, keypoints: int, referents: int) -> "Labels":
        """Labels that say nothing, as for real images."""
        shape = (count, cameras, keypoints)
        place, descriptor = torch.zeros(*shape, 2), torch.zeros(*shape, DESCRIPTOR_SIZE)
        return Labels(
            torch.full(shape, float(UNKNOWN)), place, descriptor, torch.full((count, referents), UNKNOWN)
        )


def referent_loss(logits: Tensor, referents: Tensor) -> Tensor:
    """The cross entropy of the (B, R, K + 1) choices of an instruction, where they are known."""
    losses = functional.cross_entropy(
        logits.transpose(1, 2), referents, ignore_index=UNKNOWN, reduction="sum"
    )
    return losses / (referents != UNKNOWN).sum().clamp(min=1)


class Foresight(nn.Module):
    """For images with no labels: linear predictions of the arm's pose at the grasp and at the end.

    A linear map cannot memorize episodes. So the first referent learns to find what is grasped, and the
    second where it goes.
    """

    def __init__(self, cameras: int, joints: int) -> None:
        super().__init__()
        # Both referents share this map, so that the one which is easier to find guides the other.
        self.from_image = nn.Parameter(torch.zeros(cameras * 2, joints))
        self.from_joints = nn.Linear(joints, 2 * cameras * joints)

    def forward(self, referents: Tensor, joints: Tensor, key_poses: Tensor) -> Tensor:
        """The loss for standardized `key_poses` (B, 2, J), of which a NaN is left out."""
        places, key_poses = referents[:, :2, :, None, :2], key_poses[:, : referents.shape[1], None]
        guesses = (6 * places @ self.from_image.unflatten(0, (-1, 2)))[..., 0, :]
        from_joints = self.from_joints(joints).view(len(joints), 2, *guesses.shape[2:])[:, : guesses.shape[1]]
        errors, ahead = guesses + from_joints - key_poses.nan_to_num(), key_poses.isfinite()
        return ((errors.square() * ahead).sum(0) / (ahead.sum(0) + 1)).mean()
