"""Reading XML that came from elsewhere: within limits, without entities, and with line numbers."""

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


class Node(ElementTree.Element):
    place = ""
    """The file and the line."""

    def error(self, fault: str) -> UserError:
        return UserError(f"{self.place}: {fault}")

    def need(self, key: str) -> str:
        if not (value := self.get(key, "").strip()):
            raise self.error(f"<{self.tag}> has no {key}; add it")
        return value

    def child(self, tag: str) -> "Node | None":
        return next(iter(self.children(tag)), None)

    def children(self, tag: str) -> list["Node"]:
        return [node for node in self if isinstance(node, Node) and node.tag == tag]

    def numbers(
        self, key: str, count: int, default: tuple[float, ...] | None = None, largest: float = LARGEST
    ) -> np.ndarray:
        if default is not None and not self.get(key, "").strip():
            return np.array(default, float)
        text = self.need(key)
        try:
            values = [float(word) for word in text.replace(", ", " ").split()]
        except ValueError:
            values = []
        if "_" in text or len(values) != count or not all(abs(x) <= largest for x in values):
            wanted = ("a number" if count == 1 else f"{count} numbers") + f" within {largest:g}" * (
                largest < math.inf
            )
            raise self.error(f"{key} of <{self.tag}> is {text[:60]!r}; write {wanted}, such as 0.5")
        return np.array(values)

    def number(self, key: str, default: float | None = None, largest: float = LARGEST) -> float:
        return float(self.numbers(key, 1, None if default is None else (default,), largest)[0])


def over_limit(elements: int) -> str:
    limit = f"{MAX_ELEMENTS:,} elements" if elements > MAX_ELEMENTS else f"{MAX_DEPTH} levels of nesting"
    return f"the file has over {limit}; give one robot's description"


def is_file(path: Path) -> bool:
    """False for a name that is too long, where `Path.is_file` raises."""
    return os.path.isfile(path)  # noqa: PTH113


def read_bytes(path: Path, most: int) -> bytes:
    if not is_file(path):
        raise UserError(f"there is no file {path}; check the path")
    if path.stat().st_size > most:
        raise UserError(f"{path} is over the limit of {most // 10**6} MB; make it smaller")
    return path.read_bytes()


def read(path: Path, most_bytes: int = MAX_BYTES) -> Node:
    """The root element, without any text between tags."""
    text = _decoded(read_bytes(path, most_bytes))
    blank_lines = text[: len(text) - len(text.lstrip())].count("\n")  # XML allows none before its declaration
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


def _decoded(data: bytes) -> str:
    """Editors change a file's encoding and leave its declaration, so the bytes decide."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
