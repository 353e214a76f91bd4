"""Translating a TorchScript network into ONNX, without loading or running it.

`torch.jit.load` runs code from the file. Here its source is only parsed, and each statement adds nodes to a
graph. What is not arithmetic of a known kind is refused by name.
"""

import ast
import math
import operator
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from footwork.errors import UserError
from footwork.sim2real.foreign.builder import Builder, Value
from footwork.sim2real.foreign.script_archive import Archive, Module, Unsupported

OPSET = 17
_MAX_CALLS = 10_000
_RECURRENT = ("LSTM", "GRU")


def translate(path: Path) -> onnx.ModelProto:
    """Make an ONNX model with the input `obs`, the output `actions`, and a pair of both for each memory."""
    remedy = "give the stack's exported actor, or export it to ONNX where it was trained"
    try:
        with zipfile.ZipFile(path) as file:
            return _Translator(Archive(file)).model()
    except Unsupported as error:
        raise UserError(f"{path} has {error}, which footwork does not translate; {remedy}") from error
    except Exception as error:  # a damaged archive can fail in any way
        reason = f"{type(error).__name__}: {str(error)[:100]}"
        raise UserError(f"{path} is damaged, or is no TorchScript network ({reason!r}); {remedy}") from error


@dataclass
class _Tensor:
    """A batch of vectors, which an operation in place can change."""

    value: Value
    is_sequence: bool = False
    """It has a leading axis of one step, for a recurrent layer."""


def _layer_norm(x: Value, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Value:
    centred = x - x.sum() / x.size
    normal = centred / ((centred * centred).sum() / x.size + eps).apply("Sqrt")
    return normal * (1.0 if weight is None else weight) + (0.0 if bias is None else bias)


def _linear(x: Value, weight: np.ndarray, bias: np.ndarray | None = None) -> Value:
    return x @ weight.T if bias is None else x @ weight.T + bias


def _clamp(x: Value, low: Any = None, high: Any = None) -> Value:
    return x.clip(-np.inf if low is None else low, np.inf if high is None else high)


# The defaults are torch's, since saved code leaves out the arguments that equal them.
_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": lambda x, other: x + other,
    "sub": lambda x, other: x - other,
    "mul": lambda x, other: x * other,
    "div": lambda x, other: x / other,
    "clamp": _clamp,
    "clip": _clamp,
    "hardtanh": lambda x, low=-1.0, high=1.0: x.clip(low, high),
    "relu": lambda x: x.apply("Relu"),
    "selu": lambda x: x.apply("Selu"),
    "tanh": lambda x: x.apply("Tanh"),
    "sigmoid": lambda x: x.apply("Sigmoid"),
    "elu": lambda x, alpha=1.0: x.apply("Elu", alpha=float(alpha)),
    "celu": lambda x, alpha=1.0: x.apply("Celu", alpha=float(alpha)),
    "leaky_relu": lambda x, slope=0.01: x.apply("LeakyRelu", alpha=float(slope)),
    "silu": lambda x: x * x.apply("Sigmoid"),
    "mish": lambda x: x * x.apply("Softplus").apply("Tanh"),
    "gelu": lambda x: x * ((x / math.sqrt(2)).apply("Erf") + 1.0) * 0.5,
}
_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "sqrt": lambda x: x**0.5,
}


class _Translator:
    """Follows `forward` through an archive's syntax trees."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._graph, self._calls = archive, Builder("script"), 0
        self._memories: dict[int, tuple[np.ndarray, Value | None]] = {}
        """Each buffer that a recurrent layer starts from, by its identity, and what is stored back in it."""

    def model(self) -> onnx.ModelProto:
        """Translate the whole network."""
        observation = _Tensor(Value(self._graph, "obs", 1))
        action = self._method(self._archive.module, "forward", [observation])
        if not isinstance(action, _Tensor):
            raise Unsupported("a forward that returns something other than one tensor")
        outputs = {"actions": action.value}
        for i, (start, stored) in enumerate(self._memories.values()):
            if stored is None:
                raise Unsupported("a recurrent layer whose state is not stored")
            outputs[f"memory{i}_out"] = stored - start.ravel()
        return self._graph.model(outputs, OPSET)

    def _into_layer(self, x: Value, size: int) -> Value:
        """TorchScript records no shapes, so the first layer tells the observation's size."""
        self._graph.input("obs", size)
        return Value(self._graph, x.name, size)

    def _method(self, module: Module, name: str, args: list[Any]) -> Any:
        if ".torch.nn.modules.rnn." in module.kind and module.kind.endswith(_RECURRENT):
            return self._recurrent(module, *args)
        methods = {getattr(x, "name", None): x for x in self._archive.definition(module.kind).body}
        if any("hook" in str(x) for x in methods):
            raise Unsupported(f"a hook on {module.kind.rpartition('.')[2]}")
        return self._function(methods[name], [module, *args])

    def _function(self, function: ast.FunctionDef, args: list[Any]) -> Any:
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise Unsupported(f"over {_MAX_CALLS} calls")
        names, defaults = [x.arg for x in function.args.args], function.args.defaults
        scope = {
            name: self._evaluate(x, {}) for name, x in zip(names[len(names) - len(defaults) :], defaults)
        }
        return self._block(function.body, scope | dict(zip(names, args)))

    def _block(self, statements: Sequence[ast.stmt], scope: dict[str, Any]) -> Any:
        for statement in statements:
            match statement:
                case ast.Return(ast.expr() as value):
                    return self._evaluate(value, scope)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._evaluate(value, scope), scope)
                case ast.If(test, body, otherwise) if isinstance(chosen := self._evaluate(test, scope), bool):
                    if (result := self._block(body if chosen else otherwise, scope)) is not None:
                        return result
                case ast.Pass():
                    pass
                case _:
                    raise _unsupported(statement)
        return None

    def _assign(self, target: ast.expr, value: Any, scope: dict[str, Any]) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Tuple(targets):
                for part, x in zip(targets, value, strict=True):
                    self._assign(part, x, scope)
            case _:
                self._store(self._evaluate(target, scope), value)

    def _evaluate(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        match node:
            case ast.Constant() | ast.UnaryOp():
                return ast.literal_eval(node)
            case ast.Name(name) if name in scope:
                return scope[name]
            case ast.Tuple(parts) | ast.List(parts):
                return [self._evaluate(x, scope) for x in parts]
            case ast.Attribute(ast.Name("CONSTANTS"), name):
                return self._archive.constants[int(name[1:])]
            case ast.Attribute() if (name := ast.unparse(node)).startswith("__torch__."):
                return self._archive.definition(name)
            case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return self._evaluate(owner, scope).attributes[name]
            case ast.Call(function, given, []):
                return self._call(function, [self._evaluate(x, scope) for x in given], scope)
        raise _unsupported(node)

    def _call(self, function: ast.expr, args: list[Any], scope: dict[str, Any]) -> Any:
        name = ast.unparse(function)
        if name.startswith("__torch__.") or isinstance(scope.get(name), ast.FunctionDef):
            return self._function(self._evaluate(function, scope), args)
        if name.startswith("torch."):
            return self._operation(name.removeprefix("torch."), args)
        if isinstance(function, ast.Attribute) and not name.startswith("ops."):
            return self._method(self._evaluate(function.value, scope), function.attr, args)
        raise _unsupported(function)

    def _operation(self, name: str, args: list[Any]) -> Any:
        match name, args:
            case ("slice" | "detach", [x]) | ("dropout", [x, _, False]):
                return x
            case "copy_", [buffer, x]:
                return self._store(buffer, x)
            case "unsqueeze", [_Tensor(value, False), 0]:
                return _Tensor(value, True)
            case "squeeze", [_Tensor(value, True), 0]:
                return _Tensor(value)
            case "linear", [_Tensor(value, is_sequence), weight, *bias]:
                return _Tensor(_linear(self._into_layer(value, weight.shape[1]), weight, *bias), is_sequence)
            case "layer_norm", [_Tensor(value, is_sequence), [size], *others]:
                return _Tensor(_layer_norm(self._into_layer(value, size), *others[:3]), is_sequence)
            case _, [_Tensor() as x, *others] if name.removesuffix("_") in _OPERATIONS:
                others = [other.value if isinstance(other, _Tensor) else other for other in others]
                result = _OPERATIONS[name.removesuffix("_")](x.value, *others)
                if name.endswith("_"):
                    x.value = result
                    return x
                return _Tensor(result, x.is_sequence)
            case _ if name in _ON_CONSTANTS and all(
                isinstance(x, np.ndarray | np.number | float | int) for x in args
            ):
                return _ON_CONSTANTS[name](*(np.asarray(x, np.float32) for x in args))
        raise Unsupported(f"the operation torch.{name}")

    def _store(self, buffer: Any, state: Any) -> None:
        if id(buffer) not in self._memories or not isinstance(state, Value):
            raise Unsupported("a stored value that is not the state of a recurrent layer")
        self._memories[id(buffer)] = buffer, state

    def _recurrent(self, module: Module, x: _Tensor, buffers: Any) -> list[Any]:
        """One step of torch's LSTM or GRU. States are (B, layers * size), less the saved ones."""
        weights, is_lstm = module.attributes, module.kind.endswith("LSTM")
        if not x.is_sequence or {"weight_hr_l0", "weight_ih_l0_reverse"} & set(weights):
            raise Unsupported("a recurrent layer with a projection, two directions or no axis of steps")
        states = []
        for buffer in buffers if is_lstm else [buffers]:
            if not isinstance(buffer, np.ndarray) or buffer.shape[1] != 1 or id(buffer) in self._memories:
                raise Unsupported("a recurrent state that is not one robot's own buffer")
            states.append(self._graph.input(f"memory{len(self._memories)}_in", buffer.size) + buffer.ravel())
            self._memories[id(buffer)] = buffer, None
        value = self._into_layer(x.value, weights["weight_ih_l0"].shape[1])
        size, after = weights["weight_hh_l0"].shape[1], []
        for layer in range(states[0].size // size):
            hidden, *cell = (state[layer * size : (layer + 1) * size] for state in states)
            fed, kept = (
                _linear(source, weights[f"weight_{part}_l{layer}"], weights.get(f"bias_{part}_l{layer}"))
                for source, part in ((value, "ih"), (hidden, "hh"))
            )
            after.append(_lstm(fed + kept, cell[0]) if is_lstm else _gru(fed, kept, hidden))
            value = after[-1][0]
        joined = [self._graph.join(layers) for layers in zip(*after)]
        return [_Tensor(value, True), joined if is_lstm else joined[0]]


def _lstm(gates: Value, cell: Value) -> tuple[Value, ...]:
    write, keep, candidate, show = (gates[i * cell.size : (i + 1) * cell.size] for i in range(4))
    cell = keep.apply("Sigmoid") * cell + write.apply("Sigmoid") * candidate.apply("Tanh")
    return show.apply("Sigmoid") * cell.apply("Tanh"), cell


def _gru(fed: Value, kept: Value, hidden: Value) -> tuple[Value, ...]:
    size = hidden.size
    gates = (fed + kept)[: 2 * size].apply("Sigmoid")
    candidate = (fed[2 * size :] + gates[:size] * kept[2 * size :]).apply("Tanh")
    return (candidate + gates[size:] * (hidden - candidate),)


def _unsupported(node: ast.AST) -> Unsupported:
    return Unsupported(f"the code `{ast.unparse(node).splitlines()[0][:80]}`")
