"""A Stable-Baselines3 model's state without pickles, which its own files are."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.vec_env import VecNormalize

from footwork.policies.state import State, copy_of, load_into, tensors_of

_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_COUNTERS = ("num_timesteps", "_n_updates")


def state_of(model: BaseAlgorithm, normalizer: VecNormalize, with_buffer: bool) -> State:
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
