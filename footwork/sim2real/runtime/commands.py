"""The policy's `command` input: its limits and time-outs, and steering by sticks, topics or keys."""

import math
import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from signal import SIG_BLOCK, SIGTTIN, pthread_sigmask

import numpy as np

from footwork.compat import AXIS_KEYS
from footwork.errors import UserError
from footwork.formats.motion.clip import CLIP_COMMAND
from footwork.formats.policy_file import Command, PolicyInfo
from footwork.formats.policy_set import columns_of, merged_commands
from footwork.sim2real.runtime.driver import Signal, Switch
from footwork.sim2real.runtime.inputs import CommandSource, LiveCommand, Tick

SIGNAL_KEYS = {
    "\n": (Signal.RUN, Signal.STAND),  # only the one that fits the mode acts
    "\r": (Signal.RUN, Signal.STAND),
    "x": (Signal.STOP,),
    " ": (Signal.EMERGENCY,),
    "n": (Signal.NEXT,),
    "u": (Signal.RECOVER,),
}
SWITCH_KEY = "g"
"""With a digit straight after it, this goes to the policy of that number."""
COMMAND_KEYS = ("ws", "ad", "qe")
"""Up and down, for the axes forward, left and turn. Commands with no axis take the free pairs, in order."""
_KEY_TIMEOUT_S = 0.7  # a key that is held starts to repeat within this
_NUDGE = 0.02
ESCAPES = re.compile(r"\x1b(\[[\d;]*|O)?[^ \x1b]?")
"""What a terminal sends for a special key, such as an arrow. It never takes the emergency stop's space."""


class CommandFilter:
    """Clamps commands to their trained ranges, and gives each its `on_timeout` when the source is quiet."""

    def __init__(self, info: PolicyInfo) -> None:
        self._commands = info.commands
        self._last: list[float | None] = [None] * len(info.commands)

    def __call__(self, asked: Sequence[float] | None) -> list[float] | None:
        """The policy's command, or None while a held one has never been given. A NaN counts as quiet."""
        _check_length(asked, self._commands)
        given = asked is not None and all(map(math.isfinite, asked))
        for i, command in enumerate(self._commands):
            value = float(asked[i]) if asked is not None and given else command.on_timeout
            if value is not None:
                self._last[i] = min(max(value, command.range[0]), command.range[1])
        return None if None in self._last else list(self._last)  # type: ignore[arg-type]


def _check_length(asked: Sequence[float] | None, commands: Sequence[Command]) -> None:
    if asked is not None and len(asked) != len(commands):
        names = ", ".join(command.name for command in commands)
        raise UserError(f"a command has {len(asked)} values; give one for each of: {names}")


class DriverCommands(LiveCommand):
    """The commands that come through the driver, from the robot's remote or a topic."""

    def take(self, given: Mapping[str, float], sticks: bool, info: PolicyInfo) -> None:
        """Post an `OperatorInput.command`, unless it lacks a command that has no time-out value."""
        values = []
        for command in info.commands:
            value = given.get(AXIS_KEYS.get(command.axis or "", command.name), given.get(command.name))
            if value is not None and sticks:
                value = _steered(command, value)
            values.append(command.on_timeout if value is None else value)
        if None not in values:
            self.set(values)


def stick_to_command(trained: tuple[float, float], deflection: float, centre: float = 0.0) -> float:
    """Scale a stick's deflection: 0 gives `centre`, and -1 and 1 give the ends of the trained range."""
    return centre + abs(deflection) * (trained[1 if deflection > 0 else 0] - centre)


def _steered(command: Command, deflection: float) -> float:
    return stick_to_command(command.range, deflection, command.on_timeout or 0.0)


class Keyboard(LiveCommand):
    """The operator's keys.

    A command with a time-out value lasts while its key is held, at the fraction of its range that 1 to 9
    set. Any other is nudged, and stays. For a policy with several clips, 1 to 9 play one.
    """

    def __init__(self, info: PolicyInfo) -> None:
        super().__init__(_KEY_TIMEOUT_S)
        self._deflection, self._last_key, self._lock = 0.4, "", threading.RLock()
        self.use(info)

    def use(self, info: PolicyInfo) -> None:
        """Steer another policy from now on, with no key held."""
        axes = dict(zip(AXIS_KEYS, COMMAND_KEYS))
        with self._lock:
            self._clips = len(info.clips)
            self._by_keys = {axes[x.axis]: x for x in info.commands if x.axis}
            free = [pair for pair in COMMAND_KEYS if pair not in self._by_keys]
            self._by_keys |= zip(free, (x for x in info.commands if not x.axis))
            self._idle = {
                x.name: sum(x.range) / 2 if x.on_timeout is None else x.on_timeout for x in info.commands
            }
            self._post({})

    def type(self, text: str) -> Sequence[Signal | Switch]:
        """Act on typed keys, and return the signals and switches among them."""
        signals: list[Signal | Switch] = []
        for key in ESCAPES.sub("", text).lower():
            before, self._last_key = self._last_key, key
            signals += SIGNAL_KEYS.get(key, ())
            if before == SWITCH_KEY and key in "123456789":
                signals.append(Switch(int(key)))
            else:
                with self._lock:
                    self._press(key)
        return signals

    @contextmanager
    def listening(
        self, send: Callable[[Signal | Switch], None], lost: Callable[[], None] | None = None
    ) -> Iterator[None]:
        """Read keys in a thread, from standard input, which must be a terminal.

        If the terminal goes, and the emergency key with it, this calls `lost`, or else sends the stop.
        """

        def hear(text: str) -> None:
            for signal in self.type(text):
                send(signal)

        with reading_keys(hear, lost or (lambda: send(Signal.STOP))):
            yield

    def _press(self, key: str) -> None:
        if self._clips:
            if self._clips > 1 and key in "123456789"[: self._clips]:
                self._post({CLIP_COMMAND: int(key)})
        elif key in "123456789":
            self._deflection = int(key) / 10
        elif pair := next((pair for pair in self._by_keys if key in pair), None):
            self._steer(self._by_keys[pair], 1 if key == pair[0] else -1)

    def _steer(self, command: Command, sign: int) -> None:
        if command.on_timeout is None:
            low, high = command.range
            value = min(max(self._idle[command.name] + sign * _NUDGE * (high - low), low), high)
            self._idle[command.name] = value
        else:
            value = _steered(command, sign * self._deflection)
        self._post({command.name: value})

    def _post(self, held: dict[str, float]) -> None:
        self.set(list((self._idle | held).values()))


class Steering:
    """Gives whichever policy runs its own command, from the run's one source."""

    def __init__(self, infos: Sequence[PolicyInfo], source: CommandSource | None) -> None:
        """With no source, the commands are the driver's."""
        self._infos, self._source, self._policy = infos, source, 0
        self._merged = merged_commands(infos)
        self._columns = [columns_of(info, self._merged) for info in infos]
        self._from_driver = [DriverCommands() for _ in infos]
        self._filters = [CommandFilter(info) for info in infos]

    def command(
        self, tick: Tick, given: Mapping[str, float] | None, sticks: bool, idle: bool
    ) -> list[float] | None:
        """The command of the tick's policy, as `CommandFilter` gives it. `given` is the driver's latest."""
        source, policy = self._source, tick.policy
        if source is None:  # each policy keeps listening, so one that takes over goes on with the command
            if given is not None:
                for info, commands in zip(self._infos, self._from_driver):
                    commands.take(given, sticks, info)
            asked = [commands.read(tick) for commands in self._from_driver][policy]
        elif isinstance(source, Keyboard):
            if policy != self._policy:
                source.use(self._infos[policy])
            asked = source.read(tick)
        else:
            asked = source.read(tick) if self._merged else None
            _check_length(asked, self._merged)
            asked = None if asked is None else [asked[i] for i in self._columns[policy]]
        self._policy = policy
        return self._filters[policy](None if idle else asked)

    def merged(self, command: Sequence[float] | None) -> np.ndarray:
        """The last command among those of all policies, with NaN for the rest."""
        values = np.full(len(self._merged), np.nan)
        values[self._columns[self._policy]] = np.nan if command is None else command
        return values


@contextmanager
def reading_keys(hear: Callable[[str], None], ended: Callable[[], None]) -> Iterator[None]:
    """Pass on the keys of standard input, a terminal, in a thread, until it goes or the block ends."""
    terminal, done = sys.stdin.fileno(), threading.Event()
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)  # which also drops what was typed before
    flags = termios.tcgetattr(terminal)
    flags[0] &= ~termios.IXON  # s steers, and Ctrl-S would hide what the robot is doing
    termios.tcsetattr(terminal, termios.TCSANOW, flags)

    def listen() -> None:
        pthread_sigmask(SIG_BLOCK, [SIGTTIN])  # in the background, fail and do not suspend
        with suppress(OSError):
            while not done.is_set():
                if select.select([terminal], [], [], 0.2)[0]:
                    if not (typed := os.read(terminal, 256)):
                        break
                    hear(typed.decode(errors="ignore"))
        ended()

    thread = threading.Thread(target=listen, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def has_terminal() -> bool:
    """Whether keys can be read. A job in the background would be suspended as soon as it read one."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # not the controlling terminal, so nothing suspends us
        return True
