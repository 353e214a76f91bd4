"""What a robot is, and where robots come from."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from footwork.errors import UserError, unknown
from footwork.formats.files import cache_folder
from footwork.robots import description, menagerie
from footwork.robots.g1 import g1, g1_23dof, g1_deprecated, g1_locked_waist
from footwork.robots.go2 import go2
from footwork.robots.leap import leap
from footwork.robots.robot import STAND_IN, Gearing, Gripper, Joint, Robot, Servo
from footwork.robots.so101 import so101
from footwork.robots.t1 import t1
from footwork.version import VERSION

__all__ = [
    "ROBOTS",
    "Gearing",
    "Gripper",
    "Joint",
    "Robot",
    "Servo",
    "find",
    "g1",
    "go2",
    "leap",
    "load",
    "located",
    "so101",
    "standing_in",
    "t1",
]

log = logging.getLogger(__name__)

ROBOTS: dict[str, Callable[[], Robot]] = {
    "go2": go2,
    "g1": g1,
    "g1-23dof": g1_23dof,
    "g1-locked-waist": g1_locked_waist,
    "g1-deprecated": g1_deprecated,
    "t1": t1,
    "so101": so101,
    "leap": leap,
}
"""The built-in robots. A variant's key is its robot's name, a hyphen and a suffix."""


def load(name: Path | str) -> Robot:
    """Load a built-in robot, the folder of an imported one, or a robot of MuJoCo Menagerie."""
    if isinstance(name, str) and name in ROBOTS:
        return ROBOTS[name]()
    if description.is_described(name):
        return description.load(Path(name))
    if menagerie.has(str(name)):
        return description.load(_from_menagerie(str(name)))
    if Path(name).exists() or Path(name).suffix or Path(name).name != str(name):
        raise UserError(f"{name} is not a folder with a {description.NAME}; `footwork import` makes one")
    close = menagerie.nearest(str(name))
    others = f"a Menagerie name{f' such as {close}' if close else ''}, or an imported robot's folder"
    raise UserError(f"{unknown('robot', str(name), ROBOTS)}, {others}")


def find(name: str, variant: str) -> str | None:
    """Return the key in `ROBOTS` of a robot's variant; failing that, of the robot; failing that, None."""
    others = (key for key in ROBOTS if key.startswith(f"{name}-"))
    return next((key for key in others if ROBOTS[key]().variant == variant), name) if name in ROBOTS else None


@contextmanager
def standing_in(key: str) -> Iterator[None]:
    """Within this block, code that asks for a built-in robot, as `g1()` does, gets this variant of it."""
    token = STAND_IN.set(ROBOTS[key])
    try:
        yield
    finally:
        STAND_IN.reset(token)


def located(name: Path | str) -> str:
    """Resolve a robot's folder to an absolute path, and leave a name as it is. A folder wins over a name."""
    path = Path(name).expanduser()
    return str(path.resolve()) if description.is_described(path) else str(name)


def _from_menagerie(name: str) -> Path:
    key = hashlib.sha256(f"{VERSION} {menagerie.version(name)}".encode()).hexdigest()[:12]
    folder = cache_folder("robots") / f"{name}-{key}"
    if not folder.exists():
        from footwork.robots.importing.importer import import_robot  # trimesh is slow to import

        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            log.info("%s", import_robot(name, folder))
        except (UserError, OSError):
            if not description.is_described(folder):  # or else another run was quicker
                raise
    return folder
