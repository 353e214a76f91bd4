"""The operator's keys, from a terminal."""

import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from footwork.formats.clip import CLIP_COMMAND
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.commands import lapsing, share_of
from footwork.sim2real.runtime.driver import Signal
from footwork.sim2real.runtime.inputs import LiveCommand

SIGNAL_KEYS = {
    "\n": (Signal.RUN, Signal.STAND),  # only the one that fits the mode acts
    "\r": (Signal.RUN, Signal.STAND),
    "x": (Signal.STOP,),
    " ": (Signal.EMERGENCY,),
}
COMMAND_KEYS = ("ws", "ad", "qe")
"""Up and down, for the policy's first three commands."""
_QUIET_S = 0.7  # a key that is held starts to repeat within this
_NUDGE = 0.02
_ESCAPES = re.compile(r"\x1b(\[[\d;]*|O)?.?")  # an arrow key ends in a letter


class Keyboard(LiveCommand):
    """A velocity lasts while its key is held, at the share of its range that 1 to 9 set. A goal is nudged.

    For a policy with several clips, 1 to 9 play one.
    """

    def __init__(self, info: PolicyInfo) -> None:
        super().__init__(_QUIET_S)
        self._commands, self._share, self._clips = info.commands, 0.4, len(info.clips)
        self._goals = {c.name: sum(c.range) / 2 for c in info.commands if c.name not in lapsing(info)}
        self._post({})

    def type(self, text: str) -> Sequence[Signal]:
        signals: list[Signal] = []
        for key in _ESCAPES.sub("", text).lower():
            signals += SIGNAL_KEYS.get(key, ())
            if self._clips:
                if key in "123456789"[: self._clips]:
                    self._post({CLIP_COMMAND: int(key)})
                continue
            if key in "123456789":
                self._share = int(key) / 10
            for pair, command in zip(COMMAND_KEYS, self._commands):
                if key not in pair:
                    continue
                sign, (low, high) = 1 if key == pair[0] else -1, command.range
                if command.name in self._goals:
                    nudged = self._goals[command.name] + sign * _NUDGE * (high - low)
                    self._goals[command.name] = min(max(nudged, low), high)
                self._post({command.name: share_of(command.range, sign * self._share)})
        return signals

    @contextmanager
    def listening(self, send: Callable[[Signal], None]) -> Iterator[None]:
        """On standard input, which must be a terminal."""
        terminal, done = sys.stdin.fileno(), threading.Event()
        before = termios.tcgetattr(terminal)
        tty.setcbreak(terminal)  # which also drops what was typed before

        def listen() -> None:
            with suppress(OSError):
                while not done.is_set():
                    if select.select([terminal], [], [], 0.2)[0]:
                        if not (typed := os.read(terminal, 256)):
                            break
                        for signal in self.type(typed.decode(errors="ignore")):
                            send(signal)
            send(Signal.STOP)  # the terminal has gone, and the emergency key with it

        thread = threading.Thread(target=listen, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(termios.error):
                termios.tcsetattr(terminal, termios.TCSAFLUSH, before)

    def _post(self, velocities: dict[str, float]) -> None:
        self.set([(velocities | self._goals).get(command.name, 0.0) for command in self._commands])


def has_terminal() -> bool:
    """A job in the background would be suspended as soon as it read a key."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # not the controlling terminal, so nothing suspends us
        return True
