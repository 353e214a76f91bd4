"""LeRobot's dataset format, v3.0, read and written without the lerobot package."""

from footwork.errors import optional
from footwork.formats.lerobot_units import Arm, Units

with optional("vla"):
    from footwork.formats.dataset.reader import Dataset
    from footwork.formats.dataset.writer import write_dataset

__all__ = ["Arm", "Dataset", "Units", "write_dataset"]
