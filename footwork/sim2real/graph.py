"""The deployed function, and its trace as an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.formats.policy_file import OUTPUTS
from footwork.policies.actor import Deployable
from footwork.tasks.controller import Controller, Memory, Sensors

OPSET = 17
"""Old enough for the runtimes on robots' computers, and the first with layer normalization."""


def pack(memory: Memory, recurrent: Tensor) -> Tensor:
    """The file's `state`. Its first element says that the episode has begun."""
    return torch.cat([part for part in (*memory, recurrent) if part.shape[1]], 1)


class Deployed(nn.Module):
    """The readings and the state, to the joint targets and the next state."""

    def __init__(self, controller: Controller, actor: Deployable, sensors: Sensors) -> None:
        super().__init__()
        self.controller, self.actor, self.names = controller, actor, list(sensors.inputs())
        self.sizes = [part.shape[1] for part in controller.start(sensors)] + [actor.memory_size]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *readings, state = inputs
        *parts, recurrent = state.split(self.sizes, 1)
        sensors = Sensors.from_inputs(dict(zip(self.names, readings)))
        observation, memory = self.controller.observe(sensors, Memory(*parts))
        action, recurrent = self.actor(observation, recurrent)
        target, memory = self.controller.act(action, memory)
        return target, pack(memory, recurrent)


def trace(controller: Controller, actor: Deployable, sensors: Sensors) -> onnx.ModelProto:
    """The graph for any batch size, with only the inputs that it uses. `sensors` gives their shapes."""
    deployed = Deployed(controller, actor, sensors).eval()
    state = torch.zeros(len(sensors.joint_pos), sum(deployed.sizes))
    inputs = {name: x.clone() for name, x in sensors.inputs().items()} | {"state": state}
    return to_onnx(deployed, inputs, OUTPUTS)


def to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> onnx.ModelProto:
    """Every input and output has the batch as its first axis, and is otherwise of a fixed size."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # Of deprecation, and of values that tracing may freeze: comparing the result is the surer test.
        warnings.simplefilter("ignore")
        examples = module(*inputs.values())
        try:
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
                opset_version=OPSET,
                dynamo=False,  # several times faster than the newer exporter
            )
        except torch.onnx.errors.UnsupportedOperatorError as error:
            raise UserError(f"cannot export: {error} Write the actor's terms without it") from error
    model = onnx.load_from_string(file.getvalue())
    for output, example in zip(model.graph.output, examples):
        shape = ["batch", *example.shape[1:]]
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    # They can hold the paths of source files. Up to onnx 1.21, its own helper for this fails on protobuf 7.
    for node in model.graph.node:
        node.ClearField("doc_string")
    return model
