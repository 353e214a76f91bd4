"""The built-in VLA: keypoints in images, an instruction that chooses among them, and a flow to actions."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from footwork.formats.settings import Settings
from footwork.policies.networks.images import DESCRIPTOR_SIZE, SHARPNESS, Found, Keypoints, Trunk
from footwork.policies.networks.layers import HiddenSizes
from footwork.policies.vla.flow import FlowHead
from footwork.policies.vla.language import SUMMARY_SIZE, Meaning, Reader
from footwork.policies.vla.pretrained import PretrainedTrunk

NOISES = 128
"""A base file holds this many draws of noise, and starts each chunk of an episode from the next."""


class VLASettings(Settings):
    """The architecture of the built-in VLA."""

    image_size: int = Field(default=64, ge=16, le=512, multiple_of=2)
    """Images are scaled to a square of this many pixels."""
    image_encoder: str | None = Field(default=None, min_length=1)
    """A pretrained network of timm's, such as timm/resnet18.a1_in1k, on Hugging Face or in a folder. Its
    first stages stay frozen. By default, a small one is trained from scratch."""
    channels: int = Field(default=32, ge=2, le=1024)
    """Channels of the image encoder's feature map."""
    keypoints: int = Field(default=8, ge=2, le=1024)
    """Keypoints that are looked for in each image: at least one for each object, and one for the hand."""
    referents: int = Field(default=2, ge=1, le=1024)
    """How many of those the instruction chooses for the head, which sees the images through these alone. In
    simulation they are the object that is moved, where it goes, and the hand; any more are learnt."""
    text_tokens: int = Field(default=40, ge=4, le=256)
    """The longest instruction that the base takes, in tokens, unless one in its datasets is longer."""
    hidden_sizes: HiddenSizes = (256, 256, 256)
    """The head's hidden layers."""
    chunk: int = Field(default=8, ge=1, le=1000)
    """The length of an action chunk, in control steps."""
    flow_steps: int = Field(default=4, ge=1, le=100)
    """Integration steps from noise to an action chunk."""


class Percept(NamedTuple):
    """What the VLA makes of B views and their instructions."""

    found: Found
    """With a row for each camera of each view."""
    meaning: Meaning
    referents: Tensor
    """(B, R, cameras, size): the tokens of the keypoints that the instruction chose."""

    @property
    def features(self) -> Tensor:
        """All that the head gets of the images and the instruction."""
        return torch.cat([self.referents.flatten(1), self.meaning.summary], 1)


class VLA(nn.Module):
    """The built-in VLA."""

    noises: Tensor

    def __init__(self, settings: VLASettings, cameras: int, joints: int, token_size: int) -> None:
        super().__init__()
        s, self._shape = settings, (cameras, settings.keypoints, 3 + DESCRIPTOR_SIZE)
        self.trunk = (
            PretrainedTrunk(s.image_encoder, s.channels, s.image_size)
            if s.image_encoder
            else Trunk(s.channels, s.image_size, cameras)
        )
        self.keypoints = Keypoints(s.channels, self.trunk.side, s.keypoints)
        self.reader = Reader(token_size, s.referents, s.keypoints)
        features = s.referents * cameras * self._shape[2] + SUMMARY_SIZE
        self.head = FlowHead(features, joints, s.chunk, s.hidden_sizes, s.flow_steps)
        self.register_buffer("noises", torch.randn(NOISES, self.head.size))

    def perceive(self, images: Tensor, tokens: Tensor) -> Percept:
        """Look at 8-bit RGB (B, cameras, size, size, 3), for an instruction's (B, L, token_size) tokens."""
        found, meaning = self.keypoints(self.trunk(images)), self.reader(tokens)
        cameras, keypoints, size = self._shape
        by_keypoint = (
            found.tokens.reshape(-1, *self._shape).transpose(1, 2).reshape(-1, keypoints, cameras * size)
        )
        chosen = (SHARPNESS * meaning.referents).softmax(2)[..., :-1] @ by_keypoint
        return Percept(found, meaning, chosen.reshape(-1, int(chosen.shape[1]), cameras, size))

    def forward(
        self, state: Tensor, joint_pos: Tensor, tokens: Tensor, *images: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The action chunk, the next state and the features. The state counts an episode's chunks."""
        features = self.perceive(torch.stack([x.float() for x in images], 1), tokens).features
        count = state[:, 0].long() % NOISES
        end = self.head(self.head.inputs(features, joint_pos), self.noises[count])
        return self.head.targets(end, joint_pos), (count + 1).float()[:, None], features
