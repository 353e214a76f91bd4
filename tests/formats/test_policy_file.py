import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from footwork import compat
from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile

INFO = {
    "format": 1,
    "robot": "pair",
    "variant": "test",
    "task": "sum",
    "control_dt": 0.02,
    "joint_names": ["a", "b"],
    "control_mode": "pd",
    "joint_limits": [[-1, 1], [-1, 1]],
    **{key: [1, 2] for key in ("kp", "kd", "effort_limit", "velocity_limit", "default_joint_pos")},
}


def summing(metadata=INFO, output="joint_target", size=2, reading="joint_pos"):
    """A file whose targets are the sums of the joint positions so far."""

    def tensors(*names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size]) for name in names]

    nodes = [helper.make_node("Add", [reading, "state"], [name]) for name in (output, "next_state")]
    graph = helper.make_graph(nodes, "sum", tensors(reading, "state"), tensors(output, "next_state"))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    if metadata is not None:
        text = metadata if isinstance(metadata, str) else json.dumps(metadata)
        onnx.helper.set_model_props(model, {"footwork": text})
    return model.SerializeToString()


@pytest.mark.parametrize("second", [[1], np.array([False, True, False])])
def test_state_is_carried_and_reset_for_each_robot(second):
    policy, readings = PolicyFile(summing()), {"joint_pos": np.ones((3, 2)), "spare": None}
    policy(readings)
    policy.reset(second)
    assert policy(readings).tolist() == [[2, 2], [1, 1], [2, 2]]
    policy.reset()
    assert policy({"joint_pos": [[5, 6]]}).tolist() == [[5, 6]]


def test_missing_and_misshapen_readings_are_named():
    policy = PolicyFile(summing())
    with pytest.raises(UserError, match="needs the input 'joint_pos'"):
        policy({"joint_vel": np.ones((1, 2))})
    with pytest.raises(UserError, match="the batch axis comes first"):
        policy({"joint_pos": np.ones(2)})


@pytest.mark.parametrize(
    ("bad", "message"),
    [([np.nan, 0, 0, 0], "not finite"), ([1, np.inf, 0, 0], "not finite"), ([0] * 4, "not a unit")],
)
def test_a_broken_reading_is_refused_and_spoils_no_later_target(bad, message):
    four = {key: value * 2 for key, value in INFO.items() if isinstance(value, list)}
    policy = PolicyFile(summing(INFO | four | {"joint_names": list("abcd")}, size=4, reading="imu_quat"))
    level = [1, 0, 0, 0]
    policy({"imu_quat": [level, level]})
    with pytest.raises(UserError, match=message):
        policy({"imu_quat": [level, bad]})
    assert policy({"imu_quat": [level, level]}).tolist() == [[2, 0, 0, 0]] * 2


def test_added_keys_are_kept():
    info = PolicyFile(summing(INFO | {"colour": "red", "requires": ["kp"], "training": {"by": "us"}})).info
    assert info.colour == "red" and info.model_dump()["training"]["by"] == "us"


BAD = {
    "missing": (None, "there is no file"),
    "empty": (b"", "not an ONNX file"),
    "text": (b"hello", "not an ONNX file"),
    "truncated": (summing()[:-40], "cut short"),
    "foreign": (summing(None), "not a footwork policy"),
    "newer": (summing({"format": 2}), "format 2.*upgrade"),
    "requires": (summing(INFO | {"requires": ["brakes"], "brakes": 1}), "requires 'brakes'"),
    "not json": (summing("{"), "not JSON"),
    "a list": (summing("[1]"), "not JSON with a format"),
    "no gains": (summing({k: v for k, v in INFO.items() if k != "kp"}), "kp: Field required"),
    "few gains": (summing(INFO | {"kd": [1]}), "kd must have a value for each"),
    "nan": (summing(INFO | {"kp": [1, float("nan")]}), "malformed metadata .kp"),
    "twins": (summing(INFO | {"joint_names": ["a", "a"]}), "each joint once"),
    "no target": (summing(output="action"), "no joint_target"),
    "other size": (summing(size=3), "3 values for 2 joints"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_gets_one_line_that_names_it(case, tmp_path, capfd):
    (contents, message), path = BAD[case], tmp_path / "policy.onnx"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(UserError, match=message) as caught:
        PolicyFile(path)
    assert str(path) in str(caught.value) and "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("declared", "expected"),
    [({}, [0.0, None]), ({"balances": True}, [None, None]), ({"tilt_limit": None}, [None, None])],
)
def test_an_undeclared_velocity_of_a_robot_that_can_fall_times_out_under_any_name(declared, expected):
    commands = [{"name": "ahead", "range": [-1, 1]}, {"name": "height", "range": [0.2, 0.3]}]
    guessed = compat.guess_declarations({"tilt_limit": 0.9, "commands": commands} | declared)
    assert [x.get("on_timeout") for x in guessed["commands"]] == expected
