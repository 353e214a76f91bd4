"""The VLA of the first release: three keypoints, and a flow that starts at zero."""

import math
from collections.abc import Mapping, Sequence

import torch
from pydantic import Field
from torch import Tensor, nn

from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import Settings
from footwork.policies.networks.layers import HiddenSizes
from footwork.sim2real.export import vla

TEXT_SIZE = 32


class VLASettings(Settings):
    """The architecture of the built-in VLA."""

    image_size: int = Field(default=64, ge=16, le=512, multiple_of=2)
    """Images are scaled to a square of this many pixels."""
    channels: int = Field(default=16, ge=2, le=1024)
    """Channels of the image encoder."""
    keypoints: int = Field(default=3, ge=2, le=1024)
    """Keypoints for each camera. The head sees an image only through these."""
    hidden_sizes: HiddenSizes = (256, 256)
    """The head's hidden layers."""
    chunk: int = Field(default=8, ge=1, le=1000)
    """The length of an action chunk, in control steps."""
    flow_steps: int = Field(default=4, ge=1, le=100)
    """Integration steps from noise to an action chunk."""


class Standardized(nn.Module):
    """Standardizes values by the mean and standard deviation of samples."""

    mean: Tensor
    spread: Tensor

    def __init__(self, samples: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", samples.mean(0))
        self.register_buffer("spread", samples.std(0, correction=0).clamp(min=0.01))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def inverse(self, standard: Tensor) -> Tensor:
        """Map standardized values back."""
        return standard * self.spread + self.mean


class InstructionProjection(nn.Module):
    """Projects an embedding on the principal directions of the training instructions.

    A new instruction also differs in other directions, on which nothing was trained.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        centre = embeddings.mean(0)
        _, sizes, directions = torch.linalg.svd(embeddings - centre, full_matrices=False)
        kept = directions[sizes > 1e-4][:TEXT_SIZE]
        length = (embeddings - centre).square().sum(1).mean().sqrt().clamp(min=1e-4)
        self.register_buffer("centre", centre)
        self.register_buffer("basis", nn.functional.pad(kept.T / length, (0, TEXT_SIZE - len(kept))))

    def forward(self, embedding: Tensor) -> Tensor:
        return (embedding - self.centre) @ self.basis


class Keypoints(nn.Module):
    """A spatial-softmax image encoder: x, y and a confidence for each keypoint, given the instruction.

    It is shallow, with a small receptive field, so that it cannot memorize a few episodes.
    """

    grid: Tensor

    def __init__(self, settings: VLASettings) -> None:
        super().__init__()
        side = settings.image_size // 2
        self.patches = nn.Linear(3 * 2 * 2, settings.channels)
        # Each channel starts tuned to a hue. From random weights, all may come to see only "not the table".
        hues = torch.arange(settings.channels)[:, None] / settings.channels - torch.arange(3) / 3
        self.patches.weight.data = (2 * math.pi * hues).cos().repeat(1, 4) / 4
        self.patches.bias.data.fill_(-1.5)
        # The first looks only for what is named. If it could ignore the words, it may settle on anything.
        self.told = nn.Linear(TEXT_SIZE, settings.channels, bias=False)
        self.always = nn.Parameter(0.1 * torch.randn(1, settings.keypoints - 1, settings.channels))
        line = torch.linspace(-2, 2, side)
        self.register_buffer("grid", torch.cartesian_prod(line, line))

    def forward(self, image: Tensor, meaning: Tensor) -> Tensor:
        side = int(image.shape[1]) // 2
        pixels = image.reshape(-1, side, 2, side, 6).transpose(2, 3).reshape(-1, side * side, 12).float()
        # Taking out the mean takes out most of the table's colour.
        cells = self.patches((pixels - pixels.mean(1, keepdim=True)) / 48).relu_()
        told = self.told(2 * meaning)[:, None]
        heat = 2 * torch.cat([told, self.always.expand(meaning.shape[0], -1, -1)], 1) @ cells.transpose(1, 2)
        confidence = (heat.amax(2) - heat.mean(2)) / 20
        return torch.cat([heat.softmax(2) @ self.grid, confidence.tanh()[..., None]], 2).flatten(1)


class VLA(nn.Module):
    """The built-in VLA. It predicts action chunks as offsets from the present joint positions."""

    def __init__(
        self, settings: VLASettings, cameras: int, joint_pos: Tensor, chunks: Tensor, embeddings: Tensor
    ) -> None:
        """The tensors are the training data, whose statistics become part of the network."""
        super().__init__()
        self.flow_steps, self.shape = settings.flow_steps, tuple(chunks.shape[1:])
        self.joints, self.meaning = Standardized(joint_pos), InstructionProjection(embeddings)
        self.offsets = Standardized((chunks - joint_pos[:, None]).flatten(1))
        self.encoder = Keypoints(settings)  # one for all, so that what one camera learns serves the others
        outputs = chunks[0].numel()
        sizes = [3 * settings.keypoints * cameras + joint_pos.shape[1], *settings.hidden_sizes]
        self.context = nn.Linear(sizes[0], sizes[1])
        self.noisy = nn.Linear(outputs + 1, sizes[1])
        layers = [x for pair in zip(sizes[1:], [*sizes[2:], outputs]) for x in (nn.SiLU(), nn.Linear(*pair))]
        self.head = nn.Sequential(*layers)

    def encode(self, images: Sequence[Tensor], meaning: Tensor) -> Tensor:
        """The visual features: all that the head gets of the images and the instruction."""
        return torch.cat([self.encoder(image, meaning) for image in images], 1)

    def denoise(self, features: Tensor, joint_pos: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """Predict the clean chunk from `noisy` at the flow's `time`. Both may have more axes in front."""
        context = self.context(torch.cat([features, self.joints(joint_pos)], 1))
        return self.head(context + self.noisy(torch.cat([noisy, time], -1)))

    def forward(self, joint_pos: Tensor, embedding: Tensor, *images: Tensor) -> tuple[Tensor, Tensor]:
        """The chunk and the features. The flow starts at zero noise, so a view has one answer."""
        features = self.encode(images, self.meaning(embedding))
        zero = torch.zeros_like(joint_pos[:, :1])
        flow = zero.expand(-1, len(self.offsets.mean))
        for step in range(self.flow_steps):
            end = self.denoise(features, joint_pos, flow, zero + step / self.flow_steps)
            flow = flow + (end - flow) / (self.flow_steps - step)
        return joint_pos[:, None] + self.offsets.inverse(flow).reshape(-1, *self.shape), features


class _Deployed(nn.Module):
    def __init__(self, net: VLA) -> None:
        super().__init__()
        self.net = net

    def forward(self, state: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        chunk, features = self.net(*inputs)
        return chunk, state.clamp(1, 1), features  # it has no memory but that the episode has begun


def export_base(
    net: VLA, info: PolicyInfo, joint_pos: Tensor, embedding: Tensor, images: Mapping[str, Tensor]
) -> bytes:
    """Return the contents of the base file, verified against the network on these two or more samples."""
    return vla.export_base(_Deployed(net), info, joint_pos, embedding, images)
