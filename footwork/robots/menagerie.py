"""The robots of MuJoCo Menagerie, by name. Their package downloads each when it is first used."""

import difflib
import os
from pathlib import Path

import mujoco_menagerie

from footwork.errors import UserError


def has(name: str) -> bool:
    """Return whether Menagerie has a robot of this name."""
    return name in mujoco_menagerie.names()


def nearest(name: str) -> str | None:
    """Suggest a Menagerie name. They start with the maker's, which people leave out."""
    names = mujoco_menagerie.names()
    close = [x for x in names if x.endswith(f"_{name.lower()}")] or difflib.get_close_matches(name, names, 1)
    return str(close[0]) if close else None


def model_file(name: str) -> Path:
    """Return the path of a robot's MJCF, downloading it if need be."""
    robot = mujoco_menagerie.get(name)
    try:
        return Path(robot.xml(robot.default_model))
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        raise UserError(
            f"cannot get {name} from MuJoCo Menagerie ({error}); "
            "check the network, or set MENAGERIE_ROOT to a clone of it"
        ) from error


def version(name: str) -> str:
    """Return a cache key for a robot's model, which tells the package's copy from a clone's."""
    return f"{mujoco_menagerie.get(name).oid} {os.environ.get('MENAGERIE_ROOT', '')}"
