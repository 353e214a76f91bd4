"""A stand-in for a GPU: a second device, whose tensors are on the CPU but are held to the rules of CUDA."""

import sys

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from footwork.physics import mujoco_backend

AWAY = torch.device("cpu", 1)
# CUDA lets these mix devices.
COPIES = {"copy_", "to", "type_as", "expand_as", "view_as"}


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        made = super().__new__(cls)
        made.away = torch.device(device) == AWAY
        return made

    def __init__(self, device="cpu"):
        pass


def is_away(value):
    return getattr(value, "away", False)


class Elsewhere(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        leaves = tree_leaves((args, kwargs))
        tensors = [x for x in leaves if isinstance(x, torch.Tensor | torch.Generator)]
        away, named = any(map(is_away, tensors)), [x for x in leaves if isinstance(x, torch.device)]
        if away and func == torch.Tensor.device.__get__:
            return AWAY
        frame = sys._getframe(1)
        frame = frame.f_back if frame.f_code.co_name == "__torch_function__" else frame  # under another mode
        if frame.f_code.co_filename != mujoco_backend.__file__:  # which plays the device
            check(name, args, kwargs, tensors, away, named)
        result = func(*args, **kwargs)
        if named or name == "cpu":
            away = AWAY in named
        elif name == "copy_":
            return result
        if name in ("to", "cpu", "as_tensor") and result is args[0] and is_away(result) != away:
            result = result.clone()
        for value in tree_leaves(result):
            if isinstance(value, torch.Tensor) and away:
                value.away = True
        return result


def check(name, args, kwargs, tensors, away, named):
    if away and name in ("numpy", "__array__") and not kwargs.get("force"):
        raise TypeError("a tensor on the device was handed to NumPy")
    if is_away(kwargs.get("generator")) != (AWAY in named) and named and "generator" in kwargs:
        raise RuntimeError(f"{name} has a generator of another device")
    if name in ("__getitem__", "__setitem__") and is_away(args[0]):  # indices may come from the CPU
        tensors = [x for x in (args[0], *args[2:]) if isinstance(x, torch.Tensor)]
    at_home = [x for x in tensors if not is_away(x) and (isinstance(x, torch.Generator) or x.dim())]
    if away and name not in COPIES and (at_home or (name == "randint" and not named)):
        raise RuntimeError(f"{name} mixes a tensor on the CPU with one on the device")


class Simulator(mujoco_backend.MujocoSimulator):
    device = AWAY

    def __setattr__(self, name, value):
        for values in value.values() if name == "_arrays" else ():
            values.away = True
        super().__setattr__(name, value)
