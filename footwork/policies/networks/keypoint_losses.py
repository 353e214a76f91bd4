"""The losses that put an image encoder's keypoints on things whose places a simulator knows."""

import torch
from torch import Tensor
from torch.nn import functional

from footwork.policies.networks.images import Found

PLACE_WEIGHT = 10.0
BLUR_CELLS = 0.5
FURTHEST = 1.4
"""The middle of a thing that is partly in view is placed up to this far out, where an image's edge is 1."""


def keypoint_losses(
    found: Found, grid: Tensor, present: Tensor, place: Tensor, descriptor: Tensor
) -> dict[str, Tensor]:
    """The mean losses of (B, K) keypoints. `grid` has the cells' places.

    `present` is 1 where a keypoint's thing is in view, 0 where it is not, and negative where nobody knows.
    """
    known, seen = present >= 0, present == 1

    def mean(values: Tensor, mask: Tensor) -> Tensor:
        return (values * mask).sum() / mask.sum().clamp(min=1)

    apart = torch.cdist(place.clamp(-1, 1), grid.expand(len(place), -1, -1)) * len(grid) ** 0.5 / 2
    wanted = (-0.5 * (apart / BLUR_CELLS).square()).softmax(2)
    presence = functional.binary_cross_entropy_with_logits(found.presence, seen.float(), reduction="none")
    return {
        "heat": mean(-(wanted * found.heat.log_softmax(2)).sum(2), seen),
        "place": PLACE_WEIGHT * mean((found.place - place.clamp(-FURTHEST, FURTHEST)).abs().mean(2), seen),
        "descriptor": mean((found.descriptor - descriptor).square().sum(2), seen),
        "presence": 2 * mean(presence, known),
    }
