"""The built-in VLA as a base file: exporting it, and taking its head out to train and putting it back."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyInfo
from footwork.formats.vla.base import BASE_OUTPUTS, IMAGE_PREFIX, BaseFile
from footwork.policies.vla.flow import FlowHead
from footwork.sim2real.export.graph import TOLERANCE, ExportMismatch, to_onnx, with_metadata
from footwork.sim2real.export.messages import parse_model

if TYPE_CHECKING:
    from onnx import ModelProto

_HEAD, _NOISES = "head.", "noises"
_FLOAT = 1
"""ONNX's number for float32."""


class _Exported(GraphFile):
    outputs = BASE_OUTPUTS


def export_base(
    net: nn.Module, info: PolicyInfo, joint_pos: Tensor, embedding: Tensor, images: Mapping[str, Tensor]
) -> bytes:
    """Return the contents of the base file, verified against the network on these two or more samples."""
    inputs = {"state": torch.arange(float(len(joint_pos)))[:, None], "joint_pos": joint_pos}
    inputs |= {"instruction_embedding": embedding} | {IMAGE_PREFIX + name: x for name, x in images.items()}
    model = to_onnx(net, {name: x[:2] for name, x in inputs.items()}, BASE_OUTPUTS)
    described = {IMAGE_PREFIX + camera: f"The {camera} camera: height, width, RGB" for camera in images}
    described["instruction_embedding"] = "The instruction, as the metadata's `language` describes"
    cameras = {name: x for name, x in info.cameras.items() if name in images}
    contents = with_metadata(model, info.model_copy(update={"inputs": described, "cameras": cameras}))
    for ours, live in zip(_Exported(contents).run(inputs, inputs["state"].numpy()), net(*inputs.values())):
        _check_equal(ours, live)
    return contents


def head_of(base: BaseFile) -> FlowHead:
    """The head of a base file, with its weights."""
    arrays = _arrays(parse_model(base.path.read_bytes()))
    try:
        return FlowHead.of({k.removeprefix(_HEAD): x for k, x in arrays.items() if k.startswith(_HEAD)})
    except (KeyError, IndexError, RuntimeError):
        raise UserError(
            f"{base.name} has no flow head that can be trained; make a base with this release's "
            "`footwork imitate`, or use --method residual"
        ) from None


@torch.no_grad()
def with_head(base: BaseFile, head: FlowHead, info: PolicyInfo) -> bytes:
    """Return the contents of a base file with this head's weights and this metadata, verified as above."""
    model, weights = parse_model(base.path.read_bytes()), dict(head.named_parameters(_HEAD[:-1]))
    for array in model.graph.initializer:
        if array.name in weights:
            array.raw_data = weights[array.name].numpy().astype("<f4").tobytes()
    contents, random = with_metadata(model, info), np.random.default_rng(0)
    readings: dict[str, Any] = {
        name: random.uniform(0, 255, (2, *shape)) for name, shape in base.inputs.items()
    }
    joint_pos = readings["joint_pos"] = head.joint_mean.expand(2, -1)
    chunk, _, features = _Exported(contents).run(readings)
    noise = _arrays(model)[_NOISES][:1].expand(2, -1)
    _check_equal(
        chunk, head.targets(head(head.inputs(torch.from_numpy(features), joint_pos), noise), joint_pos)
    )
    return contents


def _arrays(model: "ModelProto") -> dict[str, Tensor]:
    arrays = {
        x.name: torch.tensor(np.frombuffer(x.raw_data, "<f4").reshape(x.dims))
        for x in model.graph.initializer
        if x.data_type == _FLOAT and x.raw_data
    }
    copies = (x for x in model.graph.node if x.op_type == "Identity")  # the exporter stores equal arrays once
    return arrays | {x.output[0]: arrays[x.input[0]] for x in copies if x.input[0] in arrays}


def _check_equal(exported: np.ndarray, live: Tensor) -> None:
    if not (error := np.abs(exported - live.numpy()).max()) <= TOLERANCE:
        raise ExportMismatch(f"nothing was exported: the file is {error:.2g} from the trained network")
