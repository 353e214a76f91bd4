"""A batch of compiled twins, as an environment that the learners can train on."""

import hashlib
import inspect
import logging
import math
import pickle
from contextlib import closing
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import fields
from footwork.physics.backends import MAX_ENVS, available_cores
from footwork.physics.lanes import support
from footwork.physics.lanes.compiler import Kernel, vector_width
from footwork.physics.lanes.tracing.memory import LINE, Storage
from footwork.tasks.adapters.gym import PREFIX, Episodes, GymSettings, make, parsed
from footwork.tasks.control import twins
from footwork.tasks.control.twins import TRAITS, Twin
from footwork.tasks.interface import Observations, Spaces, Step

log = logging.getLogger(__name__)

_SAVED = ("qpos", "qvel", "x_w")


class TwinEnvironment:
    """The compiled twins of a Gymnasium benchmark, with actions of -1 to 1 over their bounds."""

    device = torch.device("cpu")

    def __init__(
        self, task: str, settings: GymSettings, num_envs: int, seed: int, threads: int | None = None
    ) -> None:
        if num_envs > MAX_ENVS:
            raise UserError(f"the number of environments must be 1 to {MAX_ENVS:,}, not {num_envs}")
        self._twin = twin = _twin_of(task, settings.options)
        self.name, self.num_envs, self.threads = task, num_envs, threads or available_cores()
        self.spaces = Spaces(size := math.prod(twin.shapes["observation"]), size, twin.model.nu)
        self._seed, self._steps, self._episodes = seed, 0, Episodes(num_envs, settings.reward_gamma)
        self._low, self._high = torch.tensor(twin.model.actuator_ctrlrange.T).float()
        for substitution in support.substitutions(twin.model, twin.program.pairs):
            log.warning("lanes uses %s", substitution)

        made_from = task, twin.model, twin.options, mujoco.__version__, inspect.getsource(twins)
        identity = hashlib.sha256(pickle.dumps(made_from)).hexdigest()
        constants, self._start, self._step = (
            Kernel(body, twin.shapes, vector_width(), f"{body.__name__} {identity}")
            for body in (twin.program.constants, twin.start, twin.step)
        )
        # Spare lanes simulate the nominal model, since zeros would have them iterate on nonsense.
        self._storage = Storage(twin.shapes, -(-num_envs // LINE) * LINE)
        for name, values in [*fields.nominal_parameters(twin.model).items(), ("qpos", twin.model.qpos0)]:
            self._storage.arrays[name][:] = torch.tensor(values)
        self._arrays = {name: x[:num_envs] for name, x in self._storage.arrays.items()}
        self._blocks = np.arange(-(-num_envs // self._step.width))
        constants.run(self._storage, self._blocks)

        self._ages = torch.zeros(num_envs)
        self.observations = Observations(*[self._restart(torch.arange(num_envs))] * 2)

    def stagger(self) -> None:
        """Cut each first episode to a random length, so that the time-outs do not come all at once."""
        rng, limit = np.random.default_rng([self._seed, 0, 1]), self._twin.options["max_episode_steps"]
        self._ages[:] = torch.from_numpy(rng.integers(limit, size=self.num_envs))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Start an episode in every environment from these states, with a row for each."""
        self.observations = Observations(*[self._begin(torch.arange(self.num_envs), qpos, qvel)] * 2)

    def step(self, action: Tensor) -> Step:
        """Run one step with a learner's actions."""
        arrays, options = self._arrays, self._twin.options
        arrays["ctrl"].copy_(self._low.lerp(self._high, (action.detach().cpu().float().clamp(-1, 1) + 1) / 2))
        self._step.run(self._storage, self._blocks, options["frame_skip"], threads=self.threads)
        self._steps += 1
        self._ages += 1
        faulty = arrays["faulty"] > 0
        terminated = (arrays["terminated"] > 0) | faulty
        truncated = (self._ages >= options["max_episode_steps"]) & ~terminated
        following = final = arrays["observation"].clone(memory_format=torch.contiguous_format)
        ended, reward = terminated | truncated, arrays["reward"].masked_fill(faulty, 0)
        if len(ids := ended.nonzero()[:, 0]):
            final.index_fill_(0, faulty.nonzero()[:, 0], 0)
            following = final.index_copy(0, ids, self._restart(ids))
        self.observations = Observations(following, following)
        scaled = self._episodes.count(reward.numpy(), ended.numpy(), faulty.numpy())
        return Step(self.observations, scaled, terminated, truncated, Observations(final, final))

    def report(self) -> dict[str, float]:
        """Means over the episodes that ended since the last report."""
        return self._episodes.report()

    def state_dict(self) -> dict[str, Any]:
        """All that the next steps depend on, so that a resumed run goes on bit for bit."""
        tensors = {
            name: x.clone(memory_format=torch.contiguous_format) for name, x in self._tensors().items()
        }
        return {**tensors, "steps": self._steps, "episodes": self._episodes.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
        self.observations = Observations(*[self.observations.actor.clone()] * 2)  # a caller may hold the old
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])
        self._steps = state["steps"]
        self._episodes.load_state_dict(state["episodes"])

    def close(self) -> None:
        """Do nothing, since a twin holds only memory."""

    def _tensors(self) -> dict[str, Tensor]:
        return {k: self._arrays[k] for k in _SAVED} | {
            "ages": self._ages,
            "observation": self.observations.actor,
        }

    def _restart(self, ids: Tensor) -> Tensor:
        return self._begin(
            ids, *self._twin.starts(np.random.default_rng([self._seed, self._steps]), len(ids))
        )

    def _begin(self, ids: Tensor, qpos: Any, qvel: Any) -> Tensor:
        """Start episodes in these environments, and return their first observations."""
        arrays = self._arrays
        arrays["qpos"][ids], arrays["qvel"][ids] = (torch.as_tensor(x).float() for x in (qpos, qvel))
        arrays["is_new"].zero_()[ids], self._ages[ids] = 1, 0
        self._start.run(self._storage, np.unique(ids.numpy() // self._start.width))
        return arrays["observation"][ids].contiguous()


def _twin_of(task: str, options: str) -> Twin:
    if (name := task.removeprefix(PREFIX)) not in TRAITS:
        names = ", ".join(PREFIX + x for x in TRAITS)
        raise UserError(f"{task} has no compiled twin; leave out --backend, or train one of {names}")
    for option, value in parsed(options).items():
        twins.check_option(task, option, value)
    with closing(make(name, options)) as real:
        return Twin(name, real)
