"""Where a policy's commands and other inputs come from. Sources live in the policy's process.

The loop asks each source once in a control step, and must get its answer at once. Slow work, such as a camera
or a VLA, belongs in a thread or process of the source's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from footwork.errors import UserError


class Tick(NamedTuple):
    """One control step."""

    time_s: float
    """Since the run began, on the runtime's clock. Use no other: in lock step it is not the wall's."""
    mode: str
    """passive, ramp, ready, run, fallen, recover, settle, rest, or a latched hold, damp or limp."""
    episode_s: float | None
    """Since the first policy's first step, which has 0. None while no policy drives."""
    readings: Mapping[str, np.ndarray]
    """joint_pos, joint_vel and any imu_quat and imu_gyro, in the policy's order and with no batch axis.
    An input source also gets any `command`, and what the sources before it gave."""
    lockstep: bool = False
    """The robot is an emulator that waits for the loop, so a source may wait for its own work too."""
    policy: int = 0
    """Of several policies, the index of the one that this step is for."""


class InputSource(ABC):
    """Gives inputs of the policy file that the driver does not, such as `object_pos` or `base_action`."""

    names: tuple[str, ...]
    """The inputs that it gives."""

    def open(self) -> None:  # noqa: B027
        """Get ready, before the robot is touched. It may be slow, and may raise `UserError`."""

    @abstractmethod
    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        """Values by name, with no batch axis, or None if it has none that are fresh enough.

        It is called in every mode. The policy does not start until every source has values; after that, None
        is the fault `input_lost`.
        """

    def close(self) -> None:  # noqa: B027
        """Release what `open` took. This is also called after an `open` that failed."""


class CommandSource(ABC):
    """Gives the policy's `command`. The runtime clamps it to the trained ranges.

    When the source is quiet, and in an orderly stop, each command falls to its declared `on_timeout`.
    One with none, such as an arm's goal, keeps its last value, and the policy waits until it has one.
    With several policies, it gives the commands of all: the first one's, and then those that each other adds.
    """

    @abstractmethod
    def read(self, tick: Tick) -> Sequence[float] | None:
        """The command, in the order of the policy's `commands`, or None when the source is quiet."""


class _Mailbox:
    """The last value that any thread has left, for as long as it is fresh."""

    def __init__(self, max_age_s: float) -> None:
        self.max_age_s = max_age_s
        self._posted: list[Any] = [None]
        self._seen: list[Any] | None = None
        self._seen_s = 0.0

    def set(self, value: Any) -> None:
        self._posted = [np.array(value)]  # a new list each time, by which `_fresh` knows a new value

    def _fresh(self, tick: Tick) -> Any:
        posted = self._posted
        if posted is not self._seen:
            self._seen, self._seen_s = posted, tick.time_s
        return posted[0] if tick.time_s - self._seen_s <= self.max_age_s else None


class LiveInput(_Mailbox, InputSource):
    """An input that your own code keeps up to date, by calling `set(value)` from any thread."""

    def __init__(self, name: str, max_age_s: float = 0.5) -> None:
        super().__init__(max_age_s)
        self.names = (name,)

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        value = self._fresh(tick)
        return None if value is None else {self.names[0]: value}


class LiveCommand(_Mailbox, CommandSource):
    """A command that your own code keeps up to date, by calling `set(values)` from any thread."""

    def __init__(self, max_age_s: float = 0.5) -> None:
        super().__init__(max_age_s)

    def read(self, tick: Tick) -> Sequence[float] | None:
        return self._fresh(tick)


class Script(CommandSource):
    """A scripted command: each row holds for `each_s` of the policy's run, and the last from then on."""

    def __init__(self, rows: Sequence[Sequence[float]], each_s: float = 5.0) -> None:
        if not len(rows) or not each_s > 0:
            raise UserError("a script needs a command or more, and a positive time for each")
        self.rows, self.each_s = rows, each_s

    def read(self, tick: Tick) -> Sequence[float]:
        return self.rows[min(int((tick.episode_s or 0.0) / self.each_s), len(self.rows) - 1)]
