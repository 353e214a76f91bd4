"""A text encoder that is a table of six words, a tiny base on it, and an arm unlike the SO-101."""

import json
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import onnx
import pytest

WORDS = ["[UNK]", "red", "green", "blue", "cube", "block"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype(np.float32)


def answer(line):
    from footwork.cli import main

    with redirect_stdout(StringIO()) as printed:
        assert main([*line.split(), "--json"]) == 0
    return json.loads(printed.getvalue())


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory, encoder):
    """A run's folder, beside its three demonstrations."""
    return make_tiny_base(tmp_path_factory.mktemp("pipeline"), encoder)


def make_tiny_base(folder, encoder):
    answer(f"demos so101-pick --out {folder}/demos --episodes 3 --image-size 16")
    tiny = "--updates 30 --head-updates 400 --batch 16 --threads 1 --paraphrases 20 --learning-rate 0.01"
    tiny += " --network.image-size 16 --network.hidden-sizes 64 --network.channels 8"
    answer(f"imitate {folder}/demos --out {folder}/base --text-encoder {encoder} {tiny}")
    return folder / "base"


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


def make_encoder(folder):
    make = onnx.helper
    model = {"type": "WordLevel", "vocab": {word: i for i, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
    described = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": model,
    }
    (folder / "tokenizer.json").write_text(json.dumps(described))
    graph = make.make_graph(
        [make.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "encoder",
        [make.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [1, "n"])],
        [make.make_tensor_value_info("tokens", onnx.TensorProto.FLOAT, [1, "n", 8])],
        [onnx.numpy_helper.from_array(TABLE, "table")],
    )
    (folder / "onnx").mkdir()
    onnx.save(
        make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8),
        folder / "onnx/model.onnx",
    )
    return folder


@pytest.fixture(scope="session")
def long_arm(tmp_path_factory):
    """A seven-joint arm that faces along y, with two sliding fingers of which one mimics the other."""
    from footwork.robots import Gripper, Joint, Robot

    pose, lengths = (1.57, 0.3, 0.0, 1.5, 0.0, 1.34, 0.0), (0.1, 0.15, 0.15, 0.15, 0.15, 0.12, 0.04)
    links = "".join(
        f'<body name="link{i}" pos="0 0 {length}"><joint name="j{i}" axis="0 {i % 2} {1 - i % 2}"/>'
        '<geom size=".03" mass=".3" contype="0"/>'
        for i, length in enumerate(lengths)
    )
    fingers = "".join(
        f'<body name="{name}" pos="0 0 .04"><joint name="{name}" type="slide" axis="0 {y} 0" range="0 .04"/>'
        f'<geom name="{name}_pad" type="box" size=".01 .004 .025" pos="0 {0.004 * y} .025"'
        ' mass=".05"/></body>'
        for name, y in (("finger", 1), ("other", -1))
    )
    motors = "".join(f'<position joint="j{i}" kp="600" kv="25" forcerange="-80 80"/>' for i in range(7))
    path = tmp_path_factory.mktemp("arm") / "arm.xml"
    path.write_text(f"""<mujoco><compiler angle="radian"/><option timestep=".005" integrator="implicitfast"/>
      <default><joint range="-2.9 2.9" armature=".3" damping=".1" frictionloss=".01"/>
        <geom conaffinity="0" solref=".01 1" solimp=".98 .995 .001"/></default>
      <worldbody><body name="base">{links}<site name="tool" pos="0 0 .08"/>{fingers}
        {"</body>" * 8}</worldbody>
      <equality><joint joint1="other" joint2="finger" solref=".01 1"/></equality>
      <actuator>{motors}<position joint="finger" kp="1000" kv="40" forcerange="-40 40"/>
      </actuator></mujoco>""")
    joints = {f"j{i}": Joint(x, 3.0, 0.25) for i, x in enumerate(pose)} | {"finger": Joint(0.04, 0.5, 0.02)}
    gripper = Gripper("finger", 0.04, 0.0, ("finger_pad", "other_pad"))
    return Robot("long", "test", path, "base", joints, end_effector="tool", gripper=gripper)
