"""Policy files whose behaviour is known without training."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from footwork import PolicyFile
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import METADATA_KEY


def shipped_info(task, /, **changes):
    return PolicyFile(find_policy(task)).info.model_copy(update=changes)


def affine_policy(path, info, offset, source="joint_pos", weights=None):
    """joint_target = source @ weights + offset. Without weights, the target is constant."""
    joints = len(info.joint_names)
    weights = np.zeros((joints, joints)) if weights is None else weights

    def tensor(name, size):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])

    graph = helper.make_graph(
        [
            helper.make_node("Gemm", [source, "weights", "offset"], ["joint_target"]),
            helper.make_node("Identity", ["state"], ["next_state"]),
        ],
        "affine",
        [tensor(source, len(weights)), tensor("state", 1)],
        [tensor("joint_target", joints), tensor("next_state", 1)],
        [
            numpy_helper.from_array(np.float32(x), name)
            for name, x in (("weights", weights), ("offset", offset))
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json(exclude_none=True)})
    onnx.save(model, path)
    return path
