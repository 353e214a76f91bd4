"""The messages between the policy's process and the control loop, and the sockets that carry them."""

import pickle
import select
import socket
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from footwork.formats.deploy_log import Event
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.policy_set import MAX_POLICIES, Member
from footwork.sim2real.runtime.driver import Fault, Signal, Status, Switch

UNATTENDED_STOP = "unattended_stop"
"""The orderly stop when no operator chose it, as after a hang-up. It never counts as the second stop."""
Order = str | Switch
"""A `Signal`, a `Switch` or the unattended stop. On a link, a switch goes by number."""
BLEND_S, RECOVER_S = 0.2, 8.0
_SIGNALS: list[Order] = [*Signal, UNATTENDED_STOP, *map(Switch, range(MAX_POLICIES + 1))]
_LENGTH = struct.Struct("<I")


class Job(NamedTuple):
    """The policy's metadata and the options of a run, as the control loop gets them."""

    info: PolicyInfo
    inputs: Mapping[str, tuple[int, ...]]
    """The policy file's, with their shapes."""
    log: Path | None = None
    dry_run: bool = False
    auto: bool = False
    seconds: float | None = None
    excite: float = 0.0
    lockstep: bool = False
    patience_s: float = 0.0
    policy_path: str | None = None
    """For the log, by which a replay finds an imported robot."""
    watched: bool = False
    """A viewer shows the run."""
    name: str = ""
    """Of the policy above, which is the first, and whose joint order the control loop uses."""
    others: tuple[Member, ...] = ()
    """The policies that can take over from it."""
    recovers: bool = False
    """The last of those is the recovery policy."""
    blend_s: float = BLEND_S
    recover_s: float = RECOVER_S

    @property
    def policies(self) -> tuple[Member, ...]:
        """All of the run's policies. Messages and modes name one by its index here."""
        return Member(self.name or self.info.task, self.info, self.inputs, self.policy_path), *self.others

    @property
    def choices(self) -> tuple[Member, ...]:
        """Those that the operator can switch to."""
        return self.policies[:-1] if self.recovers else self.policies

    @property
    def all_inputs(self) -> dict[str, tuple[int, ...]]:
        """The inputs that any policy takes."""
        return {name: shape for member in self.policies for name, shape in member.inputs.items()}


class Request(NamedTuple):
    """The control loop's request for one policy step. It is sent in every mode, one at a time."""

    time_s: float
    mode: str
    drive: bool
    """The policy is to give targets."""
    readings: bytes
    """float32 joint_pos, joint_vel and any imu_quat and imu_gyro. Arrays would take longer to pickle."""
    command: Mapping[str, float] | None = None
    """With `sticks`, the driver's last since the request before."""
    sticks: bool = False
    joint_torque: bytes | None = None
    """float32, for a viewer, if there is one and the robot measures it."""
    policy: int = 0
    starts: bool = False
    """That policy takes over with this step, from a reset state."""
    idle: bool = False
    """The commands are to have their time-out values, as they always do in `settle`."""


class Reply(NamedTuple):
    """The policy runner's answer to a `Request`."""

    target: bytes | None = None
    """float32. None unless the policy drives."""
    inputs: Mapping[str, bytes] = {}
    """The command and other inputs that it used, as float32, for the log. The command is the policy's own."""
    lacking: str | None = None
    """The input without which it could not drive."""
    error: str | None = None
    playing: bool = False
    """The policy is in the middle of a clip."""


class Report(NamedTuple):
    """What the control loop knows for the status line."""

    mode: str
    loop_hz: float
    tilt: float | None
    """In rad."""
    status: Status


class Refusal(NamedTuple):
    """The reason why a run did not start."""

    message: str


class Result(NamedTuple):
    """How a run ended."""

    mode: str
    """The last: damp, hold or limp, or passive for servos that were sent nothing."""
    fault: Fault | None
    """The first, or None after an orderly stop that the operator or the clock asked for."""
    detail: str
    steps: int
    """Of the policy."""
    late_steps: int
    """Those whose target came over half a control period after their state."""
    log: Path | None
    recoveries: int = 0
    """The falls from which the robot got up. Their `tilt` does not count as `fault`."""


_KINDS = (Request, Reply, Event, Refusal, Result, Report)


def floats(data: bytes) -> np.ndarray:
    """View bytes as a float32 array."""
    return np.frombuffer(data, np.float32)


class Link:
    """One end of a link. It never waits to send, or for the rest of a message, so a frozen peer is only late.

    `receive` and `signals` raise EOFError once the other process has gone.
    """

    def __init__(self, messages: socket.socket, signals: socket.socket) -> None:
        self._messages, self._signals = messages, signals
        self._buffer = self._unsent = b""

    @staticmethod
    def pair() -> tuple["Link", "Link"]:
        """Make both ends of a link."""
        near, far = zip(socket.socketpair(), socket.socketpair())
        return Link(*near), Link(*far)

    def send(self, message: Any) -> None:
        """Send a message. If the other process has gone, it is dropped."""
        data = pickle.dumps((_KINDS.index(type(message)), *message))  # classes are slow to pickle
        self._unsent += _LENGTH.pack(len(data)) + data
        self.flush(wait=False)

    def flush(self, wait: bool = True) -> None:
        """Pass on what the socket had no room for."""
        try:
            while self._unsent:
                sent = self._messages.send(self._unsent, 0 if wait else socket.MSG_DONTWAIT)
                self._unsent = self._unsent[sent:]
        except BlockingIOError:
            pass
        except ConnectionError:  # receiving tells of it
            self._unsent = b""

    def receive(self, timeout_s: float) -> Any:
        """The next message, or None after the time-out, or as soon as there is a signal."""
        deadline = time.monotonic() + timeout_s
        while True:
            self.flush(wait=False)
            if len(self._buffer) >= _LENGTH.size:
                end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
                if len(self._buffer) >= end:
                    data, self._buffer = self._buffer[_LENGTH.size : end], self._buffer[end:]
                    kind, *fields = pickle.loads(data)  # from our own process, over a socket with no name
                    return _KINDS[kind](*fields)
            left_s = max(0.0, deadline - time.monotonic())
            ready = select.select([self._messages, self._signals], [], [], left_s)[0]
            if self._messages not in ready:
                return None
            self._buffer += _read(self._messages)

    def signal(self, signal: Order) -> None:
        """Send an operator's signal, on a socket of its own, from any thread or signal handler."""
        with suppress(OSError):
            self._signals.send(bytes([_SIGNALS.index(signal)]), socket.MSG_DONTWAIT)

    def signals(self) -> list[Order]:
        """Take the operator's signals that have arrived, without waiting."""
        if not select.select([self._signals], [], [], 0)[0]:
            return []
        return [_SIGNALS[code] for code in _read(self._signals)]

    def close(self) -> None:
        """Close this end, which the other end sees as EOFError."""
        self._messages.close()
        self._signals.close()


def _read(source: socket.socket) -> bytes:
    with suppress(ConnectionError):
        if data := source.recv(1 << 16):
            return data
    raise EOFError
