"""Turns a mechanism as its file has it into the one that is simulated, and writes its description."""

import re
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError, unknown
from footwork.robots.description import Description
from footwork.robots.importing import anatomy, masses, orientation
from footwork.robots.importing.anatomy import DIRECTIONS, Footing, Leg
from footwork.robots.importing.arms import describe_fixed
from footwork.robots.importing.mechanism import Mechanism
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import outline
from footwork.robots.importing.walkers import describe_walker

_LARGEST_LINK_M = 20.0


def describe(
    mechanism: Mechanism,
    floating: bool | None,
    feet: Sequence[str],
    notes: Notes,
    forward: np.ndarray | None = None,
    up: np.ndarray | None = None,
) -> Description:
    """Prepare the mechanism for simulation, in place, and return the contents of its robot.toml.

    `forward` and `up` are directions in the frame of the file's first link.
    """
    orientation.check_axes(forward, up)
    masses.repair(mechanism, notes)
    masses.centre_base(mechanism)
    carriers = masses.weld(mechanism, notes)
    _check_size(mechanism)
    mechanism.name = re.sub(r"(?<=.)[_-]description$", "", mechanism.name)
    for loop in mechanism.loops:
        notes.add("kept", "Closed loops", loop.name)
    for link in (link for link in mechanism.links if link.gravcomp):
        notes.add("kept", "Gravity compensation, which the robot's own controller must provide", link.name)
    footing = _footing(mechanism, floating, feet, carriers, up, notes)
    if footing.legs:
        orientation.face_forward(mechanism, footing, forward, notes)
        described = describe_walker(mechanism, _left_first(mechanism, footing.legs), notes)
    else:
        if forward is not None or up is not None:
            orientation.check_axes(forward, up := DIRECTIONS[0] if up is None else up)
            mechanism.links[0].pose = orientation.frame_of(forward, up).T
        described = describe_fixed(mechanism, forward is None, notes)
    return described.model_copy(update={"imu_body": _imu(mechanism, carriers, notes)})


def _check_size(mechanism: Mechanism) -> None:
    for link in mechanism.links:
        points = outline(link.colliders + link.visuals)
        if len(points) and (size_m := np.ptp(points, axis=0).max()) > _LARGEST_LINK_M:
            raise UserError(
                f"the link {link.name!r} is {size_m:.0f} m across; "
                'if its mesh is in millimetres, give it scale="0.001 0.001 0.001"'
            )


def _footing(
    mechanism: Mechanism,
    floating: bool | None,
    feet: Sequence[str],
    carriers: dict[str, str],
    up: np.ndarray | None,
    notes: Notes,
) -> Footing:
    """Find the legs, and decide whether the base floats."""
    for name in feet:
        if name not in carriers:
            raise unknown("link", name, carriers)
    if feet and floating is False:
        raise UserError("a robot with a fixed base has no feet; leave out one of the two")
    mechanism.floating = stated = floating if floating is not None else True if feet else mechanism.floating
    likely = orientation.snapped(mechanism.links[0].pose[2, :3], DIRECTIONS, 0.0) if up is None else up
    footing = Footing([], likely)
    if stated is not False:
        footing = anatomy.find_footing(mechanism, [carriers[x] for x in feet], likely, is_sure=up is not None)
    mechanism.floating = bool(footing.legs) if stated is None else stated
    if mechanism.floating and not footing.legs:
        fault = f"found no legs in {mechanism.source}"
        raise UserError(f"{fault}; name its feet with --feet, say which way is --up, or add --base fixed")
    if stated is None:
        kind = "floats, since the robot has legs" if footing.legs else "is fixed, since no legs were found"
        notes.add("guess", f"The base {kind}. --base says otherwise")
    if footing.legs and not feet:
        notes.add("guess", "The feet, which --feet names otherwise", *(leg.foot.name for leg in footing.legs))
    return footing


def _left_first(mechanism: Mechanism, legs: list[Leg]) -> list[Leg]:
    poses = anatomy.drawn_poses(mechanism)
    return sorted(legs, key=lambda leg: poses[leg.foot.name][1, 3] < 0)


def _imu(mechanism: Mechanism, carriers: dict[str, str], notes: Notes) -> str | None:
    """The link that carries the IMU, if that is not the base and has the base's axes."""
    base, poses = mechanism.links[0].name, mechanism.poses({})
    found = [carrier for name, carrier in carriers.items() if re.search(r"(?<![a-z])imu", name.lower())]
    found = [carriers[mechanism.imu]] if mechanism.imu else found
    body = found[0] if found and base not in found and np.trace(poses[found[0]]) > 3.99 else None
    if mechanism.floating:
        text = f"The IMU's readings are in the axes of {body or base}, with x forward and z up"
        notes.add("guess", f"{text}. Your driver must give them so")
    return body
