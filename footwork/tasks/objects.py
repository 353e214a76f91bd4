"""The objects that a task declares."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objects:
    """The things that a robot handles."""

    bodies: tuple[str, ...]
    """Their names in the scene."""
