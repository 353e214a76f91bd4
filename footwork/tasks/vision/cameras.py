"""Rendering a task's cameras in its environments, and the randomizer that gives each episode its looks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np
from torch import Tensor

from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.sensing import Sensing
from footwork.tasks.vision.looks.layout import Rectangle
from footwork.tasks.vision.looks.sampler import LooksSampler
from footwork.tasks.vision.looks.settings import VisualSettings
from footwork.tasks.vision.renderer import Mount, Renderer, Shot
from footwork.tasks.vision.scenery import Scenery
from footwork.tasks.world import World

SEED = "looks_seed"
"""The world's buffer that has each environment's seed of its looks."""
_SEEDS = 2.0**24
"""A float32 holds every whole number below this. The compiled step takes no int that large."""


@dataclass(frozen=True)
class Visuals(Randomizer):
    """Visual domain randomization. An episode draws only a seed, from which its images derive the rest."""

    settings: VisualSettings = field(default_factory=VisualSettings)
    area_m: Rectangle | None = None
    """The ranges of x and y in which items start and move. By default, 0.1 m around the model's own."""
    table: str | None = None
    """The geom that things stand on. By default, the highest fixed one under the area."""

    def sampler(self, model: mujoco.MjModel, mounts: Mapping[str, Mount]) -> LooksSampler:
        """The function from seeds to looks, for a `Renderer` outside any environment."""
        return LooksSampler(model, mounts, self.settings, self.area_m, self.table)

    def setup(self, world: World, sensing: Sensing) -> None:
        world.constants[Visuals] = self

    def reset(self, draw: Draw) -> None:
        draw.world.buffer(SEED)[draw.ids] = draw.uniform((0, _SEEDS))


@dataclass(frozen=True)
class Appearance(Randomizer):
    """The small changes of `Visuals` alone: camera poses, light and colours, each off by up to this much."""

    cameras: int
    camera_m: float
    camera_rad: float
    light: float
    """Brightness runs from 0 to 1; the direction moves three times as far."""
    colour: float
    """On each of red, green and blue, from 0 to 1. The table's moves twice as far."""

    def setup(self, world: World, sensing: Sensing) -> None:
        sizes = {name: x for name, x in vars(self).items() if name != "cameras"}
        Visuals(VisualSettings().only(**sizes)).setup(world, sensing)

    def reset(self, draw: Draw) -> None:
        Visuals().reset(draw)


class _EpisodeLooks:
    """The looks of a world's environments, which are derived again only where the seed has changed."""

    def __init__(self, sampler: LooksSampler, count: int) -> None:
        self._sampler, self._seeds = sampler, np.full(count, -1)
        self._kept = Scenery(*(np.zeros((count, *x.shape[1:]), x.dtype) for x in sampler([0])))

    def __call__(self, ids: np.ndarray, seeds: np.ndarray) -> Scenery:
        if (is_stale := self._seeds[ids] != seeds).any():
            for kept, fresh in zip(self._kept, self._sampler(seeds[is_stale])):
                kept.view(f"V{kept.itemsize}")[ids[is_stale]] = fresh.view(f"V{kept.itemsize}")  # as bytes
            self._seeds[ids] = seeds
        return self._kept.take(ids)


def render(
    world: World, mounts: Mapping[str, Mount], sizes: Mapping[str, tuple[int, int]], ids: Tensor
) -> dict[str, np.ndarray]:
    """Render the cameras in `sizes` for the environments `ids`: (n, height, width, 3), 8-bit RGB."""
    return _renderer(world, mounts, sizes)(*_scenes(world, mounts, ids)) if sizes else {}


def capture(
    world: World, mounts: Mapping[str, Mount], sizes: Mapping[str, tuple[int, int]], ids: Tensor
) -> dict[str, Shot]:
    """As `render`, but with depth, segmentation and each camera's pose."""
    return _renderer(world, mounts, sizes).capture(*_scenes(world, mounts, ids)) if sizes else {}


def _renderer(world: World, mounts: Mapping[str, Mount], sizes: Mapping[str, tuple[int, int]]) -> Renderer:
    key, threads = (Renderer, repr(mounts), *sizes.items()), getattr(world.sim, "threads", 1)
    return world.constant(key, lambda: Renderer(world.sim.model, mounts, sizes, threads))


def _scenes(
    world: World, mounts: Mapping[str, Mount], ids: Tensor
) -> tuple[np.ndarray, np.ndarray, Scenery | None, np.ndarray]:
    sim, rows, looks = world.sim, np.arange(world.num_envs)[ids.numpy(force=True)], None
    if visuals := world.constants.get(Visuals):
        key = _EpisodeLooks, repr(mounts)
        episodes = world.constant(
            key, lambda: _EpisodeLooks(visuals.sampler(sim.model, mounts), world.num_envs)
        )
        looks = episodes(rows, world.buffer(SEED)[ids].long().numpy(force=True))
    pos, quat, steps = (
        x[ids].numpy(force=True) for x in (sim.body_pos_w, sim.body_quat_w, world.episode_steps)
    )
    return pos, quat, looks, steps
