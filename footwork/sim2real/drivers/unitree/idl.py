"""Unitree's types as DDS announces them. Import this inside `optional("hardware")`."""

from functools import cache
from typing import Any

import numpy as np
from cyclonedds.idl import annotations, make_idl_struct, types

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
    """It declares every field, since peers compare hashes of the whole type.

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
