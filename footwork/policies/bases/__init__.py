"""Frozen policies for a residual to correct. Only LeRobot's need torch."""

from pathlib import Path

from footwork.errors import UserError, optional
from footwork.formats.base_policy import Base
from footwork.formats.lerobot_units import Arm
from footwork.policies.bases.settings import BaseSettings

__all__ = ["BaseSettings", "open_base"]


def open_base(source: str, arm: Arm, settings: BaseSettings) -> Base:
    """`source` is a server's address, an exported base or its folder, or a LeRobot folder or hub name."""
    if source.lower().startswith(("ws://", "wss://")):
        with optional("vla"):
            from footwork.policies.bases.remote import RemoteBase
        return RemoteBase(source, arm, settings)
    if "://" in source:
        raise UserError("a policy server's address begins with ws:// or wss://, such as ws://HOST:8000")
    path = Path(source).expanduser()
    if path.suffix.lower() == ".onnx" or (path / "base.onnx").is_file():
        from footwork.formats.base_file import BaseFile

        return BaseFile(path / "base.onnx" if path.is_dir() else path)
    from footwork.policies.bases.lerobot_source import locate

    folder = locate(source)  # first, so that a misspelt path is not blamed on a missing package
    with optional("lerobot"):
        from footwork.policies.bases.lerobot import LeRobotBase
    return LeRobotBase(folder, arm, settings, name=source)
