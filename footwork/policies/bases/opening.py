"""From what a user calls a base to the base itself, in training and on a robot alike."""

import logging
from pathlib import Path

import numpy as np

from footwork.errors import UserError, optional
from footwork.formats import overrides
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base
from footwork.formats.lerobot_units import Arm
from footwork.formats.locating import BASE_NAME, SHIPPED, find_base
from footwork.formats.policy_file import GraphFile
from footwork.policies.bases.settings import BaseSettings

log = logging.getLogger(__name__)

SHIPPED_BASE = SHIPPED / "so101-pick-base.onnx"


def open_base(source: str, arm: Arm, settings: BaseSettings) -> Base:
    """`source` is an address, an exported base or its folder, a LeRobot folder or hub name, or shipped."""
    if source.lower().startswith(("ws://", "wss://")):
        with optional("vla"):
            from footwork.policies.bases.remote import RemoteBase
        return RemoteBase(source, arm, settings)
    if "://" in source:
        raise UserError("a policy server's address begins with ws:// or wss://, such as ws://HOST:8000")
    path = SHIPPED_BASE if source == "shipped" else Path(source).expanduser()
    if path.suffix.lower() == ".onnx" or (path / BASE_NAME).is_file():
        base = BaseFile(path)
        if base.info.joint_names != arm.joint_names:
            raise UserError(f"{base.name} is for {base.info.robot}, whose joints are not those of {arm.name}")
        return base

    from footwork.policies.bases.lerobot_source import locate

    folder = locate(source)  # first, so that a misspelt path is not blamed on a missing package
    with optional("lerobot"):
        from footwork.policies.bases.lerobot import LeRobotBase
    return LeRobotBase(folder, arm, settings, name=source)


def base_of(residual: GraphFile, given: Base | Path | str | None = None) -> Base:
    """The one that it was trained on or, in its place, the `given` one, with the settings of the training."""
    info, trained = residual.info, residual.info.base
    if given is None or isinstance(given, Path | str):
        source = given or find_base(Path(residual.name), info)
        arm = Arm(info.robot, info.joint_names, np.array(info.joint_limits))
        given = open_base(
            str(source), arm, overrides.apply(BaseSettings(), trained.settings if trained else {})
        )
    if trained and isinstance(given, BaseFile) and given.sha256 != trained.sha256:
        log.warning("%s was trained on another base than %s", residual.name, given.name)
    return given
