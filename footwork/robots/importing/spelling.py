"""Misspelt names in a URDF. Other programs add tags of their own, so only near misses can be refused."""

from footwork.errors import closest
from footwork.robots.importing.xml_text import Node

_CHILDREN = {
    "robot": ("link", "joint"),
    "link": ("inertial", "visual", "collision"),
    "inertial": ("origin", "mass", "inertia"),
    "visual": ("origin", "geometry"),
    "collision": ("origin", "geometry"),
    "geometry": ("mesh",),
    "joint": ("origin", "parent", "child", "axis", "limit", "dynamics", "mimic"),
}
_ATTRIBUTES = {
    "origin": ("xyz", "rpy", "quat_xyzw"),
    "inertia": ("ixx", "ixy", "ixz", "iyy", "iyz", "izz"),
    "mesh": ("filename", "scale"),
    "axis": ("xyz",),
    "limit": ("lower", "upper", "effort", "velocity"),
    "dynamics": ("damping", "friction"),
    "mimic": ("joint", "multiplier", "offset"),
}
_NEAR = 0.8


def check(node: Node) -> None:
    """What is passed over takes its default, so <Limit> would leave a joint without any."""
    attributes, tags = _ATTRIBUTES.get(node.tag, ()), _CHILDREN.get(node.tag, ())
    absent = [key for key in attributes if key not in node.attrib]
    for key in node.attrib:
        if key not in attributes and (meant := _meant(key, absent)):
            raise node.error(f"<{node.tag}> has the unknown attribute {key!r}; did you mean {meant!r}?")
    for child in node:
        assert isinstance(child, Node)
        if child.tag in tags:
            check(child)
        elif meant := _meant(child.tag, list(tags)):
            raise child.error(f"<{node.tag}> has the unknown tag <{child.tag}>; did you mean <{meant}>?")


def _meant(name: str, known: list[str]) -> str | None:
    """In a name as short as rpy, two swapped letters are not near."""
    shuffled = (other for other in known if sorted(other) == sorted(name.lower()))
    return closest(name, known, _NEAR) or next(shuffled, None)
