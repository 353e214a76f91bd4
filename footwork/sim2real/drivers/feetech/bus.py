"""The serial port that the servos share."""

import errno
import time
from collections.abc import Mapping, Sequence

from footwork.errors import UserError, optional
from footwork.sim2real.drivers.feetech import packets
from footwork.sim2real.drivers.feetech.packets import Packet
from footwork.sim2real.drivers.feetech.registers import BAUD, Register

_POLL_S = 0.002
_WRITE_TIMEOUT_S = 0.2


class Bus:
    """Raises OSError once the port has gone, as when its cable is pulled."""

    def __init__(self, port: str) -> None:
        with optional("hardware"):
            import serial  # type: ignore[import-untyped]
        self.skipped = 0
        """How many bytes have come that belonged to no sound packet."""
        try:
            self._port = serial.Serial(
                port, BAUD, timeout=_POLL_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise UserError(f"cannot open {port}: {_cause(error)}") from error

    def read(self, address: int, size: int, servo_ids: Sequence[int], timeout_s: float) -> dict[int, Packet]:
        """The replies that came whole and in time, by id."""
        self._port.read(self._port.in_waiting)  # late replies to an earlier request
        self._port.write(packets.sync_read(address, size, servo_ids).encode())
        parser = packets.Parser(packets.OVERHEAD + size)
        replies: dict[int, Packet] = {}
        deadline = time.monotonic() + timeout_s
        awaited = len(servo_ids) * (packets.OVERHEAD + size)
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
        """`values` are by id. No servo replies."""
        data = {servo_id: register.encode(int(value)) for servo_id, value in values.items()}
        self._port.write(packets.sync_write(register.address, data).encode())

    def close(self) -> None:
        self._port.close()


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
