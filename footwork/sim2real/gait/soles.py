"""The geometry of a robot's soles in any model, and where each comes nearest to the ground."""

from collections.abc import Sequence
from contextlib import suppress

import mujoco
import numpy as np
import torch

from footwork.errors import UserError
from footwork.physics.ground import HeightField, find_ground
from footwork.sim2real.plant import colliders

_GEOM = mujoco.mjtGeom
_STEPS = np.arange(-2.0, 3.0)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS, _STEPS), -1).reshape(-1, 3)
_DIRECTIONS = _GRID[np.abs(_GRID).max(1) == 2]
"""A shape that is not a sphere or a capsule is stood in for by its outermost points in these directions."""


class Soles:
    """Each foot's colliders as a set of spheres in the foot's frame. A corner is a sphere of no radius."""

    def __init__(self, model: mujoco.MjModel, feet: Sequence[int]) -> None:
        """`feet` are bodies. Each takes in the colliders of the bodies that are fixed below it."""
        data, solid = mujoco.MjData(model), colliders(model)
        mujoco.mj_kinematics(model, data)
        self.feet = np.array(feet, int)
        self.parts = np.zeros((len(feet), model.nbody))
        """(feet, bodies): 1 where a body is part of a foot."""
        spheres = []
        for part, foot in zip(self.parts, feet):
            part[foot] = 1
            for body in range(foot + 1, model.nbody):
                part[body] = part[model.body_parentid[body]] * (not model.body_jntnum[body])
            rows = [_spheres(model, data, i, foot) for i in np.flatnonzero(solid * part[model.geom_bodyid])]
            spheres.append(np.concatenate(rows) if rows else np.zeros((1, 4)))
        most = max(map(len, spheres))
        self._spheres = np.stack([np.resize(x, (most, 4)) for x in spheres]).astype(np.float32)
        self._ground: HeightField | float = -np.inf  # without one level ground, only forces show a landing
        with suppress(UserError):
            self._ground = find_ground(model)

    def lowest(self, quat_w: np.ndarray) -> np.ndarray:
        """The vector from each foot's origin to its lowest point, (..., feet, 3), given (..., feet, 4)."""
        w, x, y, z = np.moveaxis(quat_w, -1, 0)
        up_b = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], -1)
        chosen = np.stack(
            [
                spheres[(up_b[..., i, :] @ spheres[:, :3].T - spheres[:, 3]).argmin(-1)]
                for i, spheres in enumerate(self._spheres)
            ],
            -2,
        )
        twice = 2 * np.cross(quat_w[..., 1:], chosen[..., :3])
        lever_w = chosen[..., :3] + quat_w[..., :1] * twice + np.cross(quat_w[..., 1:], twice)
        lever_w[..., 2] -= chosen[..., 3]
        return np.asarray(lever_w)

    def clearance(self, pos_w: np.ndarray) -> np.ndarray:
        """The heights of points (..., 3) above the ground."""
        if isinstance(self._ground, HeightField):
            under = self._ground.height(torch.from_numpy(pos_w[..., :2].astype(np.float32)))
            return np.asarray(pos_w[..., 2] - under.numpy())
        return pos_w[..., 2] - self._ground


def _spheres(model: mujoco.MjModel, data: mujoco.MjData, geom: np.integer, body: int) -> np.ndarray:
    """Rows of a centre in the body's frame and a radius."""
    kind, size, radius = _GEOM(model.geom_type[geom]), model.geom_size[geom], 0.0
    if kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE):
        half = size[1] if kind == _GEOM.mjGEOM_CAPSULE else 0.0
        points, radius = np.array([[0, 0, -half], [0, 0, half]]), size[0]
    elif kind == _GEOM.mjGEOM_ELLIPSOID:
        points = size**2 * _DIRECTIONS / np.linalg.norm(size * _DIRECTIONS, axis=1, keepdims=True)
    elif kind == _GEOM.mjGEOM_CYLINDER:
        rim = size[0] * np.exp(2j * np.pi * np.arange(32) / 32)
        points = np.array([[x.real, x.imag, end] for x in rim for end in (-size[1], size[1])])
    elif kind == _GEOM.mjGEOM_BOX:
        points = size * np.sign(_DIRECTIONS[_DIRECTIONS.all(1)])
    else:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        # A mesh's own axes are its principal ones, and a sole is level in the body's.
        to_geom = data.xmat[body].reshape(3, 3).T @ data.geom_xmat[geom].reshape(3, 3)
        points = vertices[(vertices @ (_DIRECTIONS @ to_geom).T).argmax(0)]
    points_w = data.geom_xpos[geom] + np.unique(points, axis=0) @ data.geom_xmat[geom].reshape(3, 3).T
    points_b = (points_w - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    return np.column_stack([points_b, np.full(len(points_b), radius)])
