"""A pseudo-terminal, which a client opens as it would the arm's serial port."""

import os
import select
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from footwork.sim2real.drivers.feetech.packets import Packet, Parser


class Terminal:
    def __init__(self) -> None:
        # We keep the client's end open too, or the terminal would hang up between clients.
        self._ours, self._clients = os.openpty()
        tty.setraw(self._clients)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._clients)
        self._parser = Parser()
        self._waiting: deque[Packet] = deque()

    def requests(self, timeout_s: float) -> Iterator[Packet]:
        """Those that are not taken are kept for the next call."""
        if not self._waiting and select.select([self._ours], [], [], max(timeout_s, 0))[0]:
            self._waiting += self._parser.feed(os.read(self._ours, 4096))
        while self._waiting:
            yield self._waiting.popleft()

    def send(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # nobody is listening
            os.write(self._ours, data)

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._clients)
