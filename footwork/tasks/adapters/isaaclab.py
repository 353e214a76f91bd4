"""A user's Isaac Lab environment, as one that our learners can train on."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import PositiveFloat
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.tasks import registry
from footwork.tasks.adapters.gym import continuous
from footwork.tasks.interface import Observations, Spaces, Step

PREFIX = registry.ISAACLAB
_PAST = ("_group_obs_term_history_buffer", "_group_obs_term_delay_buffer")


class IsaacLabSettings(Settings):
    """The settings of an isaaclab:ID task."""

    overrides: str = ""
    """For a registered task: Isaac Lab's own, such as 'physics=newton_mjwarp env.decimation=4'."""
    action_limit: PositiveFloat = 4.0
    """What a learner's action of 1 stands for, where the environment's actions have no bounds."""
    actor_group: str = "policy"
    """The observations that the policy gets."""
    critic_group: str = "critic"
    """The observations that the critic gets. An environment without this group gives it the policy's."""


class IsaacLabEnvironment:
    """An adapter of a ManagerBasedRLEnv or a DirectRLEnv, on its own device unless `device` is given."""

    def __init__(
        self,
        env: Any,
        settings: IsaacLabSettings | None = None,
        *,
        seed: int = 0,
        name: str = "isaaclab",
        device: torch.device | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> None:
        self.env, self.name, self._settings = env, name, settings or IsaacLabSettings()
        self._inner, self._on_close = env.unwrapped, on_close or env.close
        self.num_envs, self.device = int(self._inner.num_envs), torch.device(device or self._inner.device)
        self.actions = _bounded(self._inner.single_action_space, self._settings.action_limit, name)
        self._low, self._high = (
            torch.tensor(x, device=self.device).flatten() for x in (self.actions.low, self.actions.high)
        )
        self._inner.cfg.compute_final_obs = True
        if hasattr(self._inner, "observation_manager"):
            _include_the_newest_frame(self._inner.observation_manager)
        self._sums = torch.zeros(4, dtype=torch.float64, device=self.device)
        self.reset(seed)
        actor, critic = self.observations
        self.spaces = Spaces(actor.shape[1], critic.shape[1], len(self._low))

    @property
    def ended(self) -> dict[int, tuple[float, int]]:
        """The return and the length of each episode that the last step ended."""
        rows = self._last[self._done].tolist()
        return {i: (x, int(steps)) for i, (x, steps) in zip(self._done.nonzero()[:, 0].tolist(), rows)}

    def reset(self, seed: int) -> None:
        """Start new episodes in all environments."""
        groups, _ = self.env.reset(seed=int(np.random.SeedSequence(seed).generate_state(1)[0]))
        self.observations = _finite(self._read(groups))
        self._totals = self._last = torch.zeros(self.num_envs, 2, device=self.device)
        self._done = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)

    def stagger(self) -> None:
        """Cut the episodes that have just begun short at random, so that time-outs do not come at once."""
        self._inner.episode_length_buf.random_(int(self._inner.max_episode_length))

    def step(self, action: Tensor) -> Step:
        """Run one step with a learner's actions."""
        fraction = (action.detach().to(self.device, torch.float32).clamp(-1, 1) + 1) / 2
        return self.drive(self._low + fraction * (self._high - self._low))

    def drive(self, actions: Tensor | np.ndarray) -> Step:
        """Step with actions in the environment's own units, such as a policy file's."""
        actions = torch.as_tensor(actions, dtype=torch.float32, device=self._inner.device)
        groups, *results, extras = self.env.step(actions.reshape(self.num_envs, *self.actions.shape))
        # Isaac Lab writes the next step's results into these same tensors.
        reward, terminated, truncated = (x.to(self.device, copy=True) for x in results)
        next_obs = final = self._read(groups)
        if (restarted := terminated | truncated).any():  # at other times, final_obs is an earlier step's
            last = self._read(extras["final_obs"])
            final = Observations(*(x.where(restarted[:, None], y) for x, y in zip(last, next_obs)))
        faulty = ~(reward + final.actor.sum(1) + final.critic.sum(1)).isfinite()
        if (faulty & ~restarted).any():  # a NaN passes every test for a termination, and would stay for good
            next_obs = self._restart(faulty & ~restarted, next_obs)
        reward, terminated = reward.float().masked_fill(faulty, 0.0), terminated | faulty
        self._count(reward, terminated | truncated, faulty)
        self.observations = _finite(next_obs)
        return Step(self.observations, reward, terminated, truncated & ~terminated, _finite(final))

    def report(self) -> dict[str, float]:
        """Means over the episodes that ended since the last report."""
        count, *sums = self._sums.tolist()
        self._sums.zero_()
        return {f"episode/{name}": x / count for name, x in zip(("return", "steps", "faulty"), sums) if count}

    def state_dict(self) -> dict[str, Any]:
        """The step count, for curricula. Isaac Lab cannot save an episode, so a resumed run starts anew."""
        return {"common_step_counter": int(self._inner.common_step_counter)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
        self._inner.common_step_counter = state["common_step_counter"]

    def close(self) -> None:
        """Close the environment and its simulation."""
        self._on_close()

    def _read(self, groups: Mapping[str, Any]) -> Observations:
        actor, critic = self._settings.actor_group, self._settings.critic_group
        if actor not in groups:
            raise UserError(
                f"{self.name} has no observations called {actor!r}; "
                f"set env.actor_group to one of: {', '.join(groups)}"
            )
        return Observations(
            *(_flat(groups.get(name, groups[actor])).to(self.device) for name in (actor, critic))
        )

    def _restart(self, chosen: Tensor, others: Observations) -> Observations:
        inner = self._inner
        inner._reset_idx(chosen.nonzero()[:, 0].to(inner.device, torch.int32))
        managed = hasattr(inner, "observation_manager")
        first = self._read(inner.observation_manager.compute() if managed else inner._compute_observations())
        return Observations(*(x.where(chosen[:, None], y) for x, y in zip(first, others)))

    def _count(self, reward: Tensor, done: Tensor, faulty: Tensor) -> None:
        ones = torch.ones_like(reward)
        self._last, self._done = self._totals + torch.stack([reward, ones], 1), done
        self._sums += (torch.column_stack([ones, self._last, faulty]) * done[:, None]).sum(0)
        self._totals = self._last.masked_fill(done[:, None], 0.0)


def _include_the_newest_frame(manager: Any) -> None:
    """In Isaac Lab's final observations, terms with a history or a delay lag by a step."""
    compute = type(manager).compute

    def peeking(update_history: bool = False) -> Any:
        if update_history:
            return compute(manager, True)
        kept = {name: getattr(manager, name) for name in _PAST}
        vars(manager).update(copy.deepcopy(kept))
        try:
            return compute(manager, True)
        finally:
            vars(manager).update(kept)

    manager.compute = peeking


def _flat(group: Tensor | Mapping[str, Any]) -> Tensor:
    """A copy, with a group's terms side by side in their order."""
    parts = [_flat(term) for term in group.values()] if isinstance(group, Mapping) else [group]
    return torch.cat([part.reshape(len(part), -1).float() for part in parts], 1)


def _finite(observations: Observations) -> Observations:
    return Observations(*(x.nan_to_num(0, 0, 0) for x in observations))


def _bounded(actions: Any, limit: float, name: str) -> Box:
    space = continuous(actions, name)
    low = np.where(space.low > -math.inf, space.low, np.minimum(-limit, space.high - limit))
    high = np.where(space.high < math.inf, space.high, np.maximum(limit, low + limit))
    return Box(low.astype(np.float32), high.astype(np.float32))
