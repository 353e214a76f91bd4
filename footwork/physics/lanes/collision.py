"""Finds the contacts of every pair of geoms that may collide."""

from collections.abc import Callable
from functools import partial

import mujoco

from footwork.physics.ground import HeightField
from footwork.physics.lanes import algebra as la
from footwork.physics.lanes import height_field
from footwork.physics.lanes.control import when_any
from footwork.physics.lanes.kinematics import Kinematics, moves
from footwork.physics.lanes.pairs import Pair
from footwork.physics.lanes.primitives import COLLIDERS, Geom, Touch


def most_contacts(model: mujoco.MjModel, pairs: list[Pair], field: HeightField | None) -> int:
    return sum(
        2 * height_field.sphere_count(field, model, pair.geoms[1])
        if field and pair.kinds in height_field.KINDS
        else COLLIDERS[pair.kinds][1]
        for pair in pairs
    )


def collide(
    model: mujoco.MjModel,
    pairs: list[Pair],
    pose: Kinematics,
    surface: height_field.Surface | None,
    report: Callable[[Pair, Touch], None],
) -> None:
    """Positions are about the origin of the pair's tree."""
    for pair in pairs:
        origin_w = next(pose.frames[body].origin_w for body in pair.bodies if moves(model, body))
        a, b = (
            Geom(
                pose.frames[body]
                .child(model.geom_pos[geom].tolist(), model.geom_quat[geom].tolist())
                .about(origin_w),
                model.geom_size[geom].tolist(),
            )
            for geom, body in zip(pair.geoms, pair.bodies)
        )
        found = partial(report, pair)
        if surface and pair.kinds in height_field.KINDS:
            surface.collide(b, height_field.sphere_count(surface.field, model, pair.geoms[1]), found)
        elif pair.kinds[0] == "plane":
            COLLIDERS[pair.kinds][0](a, b, found)
        else:
            gap, reach = la.sub(a.frame.pos, b.frame.pos), float(model.geom_rbound[list(pair.geoms)].sum())
            with when_any(la.dot(gap, gap) < reach**2):
                COLLIDERS[pair.kinds][0](a, b, found)
