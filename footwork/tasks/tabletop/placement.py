"""Where things start on the table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks.world import World

MOST_TRIES = 256
_MISSED = 1e-5
"""The chance of a start at which no try had room for all."""


@dataclass(frozen=True)
class Area:
    """A rectangle in the base's frame in which an item's origin starts, and the range of its yaw."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]
    yaw_rad: tuple[float, float] = (-math.pi, math.pi)

    def __post_init__(self) -> None:
        if not all(len(x) == 2 and -math.inf < x[0] <= x[1] < math.inf for x in vars(self).values()):
            raise UserError(f"each range of {self} must be two finite numbers, the lower first")

    @property
    def centre_m(self) -> tuple[float, float]:
        """Its middle."""
        return sum(self.x_m) / 2, sum(self.y_m) / 2

    def turned(self, bearing_rad: float) -> "Area":
        """This area, turned about the base by whole quarter turns."""
        corners = np.exp(1j * bearing_rad) * (np.array(self.x_m) + 1j * np.array(self.y_m))
        x, y = (tuple(sorted(part.round(9).tolist())) for part in (corners.real, corners.imag))
        return Area(x, y, self.yaw_rad)


class Scatter:
    """Draws places uniformly from the items' areas, among the layouts in which no two are too close."""

    def __init__(self, names: Sequence[str], areas: Sequence[Area], room_m: Sequence[float]) -> None:
        """Two items start at least the sum of their `room_m` apart."""
        self._bounds = np.array([[x.x_m, x.y_m, x.yaw_rad] for x in areas]).transpose(2, 0, 1)
        self._apart_m = {(i, j): room_m[i] + room_m[j] for i, j in combinations(range(len(areas)), 2)}
        low, high = self._bounds[..., :2]
        trials = np.random.default_rng(0).uniform(low, high, (20_000, len(areas), 2))
        fits = self._slack_m(torch.tensor(trials)[None])[0] >= 0
        chance = float(fits.double().mean())
        self._tries = 1 if chance == 1 else math.ceil(math.log(_MISSED) / math.log1p(-max(chance, 1e-9)))
        if self._tries > 2 * MOST_TRIES:
            raise UserError(
                f"there is hardly room for {', '.join(names)}; give them larger or separate areas"
            )
        self._tries = min(self._tries, MOST_TRIES)
        self.example_m = trials[int(fits.long().argmax())]
        """One layout that fits, (items, 2)."""

    def __call__(self, world: World, count: int) -> tuple[Tensor, Tensor]:
        """Draw positions (count, items, 2) and yaws (count, items)."""
        low, high = world.tensor(self._bounds)
        tries = low[:, :2].lerp(high[:, :2], world.uniform(0, 1, count, self._tries, len(low), 2))
        places, best = tries[:, 0], self._slack_m(tries[:, :1])[:, 0]
        for other, slack in zip(tries.unbind(1)[1:], self._slack_m(tries).unbind(1)[1:]):
            places, best = torch.where((slack > best)[:, None, None], other, places), best.maximum(slack)
        return places, low[:, 2].lerp(high[:, 2], world.uniform(0, 1, count, len(low)))

    def _slack_m(self, tries: Tensor) -> Tensor:
        """For layouts (count, tries, items, 2): 0 if one fits, and else minus the room that it lacks."""
        slack = torch.zeros_like(tries[..., 0, 0])
        for (i, j), apart_m in self._apart_m.items():
            slack = slack.minimum((tries[:, :, i] - tries[:, :, j]).norm(dim=2) - apart_m)
        return slack
