"""Someone else's Gymnasium environment, as one that our learners can train on."""

import json
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, flatdim, flatten
from gymnasium.wrappers.utils import RunningMeanStd
from pydantic import Field
from torch import Tensor

from footwork.errors import UserError, one_line
from footwork.formats.settings import Settings
from footwork.robots.robot import without_warnings
from footwork.tasks import registry
from footwork.tasks.interface import Observations, Spaces, Step

PREFIX = registry.GYM
_MOMENTS = ("mean", "var", "count")


class GymSettings(Settings):
    """The settings of a gym:ID task."""

    options: str = "{}"
    """Arguments for gymnasium.make, as a JSON object."""
    reward_gamma: float = Field(default=0.0, ge=0, lt=1)
    """Above 0, rewards are normalized by the standard deviation of the returns at this discount."""


class Episodes:
    """The returns and lengths of a batch's episodes, and the reward normalization of `reward_gamma`."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        self._gamma, self._return_std = gamma, RunningMeanStd()
        self.running = np.zeros((3, num_envs))
        """Each episode's return, length and discounted return so far."""
        self.ended: dict[int, tuple[float, int]] = {}
        """The return and the length of each episode that the last step ended."""
        self._totals = np.zeros(4)

    def count(self, reward: np.ndarray, ended: np.ndarray, faulty: np.ndarray) -> Tensor:
        """Count one step, and return its rewards as the learner gets them."""
        (returns, lengths, discounted), ids = self.running, np.flatnonzero(ended)
        returns += reward
        lengths += 1
        if self._gamma:
            discounted[:] = self._gamma * discounted + reward
            self._return_std.update(discounted)
            reward = np.asarray(reward / np.sqrt(self._return_std.var + 1e-8)).clip(-10, 10)
        self.ended = dict(zip(ids.tolist(), zip(returns[ids].tolist(), map(int, lengths[ids]))))
        self._totals += len(ids), returns[ids].sum(), lengths[ids].sum(), faulty.sum()
        self.running[:, ids] = 0
        return torch.from_numpy(reward).float()

    def report(self) -> dict[str, float]:
        """Means over the episodes that ended since the last report."""
        (count, *sums), self._totals = self._totals.tolist(), np.zeros(4)
        return {f"episode/{k}": x / count for k, x in zip(("return", "steps", "faulty"), sums) if count}

    def state_dict(self) -> dict[str, Any]:
        """The state of the reward normalizer, and of the episodes."""
        arrays = {"running": torch.tensor(self.running), "totals": torch.tensor(self._totals)}
        return {name: float(getattr(self._return_std, name)) for name in _MOMENTS} | arrays

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave, or only the normalizer's."""
        vars(self._return_std).update({name: state[name] for name in _MOMENTS})
        if "running" in state:
            self.running[:], self._totals[:] = state["running"].numpy(), state["totals"].numpy()


class GymEnvironment:
    """A batch of Gymnasium environments, with flat observations and actions of -1 to 1 over their bounds."""

    device = torch.device("cpu")

    def __init__(self, task: str, settings: GymSettings, num_envs: int, seed: int) -> None:
        self.name, self.num_envs, self._episodes = task, num_envs, Episodes(num_envs, settings.reward_gamma)
        another = partial(make, task.removeprefix(PREFIX), settings.options)
        self._envs = [another()]
        with without_warnings():  # the first has given them
            self._envs += [another() for _ in range(num_envs - 1)]
        self._observation_space, self.actions = self._envs[0].observation_space, _bounded(self._envs[0], task)
        if not self._observation_space.is_np_flattenable:
            raise UserError(
                f"{task} observes {self._observation_space}, which is no vector; wrap it so that it is"
            )
        size = flatdim(self._observation_space)
        self.spaces = Spaces(size, size, flatdim(self.actions))
        self.ended: dict[int, tuple[float, int]] = {}
        """The return and the length of each episode that the last step ended."""
        self.succeeded: dict[int, bool] = {}
        """Whether each of those succeeded, if its `info` said: `is_success` at the end, or `success` ever."""
        self.restarts = True
        """Otherwise an environment whose episode has ended stands still until `reset`."""
        self._successes: list[bool] = []
        self.reset(seed)

    def reset(self, seed: int) -> None:
        """Start new episodes in all environments."""
        seeds = np.random.SeedSequence(seed).generate_state(self.num_envs).tolist()
        for env, own in zip(self._envs, seeds):  # Meta-World's reset ignores its seed
            env.np_random = np.random.default_rng(own)
        rows = [self._flat(env.reset(seed=seed)[0]) for env, seed in zip(self._envs, seeds)]
        self._solved: dict[int, bool] = {}
        self._still: dict[int, tuple[Any, ...]] = {}
        self.observations = _observations(np.stack(rows))
        self._episodes.running[:] = 0

    def step(self, action: Tensor) -> Step:
        """Run one step with a learner's actions."""
        low, high = self.actions.low.ravel(), self.actions.high.ravel()
        return self.drive(low + (action.numpy(force=True).clip(-1, 1) + 1) / 2 * (high - low))

    def drive(self, actions: np.ndarray) -> Step:
        """Step with actions in the environment's own units, such as a policy file's."""
        actions = actions.reshape(-1, *self.actions.shape).astype(self.actions.dtype)
        steps = [self._still.get(i) or env.step(x) for i, (env, x) in enumerate(zip(self._envs, actions))]
        observed, *others, infos = zip(*steps)
        final, reward = np.stack([self._flat(x) for x in observed]), self._each(others[0], "reward", float)
        faulty = ~(np.isfinite(final).all(1) & np.isfinite(reward))
        final[faulty], reward[faulty] = 0, 0
        terminated = self._each(others[1], "terminated", bool) | faulty
        truncated, next_obs = self._each(others[2], "truncated", bool) & ~terminated, final.copy()
        scaled = self._episodes.count(reward, terminated | truncated, faulty)
        self.ended = self._episodes.ended
        self._judge(infos, faulty)
        for i in self.ended:
            if self.restarts:
                next_obs[i] = self._flat(self._envs[i].reset()[0])
            else:
                self._still[i] = observed[i], 0.0, False, False, {}
        self.observations = _observations(next_obs)
        flags = torch.from_numpy(terminated), torch.from_numpy(truncated)
        return Step(self.observations, scaled, *flags, _observations(final))

    def report(self) -> dict[str, float]:
        """Means over the episodes that ended since the last report."""
        successes, self._successes = self._successes, []
        rate = {"episode/success_rate": sum(successes) / len(successes)} if successes else {}
        return self._episodes.report() | rate

    def state_dict(self) -> dict[str, Any]:
        """The reward normalizer's state. Gymnasium cannot save an episode, so a resumed run starts anew."""
        return {name: x for name, x in self._episodes.state_dict().items() if name in _MOMENTS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
        self._episodes.load_state_dict(state)

    def close(self) -> None:
        """Close every environment."""
        for env in self._envs:
            env.close()

    def _judge(self, infos: Any, faulty: np.ndarray) -> None:
        for i, info in enumerate(infos):
            if "is_success" in info:
                self._solved[i] = bool(np.all(info["is_success"]))
            elif "success" in info:
                self._solved[i] = self._solved.get(i, False) or bool(np.all(info["success"]))
        self.succeeded = {i: self._solved.pop(i) and not faulty[i] for i in self.ended if i in self._solved}
        self._successes += self.succeeded.values()

    def _flat(self, observation: Any) -> np.ndarray:
        return np.asarray(flatten(self._observation_space, observation), np.float32)

    def _each(self, values: Any, name: str, dtype: type) -> np.ndarray:
        """One number for each environment, also from arrays of one element."""
        arrays: list[np.ndarray] = [np.asarray(x, dtype).ravel() for x in values]
        if sizes := [x.size for x in arrays if x.size != 1]:
            raise UserError(f"the {name} of {self.name} has {sizes[0]} elements; make its step return one")
        return np.concatenate(arrays)


def _observations(rows: np.ndarray) -> Observations:
    return Observations(*(torch.tensor(rows).nan_to_num_(0, 0, 0),) * 2)


def parsed(options: str) -> dict[str, Any]:
    """Parse the setting `env.options`."""
    try:
        if not isinstance(values := json.loads(options), dict):
            raise ValueError("it must be an object")
    except ValueError as error:
        raise UserError(f"env.options is not JSON ({error}); write it as '{{\"name\": 1}}'") from error
    return values


def make(name: str, options: str) -> gymnasium.Env:
    """Make one Gymnasium environment, with options in JSON."""
    try:
        return gymnasium.make(name, **parsed(options))
    except (gymnasium.error.Error, ModuleNotFoundError, TypeError) as error:
        raise UserError(f"Gymnasium cannot make {name}: {one_line(error, 400)}") from error


def continuous(space: Any, task: str) -> Box:
    """Return an action space, or refuse it unless it is a `Box` of floats."""
    if not (isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)):
        raise UserError(f"{task} has the actions {space}; footwork's learners need continuous ones, a Box")
    return space


def _bounded(env: gymnasium.Env, task: str) -> Box:
    if not (space := continuous(env.action_space, task)).is_bounded():
        raise UserError(f"{task} has actions without bounds; give its Box a finite low and high")
    return space
