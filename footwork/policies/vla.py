"""The built-in VLA: keypoints that the instruction chooses, and a flow over chunks."""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from footwork.formats.settings import Settings
from footwork.policies.networks import Widths

TEXT_SIZE = 32


class VLASettings(Settings):
    image_size: int = Field(default=64, ge=16, le=512)
    """Images are scaled to a square of this many pixels."""
    channels: int = Field(default=32, ge=2, le=1024)
    """Of each camera's encoder."""
    keypoints: PositiveInt = 8
    """For each camera. The head sees an image only through these."""
    widths: Widths = (256, 256)
    """The head's hidden layers."""
    chunk: int = Field(default=8, ge=1, le=1000)
    """Steps of joint targets in one answer."""
    flow_steps: int = Field(default=4, ge=1, le=100)
    """Steps from noise to a chunk."""


class Standardized(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, samples: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", samples.mean(0))
        self.register_buffer("spread", samples.std(0, correction=0).clamp(min=0.01))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def undo(self, standard: Tensor) -> Tensor:
        return standard * self.spread + self.mean


class Meaning(nn.Module):
    """Keeps of an embedding only the directions in which the training instructions differ.

    A new wording also differs in others, on which nothing was trained.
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
    """Where in an image the things are that matter to an instruction: x, y and a confidence for each."""

    grid: Tensor

    def __init__(self, settings: VLASettings) -> None:
        super().__init__()
        width, side = settings.channels, settings.image_size // 4
        self.stem = nn.Sequential(
            nn.Conv2d(3, width // 2, 4, 2, 1), nn.ReLU(True), nn.Conv2d(width // 2, width, 4, 2, 1)
        )
        self.film = nn.Linear(TEXT_SIZE, 2 * width)
        self.heat = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, settings.keypoints)
        )
        line = torch.linspace(-1, 1, side)
        self.register_buffer("grid", torch.cartesian_prod(line, line))
        self.size = 3 * settings.keypoints

    def forward(self, image: Tensor, meaning: Tensor) -> Tensor:
        pixels = image.float() / 32
        pixels = pixels - pixels.mean((1, 2), keepdim=True)  # takes out most of the table's colour
        cells = self.stem(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        gain, bias = self.film(meaning)[:, None].chunk(2, 2)
        heat = self.heat((cells * (1 + gain) + bias).relu()).transpose(1, 2) * 4
        weights = heat.softmax(2)
        confidence = ((weights * heat).sum(2) - heat.mean(2)) / 10
        return torch.cat([2 * (weights @ self.grid).flatten(1), confidence.tanh()], 1)


class VLA(nn.Module):
    """Chunks are learnt as offsets from the joints' present angles."""

    def __init__(
        self, settings: VLASettings, cameras: int, joint_pos: Tensor, chunks: Tensor, embeddings: Tensor
    ) -> None:
        """The tensors are the training data, whose statistics become part of the network."""
        super().__init__()
        self.flow_steps, self.shape = settings.flow_steps, tuple(chunks.shape[1:])
        self.joints, self.meaning = Standardized(joint_pos), Meaning(embeddings)
        self.offsets = Standardized((chunks - joint_pos[:, None]).flatten(1))
        self.encoders = nn.ModuleList(Keypoints(settings) for _ in range(cameras))
        outputs = chunks[0].numel()
        sizes = [3 * settings.keypoints * cameras + joint_pos.shape[1], *settings.widths]
        self.context = nn.Linear(sizes[0], sizes[1])
        self.noisy = nn.Linear(outputs + 1, sizes[1])
        layers = [x for pair in zip(sizes[1:], [*sizes[2:], outputs]) for x in (nn.SiLU(), nn.Linear(*pair))]
        self.head = nn.Sequential(*layers)

    def see(self, images: Sequence[Tensor], meaning: Tensor) -> Tensor:
        """The features: all that the head learns of the images and the instruction."""
        return torch.cat([encoder(image, meaning) for encoder, image in zip(self.encoders, images)], 1)

    def denoise(self, features: Tensor, joint_pos: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """The end of the straight flow that is at `noisy` at `time`. Both may have more axes in front."""
        context = self.context(torch.cat([features, self.joints(joint_pos)], 1))
        return self.head(context + self.noisy(torch.cat([noisy, time], -1)))

    def forward(self, joint_pos: Tensor, embedding: Tensor, *images: Tensor) -> tuple[Tensor, Tensor]:
        """The chunk and the features. The flow starts at zero noise, so a view has one answer."""
        features = self.see(images, self.meaning(embedding))
        zero = torch.zeros_like(joint_pos[:, :1])
        flow = zero.expand(-1, len(self.offsets.mean))
        for step in range(self.flow_steps):
            end = self.denoise(features, joint_pos, flow, zero + step / self.flow_steps)
            flow = flow + (end - flow) / (self.flow_steps - step)
        return joint_pos[:, None] + self.offsets.undo(flow).reshape(-1, *self.shape), features
