"""Which tile of a terrain each environment is on, and the curriculum that moves it between levels."""

import torch
from torch import Tensor

from footwork.tasks.constant import Constant
from footwork.tasks.locomotion.scene import standing_start
from footwork.tasks.locomotion.terrain import Terrain
from footwork.tasks.task import Term
from footwork.tasks.world import World


class Course:
    """In training, an environment keeps its kind of tile and earns its level. Otherwise both are drawn."""

    def __init__(self, terrain: Terrain, failed: Term) -> None:
        self._centers_w = Constant(terrain.centers_w)
        self._levels, self._kinds = terrain.centers_w.shape[:2]
        self._half_tile_m, self._failed = terrain.half_tile_m, failed

    def start(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        levels = world.buffer("terrain_level")
        if (
            world.training and not world.steps
        ):  # an environment sees few episodes, so not all start at the bottom
            levels[ids] = _draw(world, (self._levels + 1) // 2, len(ids)).float()
        level, kind = levels[ids].long(), ids % self._kinds
        if not world.training:
            level, kind = (_draw(world, count, len(ids)) for count in (self._levels, self._kinds))
        world.buffer("tile_center_w", 3)[ids] = center_w = self._centers_w.like(ids)[level, kind]
        qpos, qvel = standing_start(world, ids)
        qpos[:, :3] += center_w
        qpos[:, :2] += world.uniform(-0.15, 0.15, len(ids), 2)
        return qpos, qvel

    def crossed(self, world: World) -> Tensor:
        return self._reach(world) > 1

    def promote(self, world: World, ids: Tensor) -> Tensor:
        """Down for falling, or for being stuck when time ran out; else up for getting halfway out."""
        levels, wanted = world.buffer("terrain_level"), world.command[ids, :2]
        speed_squared, progress = wanted.square().sum(1), (wanted * world.base_twist_h[ids, :2]).sum(1)
        stuck = (speed_squared > 0.3**2) & (progress < 0.3 * speed_squared)
        change = torch.where(stuck | self._failed(world)[ids], -1.0, (self._reach(world)[ids] > 0.5).float())
        level = (levels[ids] + change).clamp(min=0)
        # Past the top it goes anywhere, so that easy ground is not forgotten.
        levels[ids] = torch.where(level < self._levels, level, _draw(world, self._levels, len(ids)))
        return levels[ids]

    def _reach(self, world: World) -> Tensor:
        """0 in the middle of the tile, and 1 on its edge."""
        offset = world.base_pos_w - world.buffer("tile_center_w", 3)
        return offset[:, :2].abs().amax(1) / self._half_tile_m


def _draw(world: World, choices: int, count: int) -> Tensor:
    return torch.randint(choices, (count,), generator=world.generator, device=world.device)
