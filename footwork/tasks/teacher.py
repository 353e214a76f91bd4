"""An automatic curriculum: task parameters are drawn most often where the policy's score changes most."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks.task import Term
from footwork.tasks.world import World

QUANTILES = 1024
"""Bins are drawn from this many quantiles of the progress, since a look-up can be compiled."""
SLOW_WINDOWS = 3
"""The slow mean of a bin's scores looks this many times as far back as the fast one."""


@dataclass(frozen=True)
class Teacher:
    """A sampler of task parameters by absolute learning progress (ALP), over a grid of bins.

    A bin's progress is the distance between a fast and a slow moving mean of its scores. So what is mastered
    and what is out of reach are both drawn seldom, and what is being forgotten comes back.
    All of its state is in the world, and so in checkpoints. `draw` and `observe` compile with the step.
    """

    name: str
    """Each of a task's teachers needs its own."""
    ranges: Sequence[tuple[float, float]]
    """The lowest and highest value of each parameter."""
    bins: Sequence[int]
    """The number of bins along each parameter."""
    uniform_fraction: float = 0.2
    """The fraction of draws that are uniform, which find progress where there was none."""
    window: float = 20.0
    """About how many of a bin's latest scores its fast mean is over."""
    update_every: int = 8
    """Control steps between updates of the progress. Each takes an environment's latest score only."""

    def __post_init__(self) -> None:
        try:  # as tuples, so that it can be a key of the world's constants
            object.__setattr__(self, "ranges", tuple((float(low), float(high)) for low, high in self.ranges))
            object.__setattr__(self, "bins", tuple(self.bins))
        except (TypeError, ValueError):
            raise self._error("needs a list of (low, high) ranges, and a list of bin counts") from None
        if not self.ranges or len(self.ranges) != len(self.bins):
            raise self._error(f"has {len(self.ranges)} ranges and {len(self.bins)} bin counts; give one each")
        if not all(0 <= high - low < math.inf for low, high in self.ranges):
            raise self._error(f"needs finite ranges with the lower end first, not {self.ranges}")
        if not all(isinstance(x, Integral) and x > 0 for x in self.bins) or math.prod(self.bins) > QUANTILES:
            raise self._error(f"needs whole bin counts from 1, and at most {QUANTILES} bins, not {self.bins}")
        if not (0 <= self.uniform_fraction <= 1 and 0 < self.window < math.inf):
            raise self._error("needs a uniform_fraction from 0 to 1, and a finite window above 0")
        if not (isinstance(self.update_every, Integral) and self.update_every > 0):
            raise self._error(f"needs a whole update_every from 1, not {self.update_every}")

    def draw(self, world: World, ids: Tensor) -> Tensor:
        """Draw new parameters for these environments, (len(ids), P). Outside training they are uniform."""
        (low, span, bins), count = self._grid(world), len(self.bins)
        place, quantile = world.uniform(0, 1, len(ids), count + 1).split([count, 1], 1)
        if world.training:
            self._results(world), self._means(world)  # a resumed run may update before it observes
            found = self._quantiles(world)[(quantile[:, 0] * QUANTILES).long().clamp(max=QUANTILES - 1)]
            place = torch.where(found > 0, (found - 1 + place) / bins, place)
        self.parameters(world)[ids] = drawn = low + span * place
        return drawn

    def parameters(self, world: World) -> Tensor:
        """What each environment drew last, (N, P)."""
        return world.buffer(f"teacher/{self.name}", len(self.bins))

    def curriculum(self, score: Term) -> Callable[[World, Tensor], Tensor]:
        """An entry of `Task.curricula` that scores each episode at its end, and logs the first parameter."""

        def update(world: World, ids: Tensor) -> Tensor:
            scores, parameters = score(world), self.parameters(world)[ids]
            if not isinstance(scores, Tensor) or scores.shape != (world.num_envs,):
                raise self._error("needs a score that returns a tensor of shape (N,)")
            self.observe(world, ids, parameters, scores[ids])
            return parameters[:, 0]

        return update

    def observe(
        self, world: World, ids: Tensor, parameters: Tensor, scores: Tensor, weights: Tensor | float = 1.0
    ) -> None:
        """Note the scores (len(ids),) that these environments reached at parameters (len(ids), P).

        Each counts as `weights` of a whole score. One that is not finite, or outside training, is left out.
        """
        if scores.shape != ids.shape or parameters.shape != (len(ids), len(self.bins)):
            needed = f"parameters (len(ids), {len(self.bins)}) and scores (len(ids),)"
            raise self._error(f"observes {needed}, not {tuple(parameters.shape)} and {tuple(scores.shape)}")
        if world.training:
            weights, results = weights * torch.ones_like(scores, dtype=torch.float32), self._results(world)
            rows = torch.column_stack([weights, scores.float(), parameters.float()])
            results[ids] = rows.where((rows.sum(1).isfinite() & (weights > 0))[:, None], results[ids])

    def competence(self, world: World) -> Tensor:
        """The recent mean score in each bin, of the shape `bins`. It is 0 where there has been none."""
        return self._fast_and_slow(world)[0].view(*self.bins)

    def progress(self, world: World) -> Tensor:
        """The absolute learning progress in each bin, of the shape `bins`."""
        fast, slow = self._fast_and_slow(world)
        change = (fast - slow).abs()
        return (change * (change > 1e-5 * slow.abs())).view(*self.bins)  # rounding is no progress

    def _results(self, world: World) -> Tensor:
        """Each environment's latest weight, score and parameters. They wait there, so that no step pools."""
        world.every(f"teacher/{self.name}", self.update_every, self._update)
        return world.buffer(f"teacher/{self.name}/results", 2 + len(self.bins))

    def _update(self, world: World) -> None:
        means, results = self._means(world), self._results(world)
        weights, scores, index = results[:, 0], results[:, 1], self._bin_of(world, results[:, 2:])
        sums = means.new_zeros(2, means.shape[2])
        for row, values in zip(sums, (scores * weights, weights)):
            row.index_add_(0, index, values)  # along one axis it adds in order, with any number of threads
        rates = -(-sums[1] / world.tensor([[self.window], [SLOW_WINDOWS * self.window]])).expm1()
        means.lerp_(sums / sums[1].clamp(min=1e-12), rates[:, None])
        results.zero_()
        self._update_quantiles(world)

    def _update_quantiles(self, world: World) -> None:
        def make() -> tuple[Tensor, Tensor]:
            count = round(QUANTILES * (1 - self.uniform_fraction))
            axes = [torch.arange(1.0, x + 1, device=world.device) for x in self.bins]
            fractions = (torch.arange(count, device=world.device) + 0.5) / count
            return fractions, torch.cartesian_prod(*axes).view(-1, len(axes))

        fractions, coordinates = world.constant((self, "quantiles"), make)
        totals = self.progress(world).flatten().cumsum(0)
        chosen = torch.searchsorted(totals, fractions * totals[-1]).clamp(max=len(totals) - 1)
        self._quantiles(world)[: len(chosen)] = coordinates.index_select(0, chosen) * (totals[-1] > 0)

    def _quantiles(self, world: World) -> Tensor:
        """The bin at each quantile of the draws, counted from 1 along each parameter. Zeros mean uniform."""
        return world.table(f"teacher/{self.name}/quantiles", QUANTILES, len(self.bins))

    def _means(self, world: World) -> Tensor:
        """The fast and the slow moving mean, of the scores and of 1, which corrects for the start at 0."""
        return world.table(f"teacher/{self.name}/means", 2, 2, math.prod(self.bins))

    def _fast_and_slow(self, world: World) -> Tensor:
        totals, weights = self._means(world).unbind(1)
        return totals / weights.clamp(min=1e-12)

    def _grid(self, world: World) -> tuple[Tensor, ...]:
        """The lower end, the span and the number of bins of each parameter."""
        rows = [(low, high - low, count) for (low, high), count in zip(self.ranges, self.bins)]
        return world.constant(self, lambda: world.tensor(rows).unbind(1))

    def _bin_of(self, world: World, parameters: Tensor) -> Tensor:
        low, span, bins = self._grid(world)
        along = ((parameters - low) * (bins / span)).nan_to_num(0).floor().clamp(min=0).minimum(bins - 1)
        strides = world.tensor([math.prod(self.bins[i + 1 :]) for i in range(len(self.bins))])
        return (along * strides).sum(1).long()

    def _error(self, problem: str) -> UserError:
        return UserError(f"the teacher {self.name!r} {problem}")
