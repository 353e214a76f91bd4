"""A pretrained convolutional network from Hugging Face, by timm, in place of the VLA's own trunk."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from footwork.errors import UserError, optional
from footwork.policies.networks.images import STRIDE

COARSEST_STRIDE = 16
"""Deeper stages cost the most, and know little of where things are in a small image."""


class PretrainedTrunk(nn.Module):
    """The first stages of a network, frozen, and a trained mixture of their feature maps."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, channels: int, image_size: int) -> None:
        super().__init__()
        with optional("pretrained"):
            import timm
        try:
            kind = "local-dir" if Path(name).is_dir() else "hf-hub"
            stages = timm.create_model(f"{kind}:{name}", features_only=True).feature_info
            chosen = [i for i, x in enumerate(stages.reduction()) if STRIDE <= x <= COARSEST_STRIDE]
            net = timm.create_model(f"{kind}:{name}", pretrained=True, features_only=True, out_indices=chosen)
        except Exception as error:  # timm's and the hub's errors share no other base
            raise UserError(
                f"cannot load the image encoder {name} ({type(error).__name__}); it needs a convolutional "
                "network of timm's, such as timm/resnet18.a1_in1k, which takes a connection the first time"
            ) from error
        self.stages, self.side = net.requires_grad_(False).eval(), -(-image_size // STRIDE)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(net.pretrained_cfg[key]))
        self.mixes = nn.ModuleList(nn.Conv2d(x, channels, 1) for x in net.feature_info.channels())
        self.merge = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        """As `Trunk` does."""
        maps = self.stages.eval()(((images.flatten(0, 1).float() - self.mean) / self.std).permute(0, 3, 1, 2))
        size = (self.side, self.side)
        parts = [functional.interpolate(mix(x), size, mode="bilinear") for mix, x in zip(self.mixes, maps)]
        return self.merge(torch.stack(parts).sum(0).relu()).relu().flatten(2).transpose(1, 2)
