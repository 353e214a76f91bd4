"""The servos' serial bus and its packets: FF FF, id, length, code, parameters, checksum."""

import errno
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from footwork.errors import UserError, optional
from footwork.sim2real.drivers.feetech.registers import BAUD, Register

BROADCAST = 0xFE
HEADER = b"\xff\xff"
OVERHEAD = 6
"""The size of a packet without parameters."""
MAX_SIZE = 250


class Instruction(IntEnum):
    """The code of a request."""

    PING = 1
    READ = 2
    WRITE = 3
    DEFERRED_WRITE = 4
    RUN_DEFERRED = 5
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class Packet(NamedTuple):
    """A request or a reply."""

    servo_id: int
    code: int
    """The instruction of a request, or the error bits of a reply."""
    params: bytes = b""

    def encode(self) -> bytes:
        """Its bytes, with header and checksum."""
        body = bytes([self.servo_id, len(self.params) + 2, self.code]) + self.params
        return HEADER + body + bytes([_checksum(body)])


def sync_read(address: int, size: int, servo_ids: Iterable[int]) -> Packet:
    """Make a request for the same registers of several servos."""
    return Packet(BROADCAST, Instruction.SYNC_READ, bytes([address, size, *servo_ids]))


def sync_write(address: int, data: Mapping[int, bytes]) -> Packet:
    """Make a request that writes as many bytes to each of several servos."""
    (size,) = {len(values) for values in data.values()}
    rows = b"".join(bytes([servo_id]) + values for servo_id, values in data.items())
    return Packet(BROADCAST, Instruction.SYNC_WRITE, bytes([address, size]) + rows)


class Parser:
    """Finds the packets in a stream that may be cut anywhere, and may have noise in it."""

    def __init__(self, max_size: int = MAX_SIZE) -> None:
        """A tight `max_size` keeps a damaged length from swallowing the packets behind it."""
        self._max_size = max_size
        self._pending = b""
        self.skipped = 0
        """How many bytes belonged to no packet."""

    def feed(self, data: bytes) -> list[Packet]:
        """Add received bytes, and return the packets that they complete."""
        stream, start, packets = self._pending + data, 0, []
        while len(stream) - start >= OVERHEAD:
            end = start + 4 + stream[start + 3]
            plausible = (
                stream.startswith(HEADER, start)
                and stream[start + 2] <= BROADCAST
                and OVERHEAD <= end - start <= self._max_size
            )
            if plausible and end > len(stream):
                break
            if plausible and stream[end - 1] == _checksum(stream[start + 2 : end - 1]):
                packets.append(Packet(stream[start + 2], stream[start + 4], stream[start + 5 : end - 1]))
                start = end
            else:
                start += 1
                self.skipped += 1
        self._pending = stream[start:]
        return packets


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF


_POLL_S = 0.002
_WRITE_TIMEOUT_S = 0.01


class Bus:
    """The serial port. It raises OSError once the port has gone, as when its cable is pulled."""

    def __init__(self, port: str) -> None:
        with optional("feetech"):
            import serial  # type: ignore[import-untyped]
        self._timed_out = serial.SerialTimeoutException
        self.skipped = 0
        """How many bytes have come that belonged to no valid packet."""
        try:
            self._port = serial.Serial(
                port, BAUD, timeout=_POLL_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise UserError(f"cannot open {port}: {_cause(error)}") from error

    def read(self, address: int, size: int, servo_ids: Sequence[int], timeout_s: float) -> dict[int, Packet]:
        """Read registers of several servos. Gives the replies that came whole and in time, by id."""
        self._port.read(self._port.in_waiting)  # late replies to an earlier request
        self._send(sync_read(address, size, servo_ids))
        parser = Parser(OVERHEAD + size)
        replies: dict[int, Packet] = {}
        deadline = time.monotonic() + timeout_s
        awaited = len(servo_ids) * (OVERHEAD + size)
        while len(replies) < len(servo_ids) and awaited > 0:
            late = time.monotonic() > deadline  # asked first, so that what came during a pause of ours counts
            data = self._port.read(self._port.in_waiting or 1)
            awaited -= len(data)
            for reply in parser.feed(data):
                if reply.servo_id in servo_ids and len(reply.params) == size:
                    replies[reply.servo_id] = reply
            if late:
                break
        self.skipped += parser.skipped
        return replies

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Write one register of several servos, by id. No servo replies."""
        data = {servo_id: register.encode(int(value)) for servo_id, value in values.items()}
        self._send(sync_write(register.address, data))

    def close(self) -> None:
        """Close the port."""
        self._port.close()

    def _send(self, packet: Packet) -> None:
        with suppress(self._timed_out):  # as good as lost on the wire, which the missing replies show
            self._port.write(packet.encode())


def _cause(error: Exception) -> str:
    causes = {
        errno.ENOENT: "there is no such port; plug the arm in, and find its port with lerobot-find-port",
        errno.EACCES: "permission denied; join the group that owns it, often dialout",
        errno.EAGAIN: "another program has it; stop that one first",
        errno.EBUSY: "another program has it; stop that one first",
    }
    return causes.get(
        getattr(error, "errno", None) or 0, "it is not a serial port; give the arm's, such as /dev/ttyACM0"
    )
