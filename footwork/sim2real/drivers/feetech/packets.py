"""Feetech's packets: FF FF, id, length, code, parameters, checksum."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

BROADCAST = 0xFE
HEADER = b"\xff\xff"
OVERHEAD = 6
"""The size of a packet without parameters."""
MAX_SIZE = 250


class Instruction(IntEnum):
    PING = 1
    READ = 2
    WRITE = 3
    DEFERRED_WRITE = 4
    RUN_DEFERRED = 5
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class Packet(NamedTuple):
    servo_id: int
    code: int
    """The instruction of a request, or the error bits of a reply."""
    params: bytes = b""

    def encode(self) -> bytes:
        body = bytes([self.servo_id, len(self.params) + 2, self.code]) + self.params
        return HEADER + body + bytes([_checksum(body)])


def sync_read(address: int, size: int, servo_ids: Iterable[int]) -> Packet:
    return Packet(BROADCAST, Instruction.SYNC_READ, bytes([address, size, *servo_ids]))


def sync_write(address: int, data: Mapping[int, bytes]) -> Packet:
    """`data` has as many bytes for one servo as for the next."""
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
