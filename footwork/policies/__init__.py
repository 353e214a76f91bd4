"""Networks, and the learners that train them.

Each name is imported when first used, since a robot's computer needs `bases` and may have no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["ALGOS", "LEARNERS", "Actor", "GpuPreset", "Learner", "LearnerSettings"]

_HOMES = {
    "ALGOS": "registry",
    "LEARNERS": "registry",
    "Actor": "networks.actor",
    "GpuPreset": "algorithms.base",
    "Learner": "algorithms.base",
    "LearnerSettings": "algorithms.base",
}

if TYPE_CHECKING:
    from footwork.policies.algorithms.base import GpuPreset, Learner, LearnerSettings
    from footwork.policies.networks.actor import Actor
    from footwork.policies.registry import ALGOS, LEARNERS
else:  # hidden from mypy, which would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
