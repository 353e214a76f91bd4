"""One episode of a demonstration, in our units."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

QPOS, COMMAND = "simulation.qpos", "simulation.command"
"""The extras from which a simulated episode can be played again. LeRobot's policies ignore them."""


@dataclass(frozen=True)
class Demonstration:
    """Each array has a row for each control step."""

    instruction: str
    joint_pos: np.ndarray
    """(T, J), in radians, as read before the step."""
    joint_target: np.ndarray
    """(T, J), in radians."""
    images: Mapping[str, np.ndarray]
    """By camera: (T, height, width, 3), 8-bit RGB, as seen before the step."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Other float columns, (T, size), such as the simulator's state."""
