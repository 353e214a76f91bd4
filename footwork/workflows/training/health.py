"""Noticing a run that cannot learn, so that it stops and says why."""

from collections.abc import Mapping

import torch

from footwork.errors import UserError
from footwork.tasks.env import Env

HUGE_REWARD, HUGE_LOSS = 1e10, 1e20
"""Beyond these, the value loss drowns every other gradient, or overflows float32."""
FAILED_ITERATIONS = 5
FLOOR_SAMPLES = 500, 50_000
"""Rewards that must all have been on the floor: to fail a finished run, and to stop one early."""


class NothingLearnt(UserError):
    """Training gave no usable policy. The message names the cause."""


class Health:
    """Watches a run's rewards, losses and episodes. A sparse reward or a short run alone is no failure."""

    def __init__(self, env: object, ranks: int) -> None:
        self._env = env if isinstance(env, Env) else None
        self._ranks = ranks
        self._updates = self._failed_in_a_row = self._samples = self._steps = 0
        self._faults: dict[str, float] = {}
        self._best = -torch.inf
        self._silent = dict(self._env.task.rewards) if self._env else {}
        """The reward terms that have been zero in every sample."""

    def diagnose(
        self, steps: int, metrics: Mapping[str, float], logged: Mapping[str, float], finished: bool
    ) -> str | None:
        """Return why nothing can be learnt, given an iteration's metrics and any that were just logged."""
        episodes = self._episodes(steps, logged, finished) if logged else None
        return episodes or self._diverged(metrics, finished) or self._floored(finished)

    def _episodes(self, steps: int, logged: Mapping[str, float], finished: bool) -> str | None:
        totals = {k.removeprefix("faults/"): x for k, x in logged.items() if k.startswith("faults/")}
        new = {name: count - self._faults.get(name, 0) for name, count in totals.items()}
        own_steps = (steps - self._steps) / self._ranks
        self._faults, self._steps = totals, steps
        if sum(new.values()) >= max(8, (0.25 if finished else 0.9) * own_steps):
            where, fraction = max(new, key=new.__getitem__), sum(new.values()) / own_steps
            return (
                f"a number that is not finite in {where} ended the episode on {fraction:.0%} of the steps; "
                "correct what gives it"
            )
        env, seconds = self._env, logged.get("episode/seconds", torch.inf)
        # One staggered time-out can be as short, so all must have just ended too.
        if not (env and env.ended and len(env.ended.ids) == env.num_envs and own_steps >= 8):
            return None
        if (task := env.task).episode_steps > 1 and seconds < 1.001 * task.control_dt:
            names = ", ".join([*task.terminations, *task.truncations])
            return f"every episode ends on its first step; check the start state, and the terms {names}"
        return None

    def _diverged(self, metrics: Mapping[str, float], finished: bool) -> str | None:
        if not metrics:  # the learner is only collecting
            return None
        faults = [
            f"{name} is {x:.3g}" for name, x in metrics.items() if "loss" in name and not abs(x) < HUGE_LOSS
        ]
        remedy = "scale the rewards down, or lower the learning rate"
        if self._env:
            size, index = self._env.reward_terms.abs().mean(1).max(0)
            if size > HUGE_REWARD:
                faults = [f"the reward {list(self._env.task.rewards)[index]} is {float(size):.3g} per second"]
                remedy = "give it a weight that brings it near 1"
        self._updates += 1
        self._failed_in_a_row = self._failed_in_a_row + 1 if faults else 0
        if self._failed_in_a_row < (min(self._updates, FAILED_ITERATIONS) if finished else FAILED_ITERATIONS):
            return None
        return f"every update fails, since {faults[0]}; {remedy}"

    def _floored(self, finished: bool) -> str | None:
        if not self._env or (floor := self._env.task.min_reward) is None or self._best >= floor:
            return None
        terms, names = self._env.reward_terms, list(self._env.task.rewards)
        self._samples += terms.shape[1]
        self._best = max(self._best, float(terms.sum(0).max()))
        for name, paid in zip(names, terms.any(1).tolist()):
            if paid:
                self._silent.pop(name, None)
        # A sparse bonus that has not been found yet may still lift the sum.
        reachable = self._best + sum(max(x.weight, 0) for x in self._silent.values())
        if reachable >= floor or self._samples < FLOOR_SAMPLES[not finished]:
            return None
        worst = int(terms.mean(1).argmin())
        return (
            f"the rewards always add up to less than the task's min_reward of {floor:g}, so every action "
            f"earns the same; raise the weight of {names[worst]}, which gives "
            f"{float(terms[worst].mean()):.3g} per second"
        )
