"""Where a hand's fingers are, from the spheres at the ends of its capsules."""

from fnmatch import fnmatchcase

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.constant import Constant
from footwork.tasks.world import World

TIPS = "*_tip"
CLEARANCE_M = 0.01


class Fingers:
    """Finger geometry. Fingertips are capsules named like `TIPS`; fingers collide in the model's pairs."""

    def __init__(self, robot: Robot) -> None:
        model = robot.model
        capsules = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_CAPSULE)).tolist()
        tips = [geom for geom in capsules if fnmatchcase(model.geom(geom).name, TIPS)]
        if not tips:
            raise UserError(f"{robot.name} has no fingertips: capsules with names that fit {TIPS!r}")
        pairs = np.stack([model.pair_geom1, model.pair_geom2], 1)
        pairs = pairs[np.isin(pairs, capsules).all(1)]
        geoms = np.union1d(tips, pairs)
        halves = np.zeros((len(geoms), 3))
        for half, geom in zip(halves, geoms):
            mujoco.mju_rotVecQuat(half, model.geom_size[geom, 1] * np.eye(3)[2], model.geom_quat[geom])
        self._ends_b = Constant((model.geom_pos[geoms, None] + halves[:, None] * [[1], [-1]]).reshape(-1, 3))
        self._bodies = Constant(model.geom_bodyid[geoms].repeat(2), torch.long)
        self._conjugate = Constant([-1.0, 1, 1, 1])
        self._tips = Constant(2 * geoms.searchsorted(tips)[:, None] + [0, 1], torch.long)
        first, second = 2 * geoms.searchsorted(pairs.T)[..., None]
        self._first = Constant(first + np.array([0, 0, 1, 1]), torch.long)
        self._second = Constant(second + np.array([0, 1, 0, 1]), torch.long)
        self._touching_m = Constant(model.geom_size[pairs, 0].sum(1))

    def tips_w(self, world: World) -> Tensor:
        """The centres of the fingertips, (N, tips, 3)."""
        ends_w = self._ends_w(world)
        return ends_w[:, self._tips.like(ends_w)].mean(2)

    def crowding(self, world: World) -> Tensor:
        """Self-collisions, (N,): 1 for each pair that touches, and 0 once it parts by `CLEARANCE_M`."""
        ends_w = self._ends_w(world)
        apart_m = (ends_w[:, self._first.like(ends_w)] - ends_w[:, self._second.like(ends_w)]).norm(dim=3)
        return (1 - (apart_m.amin(2) - self._touching_m.like(ends_w)) / CLEARANCE_M).clamp(0, 1).sum(1)

    def _ends_w(self, world: World) -> Tensor:
        def work_out() -> Tensor:
            pos_w, quat_w = world.sim.body_pos_w, world.sim.body_quat_w
            bodies, ends_b = self._bodies.like(pos_w), self._ends_b.like(pos_w).expand(world.num_envs, -1, -1)
            inverse = quat_w[:, bodies] * self._conjugate.like(pos_w)
            return pos_w[:, bodies] + rotations.to_body(inverse, ends_b)

        return world.derived("finger_ends", work_out)
