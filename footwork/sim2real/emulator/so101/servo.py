"""Emulated STS3215 servos: the registers of one, and how a chain of them answers each instruction."""

import math
from collections.abc import Sequence

from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import BROADCAST, Instruction, Packet
from footwork.sim2real.drivers.feetech.registers import TICKS_PER_TURN, Alarm, Register

MODEL_P_GAIN = 16
"""The setting that the model's stiffness stands for."""
_TICKS_PER_RAD = TICKS_PER_TURN / (2 * math.pi)
_HOMED = TICKS_PER_TURN // 2 - 1
_FACTORY = {
    reg.FIRMWARE: 3 | 10 << 8,
    reg.MODEL_NUMBER: reg.MODEL,
    reg.RETURN_DELAY: 250,
    reg.REPLY_LEVEL: 1,
    reg.MAX_POSITION: TICKS_PER_TURN - 1,
    reg.MAX_TEMPERATURE: 70,
    reg.MAX_TORQUE: reg.FULL_DUTY,
    reg.PHASE: 0x0C,
    reg.P_GAIN: 32,
    reg.D_GAIN: 32,
    reg.PROTECTION_CURRENT: 500,
    reg.OVERLOAD_TORQUE: 80,
    reg.TORQUE_LIMIT: reg.FULL_DUTY,
    reg.LOCK: 1,
    **reg.EMULATOR_MARK,
}
_READ_ONLY = {*range(reg.ID.address), *range(reg.POSITION.address, reg.CURRENT.end)}


class Servo:
    """One STS3215: its table of registers, between the bus and a joint."""

    def __init__(self, servo_id: int, raw_at_zero: int) -> None:
        """`raw_at_zero` is what the encoder reads at the joint's zero. It depends on the horn's fit."""
        self.table = bytearray(reg.TABLE_SIZE)
        self.deferred = b""
        self.volts = reg.VOLTS_OF_MODEL
        self.longest_read = reg.TABLE_SIZE
        """It ignores a request for more bytes than this."""
        self._raw_at_zero = raw_at_zero
        self._angle_rad = 0.0
        for register, value in {**_FACTORY, reg.ID: servo_id}.items():
            self[register] = value

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.table)

    def __setitem__(self, register: Register, value: int) -> None:
        self.table[register.address : register.end] = register.encode(value)

    def write(self, address: int, data: bytes) -> None:
        """Write bytes from the bus, leaving the read-only registers as they are."""
        for place, byte in zip(range(address, reg.TABLE_SIZE), data):
            if place not in _READ_ONLY:
                self.table[place] = byte
        self[reg.POSITION] = self.ticks(self._angle_rad)  # the homing offset may have changed

    def calibrate(self, held_rad: float, stops_rad: tuple[float, float] | None) -> None:
        """Calibrate as a person does with LeRobot: hold the joint mid-range, then sweep to its stops."""
        self[reg.HOMING_OFFSET] = self._raw(held_rad) - _HOMED
        if stops_rad:
            self[reg.MIN_POSITION], self[reg.MAX_POSITION] = map(self.ticks, stops_rad)

    def ticks(self, angle_rad: float) -> int:
        """The position that it reports at a joint angle."""
        return (self._raw(angle_rad) - self[reg.HOMING_OFFSET]) % TICKS_PER_TURN

    def goal_rad(self, angle_rad: float) -> float:
        """The angle to which it pulls a joint that is now at this angle."""
        goal = min(max(self[reg.GOAL_POSITION], self[reg.MIN_POSITION]), self[reg.MAX_POSITION])
        return (round(angle_rad * _TICKS_PER_RAD) + goal - self.ticks(angle_rad)) / _TICKS_PER_RAD

    def measure(self, angle_rad: float, speed_rad_s: float, load: float) -> None:
        """Update the sensors' registers. `load` is a fraction of the stall torque."""
        unit = 1 if self[reg.PHASE] & reg.PHASE_FINE_SPEED else reg.COARSE_SPEED
        self[reg.POSITION], self._angle_rad = self.ticks(angle_rad), angle_rad
        self[reg.SPEED] = max(-0x7FFF, min(0x7FFF, round(speed_rad_s * _TICKS_PER_RAD / unit)))
        self[reg.LOAD] = round(max(-1, min(1, load)) * reg.FULL_DUTY)
        self[reg.MOVING] = int(self[reg.SPEED] != 0)
        self[reg.VOLTAGE] = round(self.volts / reg.VOLTS_PER_UNIT)
        self[reg.TEMPERATURE], self[reg.STATUS] = 35, Alarm(0)

    def _raw(self, angle_rad: float) -> int:
        return (self._raw_at_zero + round(angle_rad * _TICKS_PER_RAD)) % TICKS_PER_TURN


class Chain:
    """The servos on one bus."""

    def __init__(self, servos: Sequence[Servo]) -> None:
        self.servos = list(servos)
        self.commanded = False
        """Set when a goal is written or torque is taken off, for its reader to clear."""

    def answer(self, request: Packet) -> list[Packet]:
        """Carry out a request, and give the replies. One that makes no sense is ignored."""
        code, params = request.code, request.params
        if request.servo_id == BROADCAST and code in (Instruction.SYNC_READ, Instruction.SYNC_WRITE):
            return self._answer_all(code, params) if len(params) > 2 else []
        replies = []
        for servo in self._called(request.servo_id):
            if code == Instruction.PING:
                replies.append(_reply(servo))
            elif code == Instruction.READ and len(params) == 2 and request.servo_id != BROADCAST:
                replies += [_reply(servo, *params)] if params[1] <= servo.longest_read else []
            elif self._obey(servo, code, params) and request.servo_id != BROADCAST and servo[reg.REPLY_LEVEL]:
                replies.append(_reply(servo))
        return replies

    def _answer_all(self, code: int, params: bytes) -> list[Packet]:
        address, size, rows = params[0], params[1], params[2:]
        if code == Instruction.SYNC_READ:
            called = [servo for i in rows if i != BROADCAST for servo in self._called(i)]
            return [_reply(servo, address, size) for servo in called if size <= servo.longest_read]
        if len(rows) % (size + 1) == 0:
            for start in range(0, len(rows), size + 1):
                for servo in self._called(rows[start]):
                    self._write(servo, address, rows[start + 1 : start + 1 + size])
        return []

    def _obey(self, servo: Servo, code: int, params: bytes) -> bool:
        if code == Instruction.WRITE and params:
            self._write(servo, params[0], params[1:])
        elif code == Instruction.DEFERRED_WRITE and params:
            servo.deferred = params
        elif code == Instruction.RUN_DEFERRED:
            self._obey(servo, Instruction.WRITE, servo.deferred)
            servo.deferred = b""
        else:
            return False
        return True

    def _write(self, servo: Servo, address: int, data: bytes) -> None:
        servo.write(address, data)
        written = range(address, address + len(data))
        let_go = reg.TORQUE_ENABLE.address in written and not servo[reg.TORQUE_ENABLE]
        self.commanded |= let_go or reg.GOAL_POSITION.address in written

    def _called(self, servo_id: int) -> list[Servo]:
        return [servo for servo in self.servos if servo_id in (servo[reg.ID], BROADCAST)]


def _reply(servo: Servo, address: int = 0, size: int = 0) -> Packet:
    return Packet(servo[reg.ID], servo[reg.STATUS], bytes(servo.table[address : address + size]))
