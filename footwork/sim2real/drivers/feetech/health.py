"""What the servos' registers say is wrong."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.registers import Alarm
from footwork.sim2real.runtime.driver import Fault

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
    """Of one servo."""

    torque_on: bool
    goal: int
    position: int
    speed: int
    volts: float
    temperature_c: int
    alarms: Alarm

    @classmethod
    def decode(cls, block: bytes, error_bits: int) -> "Reading":
        """`block` is the registers of `SPAN`."""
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


class Health:
    def __init__(self, joints: Sequence[str], start_volts: float) -> None:
        self._joints, self._low_volts = joints, LOW_SUPPLY * start_volts
        self.goals: deque[Sequence[int]] = deque(maxlen=_RECENT_GOALS)
        """The last that were sent, since a lost packet leaves an older one. Empty while the torque is off."""
        self.faults: dict[Fault, str] = {}
        self._streaks: Counter[tuple[Fault, str]] = Counter()

    def update(self, readings: Sequence[Reading]) -> None:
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
