"""The drivers and input sources of `footwork deploy`, which takes its flags from their modules.

A driver's module offers `create(settings, info: PolicyInfo) -> Driver`, which touches no hardware, and
a class `Settings`, whose fields all have defaults and become flags. It must import without the `hardware`
extra, so that --help works. A user's may leave out `Settings`, and `create` too if it defines one `Driver`.

A built-in one may offer `known_robot(generic: Description, info) -> Description | None`. A driver for any
robot, such as that for ROS 2, then keeps to the limits and poses of the robots that it knows.
"""

import importlib
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from types import ModuleType
from typing import Any

from footwork.errors import UserError, unknown
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import Settings
from footwork.sim2real.runtime.driver import Description, Driver

DRIVERS = {
    "unitree": "footwork.sim2real.drivers.unitree.driver",
    "booster": "footwork.sim2real.drivers.booster.driver",
    "feetech": "footwork.sim2real.drivers.feetech.driver",
    "ros2": "footwork.sim2real.drivers.ros2.driver",
}
"""By --driver. An installed package adds to these by an entry point in the group `footwork.drivers`."""

INPUTS: tuple[str, ...] = ("footwork.sim2real.runtime.vision.sources",)
"""`create(settings, policy: PolicyFile) -> Sequence[InputSource]` gives none for a policy that needs none."""


def available(kind: str, built_in: Mapping[str, str]) -> dict[str, str]:
    """List the modules of the built-in and the installed plug-ins of a kind, "driver" or "protocol"."""
    return {x.name: x.module for x in metadata.entry_points(group=f"footwork.{kind}s")} | dict(built_in)


def find_module(kind: str, name: str, built_in: Mapping[str, str]) -> ModuleType:
    """Import the plug-in that the user named: a built-in or installed one, FILE.py or MODULE."""
    known = built_in if name in built_in else available(kind, built_in)
    if name in known:
        return importlib.import_module(known[name])
    if name.endswith(".py"):
        return _import_file(Path(name))
    try:
        if all(part.isidentifier() for part in name.split(".")):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # the module is there, and lacks something
            raise
    raise UserError(f"{unknown(kind, name, known)}, or name your own as FILE.py or MODULE")


def settings_of(module: ModuleType) -> type[Settings]:
    """Find the class whose fields are a plug-in's flags. It has no fields if the module defines none."""
    own = getattr(module, "Settings", Settings)
    if not (isinstance(own, type) and issubclass(own, Settings)):
        raise UserError(
            f"{module.__name__}.Settings must be a subclass of footwork.formats.settings.Settings"
        )
    return own


def create_driver(module: ModuleType, settings: Any, info: PolicyInfo) -> Driver:
    """Make the driver that a module offers."""
    own = [x for x in vars(module).values() if isinstance(x, type) and x.__module__ == module.__name__]
    classes = [x for x in own if issubclass(x, Driver)]
    driver = None
    if hasattr(module, "create"):
        driver = module.create(settings, info)
    elif len(classes) == 1:
        with suppress(TypeError):  # it needs arguments, or is abstract
            driver = classes[0]()
    if not isinstance(driver, Driver) or not hasattr(driver, "description"):
        raise UserError(
            f"{module.__name__} offers no driver; give it `create(settings, info)`, which returns a Driver "
            "with a description, read and write"
        )
    return driver


def known_robot(generic: Description, info: PolicyInfo) -> Description | None:
    """Describe the robot and variant that `generic` names as its own driver does, if one is built in."""
    modules = map(importlib.import_module, DRIVERS.values())
    found = (x.known_robot(generic, info) for x in modules if hasattr(x, "known_robot"))
    return next(filter(None, found), None)


def _import_file(path: Path) -> ModuleType:
    """By its own name, under which the control loop's process will import it again."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; check its path")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    spec = None if "." in path.stem else util.find_spec(path.stem)
    if not (spec and spec.origin and Path(spec.origin).resolve() == path.resolve()):
        raise UserError(
            f"Python cannot import {path} as {path.stem!r}, a name that is taken or has a dot; rename it"
        )
    return importlib.import_module(path.stem)
