"""The emulated arm's scene: that of its task with objects, and the markers that a user would print."""

import functools
import itertools
from typing import Any

import mujoco
import numpy as np

from footwork.sim2real.emulator import stickers, studio
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.vision import markers
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.objects import Objects
from footwork.tasks.task import Task

_RESTING_M = 0.003


@functools.cache
def scene_task() -> Task:
    """The arm's first built-in task that declares objects and cameras."""
    tasks = (registry.make(name) for name, entry in registry.TASKS.items() if entry.robot == "so101")
    return next(task for task in tasks if task.objects and task.cameras)


def _objects() -> Objects:
    objects = scene_task().objects
    assert objects
    return objects


def add_scene(spec: mujoco.MjSpec, scene: str) -> None:
    """Add the task's scene. "markers" prints one on each object, and "sheet" lays that in their place."""
    add_task_scene = scene_task().scene
    assert callable(add_task_scene)
    add_task_scene(spec)
    bodies = {body.name: body for body in spec.bodies}  # MuJoCo 3.12 finds no new name before it compiles
    if scene == "sheet":
        for name in _objects().names:
            spec.delete(bodies[name])
        _lay_sheet(spec)
    if scene == "markers":
        stickers.stick(spec, markers.STICKERS)


def _lay_sheet(spec: mujoco.MjSpec) -> None:
    near, far = markers.SHEET_X_M
    stickers.patch(
        spec.worldbody, ((near + far) / 2, 0), ((far - near) / 2, markers.SHEET_HALF_WIDTH_M), 0, (1, 1, 1)
    )
    for marker in markers.SHEET:
        stickers.draw(spec.worldbody, marker, stickers.INK_M, (0.05, 0.05, 0.05))


def scatter(plant: Plant) -> None:
    """Lay the objects out as one of the task's episodes starts, by the plant's seed."""
    task = scene_task()
    start = Env(task, 1, backend="mujoco", threads=1, seed=plant.settings.seed).sim.qpos[0].numpy()
    for name in _objects().names:
        plant.data.qpos[_qpos_ids(plant.model, name)] = start[_qpos_ids(task.model, name)]
    mujoco.mj_forward(plant.model, plant.data)


def _qpos_ids(model: mujoco.MjModel, body: str) -> np.ndarray:
    return np.asarray(
        np.repeat(model.jnt_bodyid, np.diff([*model.jnt_qposadr, model.nq])) == model.body(body).id
    )


def poses(model: mujoco.MjModel, body_pos_w: np.ndarray, body_quat_w: np.ndarray) -> dict[str, Any]:
    """The objects' poses, as a tracker sends them."""
    return studio.poses(scene_task(), model, body_pos_w, body_quat_w)


def on_target(plant: Plant) -> list[str]:
    """The names of the objects that rest within the radius of a target."""
    model, data, found = plant.model, plant.data, []
    for name, target in itertools.product(_objects().bodies, _objects().targets):
        x, y, z = data.body(name).xpos - data.body(target).xpos
        radius_m, resting_m = model.geom_size[model.body(target).geomadr[0], 0], model.body(name).pos[2]
        if np.hypot(x, y) < radius_m and z < resting_m + _RESTING_M:
            found.append(name)
    return found
