"""LeRobot's dataset format, v3.0 and v2.1, read and written without the lerobot package."""

import importlib
from typing import TYPE_CHECKING, Any

from footwork.errors import optional
from footwork.formats.dataset.units import Arm, Units

if TYPE_CHECKING:
    from footwork.formats.dataset.reader import Dataset
    from footwork.formats.dataset.writer import write_dataset

__all__ = ["Arm", "Dataset", "Units", "write_dataset"]


def __getattr__(name: str) -> Any:
    """Import the reader and the writer on first use, so that the units need neither pyarrow nor av."""
    if module := {"Dataset": "reader", "write_dataset": "writer"}.get(name):
        with optional("vla"):
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
