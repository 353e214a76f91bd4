"""Rendering a task's cameras in its environments, and visual domain randomization."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.vision.renderer import Looks, Mount, Renderer
from footwork.tasks.world import World

_BUFFERS = [f"looks_{name}" for name in Looks._fields]


@dataclass(frozen=True)
class Appearance(Randomizer):
    """Visual domain randomization: camera poses, light and colours, each off by up to this much."""

    cameras: int
    camera_m: float
    camera_rad: float
    light: float
    """Brightness runs from 0 to 1; the direction moves three times as far."""
    colour: float
    """On each of red, green and blue, from 0 to 1. The table's moves twice as far."""

    def reset(self, draw: Draw) -> None:
        world, mounts = draw.world, (self.cameras, 3)
        shapes = (mounts, mounts, (3,), (2,), (world.sim.model.nbody, 3))
        sizes = (self.camera_m, self.camera_rad, 3 * self.light, self.light, self.colour)
        for name, shape, size in zip(_BUFFERS, shapes, sizes):
            world.buffer(name, *shape)[draw.ids] = draw.uniform((-size, size), *shape)
        world.buffers["looks_tint"][draw.ids, 0] *= 2


def render(
    world: World, mounts: Mapping[str, Mount], sizes: Mapping[str, tuple[int, int]], ids: Tensor
) -> dict[str, np.ndarray]:
    """Render the cameras in `sizes` for the environments `ids`: (n, height, width, 3), 8-bit RGB."""
    if not sizes:
        return {}
    sim = world.sim
    renderer = world.constant(("renderer", *sizes.items()), lambda: Renderer(sim.model, mounts, sizes))
    drawn = [world.buffers[name][ids].numpy(force=True) for name in _BUFFERS if name in world.buffers]
    return renderer(
        sim.body_pos_w[ids].numpy(force=True),
        sim.body_quat_w[ids].numpy(force=True),
        Looks(*drawn) if drawn else None,
    )
