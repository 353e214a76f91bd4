"""Opens the base policy that a user names, in training and on a robot alike."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError, optional, without_secrets
from footwork.formats.dataset.units import Arm
from footwork.formats.locating import BASE_NAME, POLICY_NAME, SHIPPED, find_base, find_policy, is_hub, sha256
from footwork.formats.policy_file import METADATA_KEY, Chain, GraphFile, kind_of, open_graph
from footwork.formats.settings import overrides
from footwork.formats.vla.base import Base, BaseFile
from footwork.policies.bases.local import NetworkBase, PolicyBase
from footwork.policies.bases.networks import Function, OnnxNetwork, is_code, load_function, named
from footwork.policies.bases.settings import BaseSettings
from footwork.policies.vla.triton_import import import_triton_safely

log = logging.getLogger(__name__)

SHIPPED_BASE = min(SHIPPED.glob("*-base.onnx"), default=SHIPPED / BASE_NAME)
"""The base policy that comes with footwork."""
EARLIER_BASE = SHIPPED / "earlier" / SHIPPED_BASE.name
"""That of the first release, which stays for the residuals that were trained on it."""
SHIPPED_TASK = SHIPPED_BASE.name.removesuffix("-base.onnx")
CONFIG = "config.json"
# lerobot-train leaves a run of checkpoints, each of which holds the policy.
_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")
LEROBOT = "lerobot:"
"""Tells a LeRobot policy's hub name from a misspelt path, where a policy file is expected."""
_KINDS = (
    "give an exported base, a policy or ONNX file, FILE.py:FUNCTION, "
    "a LeRobot policy's folder or hub name (OWNER/NAME), or a ws:// address"
)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_remote(source: str) -> bool:
    """Whether opening this base would contact a server or the hub."""
    path = Path(source := source.removeprefix(LEROBOT))
    on_hub = _HUB_NAME.fullmatch(source) and path.suffix.lower() != ".onnx" and not path.parent.is_dir()
    return "://" in source or bool(on_hub)


def require_local(source: str, role: str = "base") -> None:
    """Refuse a base that only a settings file or a checkpoint names, if it is remote or code."""
    if is_code(source):
        raise UserError(
            f"the {role} {source!r} is code, which runs only if you name it; "
            f"if you trust it, give it as --{role}"
        )
    if is_remote(source):
        raise UserError(
            f"the {role} {without_secrets(source)!r} is named only by a file, and is contacted only if you "
            f"name it; if you trust it, give it as --{role}"
        )


def is_foreign(source: Any) -> bool:
    """Whether this is a base policy that is no file of footwork's, and so does not name its task."""
    if is_code(source := named(source)) or source.lower().startswith(("ws://", "wss://", LEROBOT)):
        return True
    if os.path.isfile(source) and source.lower().endswith(".onnx"):  # noqa: PTH113 (it never raises)
        return METADATA_KEY not in open_graph(source)[1].get_modelmeta().custom_metadata_map
    found = [os.path.isfile(Path(source, name)) for name in (POLICY_NAME, BASE_NAME)]  # noqa: PTH113
    return not any(found) and any(os.path.isfile(Path(source, x, CONFIG)) for x in _PLACES)  # noqa: PTH113


def open_base(
    source: Any, arm: Arm, settings: BaseSettings, control_dt: float | None = None, chain: Chain | None = None
) -> Base:
    """Open a base policy of any kind, for an arm that takes a target every `control_dt`.

    FILE.py:FUNCTION runs that code. So call this on what the user gave, and never on what a file says.
    """
    if is_code(source := named(source).removeprefix(LEROBOT)):
        if hasattr(function := load_function(source), "cameras"):  # it is a `Base` already
            return function  # type: ignore[no-any-return]
        return NetworkBase(Function(source, function), arm, settings, control_dt, chain)
    if source.lower().startswith(("ws://", "wss://")):
        with optional("vla"):
            from footwork.policies.bases.openpi import RemoteBase
        return RemoteBase(source, arm, settings, control_dt, chain)
    if "://" in source and not is_hub(source):
        raise UserError("a policy server's address begins with ws:// or wss://, such as ws://HOST:8000")
    if path := _file_of(source):
        session = open_graph(path)[1]
        if METADATA_KEY not in session.get_modelmeta().custom_metadata_map:
            return NetworkBase(OnnxNetwork(path, settings.action_key), arm, settings, control_dt, chain)
        if settings.actions != "joint_targets":
            raise UserError(f"{path} gives joint targets; leave out --base-settings.actions")
        base = BaseFile(path) if kind_of(session) == "base" else PolicyBase(path, sha256(path))
        if base.info.joint_names != arm.joint_names:
            raise UserError(f"{base.name} is for {base.info.robot}, whose joints are not those of {arm.name}")
        return base

    folder = locate(source)  # first, so that a misspelt path is not blamed on a missing package
    with optional("lerobot"):
        from footwork.policies.bases.lerobot import LeRobotBase
    with hub_offline(not is_remote(source)):  # a policy's files name further repositories
        return LeRobotBase(folder, arm, settings, source, control_dt, chain)


def _file_of(source: str) -> Path | None:
    """The ONNX file that a source means, if any. Of a residual's folder, that is its base."""
    path = SHIPPED_BASE if source == "shipped" else Path(source).expanduser()
    if is_hub(source):
        return find_policy(source)
    if path.suffix.lower() == ".onnx":
        return path
    shipped = [] if path.exists() or len(path.parts) > 1 else [SHIPPED / f"{source}.onnx"]
    return next((x for x in (path / BASE_NAME, path / POLICY_NAME, *shipped) if x.is_file()), None)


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


def base_of(
    residual: GraphFile, given: Base | Path | str | None = None, changes: Mapping[str, Any] | None = None
) -> Base:
    """Open a residual's own base policy, or the `given` one, with its training's settings and `changes`."""
    info, trained = residual.info, residual.info.base
    if given is None or not hasattr(given, "cameras"):
        source = named(given or find_base(Path(residual.name), info))
        arm = Arm(info.robot, info.joint_names, np.array(info.joint_limits))
        # Its training has warned that degrees were assumed.
        is_local = is_code(source) or _file_of(source) or (trained and is_code(trained.name))
        usual = BaseSettings(units=None if is_local else "degrees")
        settings = overrides.apply(usual, (trained.settings if trained else {}) | dict(changes or {}))
        given = open_base(source, arm, settings, info.control_dt, trained.chain if trained else None)
    assert not isinstance(given, Path | str)
    if trained and getattr(given, "sha256", None) not in (None, trained.sha256):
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
