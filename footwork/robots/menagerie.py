"""The robots of MuJoCo Menagerie, by name. Their package downloads each when it is first used."""

import difflib
import os
from pathlib import Path

import mujoco_menagerie

from footwork.errors import UserError


def has(name: str) -> bool:
    return name in mujoco_menagerie.names()


def nearest(name: str) -> str | None:
    """Names start with the maker's, which people leave out."""
    names = mujoco_menagerie.names()
    close = [x for x in names if x.endswith(f"_{name.lower()}")] or difflib.get_close_matches(name, names, 1)
    return str(close[0]) if close else None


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
    """Tells the package's model from one in a clone."""
    return f"{mujoco_menagerie.get(name).oid} {os.environ.get('MENAGERIE_ROOT', '')}"
