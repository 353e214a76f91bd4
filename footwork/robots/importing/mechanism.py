"""A robot as a file describes it, whatever the format. Poses are 4 by 4 matrices."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

GREY = (0.7, 0.7, 0.72, 1.0)
TIMESTEP_S = 0.005
MAX_LINKS, MAX_JOINTS, MAX_TRIANGLES = 1000, 150, 10_000_000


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
    name: str = ""
    role: str = "collider"
    """For a collider, its class in robot.xml: `collider`, `pad`, or `paired` if it meets only other links."""

    def __deepcopy__(self, _: object) -> "Solid":
        return self

    def moved(self, pose: np.ndarray) -> "Solid":
        """Return the solid, transformed by a pose."""
        return replace(self, pose=pose @ self.pose)


@dataclass(eq=False)
class Axis:
    """A joint. A value that the file does not give is 0. A ball joint is always passive."""

    name: str
    kind: Literal["hinge", "slide", "ball"]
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
    kp: float = 0.0
    kd: float = 0.0
    """The gains of the file's own position or velocity actuator."""

    def placed(self, link_pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the joint's anchor and direction when its link is at this pose."""
        return transformed(link_pose, self.anchor), link_pose[:3, :3] @ self.direction

    def motion(self, position: float) -> np.ndarray:
        """Return the transform by which the joint, at this position, moves its link from `Link.pose`."""
        moved = self.direction * (position - self.reference)
        turn = Rotation.from_rotvec(moved if self.kind == "hinge" else 0 * moved)
        shift = self.anchor - turn.apply(self.anchor) if self.kind == "hinge" else moved
        return pose_of(shift, turn.as_matrix())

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
    frames: dict[str, np.ndarray] = field(default_factory=dict)
    """Named poses on it: sites, the ends of loops, and the links that were merged into it."""
    gravcomp: float = 0.0
    """The fraction of its weight that the robot's own controller carries."""


@dataclass(frozen=True)
class Loop:
    """A constraint that closes a kinematic loop."""

    name: str
    kind: Literal["connect", "weld"]
    ends: tuple[str, str]
    """The two frames that it holds together."""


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
    loops: list[Loop] = field(default_factory=list)
    excluded: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of links that, by the file, never collide."""
    imu: str | None = None
    """The link on which the file puts a gyro."""
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of colliders that can touch each other."""
    tool: str | None = None
    """The frame at an arm's tool centre point."""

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

    def link_with(self, frame: str) -> Link:
        """Return the link that carries a frame."""
        return next(link for link in self.links if frame in link.frames)

    def link_of(self, joint: Axis) -> Link:
        """Return the link that a joint moves."""
        return next(link for link in self.links if joint in link.joints)

    def between(self, first: Link, second: Link) -> list[Link]:
        """Return the links whose joints move these two links against each other."""
        mine, theirs = self.chain(first.name), self.chain(second.name)
        return [x for x in mine if x not in theirs] + [x for x in theirs if x not in mine]

    def reframe(self, link: Link, pose: np.ndarray) -> None:
        """Give a link new axes and a new origin, at `pose` in its present frame. Nothing moves."""
        back = np.linalg.inv(pose)
        link.pose, link.com = link.pose @ pose, transformed(back, link.com)
        link.inertia = back[:3, :3] @ link.inertia @ pose[:3, :3]
        link.visuals, link.colliders = ([x.moved(back) for x in xs] for xs in (link.visuals, link.colliders))
        link.frames = {name: back @ frame for name, frame in link.frames.items()}
        for joint in link.joints:
            joint.anchor, joint.direction = joint.placed(back)
        for child in (x for x in self.links if x.parent == link.name):
            child.pose = back @ child.pose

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
            for joint in (x for x in link.joints if joint_pos.get(x.name, x.reference) != x.reference):
                pose = pose @ joint.motion(joint_pos[joint.name])
            poses[link.name] = pose
        return {link.name: poses[link.name] for link in self.links}


def pose_of(pos: np.ndarray, axes: np.ndarray | None = None) -> np.ndarray:
    """Make a homogeneous transform from a position and a rotation matrix."""
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = pos, np.eye(3) if axes is None else axes
    return pose


def axes_of(quat: np.ndarray) -> np.ndarray:
    """Make a rotation matrix from a wxyz quaternion. One of all zeros does not rotate."""
    return np.asarray(Rotation.from_quat(np.roll(quat, -1) if quat.any() else [0, 0, 0, 1]).as_matrix())


def turned(rotation_vector: np.ndarray | tuple[float, float, float]) -> np.ndarray:
    """Make a homogeneous transform that only rotates."""
    return pose_of(np.zeros(3), Rotation.from_rotvec(rotation_vector).as_matrix())


def transformed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a homogeneous transform to points."""
    return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])
