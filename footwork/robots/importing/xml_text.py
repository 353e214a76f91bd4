"""Reads untrusted XML, with its MJCF includes: within size limits, without entities, with line numbers."""

import json
import math
import os
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from footwork.errors import UserError

MAX_BYTES, MAX_DEPTH, MAX_ELEMENTS = 20_000_000, 200, 200_000
LARGEST = 1e6
"""No robot has a length, a mass or an inertia beyond it, and sums of such do not overflow."""
MAX_INCLUDES = 200


class Node(ElementTree.Element):
    """An XML element that knows its file and line, for error messages."""

    place = ""
    """The file and the line."""

    def error(self, fault: str) -> UserError:
        """Make an error that names this element's file and line."""
        return UserError(f"{self.place}: {fault}")

    def need(self, key: str) -> str:
        """Return an attribute that must be there."""
        if not (value := self.get(key, "").strip()):
            raise self.error(f"<{self.tag}> has no {key}; add it")
        return value

    def child(self, tag: str) -> "Node | None":
        """Return the first child with this tag, or None."""
        return next(iter(self.children(tag)), None)

    def children(self, tag: str) -> list["Node"]:
        """Return the children with this tag."""
        return [node for node in self if isinstance(node, Node) and node.tag == tag]

    def numbers(
        self, key: str, count: int, default: tuple[float, ...] | None = None, largest: float = LARGEST
    ) -> np.ndarray:
        """Parse an attribute as `count` numbers, none larger than `largest`."""
        if default is not None and not self.get(key, "").strip():
            return np.array(default, float)
        text = self.need(key)
        try:
            values = [float(word) for word in text.replace(", ", " ").split()]
        except ValueError:
            values = []
        if "_" in text or len(values) != count or not all(abs(x) <= largest for x in values):
            wanted = "a number" if count == 1 else f"{count} numbers"
            wanted += f" within {largest:g}" if largest < math.inf else ""
            raise self.error(f"{key} of <{self.tag}> is {text[:60]!r}; write {wanted}, such as 0.5")
        return np.array(values)

    def number(self, key: str, default: float | None = None, largest: float = LARGEST) -> float:
        """Parse an attribute as one number."""
        return float(self.numbers(key, 1, None if default is None else (default,), largest)[0])


def over_limit(elements: int) -> str:
    """Word the error for a file with too many elements or levels."""
    limit = f"{MAX_ELEMENTS:,} elements" if elements > MAX_ELEMENTS else f"{MAX_DEPTH} levels of nesting"
    return f"the file has over {limit}; give one robot's description"


def is_file(path: Path) -> bool:
    """Return whether a file exists. Unlike `Path.is_file`, this takes a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def read_bytes(path: Path, most: int) -> bytes:
    """Read a file of at most `most` bytes."""
    if not is_file(path):
        raise UserError(f"there is no file {path}; check the path")
    if path.stat().st_size > most:
        raise UserError(f"{path} is over the limit of {most // 10**6} MB; make it smaller")
    return path.read_bytes()


def read(path: Path, most_bytes: int = MAX_BYTES) -> Node:
    """Parse an XML file, and return its root element without any text between tags."""
    return parse(read_text(path, most_bytes), str(path))


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """Read a text file in whatever encoding it has."""
    return decoded(read_bytes(path, most_bytes))


def parse(text: str, path: str) -> Node:
    """Parse XML text. `path` says in error messages where it is from."""
    blank_lines = text[: len(text) - len(text.lstrip())].count("\n")  # XML allows none before its declaration
    # Not lxml: it refuses the undeclared prefixes, such as <sensor:camera>, that many URDFs have.
    parser, count, open_nodes = expat.ParserCreate("utf-8"), 0, [Node("")]

    def place() -> str:
        return f"{path}, line {parser.CurrentLineNumber + blank_lines}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        if len(open_nodes) > MAX_DEPTH or count > MAX_ELEMENTS:
            raise UserError(f"{place()}: {over_limit(count)}")
        node = Node(tag, attributes)
        node.place = place()
        open_nodes[-1].append(node)
        open_nodes.append(node)

    def refuse_entity(*_: object) -> None:
        raise UserError(f"{place()}: XML entities are not expanded; write their values in, and delete them")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_nodes.pop()
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text.strip().encode(), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise UserError(f"{path}, line {error.lineno + blank_lines}: {reason}; correct the XML") from error
    root = open_nodes[0][0]
    assert isinstance(root, Node)
    return root


def decoded(data: bytes) -> str:
    """Decode text, with Unix line ends. Editors change a file's encoding and leave its declaration."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a")


def expand(root: Node, path: Path) -> None:
    """Expand an MJCF's <include> elements in place. A scene takes the name of the robot that it includes."""
    seen, count, named = {path.resolve()}, 0, root.find("worldbody//joint") is not None

    def expanded(node: Node, depth: int, above: tuple[Path, ...]) -> list[Node]:
        nonlocal count, named
        count += 1
        if count > MAX_ELEMENTS or depth > MAX_DEPTH:
            raise node.error(over_limit(count))
        inner = node
        if node.tag == "include":
            above = (*above, _included(node, above, seen))
            inner = read(above[-1])
            if not named and inner.get("model") and inner.find("worldbody//joint") is not None:
                root.attrib["model"], named = inner.attrib["model"], True
        children = []
        for child in (x for x in inner if isinstance(x, Node)):
            children += expanded(child, depth + 1, above)
        node[:] = children
        return [node] if inner is node else children

    expanded(root, 1, (path,))


def _included(node: Node, above: tuple[Path, ...], seen: set[Path]) -> Path:
    """As in MuJoCo, it is looked for beside the main file, and then beside the one that includes it."""
    name = node.need("file").replace("\\", "/")
    path = next((x for x in (above[0].parent / name, above[-1].parent / name) if is_file(x)), None)
    if path is None:
        raise node.error(f"there is no {str(above[0].parent / name)!r} to include; check the path")
    if path.resolve() in seen or len(seen) > MAX_INCLUDES:
        fault = "includes itself" if any(map(path.samefile, above)) else "is included once too often"
        raise node.error(f"{name!r} {fault}; include each file once, and at most {MAX_INCLUDES}")
    seen.add(path.resolve())
    return path
