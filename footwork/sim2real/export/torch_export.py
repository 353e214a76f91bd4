"""Tracing with the exporter that rests on `torch.export`, and giving its graph the form of a policy file."""

import ast
import io
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any
from unittest import mock

import onnx
import torch
from onnxscript import ir, opset18, optimizer
from torch import Tensor, nn

from footwork.policies.vla.triton_import import import_triton_safely
from footwork.sim2real.export.lowering import TORCH_OPSET, lower


def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], opset: int
) -> onnx.ModelProto:
    """Return the module's graph for any batch size, with only `state` and the inputs that it uses."""
    import_triton_safely()
    with _silence():
        try:
            model = _translate(_capture(module, inputs), list(inputs), outputs)
            _fold_constants(model, set(module.state_dict()))
        except Exception as error:  # the module runs, so this is what the exporter cannot do
            raise RuntimeError(_cause(error)) from error
    _drop_unused_inputs(model.graph)
    lower(model, opset)
    optimizer.remove_unused_nodes(model)
    _name_after_modules(model.graph)
    _strip(model)
    proto = ir.to_proto(model)
    try:
        onnx.checker.check_model(proto)
    except onnx.checker.ValidationError as error:
        raise RuntimeError(f"it does not fit opset {opset}: {error}") from error
    return proto


def _capture(module: nn.Module, inputs: Mapping[str, Tensor]) -> torch.export.ExportedProgram:
    """torch.onnx would do this too, but it answers a failure by fixing the batch size."""
    # A batch of one would be taken for a constant.
    examples = tuple(x.repeat_interleave(2, 0) if len(x) == 1 else x.clone() for x in inputs.values())
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = {0: torch.export.Dim.DYNAMIC}
    # A distribution, as in Stable-Baselines3's actors, checks its arguments by branching on their values.
    with mock.patch.object(torch.distributions.Distribution, "_validate_args", False, create=True):
        return torch.export.export(module, examples, dynamic_shapes=shapes, strict=False)  # type: ignore[arg-type]


def _translate(program: torch.export.ExportedProgram, inputs: list[str], outputs: Sequence[str]) -> ir.Model:
    exported = torch.onnx.export(
        program,
        input_names=inputs,
        output_names=list(outputs),
        opset_version=TORCH_OPSET,
        custom_translation_table={torch.ops.aten.mish.default: _mish},
        optimize=False,  # that would merge and rename the weights, which `finetune` reads back by name
        verbose=False,
    )
    assert exported is not None
    return exported.model


def _cause(error: BaseException) -> str:
    """The innermost error's message, in a user's words where torch's are about its own symbols."""
    while error.__cause__:
        error = error.__cause__
    if "data-dependent" in str(error):
        return "it depends on Python values or branches that a trace freezes"
    if "Constraints violated" in str(error):
        return "it fixes the batch size, as len(x) does where x.shape[0] would not"
    return str(error)


def _mish(x: Any) -> Any:
    """In its parts, since the operator came with opset 18."""
    return opset18.Mul(x, opset18.Tanh(opset18.Softplus(x)))


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter logs each package that it misses, and prints the whole graph on failure."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _fold_constants(model: ir.Model, weights: set[str]) -> None:
    def should_fold(node: ir.Node) -> bool | None:
        return False if any(x is not None and x.name in weights for x in node.inputs) else None

    optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=should_fold)
    optimizer.remove_unused_nodes(model)


def _drop_unused_inputs(graph: ir.Graph) -> None:
    """Drop the inputs that give nothing, or only the batch size, which `state` gives as well."""
    if not (state := next((x for x in graph.inputs if x.name == "state"), None)):
        return
    for value in [x for x in graph.inputs if x is not state]:
        for node in value.consumers():
            span = node.attributes.get_int("start", 0), node.attributes.get_int("end")
            if node.op_type == "Shape" and span == (0, 1):
                node.replace_input_with(0, state)
        if not value.uses():
            graph.inputs.remove(value)


def _name_after_modules(graph: ir.Graph) -> None:
    """Give names such as /actor/normalizer/Sub, by which `reading.Graph` finds the actor."""
    seen = Counter[str]()
    for node in graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        path = scopes[-2].split(".") if len(scopes) > 2 else []  # the root is first, and the operation last
        name = "/".join(["", *path, node.op_type])
        node.name = f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1


def _strip(model: ir.Model) -> None:
    """Remove the exporter's notes, which hold the paths of source files, and its names for the batch axis."""
    for graph in model.graphs():
        results = [value for node in graph for value in node.outputs]
        for part in (graph, *graph, *graph.inputs, *graph.initializers.values(), *results):
            part.metadata_props.clear()
            part.doc_string = None
        for value in results:
            if not value.is_graph_output():
                value.shape = value.type = None
    for value in (*model.graph.inputs, *model.graph.outputs):
        if value.shape:
            value.shape = ir.Shape(["batch", *value.shape[1:]])
