"""Images of a batch of scenes from a task's cameras, by ray casting, with no display or OpenGL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.tasks.vision.scenery import CAMERA, LIGHT, Scenery, filled, matrix, rotation, shapes_of

_LIGHT_DIRECTION = np.array([-0.4, 0.2, -1]) / np.sqrt(1.2)
_NOISE_STRIDE = 10_368_889
"""Between the noise seeds of successive steps: 2**24 over the golden ratio, and odd."""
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

    def change(self, scenery: Scenery) -> None:
        """Apply these differences to N scenes, in place."""
        shapes, light, cameras = scenery
        cameras["pos"] += self.camera_shift
        cameras["axes"] = cameras["axes"] @ rotation(self.camera_turn)
        light["direction"] += self.light_shift
        light["key_rgb"] += self.brightness[:, :1]
        light["ambient_rgb"] += self.brightness[:, 1:]
        tint = self.tint[:, shapes["body"][0].astype(int)] * (shapes["label"][0, :, None] >= 0)
        shapes["rgb"] = (shapes["rgb"] + tint).clip(0, 1)


class Shot(NamedTuple):
    """One camera's view of N scenes, and the camera as it was randomized."""

    rgb: np.ndarray
    """(N, height, width, 3), uint8."""
    depth_m: np.ndarray
    """(N, height, width), float32, along the optical axis. It is 50 where there is nothing."""
    body: np.ndarray
    """(N, height, width), int16: the model's body at each pixel, or -1 for background and distractors."""
    pos_w: np.ndarray
    """(N, 3)."""
    axes_w: np.ndarray
    """(N, 3, 3), with the camera's axes as columns. As in MuJoCo, it looks along -z, with y up."""
    fovy_rad: np.ndarray
    """(N,), the vertical field of view."""

    def project(self, points_w: np.ndarray) -> np.ndarray:
        """Project points (N, K, 3) to x, y and the depth in metres, which is negative behind the camera.

        x runs to the right and y downward, each from -1 to 1 between the image's edges.
        """
        x, y, z = np.moveaxis((np.asarray(points_w) - self.pos_w[:, None]) @ self.axes_w, 2, 0)
        (height, width), depth_m = self.rgb.shape[1:3], -z
        half_height_m = np.where(depth_m == 0, 1e-9, depth_m) * np.tan(self.fovy_rad / 2)[:, None]
        return np.stack([x / half_height_m * (height / width), -y / half_height_m, depth_m], 2)


def plain_scenery(model: mujoco.MjModel, mounts: Mapping[str, Mount]) -> Scenery:
    """One scene as the model has it, in a fixed light without shadows, through ideal cameras."""
    light = filled(
        LIGHT, (1,), direction=_LIGHT_DIRECTION, key_rgb=0.55, ambient_rgb=0.45, falloff=(0, 0, 0, 1)
    )
    cameras = filled(CAMERA, (1, len(mounts)), gain_rgb=1, saturation=1)
    bodies = [model.body(i).name for i in range(model.nbody)]
    for camera, mount in zip(cameras[0], mounts.values()):
        if mount.body not in bodies:
            raise unknown("body", mount.body, filter(None, bodies))
        camera["body"], camera["pos"] = bodies.index(mount.body), mount.pos
        camera["axes"], camera["fovy_rad"] = matrix(mount.quat), np.radians(mount.fovy_deg)
    return Scenery(shapes_of(model)[None], light, cameras)


class Renderer:
    """A batch renderer of a model's scenes. It casts one ray through the centre of each pixel."""

    def __init__(
        self,
        model: mujoco.MjModel,
        mounts: Mapping[str, Mount],
        sizes: Mapping[str, tuple[int, int]],
        threads: int = 1,
    ) -> None:
        """`sizes` chooses among the `mounts`, and gives each a height and a width."""
        from footwork.tasks.vision.casting.caster import Caster  # LLVM is slow to import

        for name, size in sizes.items():
            if name not in mounts:
                raise unknown("camera", name, mounts)
            if not all(0 < side <= LARGEST_SIDE for side in size):
                raise UserError(f"an image's sides must be 1 to {LARGEST_SIDE} pixels, not {size}")
        self._names, self._sizes, self._bodies = list(mounts), dict(sizes), model.nbody
        self._plain = plain_scenery(model, mounts)
        self._cast = Caster(model, self._plain.shapes[0], threads)

    def __call__(
        self,
        body_pos_w: np.ndarray,
        body_quat_w: np.ndarray,
        looks: Looks | Scenery | None = None,
        steps: np.ndarray | int = 0,
    ) -> dict[str, np.ndarray]:
        """By camera, (N, height, width, 3) in 8-bit RGB, from (N, nbody, ...) poses.

        `looks` has a row for each scene, or one for all. Each scene's step decides its pixel noise.
        """
        return {name: x[0] for name, x in self._draw(body_pos_w, body_quat_w, looks, steps, has_depth=False)}

    def capture(
        self,
        body_pos_w: np.ndarray,
        body_quat_w: np.ndarray,
        looks: Looks | Scenery | None = None,
        steps: np.ndarray | int = 0,
    ) -> dict[str, Shot]:
        """As a call does, but with depth, segmentation and the cameras' poses."""
        return {
            name: Shot(*x) for name, x in self._draw(body_pos_w, body_quat_w, looks, steps, has_depth=True)
        }

    def close(self) -> None:
        """Do nothing, since it holds only memory."""

    def _draw(
        self,
        pos: np.ndarray,
        quat: np.ndarray,
        looks: Looks | Scenery | None,
        steps: np.ndarray | int,
        has_depth: bool,
    ) -> Iterator[tuple[str, list[np.ndarray]]]:
        count = len(pos)
        if (np.shape(pos), np.shape(quat)) != ((count, self._bodies, 3), (count, self._bodies, 4)):
            raise UserError(
                f"give poses of (N, {self._bodies}, 3) and (N, {self._bodies}, 4), one for each of the "
                f"model's bodies, not {np.shape(pos)} and {np.shape(quat)}"
            )
        poses, scenery = np.empty((count, self._bodies, 7), np.float32), self._scenery(looks, count)
        poses[..., :3], poses[..., 3:], poses[:, 0] = pos, quat, (0, 0, 0, 1, 0, 0, 0)
        for name, size in self._sizes.items():
            camera = scenery.cameras.take(self._names.index(name), 1)
            seeds = camera["noise_seed"].astype(np.int64) + np.asarray(steps, np.int64) * _NOISE_STRIDE
            camera["noise_seed"] = seeds % 2**24
            frames, images = self._cast(scenery._replace(cameras=camera), poses, size, has_depth)
            yield name, [*images, frames[:, 0], frames[:, 1:], camera["fovy_rad"].copy()]

    def _scenery(self, looks: Looks | Scenery | None, count: int) -> Scenery:
        if not isinstance(looks, Scenery):
            scenery = self._plain.take(np.zeros(count, int))
            if looks is not None and count:
                looks.change(scenery)
            return scenery
        # The kernel follows the numbers of bodies, geoms and textures without checking them.
        own, given = self._plain.shapes, looks.shapes[:, : self._plain.shapes.shape[1]]
        fits = given.shape[1] == own.shape[1] and looks.cameras.shape[1] == len(self._names)
        if not (
            fits
            and (given["geom"] == own["geom"]).all()
            and (given["texture"] <= own["texture"]).all()
            and all((x["body"] < self._bodies).all() for x in (looks.shapes, looks.cameras))
        ):
            raise UserError("these looks were drawn for another model or other cameras")
        if len(looks.light) not in (1, count):
            raise UserError(f"there are looks for {len(looks.light)} scenes, and poses for {count}")
        return looks if len(looks.light) == count else looks.take(np.zeros(count, int))
