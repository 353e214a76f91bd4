"""`footwork import`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError
from footwork.tasks.registry import FOR_ANY_ROBOT

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class Import(Options):
    """Turn a URDF or an MJCF into a robot to train, and report every guess and repair."""

    positional = "file"
    file: str
    """A URDF or MJCF file, or the name of a robot in MuJoCo Menagerie."""
    out: Path | None = None
    """A new folder, for robot.xml and the description robot.toml."""
    base: Literal["floating", "fixed"] | None = None
    """Whether the base moves. By default as the file says, or else floating if the robot has legs."""
    feet: tuple[str, ...] = ()
    """The links that touch the ground; by default, the ends of the limbs that reach lowest."""
    packages: tuple[Path, ...] = ()
    """Further folders in which to look for package:// meshes."""
    forward: Axis | None = None
    """The axis of the file's first link that points forward; by default, as the legs and their names say."""
    up: Axis | None = None
    """The axis of the file's first link that points up; by default, away from the feet."""
    xacro: bool = False
    """Expand the file with xacro first. That runs the code in it, so only give a file that you trust."""
    xacro_args: tuple[str, ...] = ()
    """Arguments for xacro, each as NAME:=VALUE."""


def run(args: list[str]) -> None:
    """Run `footwork import`."""
    options, _ = parse("import", Import, args)
    if options.out is None:
        raise UserError("`footwork import` needs --out, a new folder for the robot")
    from footwork.robots.importing.importer import import_robot

    floating = options.base and options.base == "floating"
    choices = options.model_dump(include={"feet", "packages", "forward", "up", "xacro", "xacro_args"})
    robot = import_robot(options.file, options.out, floating=floating, **choices)
    then = f"It is in {robot.folder}"
    if robot.feet:
        line = ["footwork", "train", next(iter(FOR_ANY_ROBOT)), "--robot", str(robot.folder)]
        then = f"Train it with: {shlex.join(line)}"
    report(options, asdict(robot) | {"notes": [note._asdict() for note in robot.notes]}, f"{robot}\n{then}")
