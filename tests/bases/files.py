"""Small files for the SO-101 that take images, and whose outputs can be worked out by hand."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from footwork.tasks import registry
from tests.feetech.arms import so101, toy_bytes

SAID = "put the red cube on the target"
OTHER = "put the blue cube on the target"
ROWS, ROW_RAD = 8, 0.01


def _written(path, nodes, inputs, outputs, constants, **changes):
    def declared(shapes):
        kinds = {name: TensorProto.UINT8 if "image_" in name else TensorProto.FLOAT for name in shapes}
        return [helper.make_tensor_value_info(k, kinds[k], ["B", *x]) for k, x in shapes.items()]

    tensors = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    graph = helper.make_graph(nodes, "toy", declared(inputs), declared(outputs), tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    changes = {"task": "so101-pick", "training": {"task_settings": {}}} | changes
    model.metadata_props.extend(onnx.load_from_string(toy_bytes(**changes)).metadata_props)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def base_file(path, **changes):
    """Row k of its chunk pans by k `ROW_RAD`, the other way if told `OTHER`, and overdrives the gripper."""
    pose = np.tile(np.float32([0, *so101().default_joint_pos[1:-1], 9]), (ROWS, 1))
    pan = np.float32(np.outer(ROW_RAD * np.arange(ROWS), np.eye(6)[0]))
    said = {text: [-1.0 if text == OTHER else 1.0] for text in registry.make("so101-pick").instructions.stock}
    nodes = [
        helper.make_node("Unsqueeze", ["instruction_embedding", "last"], ["sign"]),
        helper.make_node("Mul", ["sign", "pan"], ["turned"]),
        helper.make_node("Add", ["turned", "pose"], ["action_chunk"]),
        helper.make_node("Identity", ["state"], ["next_state"]),
        helper.make_node("Identity", ["joint_pos"], ["features"]),
    ]
    return _written(
        path,
        nodes,
        {"state": [1], "joint_pos": [6], "instruction_embedding": [1], "image_scene": [8, 8, 3]},
        {"action_chunk": [ROWS, 6], "next_state": [1], "features": [6]},
        {"pose": pose, "pan": pan, "last": np.int64([2])},
        language={"encoder": "none", "embeddings": said},
        **changes,
    )


def pixel_file(path, **changes):
    """Its pan is the scene camera's mean red, as a fraction of 255, times 0.1 rad."""
    nodes = [
        helper.make_node("Cast", ["image_scene"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["colour"], axes=[1, 2], keepdims=0),
        helper.make_node("MatMul", ["colour", "to_pan"], ["turned"]),
        helper.make_node("Add", ["turned", "pose"], ["joint_target"]),
        helper.make_node("Identity", ["state"], ["next_state"]),
    ]
    to_pan = np.float32(np.outer([0.1 / 255, 0, 0], np.eye(6)[0]))
    return _written(
        path,
        nodes,
        {"state": [1], "image_scene": [12, 16, 3]},
        {"joint_target": [6], "next_state": [1]},
        {"pose": np.float32(so101().default_joint_pos), "to_pan": to_pan},
        **changes,
    )
