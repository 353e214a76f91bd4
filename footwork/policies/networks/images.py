"""Image encoders that are small enough to train on a CPU: a convolutional trunk, and keypoints on it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 4
"""The side in pixels of one cell of a trunk's feature map."""
DESCRIPTOR_SIZE = 3
SHARPNESS = 2.0
"""A keypoint is pooled at this multiple of its logits, so that a faint second peak does not pull it away."""


class Trunk(nn.Module):
    """A feature pyramid of two levels, whose cells see about 32 pixels across and the image's mean."""

    def __init__(self, channels: int, image_size: int, views: int = 1) -> None:
        """All `views` share the weights, but for a bias that tells each cell where in which view it is."""
        super().__init__()
        self.channels, self.side = channels, -(-image_size // STRIDE)
        half, wide, coarse = max(channels // 2, 1), 3 * channels // 2, -(-self.side // 2)
        self.stem, self.fine = nn.Conv2d(4, half, 4, 2, 1), nn.Conv2d(half, channels, 3, 2, 1)
        self.down, self.wide = nn.Conv2d(channels, wide, 3, 2, 1), nn.Conv2d(wide, wide, 3, 1, 1)
        self.places = nn.Parameter(torch.zeros(views * coarse * coarse * wide))
        self.overall, self.up = nn.Linear(wide, wide), nn.Linear(wide, 4 * channels)
        self.mix = nn.Linear(channels, channels)
        for layer in (self.stem, self.fine, self.down, self.wide, self.mix):
            nn.init.kaiming_normal_(layer.weight)
        self._coarse = coarse

    def forward(self, images: Tensor) -> Tensor:
        """From 8-bit RGB (B, views, size, size, 3) to cells (B * views, side * side, channels), by rows."""
        # By planes, since ONNX Runtime takes ten times as long to broadcast along a last axis of three.
        rgb, coarse = images.flatten(0, 1).permute(0, 3, 1, 2).contiguous().float(), self._coarse
        # Hue and saturation apart from brightness, which lights and shadows change the most.
        brightness = (rgb[:, :1] + rgb[:, 1:2] + rgb[:, 2:]) / 3
        pixels = torch.cat([(rgb - brightness) * (2 / (brightness + 24)), brightness / 64 - 2], 1)
        fine = self.fine(self.stem(pixels.contiguous(memory_format=torch.channels_last)).relu_()).relu_()
        down = self.down(fine).permute(0, 2, 3, 1)
        placed = down.reshape(-1, len(self.places)) + self.places
        down = placed.reshape(-1, coarse, coarse, self.wide.in_channels).relu()
        wide = self.wide(down.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        wide = (wide + self.overall(down.mean((1, 2), keepdim=True))).relu_() + down
        up = self.up(wide).reshape(-1, coarse, coarse, 2, 2 * self.channels).transpose(2, 3)
        up = up.reshape(-1, 2 * coarse, 2 * coarse, self.channels)
        up = up if self.side % 2 == 0 else up[:, :-1, :-1]
        cells = self.mix((fine.permute(0, 2, 3, 1) + up).relu_().flatten(0, 2)).relu_()
        return cells.reshape(-1, self.side**2, self.channels)


class Found(NamedTuple):
    """K keypoints in each of B images."""

    heat: Tensor
    """(B, K, cells): the logits of where each is."""
    presence: Tensor
    """(B, K): the logit that it is in view."""
    place: Tensor
    """(B, K, 2): x to the right and y downward, each -1 to 1 between the image's edges."""
    descriptor: Tensor
    """(B, K, DESCRIPTOR_SIZE): what else the cells there tell of it, such as its distance and its yaw."""

    @property
    def tokens(self) -> Tensor:
        """(B, K, 3 + DESCRIPTOR_SIZE): all but the heat, and zero for a keypoint that is out of view."""
        gate = self.presence.sigmoid()[..., None]
        return torch.cat([gate * self.place, gate * self.descriptor, gate], 2)


class Keypoints(nn.Module):
    """A spatial soft-argmax over a trunk's cells, refined to a fraction of a cell by their features."""

    grid: Tensor

    def __init__(self, channels: int, side: int, count: int, hidden_size: int = 64) -> None:
        super().__init__()
        line = (2 * torch.arange(side) + 1) / side - 1
        self.register_buffer("grid", torch.cartesian_prod(line, line).flip(1))
        self.heat = nn.Linear(channels, count)
        self.kinds = nn.Parameter(torch.zeros(count, hidden_size))
        self.hidden = nn.Linear(channels + 2, hidden_size)
        self.refine = nn.Linear(hidden_size, 3 + DESCRIPTOR_SIZE)

    def forward(self, cells: Tensor) -> Found:
        """Find the keypoints in (B, cells, channels)."""
        heat = self.heat(cells).transpose(1, 2).contiguous()
        weights = (SHARPNESS * heat).softmax(2)
        place = weights @ self.grid
        hidden = functional.silu(self.hidden(torch.cat([weights @ cells, place], 2)) + self.kinds)
        shift, doubt, descriptor = self.refine(hidden).split([2, 1, DESCRIPTOR_SIZE], 2)
        return Found(heat, (weights * heat).sum(2) + doubt[..., 0], place + 0.2 * shift, descriptor)


@torch.no_grad()
def start_from_hues(trunk: Trunk, keypoints: Keypoints) -> None:
    """Let each keypoint begin at the most vivid patch of one hue, and the training go on from there.

    With no labels and random weights, keypoints may all settle on the arm, or on nothing.
    """
    count = min(keypoints.heat.out_features, trunk.stem.out_channels)
    own, hues = torch.arange(count), torch.arange(count)[:, None] / count - torch.arange(3) / 3
    for layer in (trunk.stem, trunk.fine, trunk.mix, keypoints.heat):
        for values in layer.parameters():
            values[:count] = 0
    trunk.stem.weight[:count, :3, 1:3, 1:3] = (2 * torch.pi * hues).cos()[..., None, None] / 4
    trunk.stem.get_parameter("bias")[:count] = -1
    trunk.fine.weight[own, own, 1:, 1:] = 0.5
    for values in trunk.up.parameters():
        values.unflatten(0, (4, -1))[:, :count] = 0
    trunk.mix.weight[own, own], keypoints.heat.weight[own, own] = 1, 3
    keypoints.refine.weight[:3], keypoints.refine.bias[:3] = 0, 0
