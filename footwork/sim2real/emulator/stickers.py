"""Where a marker goes on each of a task's objects, and the same markers drawn into a simulated scene."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from footwork.errors import UserError
from footwork.sim2real.plant import colliders
from footwork.sim2real.runtime.vision import markers
from footwork.sim2real.runtime.vision.markers import Marker, Sticker
from footwork.sim2real.runtime.vision.rig import MARKER_NUMBERS, Rig, TrackedObject
from footwork.tasks.vision.stage import FIRST_HIDDEN_GROUP

INK_M = 0.0001
FLAT_M = 0.002
"""An object that is lower than this is a mark on the table, which its sticker can replace."""
LEAST_STICKER_M, LARGEST_STICKER_M, LARGEST_DISC_M = 0.015, 0.05, 0.1
_OF_STICKER, _OF_DISC = 0.75, 0.4
"""The side of a marker, as a fraction of its sticker's width. The rest is the light margin that it needs."""
_LEVEL_M = 0.0005
_LEAST_BRIGHTNESS = 0.7
_RAYS = 50


def tracked_objects(
    model: mujoco.MjModel, names: Sequence[str], given: Mapping[str, TrackedObject] = {}
) -> dict[str, TrackedObject]:
    """Give each of these bodies a marker, except those that have one in `given`."""
    tracked, usual = {k: x for k, x in given.items() if k in names}, Rig().tracked
    for name in sorted(names, key=lambda name: name not in usual):  # a name keeps its usual number
        if name not in tracked:
            wanted = [usual[name].marker] if name in usual else []
            free = [x for x in (*wanted, *MARKER_NUMBERS) if all(x != y.marker for y in tracked.values())]
            if not free:
                raise UserError(f"there are markers for {len(MARKER_NUMBERS)} objects; track fewer")
            tracked[name] = _fitted(model, name, free[0])
    return {name: tracked[name] for name in names}


def _fitted(model: mujoco.MjModel, name: str, number: int) -> TrackedObject:
    """On the largest level square that a camera can see. An object with none gets a card on its top."""
    body, data = model.body(name).id, mujoco.MjData(model)
    geoms = np.flatnonzero(model.geom_bodyid == body)
    if not len(drawn := geoms[model.geom_group[geoms] < FIRST_HIDDEN_GROUP]):
        raise UserError(f"{name} has no visible geom to put a marker on; give its body one")
    for geom in geoms:  # rays are cast in the body's own frame
        data.geom_xpos[geom] = model.geom_pos[geom]
        mujoco.mju_quat2Mat(data.geom_xmat[geom], model.geom_quat[geom])
    low, high = _bounds(model, data, drawn)
    solid = geoms[colliders(model)[geoms]]
    bottom_m = _bounds(model, data, solid)[0][2] if len(solid) else 0.0
    rgb = model.geom_rgba[drawn[0], :3] if (i := model.geom_matid[drawn[0]]) < 0 else model.mat_rgba[i, :3]
    rgb = rgb + max(_LEAST_BRIGHTNESS - rgb.max(), 0)  # a marker is dark on light
    look: dict[str, Any] = {"marker": number, "rgb": _rounded(rgb, 3)}
    across_m, middle = float((high - low)[:2].min()), (low + high)[:2] / 2
    if high[2] - bottom_m < FLAT_M:
        width_m = round(min(across_m, LARGEST_DISC_M), 4)
        look |= {"height_m": 0.0, "offset_m": _rounded([*middle, bottom_m])}
        return TrackedObject(marker_m=round(_OF_DISC * width_m, 6), width_m=width_m, **look)
    width_m, centre = _level_square(model, data, drawn, low, high)
    if width_m < LEAST_STICKER_M:
        width_m, centre = max(across_m, LEAST_STICKER_M), np.array([*middle, high[2]])
    width_m = round(float(min(width_m, LARGEST_STICKER_M)), 4)
    look |= {"height_m": round(max(centre[2] - bottom_m, INK_M), 4), "offset_m": _rounded(centre)}
    return TrackedObject(marker_m=round(_OF_STICKER * width_m, 6), width_m=width_m, **look)


def _rounded(values: Any, digits: int = 4) -> tuple[float, ...]:
    return tuple(round(float(x), digits) + 0.0 for x in values)


def _bounds(model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = []
    for geom in geoms:
        centre, half = model.geom_aabb[geom].reshape(2, 3)
        local = centre + half * np.array(list(itertools.product((-1, 1), repeat=3)))
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:  # whose own axes are those of its inertia
            mesh = model.geom_dataid[geom]
            local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        points.append(local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
    return np.concatenate(points).min(0), np.concatenate(points).max(0)


def _level_square(
    model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[float, np.ndarray]:
    """The side and the centre of the largest, and of equal ones that nearest to the origin."""
    cell_m, down = (high - low)[:2].max() / _RAYS, np.array([0.0, 0.0, -1.0])
    counts = np.maximum(((high - low)[:2] / cell_m + 1e-3).astype(int), 1)
    first = (low + high)[:2] / 2 - (counts - 1) / 2 * cell_m
    depths = np.full(counts, np.nan)
    for index, geom in itertools.product(np.ndindex(*counts), geoms):
        eye = np.array([*(first + cell_m * np.array(index)), high[2] + 1])
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
            hit = mujoco.mj_rayMesh(model, data, geom, eye, down)
        else:
            shape = data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom]
            hit = mujoco.mju_rayGeom(*shape, eye, down, model.geom_type[geom])
        if hit >= 0:
            depths[index] = np.fmin(depths[index], hit - 1)
    found = [(0.0, np.zeros(3))]
    for cells in range(1, counts.min() + 1):
        windows = sliding_window_view(depths, (cells, cells))
        deepest = windows.max((2, 3))
        # Seen from 45 degrees, a wall hides as much of a floor as it is high.
        sides_m = np.where(deepest - windows.min((2, 3)) < _LEVEL_M, cells * cell_m - 2 * deepest, 0).round(4)
        places = np.argwhere(sides_m == sides_m.max())
        centres = first + cell_m * (places + (cells - 1) / 2)
        best = np.hypot(*centres.T).argmin()
        found.append((sides_m.max(), np.array([*centres[best], high[2] - deepest[tuple(places[best])]])))
    return max(found, key=lambda x: x[0])


def stick(spec: mujoco.MjSpec, stickers: Mapping[str, Sticker]) -> None:
    """Draw each sticker onto the body of its name."""
    bodies = {body.name: body for body in spec.bodies}  # MuJoCo 3.12 finds no new name before it compiles
    for name, sticker in stickers.items():
        centre, z_m = sticker.offset[:2], sticker.offset[2]
        if sticker.height_m:
            patch(bodies[name], centre, [sticker.width_m / 2] * 2, z_m, sticker.rgb)
            z_m += INK_M
        else:  # on the mark itself, which has a thickness here
            z_m += max(geom.size[1 if geom.size[2] == 0 else 2] for geom in bodies[name].geoms)
        draw(bodies[name], sticker.marker._replace(centre=centre), z_m, sticker.dark_rgb)


def draw(body: mujoco.MjsBody, marker: Marker, z_m: float, rgb: Sequence[float]) -> None:
    """Draw a marker's dark cells onto a body."""
    for centre in marker.dark_cells:
        patch(body, centre, [marker.side_m / markers.CELLS / 2] * 2, z_m, rgb)


def patch(body: mujoco.MjsBody, centre: Any, half_size: Any, z_m: float, rgb: Sequence[float]) -> None:
    """Draw a level rectangle onto a body. It has no mass, and touches nothing."""
    shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "pos": (*centre, z_m), "size": (*half_size, INK_M)}
    body.add_geom(rgba=(*rgb, 1), contype=0, conaffinity=0, mass=0, group=0, **shape)
