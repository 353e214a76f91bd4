"""Finds the folder of a LeRobot policy. A misspelt path is reported before any package is missed."""

import re
import sys
from pathlib import Path

from footwork.errors import UserError, optional
from footwork.policies.triton_import import import_triton_safely

CONFIG = "config.json"
# lerobot-train leaves a run of checkpoints, each of which holds the policy.
_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")
_KINDS = "give an exported base, a LeRobot policy's folder or hub name (OWNER/NAME), or a ws:// address"


def locate(source: str) -> Path:
    """The folder that holds the policy's config.json. One from the hub is downloaded to its cache."""
    path = Path(source).expanduser()
    if source and path.exists():
        folder = next((path / place for place in _PLACES if (path / place / CONFIG).is_file()), None)
        if folder is None:
            raise UserError(f"{source} holds neither base.onnx nor LeRobot's {CONFIG}; {_KINDS}")
        _require_lerobot()
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise UserError(f"there is no base {source!r}; {_KINDS}")
    if path.parent.is_dir():  # such as runs/typo, which is nobody's business on the hub
        raise UserError(
            f"there is no base {source!r}; if that is a hub name, run from a folder that has no {path.parent}"
        )
    _require_lerobot()
    return _download(source)


def _require_lerobot() -> None:
    if sys.version_info < (3, 12):
        raise UserError('LeRobot\'s policies need Python 3.12; there, run: pip install ".[lerobot]"')
    import_triton_safely()
    with optional("lerobot"):
        import lerobot  # noqa: F401


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            name,
            allow_patterns=["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"],
            ignore_patterns=["checkpoints/*"],
        )
    except Exception as error:  # its releases raise those of different HTTP libraries
        raise UserError(
            f"{name} is not a folder, and could not be downloaded ({type(error).__name__}); "
            "check the name and the network, and for a private policy run `hf auth login`"
        ) from error
    if not Path(folder, CONFIG).is_file():
        raise UserError(f"{name} on the hub has no {CONFIG}; {_KINDS}")
    return Path(folder)
