"""The parts that a human and a humanoid have in common, and how each part's frame is defined.

A trunk's, head's or foot's frame has x forward, y to the left and z up. A bone's has x along the bone and y
along its knee's or elbow's hinge, in the sense in which that bends. A hand's is its forearm's when the wrist
is straight, with the thumb on the side to which the elbow bends.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from footwork.errors import unknown

SIDES = ("left", "right")


@dataclass(frozen=True)
class Kind:
    """A kind of limb, with the names of its three joints and of the part that follows each."""

    name: str
    joints: tuple[str, str, str]
    parts: tuple[str, str, str]


LEG = Kind("leg", ("hip", "knee", "ankle"), ("thigh", "shin", "foot"))
ARM = Kind("arm", ("shoulder", "elbow", "wrist"), ("upper_arm", "forearm", "hand"))
LIMBS = tuple((side, kind) for kind in (LEG, ARM) for side in SIDES)
Limb = tuple[str, Kind]
"""A side, and a kind of limb."""


def check_names(kind: str, chosen: Mapping[str, str], keys: Collection[str], names: Collection[str]) -> None:
    """Refuse a correction of something that is not among `keys`, or to a joint that is not among `names`."""
    for key, name in chosen.items():
        if key not in keys:
            raise unknown("part", key, keys)
        if name not in names:
            raise unknown(kind, name, names)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalize along the last axis. A zero vector stays zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))


def angle(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angles between vectors, along the last axis."""
    return np.asarray(np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(-1)))


def frame(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return rotation matrices with this x axis, and the y axis that is nearest to `y`."""
    x = unit(x + 1e-12)
    z = unit(np.cross(x, unit(y) + np.array([1e-9, 3e-9, 7e-9])))  # never zero, even for a y along x
    return np.stack([x, np.cross(z, x), z], axis=-1)


def local(rot_w: np.ndarray, vectors_w: np.ndarray) -> np.ndarray:
    """Express vectors in the frames that have these rotation matrices."""
    return np.asarray((vectors_w[..., None, :] @ rot_w)[..., 0, :])
