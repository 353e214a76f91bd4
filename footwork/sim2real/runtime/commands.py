"""From what a source asks for to the `command` that the policy gets."""

import math
from collections.abc import Mapping, Sequence

from footwork.errors import UserError
from footwork.formats.clip import CLIP_COMMAND
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.recording import VELOCITY_COMMANDS
from footwork.sim2real.runtime.inputs import LiveCommand


def lapsing(info: PolicyInfo) -> tuple[str, ...]:
    """The commands that fall to zero when nobody gives them, at which the robot stands."""
    return (*VELOCITY_COMMANDS, *([CLIP_COMMAND] if info.clips else []))


class CommandFilter:
    def __init__(self, info: PolicyInfo) -> None:
        self._commands = info.commands
        self._lapsing = lapsing(info)
        self._last: list[float | None] = [None] * len(info.commands)

    def __call__(self, asked: Sequence[float] | None) -> list[float] | None:
        """Within the trained ranges, or None while a goal has never been given. A NaN counts as quiet."""
        if asked is not None and len(asked) != len(self._commands):
            names = ", ".join(command.name for command in self._commands)
            raise UserError(f"a command has {len(asked)} values; give one for each of: {names}")
        quiet = asked is None or not all(map(math.isfinite, asked))
        for i, command in enumerate(self._commands):
            if asked is not None and not quiet:
                value = float(asked[i])
            elif command.name in self._lapsing:
                value = 0.0
            else:
                continue
            self._last[i] = min(max(value, command.range[0]), command.range[1])
        return None if None in self._last else list(self._last)  # type: ignore[arg-type]


class DriverCommands(LiveCommand):
    """Those of the robot's remote, or of the driver's topic."""

    def take(self, given: Mapping[str, float], sticks: bool, info: PolicyInfo) -> None:
        values = []
        for command in info.commands:
            if command.name not in given and command.name not in lapsing(info):
                return
            value = given.get(command.name, 0.0)
            values.append(share_of(command.range, value) if sticks else value)
        self.set(values)


def share_of(trained: tuple[float, float], share: float) -> float:
    """0 stays 0, and -1 and 1 are the ends of the range."""
    return share * (trained[1] if share > 0 else -trained[0])
