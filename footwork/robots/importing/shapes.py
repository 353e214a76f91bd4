"""Geometry of solids: their outlines, their flat sides, and the capsules that stand in for them."""

import itertools
from collections.abc import Iterable

import numpy as np
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from footwork.robots.importing.mechanism import Link, Solid, pose_of, transformed

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RING = np.array([(np.cos(x), np.sin(x), 0.0) for x in np.arange(24) * np.pi / 12])
_UP = np.array([0.0, 0.0, 1.0])
_BALL = np.concatenate([np.cos(x) * _RING + np.sin(x) * _UP for x in np.arange(-6, 7) * np.pi / 12])


def outline(solids: Iterable[Solid]) -> np.ndarray:
    """Return points, (P, 3), that span the solids."""
    return np.concatenate([np.zeros((0, 3)), *(transformed(x.pose, _points(x)) for x in solids)])


def extent(link: Link) -> np.ndarray:
    """Return points, (P, 3), that span a link: its origin and its shapes, or failing those its frames."""
    points = outline(link.colliders or link.visuals)
    if not len(points):
        points = np.array([pose[:3, 3] for pose in link.frames.values()] or [2 * link.com])
    return np.concatenate([np.zeros((1, 3)), points])


def flat_side(points: np.ndarray, steepest_rad: float, least_fraction: float) -> float:
    """Return the slope, in rad, of the longest straight side under points in a plane, (P, 2).

    It is 0 if the points lie on such a side already, or if none spans `least_fraction` of their width.
    """
    corners = points[ConvexHull(points, qhull_options="QJ").vertices] if len(points) > 2 else points
    edges, width = np.roll(corners, -1, 0) - corners, np.ptp(points[:, 0])
    slopes = np.append(0.0, np.arctan2(edges[:, 1], edges[:, 0]))
    lengths = np.append(0.0, np.linalg.norm(edges, axis=1))[np.abs(slopes) <= steepest_rad]
    slopes = slopes[np.abs(slopes) <= steepest_rad]
    heights = corners @ np.array([-np.sin(slopes), np.cos(slopes)])
    along = corners @ np.array([np.cos(slopes), np.sin(slopes)])
    spans = np.array([np.ptp(x[z <= z.min() + 0.005 * width]) for x, z in zip(along.T, heights.T)])
    if spans[0] >= 0.9 * spans.max() or spans.max() < least_fraction * width:
        return 0.0
    return float(slopes[np.argmax(np.where(spans > 0.9 * spans.max(), lengths, -1))])


def pointing(direction: np.ndarray) -> np.ndarray:
    """Return the least rotation, as a pose, that turns the z axis to this direction."""
    if np.linalg.norm(direction) < 1e-9:
        return np.eye(4)
    return pose_of(np.zeros(3), Rotation.align_vectors([direction], [_UP])[0].as_matrix())


def surface(solids: Iterable[Solid], count: int = 3000) -> np.ndarray:
    """Return points, (P, 3), all over the solids' surfaces."""
    points = [np.zeros((0, 3))]
    for solid in solids:
        corners = _points(solid)
        faces = solid.faces if solid.kind == "mesh" else ConvexHull(corners).simplices
        samples = trimesh.sample.sample_surface(
            trimesh.Trimesh(corners, faces, process=False), count, seed=0
        )[0]
        points.append(transformed(solid.pose, np.concatenate([corners, samples])))
    return np.concatenate(points)


def around(points: np.ndarray) -> Solid:
    """Fit one capsule to points."""
    return rounded(Solid("mesh", np.eye(4), vertices=points))


def sphere(centre: np.ndarray, radius: float) -> Solid:
    """Make a sphere."""
    return Solid("sphere", pose_of(centre), (radius,))


def capsule(first: np.ndarray, second: np.ndarray, radius: float) -> Solid:
    """Make a capsule between two points, or a sphere if they are close."""
    half = float(np.linalg.norm(second - first)) / 2
    if half < 0.25 * radius:
        return sphere((first + second) / 2, radius)
    return Solid("capsule", pose_of((first + second) / 2) @ pointing(second - first), (radius, half))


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
