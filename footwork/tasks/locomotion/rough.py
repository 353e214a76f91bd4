"""Walking on generated terrain: the terrain curriculum and the height scan."""

from dataclasses import replace

import torch
from torch import Tensor

from footwork.tasks import observations
from footwork.tasks.constant import Constant
from footwork.tasks.interface import Mirror
from footwork.tasks.legged import standing_start
from footwork.tasks.locomotion import recipes
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.terrain import Terrain, generate
from footwork.tasks.randomization import SensorError
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Privileged, Task, Term
from footwork.tasks.teacher import Teacher
from footwork.tasks.world import World


def on_terrain(flat: Task, settings: WalkSettings, seed: int) -> Task:
    """Move a walking task onto terrain that is generated from `seed`."""
    terrain = generate(settings.terrain, seed)
    kind = TerrainTeacher if settings.terrain.curriculum == "progress" else TerrainCurriculum
    curriculum, nearby = kind(terrain, flat.terminations["fell"]), HeightScan(7, 5, 0.15)
    task = replace(
        flat,
        scene=terrain.add_to,
        start=curriculum.start,
        critic={**flat.critic, "ground": Privileged(nearby.heights, nearby.mirror)},
        truncations={"crossed": curriculum.crossed},
        curricula={**flat.curricula, "terrain_level": curriculum.update_levels},
        recipes=recipes.for_terrain(flat.robot),
    )
    if not settings.terrain.scan:
        return task
    scan, errors = HeightScan(11, 7, 0.1), {"height_scan": SensorError("height_scan", noise=0.02, bias=0.02)}
    return replace(
        task,
        sensors={"height_scan": scan.sensor},
        actor={**task.actor, "height_scan": observations.reading("height_scan", scan.mirror)},
        randomizers={**task.randomizers, **(errors if settings.randomization.enabled else {})},
    )


class TerrainCurriculum:
    """The terrain curriculum. In training, an environment keeps its kind of tile and earns its level."""

    def __init__(self, terrain: Terrain, failed: Term) -> None:
        self._centers_w = Constant(terrain.centers_w)
        self._levels, self._kinds = terrain.centers_w.shape[:2]
        self._half_tile_m, self._failed = terrain.half_tile_m, failed

    def start(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        """An initial state in the middle of a tile. Outside training, the tile is a random one."""
        if world.training:
            level, kind = self._tiles(world, ids)
        else:
            level, kind = (_draw(world, count, len(ids)) for count in (self._levels, self._kinds))
        world.buffer("tile_center_w", 3)[ids] = center_w = self._centers_w.like(ids)[level, kind]
        qpos, qvel = standing_start(world, ids)
        qpos[:, :3] += center_w
        qpos[:, :2] += world.uniform(-0.15, 0.15, len(ids), 2)
        return qpos, qvel

    def crossed(self, world: World) -> Tensor:
        """Truncation for a robot that has left its tile."""
        return self._reach(world) > 1

    def update_levels(self, world: World, ids: Tensor) -> Tensor:
        """Move a level down after a fall or for being stuck, or else up for getting halfway out."""
        levels = world.buffer("terrain_level")
        level = (levels[ids] + self._outcome(world, ids)).clamp(min=0)
        # Past the top it goes anywhere, so that easy ground is not forgotten.
        levels[ids] = torch.where(level < self._levels, level, _draw(world, self._levels, len(ids)))
        return levels[ids]

    def _tiles(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The level and the kind of these environments' next tiles in training."""
        levels = world.buffer("terrain_level")
        # Each sees few episodes, so not all start at the bottom.
        is_first = world.scheduled(lambda: float(not world.steps))
        levels[ids] += is_first * (_draw(world, (self._levels + 1) // 2, len(ids)) - levels[ids])
        return levels[ids].long(), ids % self._kinds

    def _outcome(self, world: World, ids: Tensor) -> Tensor:
        """-1 after a fall or for being stuck, or else 1 for getting halfway out, or else 0."""
        wanted = world.command[ids, :2]
        speed_squared, progress = wanted.square().sum(1), (wanted * world.base_twist_h[ids, :2]).sum(1)
        stuck = (speed_squared > 0.3**2) & (progress < 0.3 * speed_squared)
        return torch.where(stuck | self._failed(world)[ids], -1.0, (self._reach(world)[ids] > 0.5).float())

    def _reach(self, world: World) -> Tensor:
        """0 in the middle of the tile, and 1 on its edge."""
        offset = world.base_pos_w - world.buffer("tile_center_w", 3)
        return offset[:, :2].abs().amax(1) / self._half_tile_m


class TerrainTeacher(TerrainCurriculum):
    """The terrain curriculum by learning progress. In training, a teacher draws each episode's tile."""

    def __init__(self, terrain: Terrain, failed: Term) -> None:
        super().__init__(terrain, failed)
        self.teacher = Teacher("terrain", [(0, self._levels), (0, self._kinds)], [self._levels, self._kinds])

    def update_levels(self, world: World, ids: Tensor) -> Tensor:
        """Score these episodes' tiles by success or failure, and return their levels."""
        outcome, drawn = self._outcome(world, ids), self.teacher.parameters(world)[ids]
        self.teacher.observe(world, ids, drawn, outcome.clamp(min=0), weights=outcome.abs())
        return drawn[:, 0].floor()

    def _tiles(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        level, kind = self.teacher.draw(world, ids).long().unbind(1)
        return level.clamp(max=self._levels - 1), kind.clamp(max=self._kinds - 1)


def _draw(world: World, choices: int, count: int) -> Tensor:
    return world.uniform(0, choices, count).long().clamp(max=choices - 1)


class HeightScan:
    """A height scan: a level grid, centred under the base, that turns with its heading."""

    def __init__(self, along: int, across: int, spacing_m: float) -> None:
        x, y = ((torch.arange(count) - (count - 1) / 2) * spacing_m for count in (along, across))
        self._grid_h = Constant(torch.cartesian_prod(x, y).T[..., None])
        source = torch.arange(along * across).view(along, across).flip(1).flatten().tolist()
        self.mirror = Mirror(tuple(source), (1.0,) * len(source))
        self.sensor = Sensor(
            self.heights,
            f"Metres from the ground up to the base's origin, on a level grid of {along} by {across} points, "
            f"{spacing_m} m apart, centred under the base and turned with its heading. "
            "Rows run from back to front, and each row from right to left.",
            self.points_w,
        )

    def heights(self, world: World) -> Tensor:
        """Heights of the base above the grid's points, (N, points)."""
        return world.base_pos_w[:, 2:] - world.sim.ground_height(self._xy_w(world))

    def points_w(self, world: World) -> Tensor:
        """The grid's points on the ground, (N, points, 3)."""
        xy_w = self._xy_w(world)
        return torch.cat([xy_w, world.sim.ground_height(xy_w)[..., None]], 2)

    def _xy_w(self, world: World) -> Tensor:
        (cos, sin), (x, y, _) = world.heading, world.base_pos_w.unbind(1)
        ahead, left = self._grid_h.like(x)
        both = [x + cos * ahead - sin * left, y + sin * ahead + cos * left]
        return torch.stack(both).permute(2, 1, 0)
