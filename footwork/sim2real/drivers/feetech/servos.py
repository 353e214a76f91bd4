"""An arm's six servos: checking them against their calibration, setting them up, and finding faults."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Bus
from footwork.sim2real.drivers.feetech.calibration import JOINTS, Calibration
from footwork.sim2real.drivers.feetech.registers import Alarm, Register
from footwork.sim2real.runtime.driver import Fault

_TRIES = 10
_TRY_S = 0.2
_READ_SIZES = (reg.TABLE_SIZE, 26, 10, 4)
_SHORTEST_READ = 2
"""One register, which is all that LeRobot ever reads."""
_KNOWN = (*(x for x in vars(reg).values() if isinstance(x, Register)), *reg.EMULATOR_MARK)
# LeRobot's values, so that the arm moves as it did when demonstrations were recorded on it.
_SETUP = {
    reg.RETURN_DELAY: 0,
    reg.P_GAIN: 16,
    reg.D_GAIN: 32,
    reg.I_GAIN: 0,
    reg.ACCELERATION: 254,
    reg.MAX_ACCELERATION: 254,
    reg.GOAL_TIME: 0,
    reg.GOAL_SPEED: 0,
}
GRIPPER_SETUP = {reg.MAX_TORQUE: 500, reg.PROTECTION_CURRENT: 250, reg.OVERLOAD_TORQUE: 25}
"""Or it burns out while it squeezes."""


def read_blocks(bus: Bus, ids: Sequence[int], span: range) -> dict[int, bytes]:
    """Read a span of registers from each servo, with retries. One that never answers is left out."""
    blocks: dict[int, bytes] = {}
    for attempt in range(_TRIES):
        missing = [servo_id for servo_id in ids if servo_id not in blocks]
        # Each servo waits for the reply before its own, so a dead one would silence the rest.
        for group in [[servo_id] for servo_id in missing] if attempt == 1 else [missing] if missing else []:
            replies = bus.read(span.start, len(span), group, _TRY_S)
            blocks |= {servo_id: reply.params for servo_id, reply in replies.items()}
    return blocks


def longest_read(bus: Bus, ids: Sequence[int]) -> int:
    """Find how many bytes every servo serves at once, which Feetech does not document."""
    answering = read_blocks(bus, ids, range(reg.MODEL_NUMBER.address, reg.MODEL_NUMBER.end))
    if not answering:
        raise UserError("no servo answers; check the arm's power supply, and that this is the arm's port")
    for joint, servo_id in zip(JOINTS, ids):
        if servo_id not in answering:
            raise UserError(f"{joint} (id {servo_id}) does not answer; check the cable that leads to it")
    for size in _READ_SIZES:
        if any(len(bus.read(0, size, ids, _TRY_S)) == len(ids) for _ in range(3)):
            return size
    return _SHORTEST_READ


def spans(registers: Iterable[Register], longest: int) -> list[range]:
    """Cover these registers with few reads, none of which is longer than `longest` or splits a register."""
    found: list[range] = []
    for register in sorted(registers, key=lambda x: x.address):
        if found and register.end - found[-1].start <= longest:
            found[-1] = range(found[-1].start, register.end)
        else:
            found.append(range(register.address, register.end))
    return found


def write_checked(bus: Bus, register: Register, values: dict[int, int]) -> None:
    """Writes until the servos read back these values, since a write draws no reply."""
    for _ in range(_TRIES):
        bus.write(register, values)
        replies = bus.read(register.address, register.size, list(values), _TRY_S)
        held = {servo_id: register.decode(x.params, register.address) for servo_id, x in replies.items()}
        values = {servo_id: value for servo_id, value in values.items() if held.get(servo_id) != value}
        if not values:
            return
    raise UserError(
        f"the servo with id {min(values)} does not take a value for its register {register.address}; "
        "check its cable, and that no other program uses the port"
    )


def identify(bus: Bus, calibration: Calibration, longest: int = reg.TABLE_SIZE) -> list[bytes]:
    """Each servo's registers, once it is known to be the one that was calibrated. Nothing is written."""
    tables = {servo_id: bytearray(reg.TABLE_SIZE) for servo_id in calibration.ids}
    for span in spans(_KNOWN, longest):
        blocks = read_blocks(bus, calibration.ids, span)
        for joint, servo_id in zip(JOINTS, calibration.ids):
            if servo_id not in blocks:
                raise UserError(f"{joint} (id {servo_id}) does not answer; check the cable that leads to it")
            tables[servo_id][span.start : span.stop] = blocks[servo_id]
    for joint, servo in calibration.servos.items():
        table = tables[servo.id]
        if (model := reg.MODEL_NUMBER.decode(table)) != reg.MODEL:
            raise UserError(f"{joint} has the model number {model}, not {reg.MODEL}; fit an STS3215")
        stored = {
            "homing_offset": reg.HOMING_OFFSET,
            "range_min": reg.MIN_POSITION,
            "range_max": reg.MAX_POSITION,
        }
        for key, register in stored.items():
            if register.decode(table) != getattr(servo, key):
                raise UserError(
                    f"{joint} has the {key} {register.decode(table)}, but {getattr(servo, key)} in the "
                    "calibration file; give this arm's newest file, or run lerobot-calibrate again"
                )
        if reg.MODE.decode(table) or reg.PHASE.decode(table) & reg.PHASE_MULTI_TURN:
            raise UserError(
                f"{joint} is not in single-turn position mode; run lerobot-calibrate, which sets it"
            )
    return [bytes(tables[servo_id]) for servo_id in calibration.ids]


def set_up(bus: Bus, ids: Sequence[int], tables: Sequence[bytes], torque_share: float) -> None:
    """Write the settings that differ from ours. The torque stays as it is, since the arm may hang on it."""
    for joint, servo_id, table in zip(JOINTS, ids, tables):
        wanted = _SETUP | (GRIPPER_SETUP if joint == "gripper" else {})
        wanted[reg.TORQUE_LIMIT] = round(torque_share * wanted.get(reg.MAX_TORQUE, reg.FULL_DUTY))
        for register, value in wanted.items():
            if register.decode(table) != value:
                write_checked(bus, register, {servo_id: value})


HOT_C = 65
"""A servo lets go by itself at 70, and the arm must be parked before that."""
LOW_SUPPLY = 0.8
"""Of the voltage at the start, since arms run on 5, 7.4 or 12 V."""
STREAK = 3
"""Readings in a row. One may be noise that passed the 8-bit checksum."""
SAG_STREAK = 25
"""The supply dips whenever the arm speeds up."""
_RECENT_GOALS = 50


class Reading(NamedTuple):
    """One servo's state."""

    torque_on: bool
    goal: int
    position: int
    speed: int
    volts: float
    temperature_c: int
    alarms: Alarm

    @classmethod
    def decode(cls, block: bytes, error_bits: int) -> "Reading":
        """Decode the registers of `SPAN`, and a reply's error bits."""
        on, goal, position, speed, voltage, temperature, status = (
            x.decode(block, SPAN.start) for x in _FIELDS
        )
        volts = voltage * reg.VOLTS_PER_UNIT
        return cls(bool(on), goal, position, speed, volts, temperature, Alarm(status | error_bits))


_FIELDS = (
    reg.TORQUE_ENABLE,
    reg.GOAL_POSITION,
    reg.POSITION,
    reg.SPEED,
    reg.VOLTAGE,
    reg.TEMPERATURE,
    reg.STATUS,
)
SPAN = range(reg.TORQUE_ENABLE.address, reg.STATUS.end)


def read_all(bus: Bus, ids: Sequence[int], longest: int, timeout_s: float) -> list[Reading] | None:
    """Read every servo's state, or give None if a reply is missing when the time is up."""
    deadline_s = time.monotonic() + timeout_s
    blocks, error_bits = {i: bytearray(len(SPAN)) for i in ids}, dict.fromkeys(ids, 0)
    for span in spans(_FIELDS, longest):
        replies = bus.read(span.start, len(span), ids, deadline_s - time.monotonic())
        if len(replies) < len(ids):
            return None
        for i, reply in replies.items():
            blocks[i][span.start - SPAN.start : span.stop - SPAN.start] = reply.params
            error_bits[i] |= reply.code
    return [Reading.decode(bytes(blocks[i]), error_bits[i]) for i in ids]


class Health:
    """Finds faults in the servos' readings, once they have lasted for several in a row."""

    def __init__(self, joints: Sequence[str], start_volts: float) -> None:
        self._joints, self._low_volts = joints, LOW_SUPPLY * start_volts
        self.goals: deque[Sequence[int]] = deque(maxlen=_RECENT_GOALS)
        """The last that were sent, since a lost packet leaves an older one. Empty while the torque is off."""
        self.faults: dict[Fault, str] = {}
        self._streaks: Counter[tuple[Fault, str]] = Counter()

    def update(self, readings: Sequence[Reading]) -> None:
        """Take one reading of each servo, and update `faults`."""
        found: dict[tuple[Fault, str], str] = {}
        for i, (joint, reading) in enumerate(zip(self._joints, readings)):
            for fault, words in self._complaints(i, reading):
                found.setdefault((fault, joint), f"{joint} {words}")
        self._streaks = Counter({key: self._streaks[key] + 1 for key in found})
        self.faults = {
            fault: words
            for (fault, joint), words in found.items()
            if self._streaks[fault, joint] >= (SAG_STREAK if fault is Fault.LOW_BATTERY else STREAK)
        }

    def _complaints(self, index: int, now: Reading) -> Iterator[tuple[Fault, str]]:
        if now.temperature_c >= HOT_C or Alarm.OVERHEATING in now.alarms:
            yield Fault.OVERHEAT, f"is at {now.temperature_c} C"
        if now.volts < self._low_volts or Alarm.VOLTAGE in now.alarms:
            yield Fault.LOW_BATTERY, f"has {now.volts:.1f} V"
        serious = [Alarm.ANGLE_SENSOR, Alarm.OVERCURRENT, Alarm.OVERLOAD]
        if self._joints[index] == "gripper":
            serious.remove(Alarm.OVERLOAD)  # which is how it eases off in a long squeeze
        for alarm in serious:
            if alarm in now.alarms:
                yield Fault.MOTOR_FAULT, f"reports {str(alarm.name).lower().replace('_', ' ')}"
        if self.goals and not now.torque_on:
            yield Fault.MOTOR_FAULT, "has lost its torque"
        elif self.goals and all(goals[index] != now.goal for goals in self.goals):
            yield Fault.RIVAL_SENDER, "has a goal that another program wrote"
