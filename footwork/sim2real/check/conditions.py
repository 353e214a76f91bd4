"""What a trial is run under, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """The defaults leave the model as it is."""

    friction: float | None = None
    """The coefficient of sliding friction of every contact."""
    joint_friction: float = 1.0
    """A factor on the dry friction in the policy's joints."""
    payload: float = 0.0
    """In kg, at the centre of mass of the base, or of an arm's hand."""
    delay: float = 0.0
    """In ms, from a reading to the motors' answer."""
    gain: float = 1.0
    """A factor on kp and kd."""
    noise: float = 0.0
    """A factor on the sensor noise of training."""
    push: float = 0.0
    """Kicks to a floating base in m/s, or a steady force on an arm's hand in N."""


@dataclass(frozen=True)
class Axis:
    unit: str
    nominal: float
    span: Range
    """How far the search goes."""
    resolution: float
    """Every value that is tried is a multiple of this."""


GAIN = Axis("x kp and kd", 1.0, (0.25, 2.5), 0.01)
NOISE = Axis("x training's", 0.0, (0.0, 16.0), 0.25)


@dataclass(frozen=True)
class Tracking:
    """How far the mean motion was from a walking command, in the worst trial."""

    command: tuple[float, ...]
    speed_error_m_s: float
    turn_error_rad_s: float


@dataclass(frozen=True)
class Performance:
    """How the runs of one clip went. The errors are over those that finished."""

    clip: str
    runs: int
    finished: int
    good: int
    """Those that also kept within every limit."""
    body_error_cm: float | None = None
    end_error_m: float | None = None
    end_error_deg: float | None = None
    worst_body_error_cm: float | None = None
    worst_end_error_m: float | None = None
    worst_end_error_deg: float | None = None


@dataclass(frozen=True)
class Outcome:
    failure: str | None
    """Why the policy does not pass, or None if it does."""
    error: float | None
    """In the unit of the exercise's `error_name`; None if a trial did not get to its end."""
    tracking: tuple[Tracking, ...] = ()
    performances: tuple[Performance, ...] = ()


class Exercise(Protocol):
    """Something that a policy is asked to do."""

    error_name: str
    error_limit: float
    levels: int
    """How many steps of the search along each axis it affords by default."""
    axes: Mapping[str, Axis]
    """By the fields of `Conditions` that bear on it."""

    def __call__(self, conditions: Conditions) -> Outcome:
        """The same trials on every call."""
