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
        self._step_sums = torch.zeros(1 + len(task.metrics), device=world.device)  # reward, then metrics
        self._totals = world.buffer("episode_totals", 1 + len(task.metrics), episodic=True)
        self._term_sums = torch.zeros(len(task.rewards), device=world.device)
        self._sums: dict[str, list[float]] = {}  # name: [total, count], since the last report
        self._steps = 0
        self.faults: Counter[str] = Counter()
        """How many episodes ended on a number that was not finite, by where it showed first."""

    def add_step(self, reward: Tensor, reward_terms: Tensor, metrics: list[Tensor]) -> None:
        """Count one control step of every environment."""
        values = torch.stack([reward, *metrics]).nan_to_num_(0, 0, 0)
        self._totals += values.T
        self._step_sums += values.mean(1)
        self._term_sums += reward_terms.mean(1)
        self._steps += 1

    def add(self, name: str, values: Tensor) -> None:
        """Add values to the mean that is reported under this name."""
        sums = self._sums.setdefault(name, [0.0, 0])
        sums[0] += values.sum().item()
        sums[1] += values.numel()

    def add_faults(self, name: str, count: int) -> None:
        """Count episodes that ended on a number that is not finite."""
        if count and name not in self.faults:
            log.warning("a number that is not finite in %s ended an episode; such faults are counted", name)
        self.faults += Counter({name: count})

    def end_episodes(self, ids: Tensor, terminated: Tensor, succeeded: Tensor | None) -> Episodes:
        """Count the episodes that have just ended, and return their results."""
        totals, steps = self._totals[ids], self._world.episode_steps[ids]
        metrics = dict(zip(self._task.metrics, (totals[:, 1:] / steps[:, None]).unbind(1)))
        failed = terminated[ids]
        success = ~failed if succeeded is None else ~failed & succeeded[ids]
        episodes = Episodes(ids, totals[:, 0], steps * self._world.control_dt, failed, success, metrics)
        results = {"failed": failed} | ({} if succeeded is None else {"success": success})
        if self._estimates:
            results["early"] = failed | (steps < self._world.buffers["step_limit"][ids])
        else:
            results |= {"return": episodes.returns, "seconds": episodes.seconds, **metrics}
        for name, values in results.items():
            self.add(f"episode/{name}", values)
        return episodes

    def report(self) -> dict[str, float]:
        """Means since the last report, of episodes and of reward terms per second, and the fault totals."""
        report = {name: total / count for name, (total, count) in self._sums.items() if count}
        if self._estimates and self._steps:
            report = {name: x for name, x in report.items() if "episode/" not in name} | self._estimated()
        if self._steps:
            means = (self._term_sums / self._steps).tolist()
            report |= {f"reward/{name}": mean for name, mean in zip(self._task.rewards, means)}
        report |= {f"faults/{name}": float(count) for name, count in self.faults.items()}
        self._term_sums, self._sums, self._steps = torch.zeros_like(self._term_sums), {}, 0
        self._step_sums.zero_()
        return report

    def _estimated(self) -> dict[str, float]:
        """Whole episodes of the present policy, taking an early end to be equally likely at every step."""
        task, samples = self._task, self._steps * self._world.num_envs
        (early, ends), (failures, _) = (self._sums.get(f"episode/{x}", (0, 0)) for x in ("early", "failed"))
        hazard = early / samples
        steps = (1 - (1 - hazard) ** task.episode_steps) / hazard if early else task.episode_steps
        reward, *metrics = (self._step_sums / self._steps).tolist()
        failed = steps * failures / samples
        results = {"return": reward * steps, "seconds": steps * task.control_dt, "failed": failed}
        if task.success and ends > failures:
            results["success"] = (1 - failed) * self._sums["episode/success"][0] / (ends - failures)
        return {f"episode/{name}": x for name, x in (dict(zip(task.metrics, metrics)) | results).items()}

    def state_dict(self) -> dict[str, Any]:
        """The sums since the last report, for a checkpoint."""
        sums = [[name, *sums] for name, sums in self._sums.items()]
        faults = [list(item) for item in self.faults.items()]
        tensors = {"term_sums": self._term_sums.clone(), "step_sums": self._step_sums.clone()}
        return {**tensors, "sums": sums, "steps": self._steps, "faults": faults}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the sums. Those of a checkpoint without `step_sums` start again."""
        self.report()
        self.faults = Counter(dict(state["faults"]))
        if "step_sums" in state:
            self._term_sums.copy_(state["term_sums"])
            self._step_sums.copy_(state["step_sums"])
            self._sums, self._steps = {name: sums for name, *sums in state["sums"]}, state["steps"]
