"""The deployed function, and its trace as an ONNX graph."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from footwork.errors import UserError
from footwork.formats.policy_file import METADATA_KEY, OUTPUTS, open_graph
from footwork.formats.vla.base import IMAGE_PREFIX
from footwork.policies.networks.actor import Deployable
from footwork.sim2real.export import torchscript
from footwork.tasks.controller import Controller, Memory, Sensors
from footwork.version import VERSION

if TYPE_CHECKING:
    from onnx import ModelProto

log = logging.getLogger(__name__)

OPSET = 17
"""Old enough for the runtimes on robots' computers, and the first with layer normalization."""
EXPORTER_VARIABLE = "FOOTWORK_EXPORTER"
TOLERANCE = 1e-4
"""In radians for joint targets: far above rounding, and below what an encoder resolves."""
NUM_ENVS = 3
"""The environments in which a file is compared with the live policy."""
_MOTION = {"joint_pos": 0.5, "joint_vel": 10.0, "imu_gyro": 5.0}
"""Half-widths of what is added to a robot's first readings, so that terms meet those of a moving one too."""

Term = Callable[[Sensors, Memory], Tensor]


class ExportMismatch(UserError):
    """The traced graph does not do what the live policy does."""


def pack(memory: Memory, recurrent: Tensor) -> Tensor:
    """Join the memories into the file's `state`. Its first element says that the episode has begun."""
    return torch.cat([part for part in (*memory, recurrent) if part.shape[1]], 1)


def cameras_seen_by(actor: Deployable) -> Mapping[str, tuple[int, int]]:
    """An actor's cameras. A user's own need not derive from `Deployable`, and may predate them."""
    return getattr(actor, "cameras", {})


class Deployed(nn.Module):
    """The deployed function: from the readings and the state to the joint targets and the next state."""

    def __init__(self, controller: Controller, actor: Deployable, sensors: Sensors) -> None:
        super().__init__()
        self.controller, self.actor, self.names = controller, actor, list(sensors.inputs())
        self.sizes = [part.shape[1] for part in controller.start(sensors)] + [actor.memory_size]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Run one control step."""
        *readings, state = inputs
        *parts, recurrent = state.split(self.sizes, 1)
        sensors = Sensors.from_inputs(dict(zip(self.names, readings)))
        observation, memory = self.controller.observe(sensors, Memory(*parts))
        images = (sensors.others[IMAGE_PREFIX + camera] for camera in cameras_seen_by(self.actor))
        action, recurrent = self.actor(observation, recurrent, *images)
        target, memory = self.controller.act(action, memory)
        return target, pack(memory, recurrent)


def trace(controller: Controller, actor: Deployable, sensors: Sensors) -> "ModelProto":
    """Trace the deployed function for any batch size, with only the inputs that it uses."""
    deployed = Deployed(controller, actor, sensors).eval()
    state = torch.zeros(len(sensors.joint_pos), sum(deployed.sizes))
    inputs = {name: x.clone() for name, x in sensors.inputs().items()} | {"state": state}
    return to_onnx(deployed, inputs, OUTPUTS)


class _ValueWatch(TorchFunctionMode):
    """Notices when a tensor's values, as opposed to its shape, become Python's or NumPy's."""

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        parts = result if isinstance(result, tuple | list) else [result]
        if not all(x is None or isinstance(x, Tensor) for x in parts):
            self.seen |= getattr(func, "__name__", "") not in ("__get__", "__len__", "dim", "size", "numel")
        return result


def leaves_torch(controller: Controller, actor: Deployable, sensors: Sensors) -> bool:
    """Whether the deployed function reads a tensor's value, as a branch does, which a trace then freezes."""
    deployed = Deployed(controller, actor, sensors)
    state = torch.zeros(len(sensors.joint_pos), sum(deployed.sizes))
    with torch.no_grad(), _ValueWatch() as watch:
        deployed(*(x.clone() for x in sensors.inputs().values()), state)
    return bool(watch.seen)


def _exporter() -> "Callable[[nn.Module, Mapping[str, Tensor], Sequence[str], int], ModelProto]":
    """The one that the user asks for, or else TorchScript's for as long as torch has it: it is far faster."""
    asked = os.environ.get(EXPORTER_VARIABLE)
    if asked and asked not in ("torchscript", "torch.export"):
        raise UserError(f"{EXPORTER_VARIABLE} must be torchscript or torch.export, not {asked!r}")
    if asked != "torch.export" and torchscript.is_available(OPSET):
        return torchscript.trace
    if asked == "torchscript":
        raise UserError(f"torch {torch.__version__} has no TorchScript exporter; unset {EXPORTER_VARIABLE}")
    from footwork.sim2real.export import torch_export  # it takes seconds to import

    return torch_export.trace


def to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> "ModelProto":
    """Trace a module whose inputs and outputs have the batch as their first axis, and fixed sizes."""
    exporter = _exporter()
    # It warns of deprecation, and of values that tracing may freeze: comparing the result is the surer test.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        examples = module(*inputs.values())  # first, so that what a term caches is a real tensor
        try:
            model = exporter(module, inputs, outputs, OPSET)
        except RuntimeError as error:
            raise UserError(f"cannot export: {_reason(error)}; write the actor's terms without it") from error
    for output, example in zip(model.graph.output, examples):
        output.type.tensor_type.ClearField("shape")
        axes = output.type.tensor_type.shape.dim
        axes.add(dim_param="batch")
        for size in example.shape[1:]:
            axes.add(dim_value=size)
    # They can hold the paths of source files. Up to onnx 1.21, its own helper for this fails on protobuf 7.
    for node in model.graph.node:
        node.ClearField("doc_string")
    return model


def with_metadata(model: "ModelProto", info: BaseModel) -> bytes:
    """Return the contents of a file with this graph and metadata."""
    model.producer_name, model.producer_version = "footwork", VERSION
    unused = set() if getattr(info, "clips", ()) else {"clips"}
    model.ClearField("metadata_props")
    model.metadata_props.add(key=METADATA_KEY, value=info.model_dump_json(exclude_none=True, exclude=unused))
    return bytes(model.SerializeToString())


class _Terms(nn.Module):
    """Functions of the readings and the memory, each as an output of its own."""

    def __init__(self, terms: Sequence[Term], names: Sequence[str]) -> None:
        super().__init__()
        self.terms, self.names = terms, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        sensors = Sensors.from_inputs(dict(zip(self.names, inputs)))
        return tuple(term(sensors, Memory(*inputs[len(self.names) :])).float() + 0 for term in self.terms)


def check_exportable(controller: Controller, sensors: Sensors, memory: Memory) -> None:
    """Refuse, by name, an actor's term that ONNX cannot express. It needs no trained network."""
    _exporter()  # a wrong choice of it is no term's fault
    memory = controller.observe(sensors, memory)[1]
    terms: dict[str, Term] = {f"the actor's term {name!r}": x.term for name, x in controller.terms.items()}
    terms["the action space"] = lambda _, memory: controller.act(memory.action, memory)[0]
    if _fault(list(terms.values()), sensors, memory):
        for name, term in terms.items():
            if fault := _fault([term], sensors, memory):
                raise UserError(
                    f"{name} cannot be exported to ONNX: {fault}; write it with other torch operations"
                )
    inputs = _samples(sensors, memory, range(NUM_ENVS), moving=True)
    module = _Terms(list(terms.values()), list(sensors.inputs()))
    for name, together, alone in zip(
        terms, module(*inputs.values()), module(*(x[:1] for x in inputs.values()))
    ):
        if not _agree(together[:1].detach().numpy(), alone):
            log.warning(
                "%s mixes the environments, so a single robot will get other values than in training; "
                "leave the first axis out of its sums and means",
                name,
            )


def _samples(sensors: Sensors, memory: Memory, rows: range, moving: bool = False) -> dict[str, Tensor]:
    inputs = sensors.inputs() | {f"memory/{name}": x for name, x in memory._asdict().items()}
    inputs = {name: x[[row % len(x) for row in rows]].cpu() for name, x in inputs.items()}
    generator = torch.Generator().manual_seed(0)
    for name in _MOTION if moving else ():
        if name in inputs:
            inputs[name] += _MOTION[name] * torch.empty_like(inputs[name]).uniform_(
                -1, 1, generator=generator
            )
    return inputs


def _agree(output: np.ndarray, live: Tensor) -> bool:
    return output.shape == live.shape and np.allclose(output, live.detach(), 1e-2, 1e-2, equal_nan=True)


def _fault(terms: Sequence[Term], sensors: Sensors, memory: Memory) -> str | None:
    """Trace the terms on some environments, and compare the graph with them on others."""
    module = _Terms(terms, list(sensors.inputs()))
    traced = _samples(sensors, memory, range(NUM_ENVS))
    tried = _samples(sensors, memory, range(NUM_ENVS, 16), moving=True)
    try:
        session = open_graph(
            to_onnx(module, traced, [f"term/{i}" for i in range(len(terms))]).SerializeToString()
        )[1]
        outputs = session.run(None, {node.name: tried[node.name].numpy() for node in session.get_inputs()})
    except Exception as error:  # ONNX Runtime's errors share no other base
        return _reason(error.__cause__ or error)
    for output, live in zip(outputs, module(*tried.values())):
        if not _agree(output, live):
            return "it draws random numbers, or depends on Python values or branches that a trace freezes"
    return None


def _reason(error: BaseException) -> str:
    """Return an error's first sentence. The exporter adds its whole graph, and the paths of source files."""
    return re.split(r"\n|\. |\s+\[Caused by", str(error).strip())[0].rstrip(".")[:200]
