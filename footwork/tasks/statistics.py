"""What an environment counts for logs and evaluation."""

import logging
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from footwork.tasks.task import Task
from footwork.tasks.world import World

log = logging.getLogger(__name__)


class Episodes(NamedTuple):
    """Those that ended in one step."""

    ids: Tensor
    returns: Tensor
    seconds: Tensor
    failed: Tensor
    succeeded: Tensor
    metrics: dict[str, Tensor]
    """Each of the task's metrics, averaged over the episode."""


class Statistics:
    def __init__(self, task: Task, world: World) -> None:
        self._task, self._world = task, world
        self._totals = world.buffer("episode_totals", 1 + len(task.metrics), episodic=True)
        self._term_sums = torch.zeros(len(task.rewards), device=world.device)
        self._sums: dict[str, list[float]] = {}  # name: [total, count], since the last report
        self._steps = 0
        self.faults: Counter[str] = Counter()
        """How many episodes ended on a number that was not finite, by where it showed first."""

    def add_step(self, reward: Tensor, reward_terms: Tensor, metrics: list[Tensor]) -> None:
        self._totals += torch.stack([reward, *metrics]).nan_to_num_(0, 0, 0).T
        self._term_sums += reward_terms.mean(1)
        self._steps += 1

    def add(self, name: str, values: Tensor) -> None:
        sums = self._sums.setdefault(name, [0.0, 0])
        sums[0] += values.sum().item()
        sums[1] += values.numel()

    def add_faults(self, name: str, count: int) -> None:
        if count and name not in self.faults:
            log.warning("a number that is not finite in %s ended an episode; such faults are counted", name)
        self.faults += Counter({name: count})

    def end_episodes(self, ids: Tensor, terminated: Tensor, succeeded: Tensor | None) -> Episodes:
        totals, steps = self._totals[ids], self._world.episode_steps[ids]
        metrics = dict(zip(self._task.metrics, (totals[:, 1:] / steps[:, None]).unbind(1)))
        failed = terminated[ids]
        success = ~failed if succeeded is None else ~failed & succeeded[ids]
        episodes = Episodes(ids, totals[:, 0], steps * self._world.control_dt, failed, success, metrics)
        figures = {
            "return": episodes.returns,
            "seconds": episodes.seconds,
            "failed": episodes.failed,
            **({} if succeeded is None else {"success": success}),
            **metrics,
        }
        for name, values in figures.items():
            self.add(f"episode/{name}", values)
        return episodes

    def report(self) -> dict[str, float]:
        """Means since the last report: reward terms per second, and the episodes that ended. Fault totals."""
        report = {name: total / count for name, (total, count) in self._sums.items() if count}
        if self._steps:
            means = (self._term_sums / self._steps).tolist()
            report |= {f"reward/{name}": mean for name, mean in zip(self._task.rewards, means)}
        report |= {f"faults/{name}": float(count) for name, count in self.faults.items()}
        self._term_sums, self._sums, self._steps = torch.zeros_like(self._term_sums), {}, 0
        return report

    def state_dict(self) -> dict[str, Any]:
        sums = [[name, *sums] for name, sums in self._sums.items()]
        faults = [list(item) for item in self.faults.items()]
        return {"term_sums": self._term_sums.clone(), "sums": sums, "steps": self._steps, "faults": faults}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._term_sums, self._steps = state["term_sums"].to(self._world.device, copy=True), state["steps"]
        self._sums = {name: sums for name, *sums in state["sums"]}
        self.faults = Counter(dict(state["faults"]))
