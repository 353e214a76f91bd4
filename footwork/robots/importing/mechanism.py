"""A robot as a file describes it, whatever the format. Poses are 4 by 4 matrices."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

GREY = (0.7, 0.7, 0.72, 1.0)
MAX_LINKS, MAX_JOINTS, MAX_TRIANGLES = 1000, 150, 10_000_000


@dataclass(frozen=True, eq=False)
class Solid:
    kind: str
    """One of MuJoCo's primitives, with its `size`, or mesh."""
    pose: np.ndarray
    size: tuple[float, ...] = ()
    vertices: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    faces: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))
    rgba: tuple[float, ...] = GREY

    def moved(self, pose: np.ndarray) -> "Solid":
        return replace(self, pose=pose @ self.pose)


@dataclass(eq=False)
class Axis:
    """A hinge or a slide. A figure that the file does not give is 0."""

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

    def within_limits(self, position: float) -> float:
        return float(position if self.limits is None else np.clip(position, *self.limits))


@dataclass(eq=False)
class Link:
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
        return [joint for link in self.links for joint in link.joints]

    @property
    def mass(self) -> float:
        return sum(link.mass for link in self.links)

    def link(self, name: str) -> Link:
        return next(link for link in self.links if link.name == name)

    def unused(self, name: str) -> str:
        """A name for a new link."""
        return self.unused(f"{name}_") if any(link.name == name for link in self.links) else name

    def chain(self, name: str) -> list[Link]:
        """From the base to this link."""
        links = [self.link(name)]
        while links[0].parent is not None:
            links.insert(0, self.link(links[0].parent))
        return links

    def carried(self, link: Link) -> list[Link]:
        """This link, and all that hang from it."""
        found = {link.name: link}
        for other in self.links:
            if other.parent in found:
                found[other.name] = other
        return list(found.values())

    def poses(self, joint_pos: dict[str, float]) -> dict[str, np.ndarray]:
        """Of each link, in the base's frame. Joints that are not named are at their reference."""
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
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = pos, np.eye(3) if axes is None else axes
    return pose


def transformed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])
