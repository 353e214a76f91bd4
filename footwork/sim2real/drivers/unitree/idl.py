"""Unitree's DDS types, and the client of its motion switcher. Import this inside `optional("hardware")`."""

import json
import time
from functools import cache
from typing import Any

import numpy as np
from cyclonedds.idl import annotations, make_idl_struct, types

from footwork.errors import UserError
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.unitree.layouts import Layout

_NUMBERS = {
    "u1": types.byte,  # never uint8: see dds.py
    "u2": types.uint16,
    "i2": types.int16,
    "u4": types.uint32,
    "i4": types.int32,
    "f4": types.float32,
}


@cache
def packet_type(layout: Layout) -> Any:
    """Make a layout's DDS type. It declares every field, since peers compare hashes of the whole type.

    But a sample only carries its bytes, as `data`, since NumPy reads them far faster than the binding does.
    """
    declared = _declare(layout.package, layout.dtype)

    def wrap(data: bytes) -> Any:
        packet = declared.__new__(declared)
        packet.data = data
        return packet

    declared.deserialize = staticmethod(wrap)
    declared.serialize = lambda packet, **_: packet.data
    return declared


def _declare(package: str, dtype: np.dtype) -> Any:
    if dtype.subdtype:
        return types.array[_declare(package, dtype.subdtype[0]), dtype.subdtype[1][0]]  # type: ignore[misc]
    if not (dtype.fields and dtype.metadata):
        return _NUMBERS[dtype.str[1:]]
    fields = {name: _declare(package, field[0]) for name, field in dtype.fields.items()}
    return _struct(package, dtype.metadata["name"], fields)


def _struct(package: str, name: str, fields: dict[str, Any]) -> Any:
    declared = make_idl_struct(name, f"{package}.msg.dds_.{name}", fields)
    return annotations.final(annotations.autoid("sequential")(declared))


def _api(name: str, **fields: Any) -> Any:
    return _struct("unitree_api", name, fields)


_BYTES: Any = types.sequence[types.byte]  # type: ignore[misc]
Identity = _api("RequestIdentity_", id=types.int64, api_id=types.int64)
Lease = _api("RequestLease_", id=types.int64)
RequestPolicy = _api("RequestPolicy_", priority=types.int32, noreply=bool)
RequestHeader = _api("RequestHeader_", identity=Identity, lease=Lease, policy=RequestPolicy)
Request = _api("Request_", header=RequestHeader, parameter=str, binary=_BYTES)
Status = _api("ResponseStatus_", code=types.int32)
ResponseHeader = _api("ResponseHeader_", identity=Identity, status=Status)
Response = _api("Response_", header=ResponseHeader, data=str, binary=_BYTES)


REQUEST_TOPIC, RESPONSE_TOPIC = "rt/api/motion_switcher/request", "rt/api/motion_switcher/response"
CHECK, RELEASE = 1001, 1003
UNKNOWN_API = 3203
_RELEASES = 5
_RESEND_S = 1.0


class Switcher:
    """The client of the service that starts and stops the robot's built-in controller."""

    def __init__(self, participant: dds.Participant, timeout_s: float) -> None:
        self._requests = participant.writer(REQUEST_TOPIC, Request)
        self._responses = participant.reader(RESPONSE_TOPIC, Response, depth=16, wakes=False)
        self._timeout_s = timeout_s

    def controller(self) -> str:
        """The name of the built-in controller that runs, which is empty if none does."""
        try:
            return str(json.loads(self._call(CHECK))["name"])
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise _by_hand("answers in a form that footwork does not know") from error

    def release(self) -> None:
        """Switch the built-in controller off, or raise `UserError`."""
        for _ in range(_RELEASES):
            self._call(RELEASE)
            if not self.controller():
                return
            time.sleep(_RESEND_S)
        raise _by_hand("does not let the built-in controller go")

    def _call(self, api_id: int) -> str:
        identity = Identity(time.monotonic_ns(), api_id)
        header = RequestHeader(identity, Lease(0), RequestPolicy(0, False))
        deadline_s, sent_s = time.monotonic() + self._timeout_s, -_RESEND_S
        while (now_s := time.monotonic()) < deadline_s:
            # Sent again, since the robot may not have discovered our reader by its first answer.
            if now_s - sent_s >= _RESEND_S and self._requests.get_matched_subscriptions():
                self._requests.write(Request(header, "{}", []))
                sent_s = now_s
            for response in dds.take(self._responses, 16):
                if response.header.identity.id != identity.id:
                    continue
                if response.header.status.code:
                    raise _by_hand(f"answers with the error {response.header.status.code}")
                return str(response.data)
            time.sleep(0.01)
        raise _by_hand("does not answer")


def _by_hand(trouble: str) -> UserError:
    return UserError(
        f"the robot's motion_switcher {trouble}; switch its controller off by hand, and add --skip-release"
    )
