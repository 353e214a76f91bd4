"""The robots of MuJoCo Menagerie, by name. Their package downloads each when it is first used."""

import os
from pathlib import Path

import mujoco_menagerie

from footwork.errors import UserError


def has(name: str) -> bool:
    """A file or folder of the same name wins."""
    return name in mujoco_menagerie.names() and not os.path.lexists(name)


def model_file(name: str) -> Path:
    robot = mujoco_menagerie.get(name)
    try:
        return Path(robot.xml(robot.default_model))
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        raise UserError(
            f"cannot get {name} from MuJoCo Menagerie ({error}); "
            "check the network, or set MENAGERIE_ROOT to a clone of it"
        ) from error


def version(name: str) -> str:
    return str(mujoco_menagerie.get(name).oid)
