"""Repairs a mechanism's inertias, and merges the links that are fixed to each other."""

import numpy as np

from footwork.errors import UserError
from footwork.robots.importing.mechanism import Link, Mechanism, pose_of, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import outline

TOKEN_MASS = 1e-6
"""For a moving link that has none, such as the middle of a universal joint. Armature gives it inertia."""
_SMALLEST_HALF_SIZE_M = 0.005
_FLATNESS = 1 - 1e-5  # just inside the triangle inequality, so that rounding does not break it


def repair(mechanism: Mechanism, notes: Notes) -> None:
    """Repair missing and impossible inertia tensors. No mass changes, so the total stays the file's."""
    if not mechanism.mass > 0:
        raise UserError(f"no link of {mechanism.source} has a mass; add the links' <inertial> blocks")
    for link in mechanism.links:
        moments, axes = np.linalg.eigh(link.inertia)
        if not link.mass:
            link.inertia = np.zeros((3, 3))
            if link.visuals or link.colliders:
                notes.add("guess", "Links with a shape but no mass weigh nothing", link.name)
            continue
        if moments[0] <= 1e-12:
            link.inertia, how = _as_box(link), "missing" if not moments.any() else "not positive"
        elif moments[0] + moments[1] < moments[2] * (1 - 1e-3):
            link.inertia, how = _flattened(moments, axes), "impossible, as one exceeds the other two together"
        else:  # a flat part's moments, which have been rounded
            link.inertia = _flattened(moments, axes)
            continue
        old, new = (" ".join(f"{x:.3g}" for x in xs) for xs in (moments, np.linalg.eigvalsh(link.inertia)))
        notes.add("repair", f"The moments of inertia of {link.name} were {how}: {old} became {new} kg m^2")


def misplaced_centres(mechanism: Mechanism) -> list[str]:
    """Find the links whose centre of mass lies far outside them, and word the fault of each."""
    points = {
        link.name: [np.zeros((1, 3)), outline(link.colliders + link.visuals)] for link in mechanism.links
    }
    for link in mechanism.links[1:]:
        points[str(link.parent)].append(link.pose[None, :3, 3])
    size_m, faults = np.ptp([pose[:3, 3] for pose in mechanism.poses({}).values()], axis=0).max(), []
    for link in (x for x in mechanism.links if x.mass > 1e-3 * mechanism.mass):
        own = np.concatenate(points[link.name])
        outside_m = np.linalg.norm(link.com - link.com.clip(own.min(0), own.max(0)))
        has_shape = link.colliders or link.visuals
        if outside_m > (max(np.ptp(own, axis=0).max() / 2, 0.05) if has_shape else max(size_m, 0.5)):
            fault = f"the centre of mass of {link.name} lies {outside_m:.2f} m outside that link"
            faults.append(f"{fault}; correct the position in its <inertial>")
    return faults


def centre_base(mechanism: Mechanism) -> None:
    """Move the origin of an empty first link, such as a footprint on the floor, to the body that it holds."""
    root = body = mechanism.links[0]
    while not (body.mass or body.visuals or body.colliders):
        held = [link for link in mechanism.links if link.parent == body.name]
        if len(held) != 1 or held[0].joints:
            break
        body = held[0]
    if body is not root:
        shift = pose_of(mechanism.poses({})[body.name][:3, 3])
        root.pose, mechanism.links[1].pose = root.pose @ shift, np.linalg.inv(shift) @ mechanism.links[1].pose


def weld(mechanism: Mechanism, notes: Notes) -> dict[str, str]:
    """Merge each fixed link into the link that carries it, and return each link's carrier."""
    carriers: dict[str, str] = {}
    poses: dict[str, np.ndarray] = {}
    for link in mechanism.links:
        if link.parent is not None:
            link.parent, link.pose = carriers[link.parent], poses[link.parent] @ link.pose
        if link.parent is None or link.joints:
            carriers[link.name], poses[link.name] = link.name, np.eye(4)
        else:
            carriers[link.name], poses[link.name] = link.parent, link.pose
            _absorb(mechanism.link(link.parent), link)
    mechanism.excluded = [(carriers[a], carriers[b]) for a, b in mechanism.excluded]
    mechanism.links = [link for link in mechanism.links if carriers[link.name] == link.name]
    for link in mechanism.links:
        if link.mass < TOKEN_MASS:
            link.mass, link.inertia = TOKEN_MASS, np.eye(3) * TOKEN_MASS * 1e-3
            notes.add("repair", f"Links that need a mass and had none got {TOKEN_MASS:g} kg", link.name)
    return carriers


def _absorb(carrier: Link, link: Link) -> None:
    axes, total = link.pose[:3, :3], carrier.mass + link.mass
    if link.mass:
        com = transformed(link.pose, link.com)
        apart = com - carrier.com
        spread = (apart @ apart * np.eye(3) - np.outer(apart, apart)) * carrier.mass * link.mass / total
        carrier.inertia = carrier.inertia + axes @ link.inertia @ axes.T + spread
        carrier.gravcomp = (carrier.gravcomp * carrier.mass + link.gravcomp * link.mass) / total
        carrier.com, carrier.mass = carrier.com + apart * link.mass / total, total
    carrier.frames |= {link.name: link.pose} | {name: link.pose @ x for name, x in link.frames.items()}
    carrier.visuals += [solid.moved(link.pose) for solid in link.visuals]
    carrier.colliders += [solid.moved(link.pose) for solid in link.colliders]


def _as_box(link: Link) -> np.ndarray:
    """Of a uniform box about the link's shapes."""
    points = outline(link.colliders or link.visuals)
    half = np.maximum(np.ptp(points, axis=0) / 2 if len(points) else np.zeros(3), _SMALLEST_HALF_SIZE_M)
    return np.diag(link.mass / 3 * (half @ half - half**2))


def _flattened(moments: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The nearest moments that a solid can have, about the same axes."""
    excess = max(moments[2] - _FLATNESS * (moments[0] + moments[1]), 0.0)
    return np.asarray(axes * (moments + excess / 3 * np.array([1, 1, -1])) @ axes.T)
