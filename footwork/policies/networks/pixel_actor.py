"""The actor that sees camera images, through keypoints."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import Field
from torch import Generator, Tensor

from footwork.formats.settings import Settings
from footwork.policies.networks.actor import Actor, Normalizer
from footwork.policies.networks.images import DESCRIPTOR_SIZE, Found, Keypoints, Trunk
from footwork.policies.networks.layers import MLP, NetworkSettings
from footwork.policies.networks.symmetry import Layout, unchanged

FEATURE_GAIN = 3.0
"""Keypoints move over a part of the image, so this brings them near the spread of normalized observations."""


class EncoderSettings(Settings):
    """The actor's image encoder, which all cameras share."""

    image_size: int = Field(default=48, ge=16, le=512, multiple_of=4)
    """The side of each camera's square image, in pixels. The time for a step grows with its square."""
    channels: int = Field(default=16, ge=2, le=1024)
    """The channels of the convolutional feature map."""
    keypoints: int = Field(default=2, ge=1, le=256)
    """The keypoints that are free to settle anywhere, beside one for each of the task's landmarks."""


class PixelActor(Actor):
    """An actor whose layers take each camera's keypoints after the normalized observation."""

    def __init__(
        self,
        layout: Layout,
        settings: NetworkSettings,
        encoder: EncoderSettings,
        cameras: Sequence[str],
        landmarks: Sequence[str],
        generator: Generator,
        *,
        gain: float = 1.0,
    ) -> None:
        """The first keypoints of each image are meant to find the `landmarks`."""
        count = len(landmarks) + encoder.keypoints
        features = len(cameras) * (count * (2 + DESCRIPTOR_SIZE) + len(landmarks))
        inputs = unchanged(len(layout.actor.source) + features)
        super().__init__(replace(layout, actor=inputs), settings, generator, gain=gain)
        self.normalizer = Normalizer(layout.actor)
        self.cameras = dict.fromkeys(cameras, (encoder.image_size, encoder.image_size))
        self.landmarks = tuple(landmarks)
        with torch.random.fork_rng(devices=[]):  # torch's own layers draw from the global generator
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)))
            self.trunk = Trunk(encoder.channels, encoder.image_size, len(cameras))
            self.keypoints = Keypoints(encoder.channels, self.trunk.side, count)
        self.estimator = MLP(inputs, layout.critic, layout, (128,), settings.activation, generator)
        """It estimates the critic's observation for an auxiliary loss, and is not exported."""

    def forward(self, observation: Tensor, memory: Tensor, *images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the deterministic action and the next hidden state, given each camera's uint8 images."""
        return self.step(self.see(self.normalizer(observation), torch.stack(images, 1))[0], memory)

    def see(self, normalized: Tensor, images: Tensor) -> tuple[Tensor, Found]:
        """Return the inputs of `step` or `unroll`, and the keypoints, for (..., cameras, size, size, 3)."""
        found, known = self.keypoints(self.trunk(images.flatten(0, -5))), len(self.landmarks)
        # Nothing teaches a free keypoint whether it is in view, so that does not gate it.
        parts = [torch.cat([found.place, found.descriptor], 2)[:, known:].flatten(1)]
        parts += [found.tokens[:, :known].flatten(1)] if known else []
        features = FEATURE_GAIN * torch.cat(parts, 1)
        features = features.reshape(*normalized.shape[:-1], len(self.cameras) * int(features.shape[1]))
        return torch.cat([normalized, features.to(normalized.dtype)], -1), found
