"""Contact faults in a clip: ground penetration, floating, foot sliding and self-penetration."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from footwork.formats.motion.findings import Finding
from footwork.robots.reference import Reference, posed
from footwork.robots.review.joints import Timeline, above, runs
from footwork.robots.robot import Robot

OVERLAP_M = 0.02  # with the floor or another link
ON_FLOOR_M = 0.015
AFLOAT_M = 0.03
LONGEST_FLIGHT_S = 0.8  # that of a leap 0.8 m high
SLIP_M_S = 0.08
SLIDE_M = 0.08
SKIM_M = 0.005
DRAG_M = 0.2
REACH_M = 0.05  # nothing higher above the floor is seen
LAST_VISIBLE_GROUP = 2


@dataclass(frozen=True)
class Contacts:
    """A clip's contacts, one row for each. Bodies that are welded together count as the first of them."""

    step: np.ndarray
    bodies: np.ndarray  # (contacts, 2), in order, so the floor's 0 comes first
    distance_m: np.ndarray  # negative in an overlap
    pos_w: np.ndarray  # (contacts, 3)

    def only(self, rows: np.ndarray) -> "Contacts":
        """Select some of the contacts."""
        return Contacts(self.step[rows], self.bodies[rows], self.distance_m[rows], self.pos_w[rows])


def surface_findings(clip: Reference, robot: Robot, fps: float) -> Iterator[Finding]:
    """Find where the robot is under the floor, floats above it, slides, or passes through itself."""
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
    spin_w = clip.body_ang_vel_w[on.step, foot]
    vel_w = (clip.body_lin_vel_w[on.step, foot] + np.cross(spin_w, lever_w))[:, :2]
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


def contacts(robot: Robot, qpos: np.ndarray) -> tuple[Contacts, Contacts]:
    """Find the contacts with the floor, and those between links that are apart in the default pose."""
    model = outlined(robot, REACH_M).compile()
    found = _collide(model, qpos, ignored_pairs(model, robot))
    floor, inner = found.only(found.bodies[:, 0] == 0), found.only(found.bodies[:, 0] > 0)
    floor.distance_m[:] += REACH_M
    floor.pos_w[:, 2] = floor.distance_m
    return floor, inner


def ignored_pairs(model: mujoco.MjModel, robot: Robot) -> np.ndarray:
    """Return which links of an `outlined` robot may overlap, as (bodies, bodies) with the lower id first."""
    ignored = np.zeros((model.nbody, model.nbody), bool)
    at_rest = _collide(model, robot.default_qpos[None], ignored).bodies
    ignored[tuple(at_rest.T)] = True
    # The links of one compound joint, such as a hip, are drawn into each other.
    parent = model.body_weldid[model.body_parentid]
    ignored[parent[parent], np.arange(model.nbody)] = True
    ignored[0] = False
    return ignored


def outlined(robot: Robot, floor_m: float = 0.0) -> mujoco.MjSpec:
    """Return the robot on a floor at this height, with every part of its outline colliding.

    Colliders are few, for speed. Visible primitives, where a robot has them, are its truer outline.
    """
    spec = robot.spec()
    for item in (*spec.pairs, *spec.excludes):
        spec.delete(item)
    geoms = [(geom, bool(geom.contype or geom.conaffinity)) for geom in spec.geoms]
    visible = [geom for geom, collides in geoms if geom.group <= LAST_VISIBLE_GROUP and not collides]
    is_drawn = bool(visible) and all(geom.type != mujoco.mjtGeom.mjGEOM_MESH for geom in visible)
    for geom, collides in geoms:
        shown, sole = geom.group <= LAST_VISIBLE_GROUP, collides and geom.parent.name in robot.feet
        geom.contype = geom.conaffinity = int((shown or sole) if is_drawn else collides)
        geom.margin = geom.gap = 0
    floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, floor_m))
    floor.contype = floor.conaffinity = 1
    return spec


def _collide(model: mujoco.MjModel, qpos: np.ndarray, ignored: np.ndarray) -> Contacts:
    link = model.body_weldid[model.geom_bodyid]
    rows = []
    for step, data in enumerate(posed(model, qpos)):
        mujoco.mj_collision(model, data)
        bodies = np.sort(link[data.contact.geom], axis=1)
        kept, contact = ~ignored[bodies[:, 0], bodies[:, 1]], data.contact
        rows.append((np.full(kept.sum(), step), bodies[kept], contact.dist[kept], contact.pos[kept]))
    return Contacts(*map(np.concatenate, zip(*rows)))
