"""Adapters for Stable-Baselines3: our environment as its VecEnv, its actor and its state as ours."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn
from torch import Tensor

from footwork.errors import UserError
from footwork.policies.algorithms.base import State, copy_of, load_into, tensors_of
from footwork.policies.networks.actor import Deployable
from footwork.tasks.interface import Environment, Spaces


def boxes(spaces: Spaces) -> tuple[Box, Box]:
    """Return the observation space and the action space as Gymnasium boxes."""
    return Box(-np.inf, np.inf, (spaces.actor,), np.float32), Box(-1, 1, (spaces.action,), np.float32)


class SB3VecEnv(VecEnv):
    """An `Environment` as a VecEnv, without privileged observations. `reset` restarts no episode."""

    def __init__(self, env: Environment) -> None:
        self.env, self.num_envs = env, env.num_envs
        super().__init__(env.num_envs, *boxes(env.spaces))

    def reset(self) -> np.ndarray:
        return self.env.observations.actor.numpy(force=True).copy()

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the actions for `step_wait`."""
        self._actions = torch.tensor(actions, device=self.env.device)

    def step_wait(self) -> VecEnvStepReturn:
        """Step the environment, and report truncations as Stable-Baselines3 expects them."""
        step = self.env.step(self._actions)
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": x} for x in step.truncated.tolist()]
        ended = (step.terminated | step.truncated).numpy(force=True)
        for i in np.flatnonzero(ended):
            infos[i]["terminal_observation"] = step.final.actor[i].numpy(force=True)
        return self.reset(), step.reward.numpy(force=True), ended, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """Report that there are no wrappers."""
        return [False] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Refuse, since a run's settings define its environment."""
        raise NotImplementedError("a training run's environment is set by its settings")

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[Any]:
        raise NotImplementedError("a training run's environment is set by its settings")

    def close(self) -> None:
        pass


class SB3Actor(Deployable):
    """An exportable actor that gives `predict(deterministic=True)`, in [-1, 1], from raw observations."""

    mean: Tensor
    spread: Tensor  # the standard deviation, under its key in checkpoints

    def __init__(self, policy: BasePolicy, clip: float = torch.inf) -> None:
        super().__init__()
        observations, actions = policy.observation_space, policy.action_space
        if not (isinstance(observations, Box) and len(observations.shape) == 1 and isinstance(actions, Box)):
            raise UserError(
                f"the model is for {observations} and {actions}; only vectors of numbers can be exported"
            )
        if hasattr(policy, "lstm_actor"):
            raise UserError("a recurrent Stable-Baselines3 model cannot be exported; use footwork's own GRU")
        self.policy, self.clip = policy, clip
        self.low, self.high = (torch.tensor(x).float().flatten() for x in (actions.low, actions.high))
        self.register_buffer("mean", torch.zeros(observations.shape))
        self.register_buffer("spread", torch.ones(observations.shape))

    def normalize_as(self, normalizer: VecNormalize) -> None:
        """Copy the observation statistics of a VecNormalize."""
        if normalizer.norm_obs:
            moments = normalizer.obs_rms
            if isinstance(moments, dict) or moments.mean.shape != self.mean.shape:
                raise UserError("the VecNormalize is for other observations; give the one that the model had")
            self.mean.copy_(torch.from_numpy(moments.mean))
            self.spread.copy_(torch.from_numpy(moments.var + normalizer.epsilon).sqrt())
            self.clip = normalizer.clip_obs

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        normalized = ((observation - self.mean) / self.spread).clamp(-self.clip, self.clip)
        action = self.policy._predict(normalized, deterministic=True).flatten(1)
        if isinstance(self.policy, ActorCriticPolicy) and not self.policy.squash_output:
            action = 2 * (action - self.low) / (self.high - self.low) - 1
        return action, memory


_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_COUNTERS = ("num_timesteps", "_n_updates")


def state_of(model: BaseAlgorithm, normalizer: VecNormalize, with_buffer: bool) -> State:
    """Return a model's state for a checkpoint, without the pickles of Stable-Baselines3's own files."""
    state: State = {name: getattr(model, name) for name in _COUNTERS} | copy_of(_live(model))
    for name, optimizer in _optimizers(model).items():
        state[name] = copy_of({str(i): x for i, x in optimizer.state_dict()["state"].items()})
    for name, moments in _moments(normalizer).items():
        state[name] = {key: torch.tensor(np.asarray(x)) for key, x in vars(moments).items()}
    if with_buffer and (buffer := getattr(model, "replay_buffer", None)):
        columns = {name: torch.from_numpy(getattr(buffer, name)[: buffer.size()]) for name in _COLUMNS}
        state["buffer"] = columns | {"pos": buffer.pos, "full": buffer.full}
    return state


def restore(model: BaseAlgorithm, normalizer: VecNormalize, state: State) -> None:
    """Load what `state_of` returned into a model and its normalizer."""
    load_into(_live(model), state)
    vars(model).update({name: state[name] for name in _COUNTERS})
    for name, optimizer in _optimizers(model).items():
        saved = {int(i): x for i, x in state.get(name, {}).items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
    for name, moments in _moments(normalizer).items():
        vars(moments).update({key: x.numpy() for key, x in state[name].items()})
    if "buffer" in state and (buffer := getattr(model, "replay_buffer", None)):
        buffer.pos, buffer.full = state["buffer"]["pos"], state["buffer"]["full"]
        for name in _COLUMNS:
            getattr(buffer, name)[: buffer.size()] = state["buffer"][name].numpy()


def _live(model: BaseAlgorithm) -> State:
    loose = {name: getattr(model, name).detach() for name in model._get_torch_save_params()[1]}
    return {"policy": tensors_of(model.policy), **loose}


def _optimizers(model: BaseAlgorithm) -> dict[str, torch.optim.Optimizer]:
    names = (name for name in model._get_torch_save_params()[0] if name.endswith("optimizer"))
    return {name.replace(".", "_"): recursive_getattr(model, name) for name in names}


def _moments(normalizer: VecNormalize) -> dict[str, Any]:
    return {name: getattr(normalizer, name) for name in ("obs_rms", "ret_rms")}
