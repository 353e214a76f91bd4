"""The geometry of solids: points on them, and the capsules that stand in for them."""

import itertools
from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.robots.importing.mechanism import Solid, pose_of, transformed

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RING = np.array([(np.cos(x), np.sin(x), 0.0) for x in np.arange(24) * np.pi / 12])
_UP = np.array([0.0, 0.0, 1.0])
_BALL = np.concatenate([np.cos(x) * _RING + np.sin(x) * _UP for x in np.arange(-6, 7) * np.pi / 12])


def outline(solids: Iterable[Solid]) -> np.ndarray:
    """(P, 3): points that span the solids."""
    return np.concatenate([np.zeros((0, 3)), *(transformed(x.pose, _points(x)) for x in solids)])


def sphere(centre: np.ndarray, radius: float) -> Solid:
    return Solid("sphere", pose_of(centre), (radius,))


def capsule(first: np.ndarray, second: np.ndarray, radius: float) -> Solid:
    """A sphere, if it would be little else."""
    half = float(np.linalg.norm(second - first)) / 2
    if half < 0.25 * radius:
        return sphere((first + second) / 2, radius)
    turn = Rotation.align_vectors([second - first], [_UP])[0]
    return Solid("capsule", pose_of((first + second) / 2, turn.as_matrix()), (radius, half))


def ends(rounded: Solid) -> np.ndarray:
    """(2, 3): the centres of a capsule's caps, or a sphere's centre twice."""
    return transformed(rounded.pose, np.outer([-1, 1], _UP) * (*rounded.size, 0.0)[1])


def rounded(solid: Solid) -> Solid:
    """As long as the solid, and as thick as its two shorter sides are on average."""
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
