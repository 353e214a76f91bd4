"""A Cyclone DDS participant that Booster's Fast DDS can discover. Import this inside `optional("booster")`.

Booster's SDK has Fast DDS 2.13.1, which reads every vendor's own parameters as if they were its own. It
fails on one in Cyclone's participant announcement (SPDP), and so never learns of the participant. Cyclone
cannot be told to leave it out. So this catches the announcement, blanks those parameters, and sends it on.
All else, from the discovery of topics on, is Cyclone's own work.
"""

import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from footwork.errors import UserError
from footwork.sim2real.drivers import dds

_GROUP, _LOCALHOST = "239.255.0.1", "127.0.0.1"
_MOST_PARTICIPANTS = 100  # on one computer, as Cyclone assumes too
_INTERVAL_S = 0.2
_CATCH_S = 10.0
_DATA, _SPDP_WRITER = 0x15, b"\0\1\0\xc2"
_PAD, _SENTINEL, _VENDOR_SPECIFIC = 0, 1, 0x8000


class Participant(dds.Participant):
    """Call `announce` again and again for as long as a new peer may turn up."""

    def __init__(self, interface: str, domain: int) -> None:
        dds.check_interface(interface)
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._due_s = 0.0
        try:
            self._peers = self._listen(interface, 7400 + 250 * domain)
            super().__init__(interface, domain)
            self._announcement = self._catch()
        except OSError as error:
            self.close()
            raise UserError(
                f"DDS cannot announce itself on {interface}, domain {domain} ({error}); "
                "check that it is up and has an address"
            ) from error

    def announce(self) -> None:
        """Tell Fast DDS peers of this participant, unless that was done a moment ago."""
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + _INTERVAL_S
            for peer in self._peers:
                with suppress(OSError):
                    self._socket.sendto(self._announcement, peer)

    def close(self) -> None:
        self._socket.close()
        if hasattr(self, "_participant"):
            super().close()

    def _listen(self, interface: str, base_port: int) -> list[tuple[str, int]]:
        """Listen where Cyclone will announce itself, and give the addresses at which peers do."""
        if interface not in dds.LOOPBACKS:
            index = socket.if_nametoindex(interface)
            membership = struct.pack("4s4si", socket.inet_aton(_GROUP), bytes(4), index)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(("", base_port))
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, membership)
            return [(_GROUP, base_port)]
        ports = range(base_port + 10, min(base_port + 10 + 2 * _MOST_PARTICIPANTS, 1 << 16), 2)
        for port in reversed(ports):
            with suppress(OSError):
                self._socket.bind((_LOCALHOST, port))
                return [(_LOCALHOST, other) for other in ports if other != port]
        raise OSError("every port is taken")

    def _catch(self) -> bytes:
        prefix, deadline_s = self._participant.guid.bytes[:12], time.monotonic() + _CATCH_S
        while True:
            self._socket.settimeout(max(deadline_s - time.monotonic(), 1e-3))
            packet = self._socket.recv(1 << 16)
            if packet[8:20] == prefix and (blanked := without_vendor_parameters(packet)):
                self._socket.setblocking(False)
                return blanked


def without_vendor_parameters(packet: bytes) -> bytes | None:
    """An RTPS packet's participant announcement with those as padding, or None if it holds none."""
    blanked = bytearray(packet)
    for kind, order, at in _submessages(packet):
        if kind == _DATA and packet[at + 8 : at + 12] == _SPDP_WRITER:
            at += 8 + struct.unpack_from(f"{order}H", packet, at + 2)[0]  # past the payload's header
            while (parameter := struct.unpack_from(f"{order}HH", packet, at))[0] != _SENTINEL:
                if parameter[0] & _VENDOR_SPECIFIC:
                    struct.pack_into(f"{order}H", blanked, at, _PAD)
                at += 4 + parameter[1]
            return bytes(blanked)
    return None


def _submessages(packet: bytes) -> Iterator[tuple[int, str, int]]:
    """The kind of each, its byte order, and where its body begins."""
    at = 20
    while at + 4 <= len(packet):
        order = "<" if packet[at + 1] & 1 else ">"
        yield packet[at], order, at + 4
        at += 4 + (struct.unpack_from(f"{order}H", packet, at + 2)[0] or len(packet))
