"""Tracing with torch's TorchScript exporter, which is fast but deprecated."""

import importlib
import io
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
from torch import Tensor, nn

from footwork.sim2real.export.messages import parse_model

if TYPE_CHECKING:
    from onnx import ModelProto


def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], opset: int
) -> "ModelProto":
    """Return the module's graph for any batch size, with only the inputs that it uses."""
    file = io.BytesIO()
    quiet = mock.patch.object(torch._C, "_jit_onnx_log", create=True)  # it prints the whole graph on failure
    with quiet, _without_onnxscript():
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=opset,
            dynamo=False,
        )
    return parse_model(file.getvalue())


@cache
def is_available(opset: int) -> bool:
    """Whether this torch still has the exporter. It is tried, since nobody knows how it will be removed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            model = trace(nn.ReLU().eval(), {"x": torch.zeros(2, 1)}, ["y"], opset)
    except Exception:
        return False
    # A torch that ignores `dynamo=False` names its nodes in another way.
    return [node.name for node in model.graph.node] == ["/Relu"]


def _without_onnxscript() -> AbstractContextManager[Any]:
    """Spare the exporter its search for ONNX Script functions, of which there are none without `onnx`."""
    importlib.import_module("torch.onnx")
    helpers = sys.modules.get("torch.onnx._internal.torchscript_exporter.onnx_proto_utils")
    if "onnx" in sys.modules or not hasattr(helpers, "_add_onnxscript_fn"):
        return nullcontext()
    return mock.patch.object(helpers, "_add_onnxscript_fn", lambda contents, *_: contents)
