"""ONNX export. A file is handed out only once it agrees with the live policy."""

from footwork.sim2real.export.graph import TOLERANCE, ExportMismatch
from footwork.sim2real.export.robot import describe, export

__all__ = ["TOLERANCE", "ExportMismatch", "describe", "export"]
