"""Images of a batch of scenes from fixed cameras, with no display."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.tasks.vision.opengl import Offscreen
from footwork.tasks.vision.stage import PLAIN, build_stage

LARGEST_SIDE = 2048
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Mount:
    """A pinhole camera with square pixels. Vectors are in the frame of `body`."""

    body: str
    pos: Vector
    looks_at: Vector
    up: Vector
    fovy_deg: float

    @property
    def quat(self) -> np.ndarray:
        """Its orientation as MuJoCo's cameras have it: looking along -z, with y up."""
        back = np.subtract(self.pos, self.looks_at)
        right = np.cross(self.up, back)
        axes = np.stack([right, np.cross(back, right), back], 1)
        quat = np.zeros(4)
        mujoco.mju_mat2Quat(quat, (axes / np.linalg.norm(axes, axis=0)).ravel())
        return quat


class Looks(NamedTuple):
    """How N scenes differ from the model in appearance. Zeros change nothing."""

    camera_shift: np.ndarray
    """(N, cameras, 3), in metres."""
    camera_turn: np.ndarray
    """(N, cameras, 3), small rotation vectors."""
    light_shift: np.ndarray
    """(N, 3), added to the light's direction."""
    brightness: np.ndarray
    """(N, 2), added to the light and to the ambient light."""
    tint: np.ndarray
    """(N, nbody, 3), added to the colours of each body."""


class Renderer:
    """A batch renderer, without shadows or anti-aliasing, which cost in software a hundred times the rest."""

    def __init__(
        self, model: mujoco.MjModel, mounts: Mapping[str, Mount], sizes: Mapping[str, tuple[int, int]]
    ) -> None:
        """`sizes` chooses among the `mounts`, and gives each a height and a width."""
        for name, size in sizes.items():
            if name not in mounts:
                raise unknown("camera", name, mounts)
            if not all(0 < side <= LARGEST_SIDE for side in size):
                raise UserError(f"an image's sides must be 1 to {LARGEST_SIDE} pixels, not {size}")
        height, width = np.max([(1, 1), *sizes.values()], 0).tolist()
        spec = build_stage(model, width, height, PLAIN)
        for name, mount in mounts.items():
            spec.bodies[model.body(mount.body).id].add_camera(
                name=name, pos=mount.pos, quat=mount.quat, fovy=mount.fovy_deg
            )
        self._stage = stage = spec.compile()
        self._mounted = [stage.camera(name).id for name in mounts]
        self._sizes = dict(sizes)
        self._data, self._scene = mujoco.MjData(stage), mujoco.MjvScene(stage, stage.ngeom + 10)
        self._scene.flags[:] = 0
        self._scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = 1
        self._nominal = {name: getattr(stage, name).copy() for name in _VARIED}
        self._screen = Offscreen(stage, width, height)

    def __call__(
        self, body_pos_w: np.ndarray, body_quat_w: np.ndarray, looks: Looks | None = None
    ) -> dict[str, np.ndarray]:
        """By camera, (N, height, width, 3) in 8-bit RGB, from (N, nbody, ...) poses."""
        stage, data, scene, count = self._stage, self._data, self._scene, len(body_pos_w)
        images = {name: np.empty((count, *size, 3), np.uint8) for name, size in self._sizes.items()}
        views = {name: _view(stage.camera(name).id) for name in images}
        fields, options = self._fields(looks, count), mujoco.MjvOption()
        self._screen.make_current()
        for i in range(count):
            for name, rows in fields.items():
                getattr(stage, name)[:] = rows[i]
            data.mocap_pos[:], data.mocap_quat[:] = body_pos_w[i, 1:], body_quat_w[i, 1:]
            mujoco.mj_kinematics(stage, data)
            mujoco.mj_camlight(stage, data)
            for name, view in views.items():
                mujoco.mjv_updateScene(stage, data, options, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene)
                images[name][i] = self._screen.draw(scene, *self._sizes[name])
        return images

    def close(self) -> None:
        """Free its OpenGL context."""
        self._screen.close()

    def _fields(self, looks: Looks | None, count: int) -> dict[str, np.ndarray]:
        """The stage's own arrays, with a row for each scene."""
        fields = {name: np.repeat(values[None], count, 0) for name, values in self._nominal.items()}
        if looks is None:
            return fields
        fields["cam_pos"][:, self._mounted] += looks.camera_shift
        quat, half = fields["cam_quat"][:, self._mounted], looks.camera_turn / 2
        w, v = quat[..., :1], quat[..., 1:]
        turned = np.concatenate([w - (v * half).sum(2, keepdims=True), v + w * half + np.cross(v, half)], 2)
        fields["cam_quat"][:, self._mounted] = turned / np.linalg.norm(turned, axis=2, keepdims=True)
        fields["light_dir"][:, 0] += looks.light_shift
        fields["light_diffuse"][:, 0] += looks.brightness[:, :1]
        fields["light_ambient"][:, 0] += looks.brightness[:, 1:]
        colours = fields["geom_rgba"][..., :3]
        colours[:] = (colours + looks.tint[:, self._stage.geom_bodyid]).clip(0, 1)
        return fields


_VARIED = ("cam_pos", "cam_quat", "light_dir", "light_diffuse", "light_ambient", "geom_rgba")


def _view(camera: int) -> mujoco.MjvCamera:
    view = mujoco.MjvCamera()
    view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
    return view
