"""The console during a run: output that can neither block nor fail, and the status line."""

import math
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.link import Report

_MAX_WAITING = 1000  # reads of up to 4 KiB, of which the oldest are dropped
_DRAIN_S = 1.0
_PLAIN_STATUS_S = 5.0
_ERASE = b"\x1b[K"

_lock = threading.Lock()
_outlets: dict[int, "_Outlet"] = {}
_users = 0


@contextmanager
def shielded_output() -> Iterator[None]:
    """Make each write to standard output and error succeed at once, whoever makes it.

    Both become pipes, which threads pass on to the real files. What those cannot take is dropped.
    """
    global _users  # the descriptors belong to the process, which may run several robots
    with _lock:
        _users += 1
        if _users == 1:
            opened = {1: sys.__stdout__, 2: sys.__stderr__}  # None if it was closed as Python started
            _outlets.update({fd: _Outlet(fd) for fd, stream in opened.items() if stream})
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        with _lock:
            _users -= 1
            while _outlets and not _users:
                _outlets.popitem()[1].close()


def show_status(line: str) -> None:
    """Show the status line under `shielded_output`: in place on a terminal, and else every few seconds."""
    if outlet := _outlets.get(2):
        outlet.show(line)


def status_line(report: Report, info: PolicyInfo, command: list[float] | None, policy: str = "") -> str:
    """Put the mode, policy, command, loop rate, tilt, hottest motor and battery in words, where known."""
    status, parts = report.status, [f"{report.mode} {policy}".strip()]
    if command:
        parts.append(" ".join(f"{x.name} {value:+.2f}" for x, value in zip(info.commands, command)))
    parts.append(f"{report.loop_hz:.0f} Hz")
    if report.tilt is not None:
        parts.append(f"tilt {math.degrees(report.tilt):.0f} deg")
    if status.battery_percent is not None:
        parts.append(f"battery {status.battery_percent:.0f}%")
    elif status.battery_v is not None:
        parts.append(f"supply {status.battery_v:.1f} V")
    if status.hottest_c is not None:  # last, since a narrow terminal can spare the joint's name
        parts.append(f"{status.hottest_c:.0f} C {status.hottest_joint or 'motor'}")
    return line_of(parts)


def line_of(parts: Iterable[str]) -> str:
    """Join the parts of a status line. Names come from files, and must not move a terminal's cursor."""
    return "".join(c if c.isprintable() else "?" for c in " | ".join(parts))


class _Outlet:
    """One descriptor, replaced by a pipe. One thread empties that, and another waits on the real file."""

    def __init__(self, fd: int) -> None:
        self._fd, self._real, self._is_terminal = fd, os.dup(fd), os.isatty(fd)
        self._pipe, inlet = os.pipe()
        os.dup2(inlet, fd)
        os.close(inlet)
        self._waiting: deque[bytes] = deque(maxlen=_MAX_WAITING)
        self._wake = threading.Event()
        self._status, self._plain_due_s, self._ended = "", time.monotonic() + _PLAIN_STATUS_S, False
        self._writer = threading.Thread(target=self._pass_on, daemon=True)
        self._writer.start()
        threading.Thread(target=self._collect, daemon=True).start()

    def show(self, line: str) -> None:
        if self._is_terminal:
            self._status = line
        elif time.monotonic() >= self._plain_due_s:
            self._plain_due_s = time.monotonic() + _PLAIN_STATUS_S
            self._waiting.append(f"status: {line}\n".encode())
        self._wake.set()

    def close(self) -> None:
        self._status = ""
        self._wake.set()
        os.dup2(self._real, self._fd)  # which closes the pipe, and so ends both threads
        self._writer.join(_DRAIN_S)

    def _collect(self) -> None:
        while data := os.read(self._pipe, 4096):
            self._waiting.append(data)
            self._wake.set()
        os.close(self._pipe)
        self._ended = True
        self._wake.set()

    def _pass_on(self) -> None:
        ended, at_line_start = False, True
        while not ended:
            self._wake.wait()
            self._wake.clear()
            ended, data = self._ended, b"".join([self._waiting.popleft() for _ in range(len(self._waiting))])
            # The cursor rests at the start of the status line, so that any other line replaces it.
            erase = _ERASE if self._is_terminal and at_line_start and (data or self._fd == 2) else b""
            at_line_start = data.endswith(b"\n") if data else at_line_start
            self._write(erase + data + (self._fitted_status() if at_line_start else b""))
        os.close(self._real)

    def _fitted_status(self) -> bytes:
        with suppress(OSError):
            if status := self._status:
                return f"{status[: (os.get_terminal_size(self._real).columns or 120) - 1]}\r".encode()
        return b""

    def _write(self, data: bytes) -> None:
        try:
            while data:
                select.select([], [self._real], [])
                data = data[os.write(self._real, data) :]
        except OSError:
            if self._fd == 2:  # Ctrl-C ends a `tee` too, and the operator must still see what to do next
                with suppress(OSError), os.fdopen(os.open("/dev/tty", os.O_WRONLY), "wb") as terminal:
                    terminal.write(data)
