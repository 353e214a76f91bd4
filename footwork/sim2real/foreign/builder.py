"""Building an ONNX graph from arithmetic on batches of vectors, with operators that opset 11 has."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OLDEST_OPSET = 11


@dataclass(frozen=True)
class Value:
    """A float32 tensor (B, size) of a graph that is being built."""

    graph: "Builder"
    name: str
    size: int

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an elementwise operator. `others` are values, numbers or arrays."""
        size = max([self.size, *(x.size if isinstance(x, Value) else np.size(x) for x in others)])
        return Value(self.graph, self.graph.node(operator, self, *others, **attributes), int(size))

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, matrix: np.ndarray) -> "Value":
        return Value(self.graph, self.graph.node("MatMul", self, matrix), matrix.shape[1])

    def __getitem__(self, columns: int | slice | Sequence[int]) -> "Value":
        chosen = np.atleast_1d(np.arange(self.size)[columns])
        return Value(
            self.graph, self.graph.node("Gather", self, self.graph.ints(chosen), axis=1), len(chosen)
        )

    def sum(self) -> "Value":
        """Sum each vector's elements."""
        return self @ np.ones((self.size, 1))

    def below(self, limit: float) -> "Value":
        """1 where it is less than a limit, and otherwise 0."""
        return self.apply("Less", limit).apply("Cast", to=onnx.TensorProto.FLOAT)

    def where(self, then: Any, otherwise: Any) -> "Value":
        """Choose by this mask of zeros and ones."""
        return self.apply("Greater", 0.5).apply("Where", then, otherwise)

    def clip(self, low: Any, high: Any) -> "Value":
        """Clip to limits. A NaN stays one, for the runtime to find."""
        raised = self.apply("Less", low).apply("Where", low, self)
        return raised.apply("Greater", high).apply("Where", high, raised)


class Builder:
    """The nodes, constants and inputs of a graph."""

    def __init__(self, prefix: str) -> None:
        """`prefix` starts the name of every tensor that it makes."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, Value] = {}
        self._names = (f"{prefix}/{i}" for i in itertools.count())

    def fresh_name(self) -> str:
        """Make a name that no tensor has."""
        return next(self._names)

    def input(self, name: str, size: int) -> Value:
        """Declare an input. The model has it only if a node uses it."""
        return self._inputs.setdefault(name, Value(self, name, size))

    def ints(self, values: Any) -> str:
        """Add a constant of int64, and return its name."""
        return self._constant(np.asarray(values, np.int64))

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs are values, names, or float32 constants."""
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        names = [x if isinstance(x, str) else self._constant(np.asarray(x, np.float32)) for x in names]
        self.nodes.append(helper.make_node(operator, names, [output := self.fresh_name()], **attributes))
        return output

    def join(self, parts: Sequence[Value]) -> Value:
        """Concatenate vectors."""
        return Value(self, self.node("Concat", *parts, axis=1), sum(x.size for x in parts))

    def model(self, outputs: Mapping[str, Value], opset: int) -> onnx.ModelProto:
        """Make the model that gives these outputs."""
        nodes = self.nodes + [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
        used = {name for node in nodes for name in node.input}
        inputs = [_batch(name, x.size) for name, x in self._inputs.items() if name in used]
        results = [_batch(name, x.size) for name, x in outputs.items()]
        graph = helper.make_graph(nodes, "policy", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", opset)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets)
        )

    def _constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, name := self.fresh_name()))
        return name


def _batch(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])
