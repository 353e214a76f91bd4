"""What a model's shapes are to visual domain randomization: the robot, the items and the table."""

from collections.abc import Mapping

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.tasks.vision.renderer import Mount, plain_scenery
from footwork.tasks.vision.scenery import Kind, Wrap, texture_image

Rectangle = tuple[tuple[float, float], tuple[float, float]]
"""The ranges of x and of y in the world, in metres."""
_SMALL_AREA_M = 0.28
"""Lengths in this package suit an area whose longer side is this, and grow with it."""
_AROUND_ITEMS_M = 0.1


class Layout:
    """A model in its reference pose, with its shapes sorted into the robot's, the items' and the table.

    The robot is every tree of bodies that has a motor, and every other body is an item.
    """

    def __init__(
        self, model: mujoco.MjModel, mounts: Mapping[str, Mount], area_m: Rectangle | None, table: str | None
    ) -> None:
        self.model, self.mounts, self.plain = model, list(mounts.values()), plain_scenery(model, mounts)
        self.shapes = shapes = self.plain.shapes[0]
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        self.body_pos_w, self.body_axes_w = data.xpos.copy(), data.xmat.reshape(-1, 3, 3).copy()
        self.bodies = bodies = shapes["body"].astype(int)
        """Of each shape."""
        is_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
        roots = model.body_rootid[model.jnt_bodyid[model.actuator_trnid[is_joint, 0]]]
        is_robot = np.isin(model.body_rootid[bodies], roots if len(roots) else [1])
        is_fixed = (model.body_weldid == 0) & (model.body_mocapid[model.body_rootid] < 0)
        self.robot = np.flatnonzero(is_robot)
        axes_w = self.body_axes_w[bodies] @ shapes["axes"]
        centres_w = self.body_pos_w[bodies] + np.einsum("sij,sj->si", self.body_axes_w[bodies], shapes["pos"])
        is_plane = shapes["kind"] == Kind.PLANE
        reach = np.einsum(
            "sij,sj->si", abs(axes_w), shapes["half_m"] * np.where(is_plane[:, None], [1, 1, 0], 1)
        )
        low, high = centres_w - reach, centres_w + reach
        is_loose = ~is_robot & ~is_fixed[bodies]
        self.area_m = _area(area_m, centres_w[is_loose if is_loose.any() else slice(None), :2])
        """Its lower and upper corner, (2, 2)."""
        self.scale = float(np.ptp(self.area_m, axis=0).max()) / _SMALL_AREA_M
        is_under = ((low[:, :2] <= self.area_m.mean(0)) & (high[:, :2] >= self.area_m.mean(0))).all(1)
        is_under &= is_fixed[bodies] & ~is_robot & (shapes["geom"] >= 0)
        is_under &= reach[:, :2].min(1) >= np.ptp(self.area_m, axis=0).min() / 2
        is_under &= high[:, 2] <= high[is_loose, 2].min(initial=np.inf)
        self.table = self._table(table, np.flatnonzero(is_under), high[:, 2])
        """Its place among the shapes, or None."""
        self.top_m = 0.0 if self.table is None else float(high[self.table, 2])
        table_body = 0 if self.table is None else bodies[self.table]
        self.items = np.flatnonzero(~is_robot & (bodies != 0) & (bodies != table_body))
        standing = is_robot & is_fixed[bodies]
        self.base_m = (
            np.array([low[standing, :2].min(0), high[standing, :2].max(0)]) if standing.any() else None
        )
        """The corners of what the robot covers of the table."""
        self.is_fixed_camera = is_fixed[self.plain.cameras["body"][0].astype(int)]
        described = {self._described(i) for i in self.items.tolist()}
        self.item_rgb, self.item_size_m = (
            np.array(sorted(described), np.float32).reshape(-1, 2, 3).swapaxes(0, 1)
        )
        """Each colour that an item has, and that item's three lengths from the least on."""

    def camera(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        """A camera's position and axes in the world."""
        camera = self.plain.cameras[0, i]
        pos_w, axes_w = self.body_pos_w[int(camera["body"])], self.body_axes_w[int(camera["body"])]
        return pos_w + axes_w @ camera["pos"], axes_w @ camera["axes"]

    def colour_gaps(self, rgb: np.ndarray, dimming: float = 1.0) -> np.ndarray:
        """The distance of colours (..., 3) from each item's, in light that is up to `dimming` times off."""
        overlap, own = rgb @ self.item_rgb.T, np.einsum("...i,...i", rgb, rgb)[..., None] + 1e-9
        factor = (overlap / own).clip(1 / dimming, dimming)
        squares = factor * (factor * own - 2 * overlap) + (self.item_rgb**2).sum(1)
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def _table(self, name: str | None, under_area: np.ndarray, tops_m: np.ndarray) -> int | None:
        if name is None:
            return int(under_area[tops_m[under_area].argmax()]) if len(under_area) else None
        names = [self.model.geom(int(i)).name for i in self.shapes["geom"][:-1]]
        if not name or name not in names:
            raise unknown("visible geom", name, filter(None, names))
        return names.index(name)

    def _described(self, i: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        shape, parts = self.shapes[i], self.shapes[self.bodies == self.bodies[i]]
        rgb = shape["rgb"]
        if shape["wrap"] != Wrap.NONE:
            rgb = rgb * texture_image(self.model, int(shape["texture"])).mean((0, 1, 2)) / 255
        reach = np.einsum("sij,sj->si", abs(parts["axes"]), parts["half_m"])
        size_m = (parts["pos"] + reach).max(0) - (parts["pos"] - reach).min(0)
        return tuple(rgb.tolist()), tuple(sorted(size_m.tolist()))


def _area(given: Rectangle | None, places: np.ndarray) -> np.ndarray:
    if given is None:
        return np.array([places.min(0) - _AROUND_ITEMS_M, places.max(0) + _AROUND_ITEMS_M])
    if len(given) != 2 or not all(np.shape(x) == (2,) and -np.inf < x[0] < x[1] < np.inf for x in given):
        raise UserError(f"area_m must be the ranges of x and of y, each with the lower first, not {given}")
    return np.array(given, float).T
