"""What every base policy takes and gives, in NumPy, so that training and a robot's computer share it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from footwork.errors import UserError


class View(NamedTuple):
    """What B robots see and were told."""

    images: Mapping[str, np.ndarray]
    """By camera: (B, height, width, 3), 8-bit RGB."""
    joint_pos: np.ndarray
    """(B, J), in radians, in the robot's order."""
    instructions: Sequence[str]


class Plan(NamedTuple):
    action_chunk: np.ndarray
    """(B, T, J): joint targets in radians. The first is for the moment of the view."""
    features: np.ndarray | None = None
    """(B, F): what the policy made of its images and instruction."""


class BaseFailure(UserError):
    """A base policy did not answer, or answered with something that must not reach a motor."""


class Base(Protocol):
    """A frozen policy. It keeps nothing between calls, and any B goes."""

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def cameras(self) -> Mapping[str, tuple[int, int]]:
        """The height and width that it wants from each camera, by the task's names for them."""

    @property
    def step_s(self) -> float:
        """The time from one row of a chunk to the next."""

    def __call__(self, view: View) -> Plan: ...

    def close(self) -> None: ...


def ask(base: Base, view: View) -> Plan:
    """The base's plan, once it is known to be fit for the robots in `view`."""
    if missing := [camera for camera in base.cameras if camera not in view.images]:
        raise BaseFailure(
            f"{base.name} needs the camera {missing[0]!r}; there are: {', '.join(view.images) or 'none'}"
        )
    chunk, features = base(view)
    count, joints = view.joint_pos.shape
    if chunk.ndim != 3 or chunk.shape[::2] != (count, joints) or not chunk.shape[1]:
        raise BaseFailure(
            f"{base.name} gave actions of shape {chunk.shape}, not ({count}, steps, {joints}); "
            "use a base for this robot"
        )
    if not np.isfinite(chunk).all() or (features is not None and not np.isfinite(features).all()):
        raise BaseFailure(f"{base.name} gave a number that is not finite; check its weights and statistics")
    return Plan(chunk.astype(np.float32, copy=False), features)


def targets_at(chunk: np.ndarray, step_s: float, times_s: np.ndarray) -> np.ndarray:
    """(B, times, J), on straight lines between the chunk's rows. Its last row holds from then on."""
    # Rounded, so that a time on a row gives that row exactly.
    place = np.clip(np.round(np.asarray(times_s) / step_s, 6), 0, chunk.shape[1] - 1)
    below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - below).astype(chunk.dtype)[:, None]
    return np.asarray(chunk[:, below] + share * (chunk[:, above] - chunk[:, below]))
