"""Exporting the built-in VLA as a base file."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from footwork.formats.policy_file import GraphFile, PolicyInfo
from footwork.formats.vla.base import BASE_OUTPUTS, IMAGE_PREFIX
from footwork.policies.vla.model import VLA
from footwork.sim2real.export.graph import TOLERANCE, ExportMismatch, to_onnx, with_metadata


class _Deployed(nn.Module):
    def __init__(self, net: VLA) -> None:
        super().__init__()
        self.net = net

    def forward(self, state: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        chunk, features = self.net(*inputs)
        return chunk, state.clamp(1, 1), features  # it has no memory but that the episode has begun


class _Exported(GraphFile):
    outputs = BASE_OUTPUTS


def export_base(
    net: VLA, info: PolicyInfo, joint_pos: Tensor, embedding: Tensor, images: Mapping[str, Tensor]
) -> bytes:
    """Return the contents of the base file, verified against the network on these two or more samples."""
    readings = {"joint_pos": joint_pos, "instruction_embedding": embedding}
    readings |= {IMAGE_PREFIX + camera: x for camera, x in images.items()}
    inputs = {"state": torch.zeros(len(joint_pos), 1), **readings}
    model = to_onnx(_Deployed(net), {name: x[:2] for name, x in inputs.items()}, BASE_OUTPUTS)
    described = {IMAGE_PREFIX + camera: f"The {camera} camera: height, width, RGB" for camera in images}
    described["instruction_embedding"] = "The mean of the text encoder's token vectors, scaled to length 1"
    cameras = {name: x for name, x in info.cameras.items() if name in images}
    contents = with_metadata(model, info.model_copy(update={"inputs": described, "cameras": cameras}))
    chunk, _, features = _Exported(contents).run(readings)
    for ours, live in zip((chunk, features), net(*readings.values())):
        if not (error := np.abs(ours - live.numpy()).max()) <= TOLERANCE:
            raise ExportMismatch(f"nothing was exported: the file is {error:.2g} from the trained network")
    return contents
