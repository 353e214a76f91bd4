"""Another stack's network as an ONNX graph: reading it safely, and placing it in a graph for any batch."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import helper

from footwork.errors import UserError
from footwork.formats.policy_file import METADATA_KEY, open_graph
from footwork.sim2real.foreign import torchscript
from footwork.sim2real.foreign.builder import OLDEST_OPSET, Builder, Value
from footwork.sim2real.foreign.script_archive import MAX_BYTES

_REFUSED = ("Loop", "Random", "Multinomial", "Bernoulli")  # one may never end, and the others never repeat


class Network:
    """A network for one robot. Its first output is the action, and any others are its next memory."""

    def __init__(self, path: Path, weights: Path | None = None) -> None:
        """`weights` is the file of an ONNX network's external data, if that is not `path` and `.data`."""
        if not path.is_file():
            raise UserError(f"there is no file {path}; give an ONNX or TorchScript network")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over 1 GB, too large for a control policy; give the exported actor")
        self.name = str(path)
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        self._model = torchscript.translate(path) if is_archive else _read_onnx(path, weights)
        self.metadata = {x.key: x.value for x in self._model.metadata_props}
        if METADATA_KEY in self.metadata:
            raise UserError(f"{path} is a footwork policy file already; use it as it is")
        self.opset = next((x.version for x in self._model.opset_import if x.domain in ("", "ai.onnx")), 0)
        if self.opset < OLDEST_OPSET:
            raise UserError(f"{path} has opset {self.opset}; export it with opset {OLDEST_OPSET} or newer")
        try:
            self._session = open_graph(self._model.SerializeToString())[1]
        except UserError as error:
            raise _unusable(path, error.__cause__) from error
        self.shapes: dict[str, list[int]] = {}
        """Each input's shape for one robot."""
        for node in self._session.get_inputs():
            free = [not isinstance(size, int) for size in node.shape]
            if node.type != "tensor(float)" or sum(free) > 1 or free[-1:] != [False]:
                raise UserError(f"{path}: the input {node.name} is not float32 of a fixed size; export it so")
            self.shapes[node.name] = [1 if is_free else size for size, is_free in zip(node.shape, free)]
        if not 0 < sum(map(math.prod, self.shapes.values())) < 1 << 20:
            raise UserError(f"{path} has no inputs, or far too many for a control policy; give the actor")
        outputs = self({name: np.zeros(shape) for name, shape in self.shapes.items()})
        self.output_sizes = {node.name: x.size for node, x in zip(self._session.get_outputs(), outputs)}

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Run it for one robot, and return its outputs as vectors."""
        feed = {name: np.asarray(x, np.float32).reshape(self.shapes[name]) for name, x in inputs.items()}
        try:
            return [np.ravel(x) for x in self._session.run(None, feed)]
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise _unusable(self.name, error) from error

    def memories(self, observations: Sequence[str]) -> dict[str, str]:
        """For each input that is no observation, the output that feeds it at the next step."""
        inputs, outputs = [x for x in self.shapes if x not in observations], list(self.output_sizes)[1:]
        pairs = {}
        for i, name in enumerate(inputs):
            namesake = name.removesuffix("_in") + "_out"
            in_order = outputs[i] if len(inputs) == len(outputs) else ""
            pairs[name] = output = namesake if namesake in outputs else in_order
            if self.output_sizes.get(output) != math.prod(self.shapes[name]):
                raise UserError(
                    f"{self.name} has the input {name!r}, which is neither a configured observation "
                    "nor a memory that it returns; give the configuration that it was exported with"
                )
        return pairs

    def place(self, graph: Builder, inputs: Mapping[str, Value], in_turn: bool) -> dict[str, Value]:
        """Add the network to a graph, and return its outputs.

        Exporters fix the batch at one robot. Most networks work on any batch all the same, and the rest can
        take the robots `in_turn`.
        """
        body, prefix = onnx.GraphProto(), "network/"
        body.CopyFrom(self._model.graph)
        _rename(body, prefix)
        reshapes = []
        for name, shape in self.shapes.items():
            batch_axis = shape.index(1) if len(shape) > 1 and 1 in shape else None
            if batch_axis is not None and not in_turn:
                shape = [-1 if i == batch_axis else size for i, size in enumerate(shape)]
            source = f"one/{name}" if in_turn else inputs[name].name
            reshapes.append(helper.make_node("Reshape", [source, graph.ints(shape)], [prefix + name]))
        graph.constants += body.initializer
        results = [prefix + name for name in self.output_sizes]
        if in_turn:
            ends = [[f"one/{name}" for name in self.shapes], [f"one/{name}" for name in results]]
            copies = [helper.make_node("Identity", [x], [y]) for x, y in zip(results, ends[1])]
            typed = [
                [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in y] for y in ends
            ]
            step = helper.make_graph([*reshapes, *body.node, *copies], "one_robot", typed[0], typed[1])
            results, sources = [graph.fresh_name() for _ in results], [inputs[x].name for x in self.shapes]
            graph.nodes.append(
                helper.make_node("Scan", sources, results, body=step, num_scan_inputs=len(sources))
            )
        else:
            graph.nodes += [*reshapes, *body.node]
        return {
            name: Value(graph, graph.node("Reshape", result, graph.ints([-1, size])), size)
            for (name, size), result in zip(self.output_sizes.items(), results)
        }


def _unusable(name: Path | str, error: BaseException | None) -> UserError:
    reason = " ".join(str(error).split())[-200:]
    return UserError(f"ONNX Runtime cannot run {name} ({reason}); export the network again")


def _parts(message: Message) -> Iterator[Any]:
    """A protobuf message and all that are within it, so that no subgraph, function or attribute is missed."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)


def _read_onnx(path: Path, weights: Path | None) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.node and model.graph.output):
        raise UserError(f"{path} is cut short, or is neither ONNX nor TorchScript; give the exported actor")
    external = [x for x in _parts(model) if isinstance(x, onnx.TensorProto) and x.data_location == x.EXTERNAL]
    if external:
        _load_weights(external, path, weights)
    if model.functions:
        try:
            model = onnx.inliner.inline_local_functions(model)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise _unusable(path, error) from error
    for node in (x for x in _parts(model.graph) if isinstance(x, onnx.NodeProto)):
        if node.domain not in ("", "ai.onnx") or node.op_type.startswith(_REFUSED):
            raise UserError(
                f"{path} has the operator {node.op_type}, which a policy file may not have; "
                "export the deterministic actor, with standard operators"
            )
    return model


def _load_weights(tensors: Sequence[onnx.TensorProto], path: Path, weights: Path | None) -> None:
    """It reads the file that the user names, or NETWORK.data; never one that only the network names."""
    places = [{x.key: x.value for x in tensor.external_data} for tensor in tensors]
    wanted, beside = sorted({x.get("location", "") for x in places}), path.with_name(f"{path.name}.data")
    if len(wanted) > 1:
        raise UserError(f"{path} has its weights in {len(wanted)} other files; save it as one file")
    if weights is None and (wanted != [beside.name] or beside.resolve().parent != path.resolve().parent):
        raise UserError(
            f"{path} asks for its weights from {wanted[0]!r}, which is not read unless you name it; "
            "give that file as --weights"
        )
    source = weights or beside
    if not source.is_file() or source.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} has its weights in {source}, which is missing or over 1 GB; give --weights")
    data = source.read_bytes()
    for tensor, place in zip(tensors, places):
        offset, length = place.get("offset", "0"), place.get("length", str(len(data)))
        if not (offset.isdecimal() and length.isdecimal() and int(offset) + int(length) <= len(data)):
            raise UserError(f"{source} is cut short, or is not the weights of {path}; copy both files again")
        tensor.raw_data, tensor.data_location = data[int(offset) :][: int(length)], tensor.DEFAULT
        tensor.ClearField("external_data")


def _rename(graph: onnx.GraphProto, prefix: str) -> None:
    """Prefix every name, and drop the notes, which can hold paths of the machine that exported it."""
    for part in _parts(graph):
        if isinstance(part, onnx.NodeProto):
            for names in (part.input, part.output):
                names[:] = [name and prefix + name for name in names]
            part.ClearField("name")
        elif isinstance(part, onnx.TensorProto | onnx.ValueInfoProto):
            part.name = prefix + part.name
        for field in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
