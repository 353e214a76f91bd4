"""Training: settings and recipes, the run folder, the training loop, and what watches over it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from footwork.workflows.training.launch import Trained, saved_settings, train, train_with

__all__ = ["Trained", "saved_settings", "train", "train_with"]


def __getattr__(name: str) -> Any:
    # On demand, since exporting and loading use this package's modules, and training uses them in turn.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.launch"), name)
