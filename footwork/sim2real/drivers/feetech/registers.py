"""The STS3215's registers."""

from enum import IntFlag
from typing import NamedTuple

MODEL = 777
BAUD = 1_000_000
TICKS_PER_TURN = 4096
TABLE_SIZE = 87
VOLTS_PER_UNIT = 0.1
FULL_DUTY = 1000
"""Torque limits and loads are in thousandths."""
PHASE_FINE_SPEED = 0x04
"""Speeds are in ticks/s with this bit of PHASE, and in `COARSE_SPEED` ticks/s without."""
COARSE_SPEED = 50
PHASE_MULTI_TURN = 0x10


class Alarm(IntFlag):
    """The error bits of a reply, and of STATUS."""

    VOLTAGE = 0x01
    ANGLE_SENSOR = 0x02
    OVERHEATING = 0x04
    OVERCURRENT = 0x08
    OVERLOAD = 0x20


class Register(NamedTuple):
    """A register's place and encoding."""

    address: int
    size: int = 1
    sign_bit: int | None = None
    """Negative numbers are a magnitude and this bit, not two's complement."""

    @property
    def end(self) -> int:
        """The address after its last byte."""
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        """Encode a value as the register's bytes."""
        if self.sign_bit is not None:
            if abs(value) >> self.sign_bit:
                raise OverflowError(f"{value} does not fit register {self.address}")
            value = abs(value) | (value < 0) << self.sign_bit
        return value.to_bytes(self.size, "little")

    def decode(self, table: bytes | bytearray, first_address: int = 0) -> int:
        """Decode its value from a servo's registers, or the part of them that starts at `first_address`."""
        value = int.from_bytes(table[self.address - first_address : self.end - first_address], "little")
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value


FIRMWARE = Register(0, 2)
MODEL_NUMBER = Register(3, 2)
ID = Register(5)
RETURN_DELAY = Register(7)
REPLY_LEVEL = Register(8)
MIN_POSITION = Register(9, 2)
MAX_POSITION = Register(11, 2)
MAX_TEMPERATURE = Register(13)
MAX_TORQUE = Register(16, 2)
PHASE = Register(18)
P_GAIN = Register(21)
D_GAIN = Register(22)
I_GAIN = Register(23)
PROTECTION_CURRENT = Register(28, 2)
HOMING_OFFSET = Register(31, 2, sign_bit=11)
MODE = Register(33)
OVERLOAD_TORQUE = Register(36)
# From here on, a servo forgets its registers when the power goes.
TORQUE_ENABLE = Register(40)
ACCELERATION = Register(41)
GOAL_POSITION = Register(42, 2, sign_bit=15)
GOAL_TIME = Register(44, 2)
GOAL_SPEED = Register(46, 2, sign_bit=15)
TORQUE_LIMIT = Register(48, 2)
LOCK = Register(55)
POSITION = Register(56, 2, sign_bit=15)
SPEED = Register(58, 2, sign_bit=15)
LOAD = Register(60, 2, sign_bit=10)
VOLTAGE = Register(62)
TEMPERATURE = Register(63)
STATUS = Register(65)
MOVING = Register(66)
CURRENT = Register(69, 2)
MAX_ACCELERATION = Register(85)
EMULATOR_MARK = {Register(72, 2): 0x4F46, Register(74, 2): 0x544F, Register(76, 2): 0x4D45}
"""What footwork's emulator holds at addresses that a real servo does not use: the letters FOOTEM."""

VOLTS_OF_MODEL = 6.0
"""The supply for which the model has its stall torque."""


def stall_torque_nm(volts: float) -> float:
    """The stall torque on a supply: 1.6 N m at 6 V for the 7.4 V servo, and 2.9 N m for the 12 V one."""
    return volts * (2.9 / 12 if volts > 9 else 1.6 / VOLTS_OF_MODEL)
