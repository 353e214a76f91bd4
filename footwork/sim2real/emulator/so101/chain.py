"""Servos on one bus: how they answer each instruction."""

from collections.abc import Sequence

from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.packets import BROADCAST, Instruction, Packet
from footwork.sim2real.emulator.so101.servo import Servo


class Chain:
    def __init__(self, servos: Sequence[Servo]) -> None:
        self.servos = list(servos)
        self.commanded = False
        """Set when a goal is written or torque is taken off, for its reader to clear."""

    def answer(self, request: Packet) -> list[Packet]:
        """A request that makes no sense is ignored."""
        code, params = request.code, request.params
        if request.servo_id == BROADCAST and code in (Instruction.SYNC_READ, Instruction.SYNC_WRITE):
            return self._answer_all(code, params) if len(params) > 2 else []
        replies = []
        for servo in self._called(request.servo_id):
            if code == Instruction.PING:
                replies.append(_reply(servo))
            elif code == Instruction.READ and len(params) == 2 and request.servo_id != BROADCAST:
                replies.append(_reply(servo, *params))
            elif self._obey(servo, code, params) and request.servo_id != BROADCAST and servo[reg.REPLY_LEVEL]:
                replies.append(_reply(servo))
        return replies

    def _answer_all(self, code: int, params: bytes) -> list[Packet]:
        address, size, rows = params[0], params[1], params[2:]
        if code == Instruction.SYNC_READ:
            return [_reply(servo, address, size) for i in rows if i != BROADCAST for servo in self._called(i)]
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
