"""Expands xacro, which runs the Python expressions in a file."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from footwork.errors import UserError, one_line, optional
from footwork.robots.importing import xml_text


def expand(path: Path, packages: Sequence[Path], arguments: Sequence[str]) -> xml_text.Node:
    """Expand a xacro file into a URDF. `arguments` are written NAME:=VALUE, as for ROS's xacro."""
    with optional("xacro"):
        import xacrodoc
    for argument in (x for x in arguments if ":=" not in x):
        raise UserError(f"{argument!r} is no xacro argument; write NAME:=VALUE")
    text, values = xml_text.read_text(path).strip(), dict(x.split(":=", 1) for x in arguments)
    xml_text.parse(text, str(path))  # for its limits, and its line numbers
    xacrodoc.packages.reset()
    xacrodoc.packages.walk_up_from(path.absolute())
    xacrodoc.packages.look_in([str(x) for x in (*packages, *path.absolute().parents[1:3])], priority=1)
    try:
        with contextlib.chdir(path.parent):  # where its includes are
            document = xacrodoc.XacroDoc.from_string(text, subargs=values, resolve_packages=False)
    except Exception as error:  # an expression may raise anything
        remedy = "correct that, or give --xacro-args or --packages"
        raise UserError(f"xacro cannot expand {path}: {one_line(error)}; {remedy}") from error
    return xml_text.parse(document.dom.toprettyxml(), f"{path} as expanded")
