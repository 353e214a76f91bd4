"""An MJCF's <include> elements, expanded within the limits that hold for one file."""

from pathlib import Path

from footwork.robots.importing import xml_text
from footwork.robots.importing.xml_text import MAX_DEPTH, MAX_ELEMENTS, Node

MAX_INCLUDES = 200


def expand(root: Node, path: Path) -> None:
    """In place. A scene takes the name of the robot that it includes."""
    seen, count, named = {path.resolve()}, 0, root.find("worldbody//joint") is not None

    def expanded(node: Node, depth: int, above: tuple[Path, ...]) -> list[Node]:
        nonlocal count, named
        count += 1
        if count > MAX_ELEMENTS or depth > MAX_DEPTH:
            raise node.error(xml_text.over_limit(count))
        inner = node
        if node.tag == "include":
            above = (*above, _included(node, above, seen))
            inner = xml_text.read(above[-1])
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
    path = next((x for x in (above[0].parent / name, above[-1].parent / name) if xml_text.is_file(x)), None)
    if path is None:
        raise node.error(f"there is no {str(above[0].parent / name)!r} to include; check the path")
    if path.resolve() in seen or len(seen) > MAX_INCLUDES:
        fault = "includes itself" if any(map(path.samefile, above)) else "is included once too often"
        raise node.error(f"{name!r} {fault}; include each file once, and at most {MAX_INCLUDES}")
    seen.add(path.resolve())
    return path
