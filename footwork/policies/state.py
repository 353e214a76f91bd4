"""A learner's state as nested dicts, which can be saved without pickles."""

from typing import Any

from torch import Tensor, nn

from footwork.errors import UserError

State = dict[str, Any]
"""Values are tensors, JSON scalars or further states. Keys hold no dot or slash."""


def tensors_of(module: nn.Module) -> State:
    """The module's live parameters and buffers."""
    state: State = {}
    for name, tensor in module.state_dict().items():
        *parents, leaf = name.split(".")
        node = state
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = tensor
    return state


def copy_of(live: State) -> State:
    """A copy on the CPU whose tensors share no memory."""
    return {k: v.to("cpu", copy=True) if isinstance(v, Tensor) else copy_of(v) for k, v in live.items()}


def load_into(live: State, saved: State, path: str = "") -> None:
    """Overwrite every tensor of `live` in place, since other tensors may be views of it."""
    for key, target in live.items():
        source, name = saved.get(key), path + key
        if isinstance(target, dict) and isinstance(source, dict):
            load_into(target, source, f"{name}.")
        elif isinstance(target, Tensor) and isinstance(source, Tensor) and source.shape == target.shape:
            target.detach().copy_(source)
        else:
            fault = "is missing" if source is None else "has another size"
            raise UserError(
                f"the checkpoint's {name} {fault}; use the task, learner settings "
                "and number of environments that it was trained with"
            )
