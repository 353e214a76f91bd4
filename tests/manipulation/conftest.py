"""A text encoder that is a table of six words."""

import json

import numpy as np
import onnx
import pytest

WORDS = ["[UNK]", "red", "green", "blue", "cube", "block"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype(np.float32)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder, make = tmp_path_factory.mktemp("encoder"), onnx.helper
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
