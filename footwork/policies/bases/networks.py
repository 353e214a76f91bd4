"""A user's own Python function or plain ONNX file: batches of named arrays in, actions out."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError, one_line
from footwork.formats.files import import_file
from footwork.formats.locating import sha256
from footwork.formats.policy_file import open_graph
from footwork.formats.vla.base import BaseFailure

Shape = tuple[int | None, ...]
"""Without the batch axis. None stands for a size that is free, and no sizes at all for any shape."""
STATE, NEXT_STATE = "state", "next_state"
_CODE = re.compile(r"(?P<file>.+\.py):(?P<function>[^\W\d]\w*)")
_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}
_objects: dict[str, Any] = {}


def is_code(source: str) -> bool:
    """Whether opening this base would run Python code."""
    return "://" not in source and bool(_CODE.fullmatch(source))


def named(source: Any) -> str:
    """The name by which a base is opened. An object gets one that holds for this process alone."""
    if not callable(source):
        return str(source)
    stem = "<python>.py:" + re.sub(r"\W", "", getattr(source, "__name__", type(source).__name__))
    names = (stem + "_" * i for i in range(len(_objects) + 1))
    return next(name for name in names if _objects.setdefault(name, source) is source)


def load_function(source: str) -> Any:
    """Run the file of FILE.py:FUNCTION. Call this on what the user gave, and never on what a file says."""
    if source in _objects:
        return _objects[source]
    file, _, name = source.rpartition(":")
    if not (path := Path(file).expanduser()).is_file():
        raise UserError(f"there is no file {path}; give a function as FILE.py:FUNCTION")
    module = import_file(path, f"footwork_base_{path.stem}")
    if not callable(function := getattr(module, name, None)):
        raise UserError(f"{file} has no function {name!r}; name the one that returns the actions")
    return function


class Function:
    """A function whose parameters name its inputs. One with a `state` returns the next beside its actions."""

    path = sha256 = None

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function = name, function
        parameters = dict(inspect.signature(function).parameters)
        state = parameters.pop(STATE, None)
        if state and (state.default is state.empty or np.ndim(state.default) != 1 or np.any(state.default)):
            raise UserError(f"the state of {name} needs a default of zeros for its size, as in state=(0, 0)")
        self.state_size = len(state.default) if state else 0
        self.inputs: dict[str, Shape] = {
            key: ()
            for key, x in parameters.items()
            if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        }

    def __call__(self, inputs: Mapping[str, Any], state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Copies, since the function may write to them.
        given = {
            key: x.copy() for key, x in {**inputs, **({STATE: state} if self.state_size else {})}.items()
        }
        try:
            result = self._function(**given)
        except Exception as error:
            raise BaseFailure(f"{self.name} raised {type(error).__name__}: {one_line(error)}") from error
        try:
            actions, after = result if self.state_size else (result, state)
            actions, after = np.asarray(actions, np.float64), np.asarray(after, np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            wanted = "its actions and its next state" if self.state_size else "an array of actions"
            raise BaseFailure(f"{self.name} returned a {type(result).__name__}; return {wanted}") from error
        if after.shape != state.shape:
            raise BaseFailure(f"{self.name} gave a state of shape {after.shape}, not {state.shape}")
        return actions, after


class OnnxNetwork:
    """Any ONNX file. An input `state` and an output `next_state` are its memory, which starts as zeros."""

    def __init__(self, path: Path, output: str | None = None) -> None:
        self.name, self._session = open_graph(path)
        self.path, self.sha256 = path, sha256(path)
        nodes, outputs = self._session.get_inputs(), [x.name for x in self._session.get_outputs()]
        if odd := [x.name for x in nodes if x.type not in _DTYPES or len(x.shape) < 2]:
            raise UserError(f"{self.name}: {odd[0]} is not a batch of float or uint8 arrays; export it so")
        self.dtypes = {x.name: _DTYPES[x.type] for x in nodes}
        self.inputs: dict[str, Shape] = {
            x.name: tuple(n if isinstance(n, int) else None for n in x.shape[1:]) for x in nodes
        }
        has_memory = STATE in self.inputs and NEXT_STATE in outputs
        self.state_size = (self.inputs.pop(STATE)[0] or 0) if has_memory else 0
        others = [name for name in outputs if name != NEXT_STATE]
        chosen = others if len(others) == 1 else [x for x in others if x in (output, "action", "actions")]
        if not chosen:
            raise UserError(f"{self.name} has the outputs {', '.join(others)}; set the action key to one")
        self._outputs = [output if output in chosen else chosen[0], *[NEXT_STATE] * has_memory]
        self._one_by_one = any(x.shape[0] == 1 for x in nodes)

    def __call__(self, inputs: Mapping[str, Any], state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        feed = {**inputs, **({STATE: state} if self.state_size else {})}
        feed = {key: np.ascontiguousarray(x, self.dtypes[key]) for key, x in feed.items()}
        for key, shape in self.inputs.items():
            found = feed[key].shape[1:]
            if len(found) != len(shape) or any(n not in (None, m) for n, m in zip(shape, found)):
                raise BaseFailure(f"{self.name} takes {key} of shape {list(shape)}, and gets {list(found)}")
        parts = [slice(i, i + 1) for i in range(len(state))] if self._one_by_one else [slice(None)]
        try:
            runs = [self._session.run(self._outputs, {k: x[part] for k, x in feed.items()}) for part in parts]
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise BaseFailure(f"{self.name} failed: {one_line(error)}") from error
        actions, *after = map(np.concatenate, zip(*runs))
        return actions.astype(np.float64), after[0] if after else state


Network = Function | OnnxNetwork
