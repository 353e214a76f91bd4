"""The scene of so101-pick, with the markers that a user would print."""

import itertools
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.vision import patterns
from footwork.sim2real.runtime.vision.objects import OBJECTS, TARGET
from footwork.sim2real.runtime.vision.patterns import Marker
from footwork.tasks.manipulation import cubes as task
from footwork.tasks.manipulation import table

_INK_M = 0.0001


def furnish(spec: mujoco.MjSpec, scene: str) -> None:
    table.add_table(spec)
    if scene == "sheet":
        _lay_sheet(spec)
    else:
        task.add_objects(spec)
    if scene == "markers":
        bodies = {body.name: body for body in spec.bodies}  # MuJoCo 3.12 finds no new name before it compiles
        for name, sticker in patterns.STICKERS.items():
            _print(bodies[name], sticker.marker, bodies[name].geoms[0].size[1], sticker.dark_rgb)


def _lay_sheet(spec: mujoco.MjSpec) -> None:
    near, far = patterns.SHEET_X_M
    _patch(
        spec.worldbody, ((near + far) / 2, 0), ((far - near) / 2, patterns.SHEET_HALF_WIDTH_M), 0, (1, 1, 1)
    )
    for marker in patterns.SHEET:
        _print(spec.worldbody, marker, _INK_M, (0.05, 0.05, 0.05))


def scatter(plant: Plant) -> None:
    """As an episode starts, by the plant's seed."""
    random = np.random.default_rng(plant.settings.seed)
    while True:
        places = random.uniform(*task.AREA_M, (len(OBJECTS), 2))
        if all(np.linalg.norm(a - b) >= task.APART_M for a, b in itertools.combinations(places, 2)):
            break
    for name, place, yaw in zip(OBJECTS, places, random.uniform(-np.pi, np.pi, len(OBJECTS))):
        qpos = plant.data.qpos[plant.model.jnt_qposadr[plant.model.body(name).jntadr[0]] :]
        qpos[:2] = place
        if name != TARGET:
            qpos[3:7] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
    mujoco.mj_forward(plant.model, plant.data)


def poses(model: mujoco.MjModel, body_pos_w: np.ndarray, body_quat_w: np.ndarray) -> dict[str, Any]:
    """As a tracker sends them."""
    found = {}
    for name in OBJECTS:
        body, axes = model.body(name).id, np.zeros(9)
        mujoco.mju_quat2Mat(axes, body_quat_w[body])
        x, y, _ = min(axes.reshape(3, 3).T[:2], key=lambda axis: abs(axis[2]))  # the more level one
        found[name] = {"pos": body_pos_w[body].tolist(), "yaw": float(np.arctan2(y, x))}
    return found


def on_target(plant: Plant) -> list[str]:
    target = plant.data.body(TARGET).xpos
    offsets = {name: plant.data.body(name).xpos - target for name in OBJECTS if name != TARGET}
    return [
        name
        for name, (x, y, z) in offsets.items()
        if np.hypot(x, y) < task.TARGET_RADIUS_M and z < task.HALF_SIDE_M + 0.003
    ]


def _print(body: mujoco.MjsBody, marker: Marker, z_m: float, rgb: Sequence[float]) -> None:
    for centre in marker.dark_cells:
        _patch(body, centre, [marker.side_m / patterns.CELLS / 2] * 2, z_m, rgb)


def _patch(body: mujoco.MjsBody, centre: Any, half_size: Any, z_m: float, rgb: Sequence[float]) -> None:
    shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "pos": (*centre, z_m), "size": (*half_size, _INK_M)}
    body.add_geom(rgba=(*rgb, 1), contype=0, conaffinity=0, mass=0, **shape)
