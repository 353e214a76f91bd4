"""Making a base file of the built-in VLA, which is handed out only once it agrees with the network."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from footwork.formats.base_file import BASE_OUTPUTS, IMAGE_PREFIX
from footwork.formats.policy_file import GraphFile, PolicyInfo
from footwork.policies.vla import VLA
from footwork.sim2real.export import TOLERANCE, ExportMismatch, with_metadata
from footwork.sim2real.graph import to_onnx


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
    """The contents of the file. The tensors are views, two or more, on which it is compared."""
    readings = {"joint_pos": joint_pos, "instruction_embedding": embedding}
    readings |= {IMAGE_PREFIX + camera: x for camera, x in images.items()}
    inputs = {"state": torch.zeros(len(joint_pos), 1), **readings}
    model = to_onnx(_Deployed(net), {name: x[:2] for name, x in inputs.items()}, BASE_OUTPUTS)
    described = {IMAGE_PREFIX + camera: f"The {camera} camera: height, width, RGB" for camera in images}
    described["instruction_embedding"] = "The mean of the text encoder's token vectors, scaled to length 1"
    contents = with_metadata(model, info.model_copy(update={"inputs": described}))
    chunk, _, features = _Exported(contents).run(readings)
    for ours, live in zip((chunk, features), net(*readings.values())):
        if not (error := np.abs(ours - live.numpy()).max()) <= TOLERANCE:
            raise ExportMismatch(f"nothing was exported: the file is {error:.2g} from the trained network")
    return contents
