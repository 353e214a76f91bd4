"""Reads a URDF. MuJoCo's own reader finds no packages, and gives mass to links that have none."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.errors import UserError, closest
from footwork.robots.importing import meshes
from footwork.robots.importing.mechanism import (
    MAX_LINKS,
    MAX_TRIANGLES,
    Axis,
    Link,
    Mechanism,
    Solid,
    pose_of,
)
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.xml_text import LARGEST, Node

_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating")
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


def read(root: Node, path: Path, packages: tuple[Path, ...], notes: Notes) -> Mechanism:
    """Read the robot of a URDF."""
    _refuse_xacro(root)
    check(root)
    reader, nodes = _Solids(root, path, packages, notes), _by_name(root.children("link"))
    if not 0 < len(nodes) <= MAX_LINKS:
        raise root.error(f"the robot has {len(nodes)} links; give it from 1 to {MAX_LINKS}")
    links = {name: Link(name) for name in nodes}
    floating = [x for x in _by_name(root.children("joint")).values() if _attach(x, links, notes)]
    ordered = _depth_first(links, path)
    _lock(ordered, notes)
    for link in ordered:
        _weigh(link, nodes[link.name].child("inertial"))
        link.visuals, link.colliders = (reader.of(nodes[link.name], tag) for tag in ("visual", "collision"))
    mechanism = Mechanism(root.get("name", "").strip() or path.stem, path, ordered)
    children = [link for link in ordered if link.parent == ordered[0].name]
    if floating and (len(floating) > 1 or [_end(floating[0], "child")] != [x.name for x in children]):
        name = floating[-1].need("name")
        raise UserError(f"{path}: the joint {name!r} floats; only the base may, so make it fixed")
    if floating:
        if ordered[0].mass:
            notes.add("left out", "The link above the floating joint, and its mass", ordered[0].name)
        children[0].pose = np.eye(4)
        children[0].parent, mechanism.links, mechanism.floating = None, ordered[1:], True
    elif ordered[0].name.lower() == "world":
        ordered[0].name, mechanism.floating = mechanism.unused("mount"), False  # MuJoCo has its own world
        for link in children:
            link.parent = ordered[0].name
    return mechanism


def _refuse_xacro(root: Node) -> None:
    read = {node for part in root if part.tag in ("link", "joint") for node in part.iter()}
    for node in root.iter():
        unexpanded = node in read and any("${" in x or "$(" in x for x in node.attrib.values())
        if unexpanded or node.tag.startswith("xacro:"):
            assert isinstance(node, Node)
            raise node.error("this is xacro, which can run code; if you trust the file, add --xacro")


def _by_name(nodes: list[Node]) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for node in nodes:
        if named.setdefault(node.need("name"), node) is not node:
            raise node.error(f"a second {node.tag} is named {node.need('name')!r}; rename one")
    return named


def _end(joint: Node, tag: str) -> str:
    if (node := joint.child(tag)) is None:
        raise joint.error(f"the joint {joint.need('name')!r} has no <{tag}>; add it")
    return node.need("link")


def _origin(node: Node) -> np.ndarray:
    if (origin := node.child("origin")) is None:
        return np.eye(4)
    turn = Rotation.from_euler("xyz", origin.numbers("rpy", 3, (0, 0, 0)))
    if "quat_xyzw" in origin.attrib:  # URDF 1.1
        quat = origin.numbers("quat_xyzw", 4)
        if "rpy" in origin.attrib or np.linalg.norm(quat) < 1e-9:
            raise origin.error("<origin> takes either rpy or a quat_xyzw of length 1; correct it")
        turn = Rotation.from_quat(quat)
    return pose_of(origin.numbers("xyz", 3, (0, 0, 0)), turn.as_matrix())


def _attach(node: Node, links: dict[str, Link], notes: Notes) -> bool:
    """Hang the joint's child on its parent. True for a floating joint."""
    name, kind = node.need("name"), node.need("type")
    parent, child = _end(node, "parent"), _end(node, "child")
    if kind not in _KINDS:
        raise node.error(f"the joint {name!r} is {kind!r}; make it one of {', '.join(_KINDS)}")
    for end in (parent, child):
        if end not in links:
            raise node.error(f"the joint {name!r} names the link {end!r}, which is not there; add it")
    if links[child].parent is not None:
        raise node.error(f"the link {child!r} has a second parent; a URDF is a tree, so cut the loop")
    links[child].parent, links[child].pose = parent, _origin(node)
    if kind not in ("fixed", "floating"):
        links[child].joints = _axes(node, name, kind, notes)
    return kind == "floating"


def _axes(node: Node, name: str, kind: str, notes: Notes) -> list[Axis]:
    axis, limit, dynamics = (next(iter(node.children(x)), Node(x)) for x in ("axis", "limit", "dynamics"))
    direction = axis.numbers("xyz", 3, (1, 0, 0))
    # Converters write a huge number, or inf, where there is no limit.
    low, high, *most = (limit.number(key, 0, np.inf) for key in ("lower", "upper", "effort", "velocity"))
    low, high = np.clip([low, high], -LARGEST, LARGEST).tolist()
    effort, velocity = (x if 0 < x < LARGEST else 0.0 for x in most)
    if np.linalg.norm(direction) < 1e-9:
        raise axis.error(f"the joint {name!r} has an axis of no length; give it a direction")
    if kind != "continuous" and low > high:
        raise limit.error(f"the joint {name!r} has its lower limit above its upper one; swap them")
    is_unset = low == high and abs(low) in (0, LARGEST)  # exporters write 0 and 0 for empty fields
    if kind != "continuous" and is_unset:
        text = "Joints whose limits are absent or both 0 get none, so nothing bounds their targets"
        notes.add("warning", f"{text}. Give them limits, or make them fixed", name)
    joint = Axis(
        name,
        "slide" if kind == "prismatic" else "hinge",
        direction / np.linalg.norm(direction),
        None if kind == "continuous" or is_unset or high - low == 2 * LARGEST else (low, high),
        effort=effort,
        velocity=velocity,
        damping=max(dynamics.number("damping", 0), 0),
        friction=max(dynamics.number("friction", 0), 0),
    )
    if (mimic := node.child("mimic")) is not None:
        joint.follows = mimic.need("joint"), (mimic.number("offset", 0), mimic.number("multiplier", 1))
        joint.driven = False
    return [joint]


def _lock(links: list[Link], notes: Notes) -> None:
    """Fix each joint whose two limits are the same at that position, and with it those that mimic it."""
    moving = {joint.name: (joint, link) for link in links for joint in link.joints}
    waiting = [(name, x.limits[0]) for name, (x, _) in moving.items() if x.limits and not np.ptp(x.limits)]
    while waiting:
        name, position = waiting.pop(0)
        if name not in moving:
            continue
        joint, link = moving.pop(name)
        link.pose, link.joints = link.pose @ joint.motion(position), []
        notes.add("repair", "Joints that equal limits lock, and their mimics, are fixed there", name)
        for other, _ in moving.values():
            if other.follows and other.follows[0] == name:
                waiting.append((other.name, float(np.polyval(other.follows[1][::-1], position))))


def _depth_first(links: dict[str, Link], path: Path) -> list[Link]:
    children: dict[str | None, list[Link]] = defaultdict(list)
    for link in links.values():
        children[link.parent].append(link)
    if len(children[None]) > 1:
        names = " and ".join(repr(link.name) for link in children[None][:2])
        raise UserError(f"{path}: no joint connects the links {names}; join them, or delete one")
    ordered, waiting = [], children[None]
    while waiting:
        ordered.append(waiting.pop())
        waiting += reversed(children[ordered[-1].name])
    if stray := next((link for link in links.values() if link not in ordered), None):
        raise UserError(f"{path}: the joints above the link {stray.name!r} form a loop; cut it")
    return ordered


def _weigh(link: Link, inertial: Node | None) -> None:
    if inertial is None:
        return
    mass, tensor, frame = inertial.child("mass"), inertial.child("inertia"), _origin(inertial)
    link.mass, link.com = 0.0 if mass is None else mass.number("value"), frame[:3, 3]
    if link.mass < 0:
        raise inertial.error(f"the link {link.name!r} has a negative mass; correct it")
    if tensor is not None:
        own = np.array([[tensor.number("i" + "".join(sorted(a + b)), 0) for a in "xyz"] for b in "xyz"])
        link.inertia = frame[:3, :3] @ own @ frame[:3, :3].T


class _Solids:
    def __init__(self, root: Node, path: Path, packages: tuple[Path, ...], notes: Notes) -> None:
        self._notes = notes
        self._load = cache(lambda name: meshes.load(meshes.locate(name, path, packages)))
        self._triangles = 0
        coloured = [x for x in root.iter("material") if isinstance(x, Node) and x.children("color")]
        self._palette = {x.get("name"): x for x in coloured}

    def of(self, link: Node, tag: str) -> list[Solid]:
        """A missing look costs nothing in training. For a missing collider, the look stands in."""
        solids, is_lost = [], False
        for node in link.children(tag):
            try:
                solids += [self._painted(x.moved(_origin(node)), node) for x in self._shapes(node)]
            except meshes.Unusable as error:
                if tag == "collision":
                    is_lost = True
                    self._notes.add(
                        "warning", meshes.lost_collider(node.error(str(error))), link.need("name")
                    )
                else:
                    self._notes.add("left out", f"A visual mesh, since {error}. Links", link.need("name"))
        return solids or (self.of(link, "visual") if is_lost else [])

    def _shapes(self, node: Node) -> list[Solid]:
        geometry = node.child("geometry")
        shape = None if geometry is None else next(iter(geometry), None)
        if not isinstance(shape, Node):
            raise node.error(f"<{node.tag}> has no geometry; add one, or delete it")
        match shape.tag:
            case "mesh":
                return self._meshes(shape)
            case "box":
                size = tuple(shape.numbers("size", 3) / 2)
            case "sphere":
                size = (shape.number("radius"),)
            case "cylinder" | "capsule":
                size = (shape.number("radius"), shape.number("length") / 2)
            case _:
                raise shape.error(f"<{shape.tag}> is no shape; use box, sphere, cylinder, capsule or mesh")
        if min(size) <= 0:
            self._notes.add("left out", "Shapes of no size", shape.place)
            return []
        return [Solid(shape.tag, np.eye(4), size)]

    def _meshes(self, shape: Node) -> list[Solid]:
        uniform = len(shape.get("scale", "").split()) == 1
        scale = np.full(3, shape.number("scale")) if uniform else shape.numbers("scale", 3, (1, 1, 1))
        order = -1 if scale.prod() < 0 else 1  # a mirror image turns the triangles inside out
        parts = self._load(shape.need("filename"))
        self._triangles += sum(len(x.faces) for x in parts)
        if self._triangles > MAX_TRIANGLES:
            raise shape.error(f"the meshes come to over {MAX_TRIANGLES:,} triangles; simplify them")
        if not scale.all():
            self._notes.add("left out", "Shapes of no size", shape.place)
            return []
        return [replace(x, vertices=x.vertices * scale, faces=x.faces[:, ::order]) for x in parts]

    def _painted(self, solid: Solid, node: Node) -> Solid:
        """A mesh's own colours win, as in RViz."""
        material = node.child("material")
        if material is not None and not material.children("color"):
            material = self._palette.get(material.get("name"))
        if material is None or solid.rgba != Solid.rgba:
            return solid
        rgb = material.children("color")[0].numbers("rgba", 4, Solid.rgba)[:3].clip(0, 1)
        return replace(solid, rgba=(*rgb.tolist(), 1.0))


def check(node: Node) -> None:
    """Refuse misspelt tags and attributes, since an ignored <Limit> would leave a joint without limits.

    Other programs add tags of their own, so only near misses can be refused.
    """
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
