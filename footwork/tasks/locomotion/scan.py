"""Heights of the ground around the robot."""

import torch
from torch import Tensor

from footwork.tasks.constant import Constant
from footwork.tasks.interface import Mirror
from footwork.tasks.sensing import Sensor
from footwork.tasks.world import World


class HeightScan:
    """A level grid, centred under the base, that turns with its heading."""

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
        return world.base_pos_w[:, 2:] - world.sim.ground_height(self._xy_w(world))

    def points_w(self, world: World) -> Tensor:
        xy_w = self._xy_w(world)
        return torch.cat([xy_w, world.sim.ground_height(xy_w)[..., None]], 2)

    def _xy_w(self, world: World) -> Tensor:
        (cos, sin), (x, y, _) = world.heading, world.base_pos_w.unbind(1)
        ahead, left = self._grid_h.like(x)
        both = [x + cos * ahead - sin * left, y + sin * ahead + cos * left]
        return torch.stack(both).permute(2, 1, 0)
