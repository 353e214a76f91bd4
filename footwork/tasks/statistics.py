"""What an environment counts for logs and evaluation."""

import logging
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from footwork import renaming
from footwork.tasks.task import Task
from footwork.tasks.world import World

log = logging.getLogger(__name__)


class Episodes(NamedTuple):
    """The episodes that ended in one step."""

    ids: Tensor
    returns: Tensor
    seconds: Tensor
    failed: Tensor
    succeeded: Tensor
    metrics: dict[str, Tensor]
    """Each of the task's metrics, averaged over the episode."""


class Statistics:
    """Episode statistics, reward terms and faults, averaged from one report to the next.

    The long episodes that end between two reports of a training run are no fair sample: they are the failures
    and the staggered first ones. With `estimates`, the episode metrics come from all of the steps instead.
    """

    def __init__(self, task: Task, world: World, estimates: bool = False) -> None:
        self._task, self._world, self._estimates = task, world, estimates
        self._totals = world.buffer("episode_totals", 1 + len(task.metrics), episodic=True)
        # Each environment keeps its own sums, so that a step never looks across them.
        self._step_sums = world.buffer("step_sums", 2 + len(task.metrics) + len(task.rewards))
        self._end_sums = world.buffer("end_sums", 6 + len(task.metrics))
        self._level_sums = world.buffer("level_sums", len(task.curricula))
        self._sums: dict[str, list[float]] = {}  # name: [total, count], since the last report
        self._causes = ("action", "physics", *(f"reward/{name}" for name in task.rewards), "observations")
        self._fault_counts = world.buffer("fault_counts", len(self._causes))
        self._cause_numbers = torch.arange(len(self._causes), device=world.device)
        self.faults: Counter[str] = Counter()
        """How many episodes ended on a number that was not finite, by where it showed first."""

    def add_step(self, reward: Tensor, reward_terms: Tensor, metrics: list[Tensor]) -> None:
        """Count one control step of every environment."""
        values = torch.stack([reward, *metrics], 1).float().nan_to_num_(0, 0, 0)
        self._totals += values
        self._step_sums += torch.column_stack([torch.ones_like(reward), values, reward_terms.T])

    def add(self, name: str, values: Tensor) -> None:
        """Add values to the mean that is reported under this name."""
        sums = self._sums.setdefault(name, [0.0, 0])
        sums[0] += values.sum().item()
        sums[1] += values.numel()

    def add_levels(self, curriculum: int, ids: Tensor, levels: Tensor) -> None:
        """Count a curriculum's levels for episodes that `end_episodes` has counted."""
        self._level_sums[ids, curriculum] += levels

    def add_causes(self, ids: Tensor, causes: Tensor) -> None:
        """Count the faults that ended these episodes, by their places among the causes. -1 is none."""
        self._fault_counts[ids] += causes[:, None] == self._cause_numbers

    def collect_faults(self) -> None:
        """Bring `faults` up to date with what `add_causes` has counted."""
        for name, count in zip(self._causes, self._fault_counts.sum(0).tolist()):
            self.add_faults(name, int(count))
        self._fault_counts.zero_()

    def add_faults(self, name: str, count: int) -> None:
        """Count episodes that ended on a number that is not finite."""
        if count and name not in self.faults:
            log.warning("a number that is not finite in %s ended an episode; such faults are counted", name)
        self.faults += Counter({name: count})

    def so_far(self) -> Tensor:
        """Each running episode's steps, return and summed metrics, side by side."""
        return torch.column_stack([self._world.episode_steps, self._totals])

    def episodes(self, ids: Tensor, terminated: Tensor, succeeded: Tensor | None, so_far: Tensor) -> Episodes:
        """The results of these environments' episodes, from what `so_far` gave at their ends."""
        rows, failed = so_far[ids], terminated[ids]
        metrics = dict(zip(self._task.metrics, (rows[:, 2:] / rows[:, :1]).unbind(1)))
        success = ~failed if succeeded is None else ~failed & succeeded[ids]
        return Episodes(ids, rows[:, 1], rows[:, 0] * self._world.control_dt, failed, success, metrics)

    def end_episodes(self, ids: Tensor, terminated: Tensor, succeeded: Tensor | None) -> Episodes:
        """Count the episodes that have just ended, and return their results."""
        ended, world = self.episodes(ids, terminated, succeeded, self.so_far()), self._world
        early = ended.failed | (world.episode_steps < world.buffers["step_limit"])[ids]
        columns = [torch.ones_like(ended.returns), early, *ended[1:-1], *ended.metrics.values()]
        self._end_sums[ids] += torch.stack(columns, 1)
        return ended

    def report(self) -> dict[str, float]:
        """Means since the last report, of episodes and of reward terms per second, and the fault totals."""
        self.collect_faults()
        task, all_sums = self._task, (self._step_sums, self._end_sums, self._level_sums)
        (samples, *of_steps), (ends, early, *of_ends), levels = (x.double().sum(0).tolist() for x in all_sums)
        names = ("return", "seconds", "failed", "success", *task.metrics)
        episodes = {name: total / ends for name, total in zip(names, of_ends) if ends}
        if self._estimates and samples:
            episodes = self._estimated(
                [x / samples for x in of_steps], early / samples, ends / samples, episodes
            )
        if not task.success:
            episodes.pop("success", None)
        terms = zip(task.rewards, of_steps[1 + len(task.metrics) :])
        report = {
            **{f"episode/{name}": x for name, x in episodes.items()},
            **{
                f"curriculum/{k}": x / ends
                for k, x in zip(task.curricula, levels)
                if ends and self._world.training
            },
            **{name: total / count for name, (total, count) in self._sums.items() if count},
            **{f"reward/{name}": total / samples for name, total in terms if samples},
            **{f"faults/{name}": float(count) for name, count in self.faults.items()},
        }
        self._sums = {}
        for sums in all_sums:
            sums.zero_()
        return renaming.Terms(report)

    def _estimated(
        self, means: list[float], hazard: float, end_rate: float, ended: dict[str, float]
    ) -> dict[str, float]:
        """Whole episodes of the present policy, taking an early end to be equally likely at every step."""
        task, failing = self._task, ended.get("failed", 0.0)
        steps = (1 - (1 - hazard) ** task.episode_steps) / hazard if hazard else task.episode_steps
        failed = steps * end_rate * failing
        results = {"return": means[0] * steps, "seconds": steps * task.control_dt, "failed": failed}
        if ended and failing < 1:
            results["success"] = (1 - failed) * ended["success"] / (1 - failing)
        return dict(zip(task.metrics, means[1:])) | results

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint needs beside the world's buffers."""
        added = [[name, *sums] for name, sums in self._sums.items()]
        return {"added": added, "faults": [list(item) for item in self.faults.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
        self._sums = {name: sums for name, *sums in state.get("added", ())}
        self.faults = Counter(dict(state["faults"]))
