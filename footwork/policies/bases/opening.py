"""Opens the base policy that a user names, in training and on a robot alike."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from footwork.errors import UserError, optional
from footwork.formats.dataset.units import Arm
from footwork.formats.locating import BASE_NAME, SHIPPED, find_base
from footwork.formats.policy_file import GraphFile
from footwork.formats.settings import overrides
from footwork.formats.vla.base import Base, BaseFile
from footwork.policies.bases.settings import BaseSettings
from footwork.policies.vla.triton_import import import_triton_safely

log = logging.getLogger(__name__)

SHIPPED_BASE = min(SHIPPED.glob("*-base.onnx"), default=SHIPPED / BASE_NAME)
"""The base policy that comes with footwork."""
SHIPPED_TASK = SHIPPED_BASE.name.removesuffix("-base.onnx")
CONFIG = "config.json"
# lerobot-train leaves a run of checkpoints, each of which holds the policy.
_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")
_KINDS = "give an exported base, a LeRobot policy's folder or hub name (OWNER/NAME), or a ws:// address"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_remote(source: str) -> bool:
    """Whether opening this base would contact a server or the hub."""
    path = Path(source)
    on_hub = _HUB_NAME.fullmatch(source) and path.suffix.lower() != ".onnx" and not path.parent.is_dir()
    return "://" in source or bool(on_hub)


def require_local(source: str) -> None:
    """Refuse a base that only a settings file or a checkpoint names, if opening it would contact anyone."""
    if is_remote(source):
        shown = re.sub(r"(?<=://).*@|\?.*", "", source)  # without a password or a token
        raise UserError(
            f"the base {shown!r} is named only by a file, and is contacted only if you name it; "
            "if you trust it, give it as --base"
        )


def open_base(source: str, arm: Arm, settings: BaseSettings) -> Base:
    """Open a base policy: an address, a base file or its folder, a LeRobot folder or hub name, or shipped."""
    if source.lower().startswith(("ws://", "wss://")):
        with optional("vla"):
            from footwork.policies.bases.openpi import RemoteBase
        return RemoteBase(source, arm, settings)
    if "://" in source:
        raise UserError("a policy server's address begins with ws:// or wss://, such as ws://HOST:8000")
    path = SHIPPED_BASE if source == "shipped" else Path(source).expanduser()
    if path.suffix.lower() == ".onnx" or (path / BASE_NAME).is_file():
        base = BaseFile(path)
        if base.info.joint_names != arm.joint_names:
            raise UserError(f"{base.name} is for {base.info.robot}, whose joints are not those of {arm.name}")
        return base

    folder = locate(source)  # first, so that a misspelt path is not blamed on a missing package
    with optional("lerobot"):
        from footwork.policies.bases.lerobot import LeRobotBase
    with hub_offline(not is_remote(source)):  # a policy's files name further repositories
        return LeRobotBase(folder, arm, settings, name=source)


@contextmanager
def hub_offline(wanted: bool = True) -> Iterator[None]:
    """Keep Hugging Face's libraries to their cache, unless the user has set HF_HUB_OFFLINE, as to 0."""
    with optional("vla"):
        from huggingface_hub import constants
    before = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = before or (wanted and "HF_HUB_OFFLINE" not in os.environ)
    try:
        yield
    except UserError as error:
        if constants.HF_HUB_OFFLINE and not before and re.search("offline|connect|cache", str(error), re.I):
            raise UserError(f"{error}. To let it download what it names, set HF_HUB_OFFLINE=0") from error
        raise
    finally:
        constants.HF_HUB_OFFLINE = before


def base_of(residual: GraphFile, given: Base | Path | str | None = None) -> Base:
    """Open a residual's own base policy, or the `given` one, with the settings of its training."""
    info, trained = residual.info, residual.info.base
    if given is None or isinstance(given, Path | str):
        source = given or find_base(Path(residual.name), info)
        arm = Arm(info.robot, info.joint_names, np.array(info.joint_limits))
        settings = overrides.apply(BaseSettings(units="degrees"), trained.settings if trained else {})
        given = open_base(str(source), arm, settings)
    if trained and isinstance(given, BaseFile) and given.sha256 != trained.sha256:
        log.warning("%s was trained on another base than %s", residual.name, given.name)
    return given


def locate(source: str) -> Path:
    """The folder that holds a LeRobot policy's config.json. One from the hub is downloaded to its cache."""
    path = Path(source).expanduser()
    if source and path.exists():
        folder = next((path / place for place in _PLACES if (path / place / CONFIG).is_file()), None)
        if folder is None:
            raise UserError(f"{source} holds neither base.onnx nor LeRobot's {CONFIG}; {_KINDS}")
        _require_lerobot()
        return folder
    if not _HUB_NAME.fullmatch(source):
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
