"""Drawing whole scenes from seeds, with their light and their cameras."""

from collections.abc import Mapping, Sequence
from functools import partial

import mujoco
import numpy as np

from footwork.tasks.vision.looks import distractors, robot, surroundings
from footwork.tasks.vision.looks.chance import Chance, change, floats
from footwork.tasks.vision.looks.layout import Layout, Rectangle
from footwork.tasks.vision.looks.settings import VisualSettings
from footwork.tasks.vision.renderer import Looks, Mount
from footwork.tasks.vision.scenery import Scenery, joined, new_shapes

_WARM, _GREEN = floats(1, 0, -1), floats(-0.5, 1, -0.5)


class LooksSampler:
    """Draws the looks of a model's scenes, for a `Renderer` of the same model and mounts."""

    def __init__(
        self,
        model: mujoco.MjModel,
        mounts: Mapping[str, Mount],
        settings: VisualSettings,
        area_m: Rectangle | None = None,
        table: str | None = None,
    ) -> None:
        """The last three are as in `Visuals`."""
        self.layout, self.settings = Layout(model, mounts, area_m, table), settings

    def __call__(self, seeds: Sequence[int] | np.ndarray) -> Scenery:
        """One scene for each seed, which alone decides it."""
        layout, settings, count = self.layout, self.settings, len(seeds)
        stream = partial(Chance, np.asarray(seeds, np.int64))
        shapes, light, cameras = scenery = layout.plain.take(np.zeros(count, int))
        if not count:
            return scenery
        self._small_changes(stream("small changes")).change(scenery)
        self._recolour_items(shapes, stream("item_colour"))
        if layout.table is not None:
            table = shapes[:, layout.table]
            surroundings.colour_table(table, layout, stream("table_colour"), settings.table_colour)
            surroundings.texture_table(table, layout, stream("table_texture"), settings.table_texture)
        added, standing = [], new_shapes((count, 0))
        if len(layout.robot):
            robot.recolour(shapes, layout, stream("robot_colour"), settings.robot_colour)
            if settings.robot_shape:
                added.append(robot.reshape(shapes, layout, stream("robot_shape"), settings.robot_shape))
        if settings.distractors[1]:
            added.append(standing := distractors.scatter(layout, stream("distractors"), settings.distractors))
        if settings.background:
            added.append(
                surroundings.add_background(
                    shapes, standing, layout, stream("background"), settings.background
                )
            )
        self._relight(light, stream("lighting"))
        self._move_cameras(cameras, stream("camera poses"))
        self._vary_sensors(cameras, stream("sensors"))
        return Scenery(joined(shapes, *added), light, cameras)

    def _small_changes(self, chance: Chance) -> Looks:
        settings, mounts = self.settings, (len(self.layout.mounts), 3)
        shapes = (mounts, mounts, (3,), (2,), (self.layout.model.nbody, 3))
        sizes = (settings.camera_m, settings.camera_rad, 3 * settings.light, settings.light, settings.colour)
        looks = Looks(*(chance.uniform(-size, size, *shape) for shape, size in zip(shapes, sizes)))
        looks.tint[:, 0] *= 2
        return looks

    def _recolour_items(self, shapes: np.ndarray, chance: Chance) -> None:
        items, most = self.layout.items, self.settings.item_colour
        drawn = 1 + chance.middling(-most, most, self.layout.model.nbody, 2)[:, self.layout.bodies[items]]
        rgb = shapes["rgb"][:, items]
        top = rgb.max(2, keepdims=True)
        shapes["rgb"][:, items] = ((top + (rgb - top) * drawn[..., :1]) * drawn[..., 1:]).clip(0, 1)

    def _relight(self, light: np.ndarray, chance: Chance) -> None:
        settings, layout = self.settings, self.layout
        direction, fill_direction = _downward(chance, 0.4), _downward(chance, 0.0)
        ambient, fill = chance.uniform(0.3, 0.75, 1), chance.often_least(0, 0.3, 1)
        # The table stays about as bright, so that `brightness` alone says how dim the scene is.
        key = np.maximum(0.95 - ambient + fill * fill_direction[:, 2:], 0.1) / np.maximum(
            -direction[:, 2:], 0.65
        )
        slope = chance.uniform(-1, 1, 2) * chance.often_least(0, 1.8 / layout.scale, 1)
        change(
            light,
            chance.happens(settings.lighting),
            direction=direction,
            key_rgb=key,
            ambient_rgb=ambient,
            fill_direction=fill_direction,
            fill_rgb=fill,
            specular=np.maximum(chance.uniform(-0.6, 0.8), 0),
            falloff=np.column_stack([slope, 0 * ambient, 1 - (slope * layout.area_m.mean(0)).sum(1)]),
        )
        light["shadow"] = chance.happens(settings.shadows) * np.minimum(chance.uniform(0.3, 1.4), 1)
        brightness = chance.middling(*settings.brightness, 1)
        cast = chance.often_least(0, settings.colour_cast, 1)
        warmth, green = chance.uniform(-1, 1, 1), chance.uniform(-0.3, 0.3, 1)
        for name in ("key_rgb", "ambient_rgb", "fill_rgb"):  # a lamp and a window differ a little
            own = (warmth + chance.uniform(-0.4, 0.4, 1)).clip(-1, 1)
            light[name] *= brightness * (1 + cast * (own * _WARM + green * _GREEN))

    def _move_cameras(self, cameras: np.ndarray, chance: Chance) -> None:
        settings, is_fixed, count = self.settings, self.layout.is_fixed_camera, cameras.shape[1]
        amount = chance.uniform(-0.2, 1.6, count, 1).clip(0, 1) * is_fixed[:, None]
        cameras["pos"] += amount * settings.fixed_camera_m * chance.uniform(-1, 1, count, 3)
        cameras["axes"] = cameras["axes"] @ chance.turn(amount * settings.fixed_camera_rad, count)
        zoom = np.where(is_fixed, amount[..., 0] * settings.fixed_camera_fov, settings.link_camera_fov)
        cameras["fovy_rad"] *= 1 + zoom * chance.uniform(-1, 1, count)

    def _vary_sensors(self, cameras: np.ndarray, chance: Chance) -> None:
        settings, count = self.settings, cameras.shape[1]
        change(
            cameras,
            chance.happens(settings.tone, count),
            gain_rgb=chance.middling(0.92, 1.08, count, 3),
            vignette=chance.often_least(0, 0.3, count),
            saturation=chance.middling(0.65, 1.25, count),
            curve=chance.middling(-0.45, 0.6, count),
            black=chance.middling(-0.06, 0.1, count),
        )
        cameras["gain_rgb"] *= chance.middling(*settings.exposure, count, 1)
        cameras["blur_px"] = chance.often_least(*settings.blur_px, count)
        low, high = settings.pixel_noise
        cameras["noise"] = low + (high - low) * chance.often_least(0, 1, count) ** 2
        cameras["noise_seed"] = chance.uniform(0, 2**24, count)


def _downward(chance: Chance, least_sine: float) -> np.ndarray:
    """Directions (N, 3), uniform over those whose slope below the horizon has at least this sine."""
    sine, bearing = chance.uniform(least_sine, 1), chance.uniform(0, 2 * np.pi)
    level = np.sqrt(1 - sine**2)
    return np.column_stack([level * np.cos(bearing), level * np.sin(bearing), -sine])
