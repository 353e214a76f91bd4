"""The shape of the ground: one level plane, or one level height field."""

from dataclasses import dataclass, field

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError


@dataclass(frozen=True)
class HeightField:
    """A grid of terrain heights. Each cell is two triangles, split from its lowest x and y to its highest."""

    heights_w: np.ndarray
    """(rows along y, columns along x)"""
    corner_w: tuple[float, float]
    cell_m: tuple[float, float]
    _copies: dict[torch.device, list[Tensor]] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def of(model: mujoco.MjModel, geom: int) -> "HeightField":
        """Read a model's height field geom, in world coordinates."""
        grid = model.hfield(model.geom_dataid[geom])
        rows, columns = grid.data.shape
        half_x, half_y, top, _ = grid.size.tolist()
        x, y, z = model.geom_pos[geom].tolist()
        return HeightField(
            (grid.data * top + z).astype(np.float32),
            (x - half_x, y - half_y),
            (2 * half_x / (columns - 1), 2 * half_y / (rows - 1)),
        )

    def height(self, xy_w: Tensor) -> Tensor:
        """Interpolate the heights under points. Beyond the rim, take the nearest point on it."""
        if xy_w.device not in self._copies:
            size = [n - 1 for n in self.heights_w.shape[::-1]]
            self._copies[xy_w.device] = [
                xy_w.new_tensor(x) for x in (self.heights_w, size, self.corner_w, self.cell_m)
            ]
        heights, last, corner_w, cell_m = self._copies[xy_w.device]
        grid = (xy_w.nan_to_num() - corner_w) / cell_m
        grid = grid.clamp(min=0).minimum(last)
        cell = grid.floor().minimum(last - 1)
        (u, v), (column, row) = (grid - cell).unbind(-1), cell.long().unbind(-1)
        flat, columns = heights.view(-1), heights.shape[1]
        at = row * columns + column
        near, far, side = flat[at], flat[at + columns + 1], flat[at + torch.where(u > v, 1, columns)]
        return near + (side - near) * u.maximum(v) + (far - side) * u.minimum(v)


def is_level(model: mujoco.MjModel, geom: int) -> bool:
    """Return whether a geom is in the world body and unrotated."""
    return bool(model.geom_bodyid[geom] == 0 and np.allclose(np.abs(model.geom_quat[geom]), [1, 0, 0, 0]))


def find_ground(model: mujoco.MjModel) -> HeightField | float:
    """Return the model's height field, or the height of its ground plane."""
    kinds = [int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)]
    found = np.flatnonzero(np.isin(model.geom_type, kinds)).tolist()
    if len(found) != 1 or not is_level(model, found[0]):
        raise UserError("ground heights need exactly one plane or height field, unrotated, in the world body")
    if model.geom_type[found[0]] == mujoco.mjtGeom.mjGEOM_PLANE:
        return float(model.geom_pos[found[0], 2])
    return HeightField.of(model, found[0])
