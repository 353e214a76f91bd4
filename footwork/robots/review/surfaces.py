"""A robot under the floor, afloat above it, sliding over it, or passing through itself."""

from collections.abc import Iterator

import numpy as np

from footwork.formats.motion.findings import Finding
from footwork.robots.reference import Reference
from footwork.robots.review.contacts import Contacts, contacts
from footwork.robots.review.spans import Timeline, above, runs
from footwork.robots.robot import Robot

OVERLAP_M = 0.02  # with the floor or another link
ON_FLOOR_M = 0.015
AFLOAT_M = 0.03
LONGEST_FLIGHT_S = 0.8  # that of a leap 0.8 m high
SLIP_M_S = 0.08
SLIDE_M = 0.08
SKIM_M = 0.005
DRAG_M = 0.2


def surface_findings(clip: Reference, robot: Robot, fps: float) -> Iterator[Finding]:
    model, timeline = robot.model, Timeline(clip.dt, fps)
    feet = model.body_weldid[[model.body(foot).id for foot in robot.feet]]
    names = list(clip.body_names)
    for link, foot in zip(feet, robot.feet):
        names[link] = foot
    floor, inner = contacts(robot, clip.qpos)

    height_m = np.full((clip.steps, model.nbody), np.inf)
    np.minimum.at(height_m, (floor.step, floor.bodies[:, 1]), floor.distance_m)
    yield from timeline.findings(
        "under the floor",
        above(-height_m, OVERLAP_M),
        lambda body, x: (f"{names[body]} is {100 * x:.1f} cm under the floor", (names[body],)),
    )
    afloat = runs(height_m.min(1) > AFLOAT_M) * clip.dt
    if len(afloat := afloat[afloat[:, 1] - afloat[:, 0] > LONGEST_FLIGHT_S]):
        start_s, end_s = max(afloat, key=lambda span: span[1] - span[0])
        text = f"nothing touches the floor from {start_s:.2f} to {end_s:.2f} s, longer than any leap"
        yield Finding("warning", "afloat", text, tuple(afloat), (robot.base,))

    if len(feet):
        slip_w = np.stack([_slip_w(clip, floor, foot) for foot in feet], axis=1)
        yield from _sliding(timeline, slip_w, height_m[:, feet], robot.feet)

    inner = inner.only(inner.distance_m < -OVERLAP_M)
    pairs, pair_of = np.unique(inner.bodies, axis=0, return_inverse=True)
    depth_m = np.zeros((clip.steps, len(pairs)))
    np.maximum.at(depth_m, (inner.step, pair_of.ravel()), -inner.distance_m)
    named = [(names[a], names[b]) for a, b in pairs]
    yield from timeline.findings(
        "self-penetration",
        depth_m,
        lambda i, x: (f"{' and '.join(named[i])} overlap by {100 * x:.1f} cm", named[i]),
    )


def _slip_w(clip: Reference, floor: Contacts, foot: int) -> np.ndarray:
    """(steps, 2): the velocity of the foot's slowest point on the floor: none in a pivot or a roll."""
    on = floor.only((floor.bodies[:, 1] == foot) & (floor.distance_m < ON_FLOOR_M))
    lever_w = on.pos_w - clip.body_pos_w[on.step, foot]
    vel_w = (clip.body_lin_vel_w[on.step, foot] + np.cross(clip.body_ang_vel_w[on.step, foot], lever_w))[
        :, :2
    ]
    order = np.lexsort((np.linalg.norm(vel_w, axis=1), on.step))
    steps, first = np.unique(on.step[order], return_index=True)
    slip_w = np.zeros((clip.steps, 2))
    slip_w[steps] = vel_w[order[first]]
    return slip_w


def _sliding(
    timeline: Timeline, slip_w: np.ndarray, height_m: np.ndarray, feet: tuple[str, ...]
) -> Iterator[Finding]:
    """With no foot planted, the robot skates. With one planted, another merely takes too low a step."""
    slipping = np.linalg.norm(slip_w, axis=2) > SLIP_M_S
    planted = ((height_m < ON_FLOOR_M) & ~slipping).any(1, keepdims=True)
    yield from timeline.findings(
        "sliding",
        above(_distance_m(slip_w * timeline.dt, slipping & ~planted), SLIDE_M),
        lambda i, x: (f"{feet[i]} slides {100 * x:.0f} cm with no foot planted, starting", (feet[i],)),
    )
    yield from timeline.findings(
        "dragging",
        above(_distance_m(slip_w * timeline.dt, slipping & planted & (height_m < SKIM_M)), DRAG_M),
        lambda i, x: (f"{feet[i]} steps {100 * x:.0f} cm without leaving the floor, starting", (feet[i],)),
        "note",
    )


def _distance_m(moves_w: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """(steps, feet): throughout each run of flags, how far the foot gets in it."""
    distance_m = np.zeros(flags.shape)
    for foot in range(flags.shape[1]):
        for start, end in runs(flags[:, foot]):
            distance_m[start:end, foot] = np.linalg.norm(moves_w[start:end, foot].cumsum(0), axis=1).max()
    return distance_m
