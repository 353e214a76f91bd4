"""Where a robot's shapes meet the floor and each other, in each of its poses."""

from dataclasses import dataclass

import mujoco
import numpy as np

from footwork.robots.posing import posed
from footwork.robots.robot import Robot

REACH_M = 0.05  # nothing higher above the floor is seen
LAST_VISIBLE_GROUP = 2


@dataclass(frozen=True)
class Contacts:
    """One row for each. Bodies that are welded together count as the first of them."""

    step: np.ndarray
    bodies: np.ndarray  # (contacts, 2), in order, so the floor's 0 comes first
    distance_m: np.ndarray  # negative in an overlap
    pos_w: np.ndarray  # (contacts, 3)

    def only(self, rows: np.ndarray) -> "Contacts":
        return Contacts(self.step[rows], self.bodies[rows], self.distance_m[rows], self.pos_w[rows])


def contacts(robot: Robot, qpos: np.ndarray) -> tuple[Contacts, Contacts]:
    """Those with the floor, and those between links that are apart in the default pose."""
    model = _all_colliding(robot)
    at_rest = _collide(model, robot.default_qpos[None], np.zeros((model.nbody, model.nbody), bool)).bodies
    ignored = np.zeros((model.nbody, model.nbody), bool)
    ignored[tuple(at_rest.T)] = True
    # The links of one compound joint, such as a hip, are drawn into each other.
    parent = model.body_weldid[model.body_parentid]
    ignored[parent[parent], np.arange(model.nbody)] = True
    ignored[0] = False
    found = _collide(model, qpos, ignored)
    floor, inner = found.only(found.bodies[:, 0] == 0), found.only(found.bodies[:, 0] > 0)
    floor.distance_m[:] += REACH_M
    floor.pos_w[:, 2] = floor.distance_m
    return floor, inner


def _all_colliding(robot: Robot) -> mujoco.MjModel:
    """Colliders are few, for speed. Visible primitives, where a robot has them, are its truer outline."""
    spec = robot.spec()
    for item in (*spec.pairs, *spec.excludes):
        spec.delete(item)
    geoms = [(geom, bool(geom.contype or geom.conaffinity)) for geom in spec.geoms]
    visible = [geom for geom, collides in geoms if geom.group <= LAST_VISIBLE_GROUP and not collides]
    outlined = bool(visible) and all(geom.type != mujoco.mjtGeom.mjGEOM_MESH for geom in visible)
    for geom, collides in geoms:
        shown, sole = geom.group <= LAST_VISIBLE_GROUP, collides and geom.parent.name in robot.feet
        geom.contype = geom.conaffinity = int((shown or sole) if outlined else collides)
        geom.margin = geom.gap = 0
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, REACH_M), contype=1, conaffinity=1
    )
    return spec.compile()


def _collide(model: mujoco.MjModel, qpos: np.ndarray, ignored: np.ndarray) -> Contacts:
    link = model.body_weldid[model.geom_bodyid]
    rows = []
    for step, data in enumerate(posed(model, qpos)):
        mujoco.mj_collision(model, data)
        bodies = np.sort(link[data.contact.geom], axis=1)
        kept = ~ignored[bodies[:, 0], bodies[:, 1]]
        rows.append(
            (np.full(kept.sum(), step), bodies[kept], data.contact.dist[kept], data.contact.pos[kept])
        )
    return Contacts(*map(np.concatenate, zip(*rows)))
