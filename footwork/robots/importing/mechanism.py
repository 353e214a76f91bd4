"""A robot as a file describes it, whatever the format, and the import's notes. Poses are 4 by 4 matrices."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

GREY = (0.7, 0.7, 0.72, 1.0)
MAX_LINKS, MAX_JOINTS, MAX_TRIANGLES = 1000, 150, 10_000_000
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RING = np.array([(np.cos(x), np.sin(x), 0.0) for x in np.arange(24) * np.pi / 12])
_UP = np.array([0.0, 0.0, 1.0])
_BALL = np.concatenate([np.cos(x) * _RING + np.sin(x) * _UP for x in np.arange(-6, 7) * np.pi / 12])
Kind = Literal["guess", "repair", "left out", "warning"]


@dataclass(frozen=True, eq=False)
class Solid:
    """A visual or collision shape of a link."""

    kind: str
    """One of MuJoCo's primitives, with its `size`, or mesh."""
    pose: np.ndarray
    size: tuple[float, ...] = ()
    vertices: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    faces: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))
    rgba: tuple[float, ...] = GREY

    def moved(self, pose: np.ndarray) -> "Solid":
        """Return the solid, transformed by a pose."""
        return replace(self, pose=pose @ self.pose)


@dataclass(eq=False)
class Axis:
    """A hinge or slide joint. A value that the file does not give is 0."""

    name: str
    kind: Literal["hinge", "slide"]
    direction: np.ndarray
    limits: tuple[float, float] | None
    anchor: np.ndarray = field(default_factory=lambda: np.zeros(3))
    effort: float = 0.0
    velocity: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    stiffness: float = 0.0
    spring_rest: float = 0.0
    reference: float = 0.0
    """Its position when the link is at `Link.pose`."""
    driven: bool = True
    follows: tuple[str, tuple[float, ...]] | None = None
    """Another joint, and the polynomial in its position that gives this one's, the constant first."""

    def placed(self, link_pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the joint's anchor and direction when its link is at this pose."""
        return transformed(link_pose, self.anchor), link_pose[:3, :3] @ self.direction

    def within_limits(self, position: float) -> float:
        """Clamp a position to the joint's limits."""
        return float(position if self.limits is None else np.clip(position, *self.limits))


@dataclass(eq=False)
class Link:
    """A rigid body, with the joints that join it to its parent."""

    name: str
    parent: str | None = None
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    """In its parent's frame. All else is in its own."""
    joints: list[Axis] = field(default_factory=list)
    mass: float = 0.0
    com: np.ndarray = field(default_factory=lambda: np.zeros(3))
    inertia: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))
    """About the centre of mass."""
    visuals: list[Solid] = field(default_factory=list)
    colliders: list[Solid] = field(default_factory=list)


@dataclass(eq=False)
class Mechanism:
    """A robot's kinematic tree, as read from a URDF or an MJCF."""

    name: str
    source: Path
    links: list[Link]
    """Depth first, so the base comes first."""
    floating: bool | None = None
    """None if the file does not say."""
    rest_pos: dict[str, float] = field(default_factory=dict)
    """By joint, a pose that the file suggests."""

    @property
    def joints(self) -> list[Axis]:
        """All joints, in the order of the links."""
        return [joint for link in self.links for joint in link.joints]

    @property
    def mass(self) -> float:
        """The total mass, in kg."""
        return sum(link.mass for link in self.links)

    def link(self, name: str) -> Link:
        """Return the link of this name."""
        return next(link for link in self.links if link.name == name)

    def unused(self, name: str) -> str:
        """Return `name`, with underscores added until no link has it."""
        return self.unused(f"{name}_") if any(link.name == name for link in self.links) else name

    def chain(self, name: str) -> list[Link]:
        """Return the kinematic chain from the base to this link."""
        links = [self.link(name)]
        while links[0].parent is not None:
            links.insert(0, self.link(links[0].parent))
        return links

    def carried(self, link: Link) -> list[Link]:
        """Return the subtree of this link, itself included."""
        found = {link.name: link}
        for other in self.links:
            if other.parent in found:
                found[other.name] = other
        return list(found.values())

    def poses(self, joint_pos: dict[str, float]) -> dict[str, np.ndarray]:
        """Return each link's pose in the base's frame. Joints that are not named are at their reference."""
        poses: dict[str | None, np.ndarray] = {}
        for link in self.links:
            pose = np.eye(4) if link.parent is None else poses[link.parent] @ link.pose
            for joint in link.joints:
                motion = joint.direction * (joint_pos.get(joint.name, joint.reference) - joint.reference)
                turn = Rotation.from_rotvec(motion if joint.kind == "hinge" else 0 * motion)
                shift = joint.anchor - turn.apply(joint.anchor) if joint.kind == "hinge" else motion
                pose = pose @ pose_of(shift, turn.as_matrix())
            poses[link.name] = pose
        return {link.name: poses[link.name] for link in self.links}


def pose_of(pos: np.ndarray, axes: np.ndarray | None = None) -> np.ndarray:
    """Make a homogeneous transform from a position and a rotation matrix."""
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = pos, np.eye(3) if axes is None else axes
    return pose


def transformed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a homogeneous transform to points."""
    return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])


def outline(solids: Iterable[Solid]) -> np.ndarray:
    """Return points, (P, 3), that span the solids."""
    return np.concatenate([np.zeros((0, 3)), *(transformed(x.pose, _points(x)) for x in solids)])


def sphere(centre: np.ndarray, radius: float) -> Solid:
    """Make a sphere."""
    return Solid("sphere", pose_of(centre), (radius,))


def capsule(first: np.ndarray, second: np.ndarray, radius: float) -> Solid:
    """Make a capsule between two points, or a sphere if they are close."""
    half = float(np.linalg.norm(second - first)) / 2
    if half < 0.25 * radius:
        return sphere((first + second) / 2, radius)
    turn = Rotation.align_vectors([second - first], [_UP])[0]
    return Solid("capsule", pose_of((first + second) / 2, turn.as_matrix()), (radius, half))


def ends(rounded: Solid) -> np.ndarray:
    """Return the centres of a capsule's caps, (2, 3), or a sphere's centre twice."""
    return transformed(rounded.pose, np.outer([-1, 1], _UP) * (*rounded.size, 0.0)[1])


def rounded(solid: Solid) -> Solid:
    """Fit a capsule as long as the solid, and as thick as its two shorter sides are on average."""
    if solid.kind in ("sphere", "capsule"):
        return solid
    points = _points(solid)
    axes = np.linalg.eigh(np.cov(points.T))[1] if solid.kind == "mesh" else np.eye(3)
    low, high = (points @ axes).min(0), (points @ axes).max(0)
    half, longest = (high - low) / 2, int(np.argmax(high - low))
    radius = max(float(half.sum() - half[longest]) / 2, 1e-3)
    centre, reach = axes @ (low + high) / 2, axes[:, longest] * max(half[longest] - radius, 0.0)
    return capsule(centre - reach, centre + reach, radius).moved(solid.pose)


def volume(rounded: Solid) -> float:
    """Return the volume of a sphere or a capsule."""
    radius, half = (*rounded.size, 0.0)[:2]
    return float(np.pi * radius**2 * (4 / 3 * radius + 2 * half))


def _points(solid: Solid) -> np.ndarray:
    size = np.array(solid.size)
    match solid.kind:
        case "mesh":
            return solid.vertices
        case "box":
            return _CORNERS * size
        case "sphere" | "ellipsoid":
            return _BALL * size
        case _:
            end = size[0] * (_RING if solid.kind == "cylinder" else _BALL)
            return np.concatenate([end - size[1] * _UP, end + size[1] * _UP])


class Note(NamedTuple):
    """One line of an import's report."""

    kind: Kind
    text: str


class Notes:
    """What an import guessed, repaired and left out. Notes that differ only in their subject become one."""

    def __init__(self) -> None:
        self._subjects: dict[Note, list[str]] = defaultdict(list)

    def add(self, kind: Kind, text: str, *subjects: str) -> None:
        """Add a note about these links or joints."""
        self._subjects[Note(kind, text)] += subjects

    def all(self) -> list[Note]:
        """Return the notes, each with all of its subjects."""
        return [
            Note(kind, f"{text}: {', '.join(dict.fromkeys(subjects))}" if subjects else text)
            for (kind, text), subjects in self._subjects.items()
        ]
