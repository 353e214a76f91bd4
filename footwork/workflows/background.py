"""A function in a background process, for slow work that must never hold a real-time loop up."""

import importlib
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from footwork.errors import UserError

MAX_BACKLOG_BYTES = 8 << 20
NICENESS = 5  # behind the real-time loop, yet not starved by a run that trains on every core
_MAX_INBOX = 500  # messages; beyond it the socket fills, and the sender's backlog after that
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve(int(sys.argv[1]))"


class Peer:
    """One end of a socket pair that carries pickled messages, between this program's own processes."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._inbox: queue.Queue[Any] = queue.Queue(_MAX_INBOX)
        self.gone = threading.Event()
        """Set once the other end has closed. Its last messages may still be waiting."""
        threading.Thread(target=self._collect, daemon=True).start()

    def send(self, message: Any) -> None:
        """Send a message, and wait until the socket has taken all of it."""
        with suppress(ConnectionError):
            self._socket.sendall(pickle.dumps(message))

    def receive(self, timeout_s: float | None = 0.0) -> Any:
        """Return the next message, or None after the time-out or once the other end has closed."""
        try:
            return self._inbox.get(not self.gone.is_set(), timeout_s)
        except queue.Empty:
            return None

    def _collect(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), self._socket.makefile("rb") as file:
            while True:
                self._inbox.put(pickle.load(file))
        self.gone.set()
        self._inbox.put(None)  # for a `receive` that is waiting


class Background(Peer):
    """Runs `function(peer, *args)` at a low priority, in a process that Ctrl-C does not reach.

    The function is named as MODULE:FUNCTION, so that this process need not import it. It should return once
    `peer.gone` is set. A `UserError` that it raises arrives as a message.
    """

    def __init__(self, function: str, *args: Any) -> None:
        near, far = socket.socketpair()
        with far:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(far.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                process_group=0,  # not a session of its own, which Linux would give a whole share of the CPU
            )
        super().__init__(near)
        self._backlog: deque[memoryview] = deque()
        self._backlog_bytes = 0
        self.post((function, args))

    def post(self, message: Any) -> bool:
        """Send a message without ever waiting. False if it was dropped, since the process is far behind."""
        if taken := self._backlog_bytes < MAX_BACKLOG_BYTES:
            self._backlog.append(memoryview(pickle.dumps(message)))
            self._backlog_bytes += len(self._backlog[-1])
        self._pass_on(socket.MSG_DONTWAIT)
        return taken

    def receive(self, timeout_s: float | None = 0.0) -> Any:
        """Return the next message, or None. With a time-out, it first waits for all that was posted to go."""
        self._pass_on(socket.MSG_DONTWAIT if timeout_s == 0 else 0)
        return super().receive(timeout_s)

    def close(self, wait_s: float) -> None:
        """Give the process this long to finish, and then kill it with all that it has started."""
        finishing = threading.Thread(target=self._finish, daemon=True)
        try:
            finishing.start()
            self.gone.wait(wait_s)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)  # its id is not free until it is waited for
            self.process.wait()
            finishing.join()
            self._socket.close()

    def _finish(self) -> None:
        self._pass_on(0)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _pass_on(self, flags: int) -> None:
        with suppress(OSError):  # the socket is full, or the process has gone
            while self._backlog:
                sent = self._socket.send(self._backlog[0], flags | socket.MSG_NOSIGNAL)
                self._backlog_bytes -= sent
                if rest := self._backlog.popleft()[sent:]:
                    self._backlog.appendleft(rest)


def _serve(descriptor: int) -> None:
    os.nice(NICENESS)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may print an error, though it is in the background
    os.set_inheritable(descriptor, False)
    peer = Peer(socket.socket(fileno=descriptor))
    if (job := peer.receive(None)) is None:
        return
    module, _, name = job[0].partition(":")
    try:
        function: Callable[..., None] = getattr(importlib.import_module(module), name)
        function(peer, *job[1])
    except UserError as error:
        peer.send(UserError(str(error)))
    except ModuleNotFoundError as error:
        peer.send(UserError(f"this needs the package {error.name}; in the clone, run: pip install ."))
    except Exception as error:
        traceback.print_exc()
        peer.send(UserError(f"a background process failed with {type(error).__name__}; see its error above"))
    os.killpg(os.getpid(), signal.SIGKILL)  # what it started goes too, even if its own parent was killed
