"""Lowering a graph from opset 18 to 17. ONNX's own converter fails on `Split`, which every robot's has."""

import numpy as np
import onnx
from onnxscript import ir

TORCH_OPSET = 18
"""The oldest that the exporter on `torch.export` writes."""


def lower(model: ir.Model, opset: int) -> None:
    """Rewrite a model whose constants are folded for opset 17, or raise `RuntimeError`."""
    for node in list(model.graph.all_nodes()):
        if node.domain or not onnx.defs.has(node.op_type, opset):
            raise RuntimeError(f"opset {opset} has no operator {node.op_type}")
        if node.op_type.startswith("Scatter") and node.attributes.get_string("reduction") in ("min", "max"):
            raise RuntimeError(f"opset {opset} cannot scatter by minimum or maximum")
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            _axes_as_attribute(node)
        if node.op_type == "Split" and "num_outputs" in node.attributes:
            _sizes_as_input(node)
        _drop_newer_defaults(node, model.opset_imports[""], opset)
    model.opset_imports.clear()
    model.opset_imports[""] = opset
    # A runtime refuses a file format that is later than its own, whatever the opset.
    model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])


def _axes_as_attribute(node: ir.Node) -> None:
    if len(node.inputs) > 1 and (value := node.inputs[1]) is not None:
        if (axes := ir.convenience.get_const_tensor(value)) is None:
            raise RuntimeError(f"the axes of {node.op_type} are not constant")
        if axes.size:
            node.attributes["axes"] = ir.AttrInt64s("axes", axes.numpy().ravel().tolist())
    node.resize_inputs(1)


def _sizes_as_input(node: ir.Node) -> None:
    """Without sizes, the older operator makes equal parts, where the newer lets the last be smaller."""
    del node.attributes["num_outputs"]
    axis = node.attributes.get_int("axis", 0)
    sizes = [part.shape[axis] if part.shape else None for part in node.outputs]
    if all(isinstance(size, int) for size in sizes):
        constant = ir.node("Constant", [], {"value": ir.tensor(np.array(sizes, np.int64))})
        node.prepend(constant)
        node.resize_inputs(2)
        node.replace_input_with(1, constant.outputs[0])


def _drop_newer_defaults(node: ir.Node, source: int, target: int) -> None:
    """An attribute that the older operator lacks has, by default, the older operator's behaviour."""
    newer, older = (onnx.defs.get_schema(node.op_type, x).attributes for x in (source, target))
    for name in (node.attributes.keys() & newer.keys()) - older.keys():
        default = newer[name].default_value
        if default.name and node.attributes[name].value == ir.serde.deserialize_attribute(default).value:
            del node.attributes[name]
