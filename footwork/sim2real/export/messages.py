"""ONNX's protobuf messages, without the rest of `onnx`, whose number types take most of a second to load."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


def parse_model(contents: bytes) -> "ModelProto":
    """Parse an ONNX file's contents, as `onnx.load_from_string` does."""
    return _model_class().FromString(contents)


@cache
def _model_class() -> "type[ModelProto]":
    """Protobuf makes one class for each message, so this is the class that a later `import onnx` gets."""
    package = importlib.util.find_spec("onnx")
    file = Path(package.origin).with_name("onnx_ml_pb2.py") if package and package.origin else None
    spec = (
        importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", file) if file and file.exists() else None
    )
    if spec is None or spec.loader is None:
        return importlib.import_module("onnx").ModelProto  # type: ignore[no-any-return]
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.ModelProto  # type: ignore[no-any-return]
