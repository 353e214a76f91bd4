"""Unitree's low-level messages, as NumPy records with the layout of their C structs, and their CRC."""

import zlib
from typing import Any

import numpy as np

_CDR_HEADER = b"\0\1\0\0"
_CDR_BYTES = np.frombuffer(_CDR_HEADER, np.uint8)
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _struct(name: str, *fields: tuple[Any, ...]) -> np.dtype:
    return np.dtype(list(fields), align=True, metadata={"name": name})


def _each(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


_TARGETS = [("mode", "u1"), *_each("<f4", "q dq tau kp kd")]
_MOTION = [("mode", "u1"), *_each("<f4", "q dq ddq tau_est")]
_IMU = [("quaternion", "<f4", 4), *((name, "<f4", 3) for name in ("gyroscope", "accelerometer", "rpy"))]
_GO_HEAD = [
    ("head", "u1", 2),
    *_each("u1", "level_flag frame_reserve"),
    ("sn", "<u4", 2),
    ("version", "<u4", 2),
    ("bandwidth", "<u2"),
]
_GO_MOTOR = _struct(
    "MotorState_",
    *_MOTION,
    *_each("<f4", "q_raw dq_raw ddq_raw"),
    ("temperature", "u1"),
    ("lost", "<u4"),
    ("reserve", "<u4", 2),
)
_GO_BATTERY = _struct(
    "BmsState_",
    *_each("u1", "version_high version_low status soc"),
    ("current", "<i4"),
    ("cycle", "<u2"),
    ("bq_ntc", "u1", 2),
    ("mcu_ntc", "u1", 2),
    ("cell_vol", "<u2", 15),
)
_HG_MOTOR = _struct(
    "MotorState_",
    *_MOTION,
    ("temperature", "<i2", 2),
    ("vol", "<f4"),
    ("sensor", "<u4", 2),
    ("motorstate", "<u4"),
    ("reserve", "<u4", 4),
)


class Layout:
    """One message type. A message is a record array with no axes or, for speed, its bytes."""

    def __init__(self, package: str, name: str, *fields: tuple[Any, ...]) -> None:
        self.package, self.dtype = package, _struct(name, *fields)
        # CDR aligns each number but not the start of a struct, so some bytes lie elsewhere than in C.
        places, self._cdr_size = [], 0
        for offset, size in _numbers(self.dtype, 0):
            self._cdr_size += -self._cdr_size % size
            places += [(offset + i, self._cdr_size + i) for i in range(size)]
            self._cdr_size += size
        in_struct, in_packet = (np.array(places) + np.array([0, len(_CDR_HEADER)])).T
        # Padding takes a byte that is always zero: the header's first, or some of the struct's own padding.
        self._from_packet = np.zeros(self.dtype.itemsize, np.intp)
        self._from_packet[in_struct] = in_packet
        self._from_image = np.full(len(_CDR_HEADER) + self._cdr_size, self._from_packet.argmin())
        self._from_image[in_packet] = in_struct

    def blank(self) -> np.ndarray:
        """Make a message of zeros."""
        return np.zeros((), self.dtype)

    def seal(self, message: np.ndarray) -> None:
        """Set a message's CRC."""
        words = _bytes(message).view("<u4")
        words[-1] = crc(words[:-1])

    def is_sealed(self, message: np.ndarray) -> bool:
        """Whether a message's CRC is right."""
        words = _bytes(message).view("<u4")
        return crc(words[:-1]) == int(words[-1])

    def encode(self, message: np.ndarray) -> bytes:
        """Serialize a message as CDR."""
        packet = _bytes(message).take(self._from_image)
        packet[: len(_CDR_HEADER)] = _CDR_BYTES
        return packet.tobytes()

    def decode(self, packet: bytes) -> np.ndarray | None:
        """Parse a CDR packet as a record, or give None if it is not of this type."""
        image = self.unpack(packet)
        return None if image is None else image.view(self.dtype).reshape(())

    def unpack(self, packet: bytes) -> np.ndarray | None:
        """The bytes of the message, or None unless it is plain little-endian CDR of the right length."""
        if packet[:2] != _CDR_HEADER[:2] or len(packet) != len(_CDR_HEADER) + self._cdr_size:
            return None
        return np.frombuffer(packet, np.uint8).take(self._from_packet)


def crc(words: np.ndarray) -> int:
    """CRC-32/MPEG-2 over little-endian words. zlib has the same polynomial, with every bit order reversed."""
    reflected = zlib.crc32(words.byteswap().tobytes().translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def _bytes(message: np.ndarray) -> np.ndarray:
    return message if message.ndim else message.reshape(1).view(np.uint8)


def _numbers(dtype: np.dtype, offset: int) -> list[tuple[int, int]]:
    """The offset and size of each, in wire order."""
    if dtype.subdtype:
        item, (count,) = dtype.subdtype
        return [number for i in range(count) for number in _numbers(item, offset + i * item.itemsize)]
    if dtype.fields:
        return [
            number for kind, start, *_ in dtype.fields.values() for number in _numbers(kind, offset + start)
        ]
    return [(offset, dtype.itemsize)]


GO_COMMAND = Layout(
    "unitree_go",
    "LowCmd_",
    *_GO_HEAD,
    ("motor_cmd", _struct("MotorCmd_", *_TARGETS, ("reserve", "<u4", 3)), 20),
    ("bms_cmd", _struct("BmsCmd_", ("off", "u1"), ("reserve", "u1", 3))),
    ("wireless_remote", "u1", 40),
    ("led", "u1", 12),
    ("fan", "u1", 2),
    ("gpio", "u1"),
    *_each("<u4", "reserve crc"),
)
GO_STATE = Layout(
    "unitree_go",
    "LowState_",
    *_GO_HEAD,
    ("imu_state", _struct("IMUState_", *_IMU, ("temperature", "u1"))),
    ("motor_state", _GO_MOTOR, 20),
    ("bms_state", _GO_BATTERY),
    ("foot_force", "<i2", 4),
    ("foot_force_est", "<i2", 4),
    ("tick", "<u4"),
    ("wireless_remote", "u1", 40),
    ("bit_flag", "u1"),
    ("adc_reel", "<f4"),
    *_each("u1", "temperature_ntc1 temperature_ntc2"),
    *_each("<f4", "power_v power_a"),
    ("fan_frequency", "<u2", 4),
    *_each("<u4", "reserve crc"),
)
HG_COMMAND = Layout(
    "unitree_hg",
    "LowCmd_",
    *_each("u1", "mode_pr mode_machine"),
    ("motor_cmd", _struct("MotorCmd_", *_TARGETS, ("reserve", "<u4")), 35),
    ("reserve", "<u4", 4),
    ("crc", "<u4"),
)
HG_STATE = Layout(
    "unitree_hg",
    "LowState_",
    ("version", "<u4", 2),
    *_each("u1", "mode_pr mode_machine"),
    ("tick", "<u4"),
    ("imu_state", _struct("IMUState_", *_IMU, ("temperature", "<i2"))),
    ("motor_state", _HG_MOTOR, 35),
    ("wireless_remote", "u1", 40),
    ("reserve", "<u4", 4),
    ("crc", "<u4"),
)
HG_BATTERY = Layout(
    "unitree_hg",
    "BmsState_",
    *_each("u1", "version_high version_low fn"),
    ("cell_vol", "<u2", 40),
    ("bmsvoltage", "<u4", 3),
    ("current", "<i4"),
    *_each("u1", "soc soh"),
    ("temperature", "<i2", 12),
    *_each("<u2", "cycle manufacturer_date"),
    ("bmsstate", "<u4", 5),
    ("reserve", "<u4", 3),
)
"""A G1 sends this on a topic of its own, with no CRC."""
