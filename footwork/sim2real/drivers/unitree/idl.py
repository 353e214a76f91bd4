"""Unitree's DDS types, and the client of its motion switcher. Import this inside `optional("unitree")`."""

import json
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cyclonedds.idl import types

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
    """Make a layout's DDS type. It declares every field, since peers compare hashes of the whole type."""
    return dds.as_packets(_declare(layout.package, layout.dtype))


def _declare(package: str, dtype: np.dtype) -> Any:
    if dtype.subdtype:
        return types.array[_declare(package, dtype.subdtype[0]), dtype.subdtype[1][0]]  # type: ignore[misc]
    if not (dtype.fields and dtype.metadata):
        return _NUMBERS[dtype.str[1:]]
    fields = {name: _declare(package, field[0]) for name, field in dtype.fields.items()}
    return dds.struct(package, dtype.metadata["name"], fields)


def _api(name: str, **fields: Any) -> Any:
    return dds.struct("unitree_api", name, fields)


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
CHECK, SELECT, RELEASE = 1001, 1002, 1003
UNKNOWN_API, BUSY, UNKNOWN_NAME = 3203, 7002, 7004
PATIENCE_S = 30.0
"""How long a switcher that is busy, or answers with other errors, is asked again."""
_SWITCH_S = 3.0  # Unitree's own programs leave it this long between two requests to switch
_RESEND_S = 1.0
_POLL_S = 0.2


class Switcher:
    """The client of the service that starts and stops the robot's built-in controller."""

    def __init__(self, participant: dds.Participant, timeout_s: float) -> None:
        self._requests = participant.writer(REQUEST_TOPIC, Request)
        self._responses = participant.reader(RESPONSE_TOPIC, Response, depth=16, wakes=False)
        self._timeout_s = timeout_s

    def controller(self) -> str:
        """The name of the built-in controller that runs, which is empty if none does."""
        deadline_s = time.monotonic() + PATIENCE_S
        while (response := self._call(CHECK, self._timeout_s)) and response.header.status.code:
            if time.monotonic() > deadline_s or response.header.status.code == UNKNOWN_API:
                raise _by_hand(f"answers with the error {response.header.status.code}")
            time.sleep(_POLL_S)
        if response is None:
            raise _by_hand("does not answer")
        return _name(response)

    def release(self, check: Callable[[], None] = lambda: None) -> None:
        """Switch the built-in controller off, or raise `UserError`. `check` may raise before each attempt."""
        if trouble := self._switch(RELEASE, "", check):
            raise _by_hand(f"does not let the built-in controller go ({trouble})")

    def select(self, name: str) -> None:
        """Start a built-in controller, or raise `UserError`."""
        if trouble := self._switch(SELECT, name, lambda: None):
            raise UserError(
                f"the robot does not start its controller {name!r} ({trouble}); restart the robot"
            )

    def _switch(self, api_id: int, name: str, check: Callable[[], None]) -> str | None:
        """Ask until a controller runs, or with no name until none does. Gives the trouble if that fails."""
        deadline_s, trouble = time.monotonic() + PATIENCE_S, "it has not switched"
        while time.monotonic() < deadline_s:
            check()
            again_s = time.monotonic() + _SWITCH_S
            response = self._call(api_id, _SWITCH_S, json.dumps({"name": name} if name else {}))
            if code := response and response.header.status.code:
                trouble = f"the error {code}"
            if code in (UNKNOWN_API, UNKNOWN_NAME):
                break
            while True:
                response = self._call(CHECK, _RESEND_S)
                if response and not response.header.status.code and bool(_name(response)) == bool(name):
                    return None
                if time.monotonic() >= again_s:
                    break
                time.sleep(_POLL_S)
        return trouble

    def _call(self, api_id: int, timeout_s: float, parameter: str = "{}") -> Any:
        """The response, or None if none came in time."""
        identity = Identity(time.monotonic_ns(), api_id)
        header = RequestHeader(identity, Lease(0), RequestPolicy(0, False))
        deadline_s, send_s = time.monotonic() + timeout_s, 0.0
        while (now_s := time.monotonic()) < deadline_s:
            if now_s >= send_s and self._requests.get_matched_subscriptions():
                self._requests.write(Request(header, parameter, []))
                # The robot may not have discovered our reader by its first answer. A switch is asked once.
                send_s = now_s + _RESEND_S if api_id == CHECK else deadline_s
            for response in dds.take(self._responses, 16):
                if response.header.identity.id == identity.id:
                    return response
            time.sleep(0.01)
        return None


def _name(response: Any) -> str:
    try:
        return str(json.loads(response.data)["name"])
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise _by_hand("answers in a form that footwork does not know") from error


def _by_hand(trouble: str) -> UserError:
    return UserError(
        f"the robot's motion_switcher {trouble}; switch its controller off by hand, and add --skip-release"
    )
