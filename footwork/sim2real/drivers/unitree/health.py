"""The faults, warnings and status in a Go2's or a G1's states: motors, battery and remote."""

from collections.abc import Iterator, Mapping

import numpy as np

from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import PERIOD_S, Model
from footwork.sim2real.runtime.driver import Fault, Status

FATAL_BITS = {
    0x1: "overcurrent",
    0x4: "sustained overvoltage",
    0x10: "chip overheating",
    0x20: "MOS too hot or cold",
    0x80: "casing too hot or cold",
    0x200: "winding overheating",
    0x400: "rotor encoder 1 error",
    0x800: "rotor encoder 2 error",
    0x1000: "output encoder error",
    0x2000: "calibration or boot data error",
    0x4000: "abnormal reset",
    0x8000: "motor locked",
    0x10000: "chip validation error",
    0x80000000: "motor disconnected",
}
"""The bits of a G1's `motorstate` after which the motor cannot be trusted. Any other is a warning."""
COMMAND_TIMEOUT = 0x40000000
WARNING_BITS = {
    0x2: "transient overvoltage",
    0x8: "transient undervoltage",
    0x40: "MOS temperature anomaly",
    0x100: "casing temperature anomaly",
    0x20000: "calibration mode",
    0x40000: "communication check error",
    0x80000: "driver version too low",
    COMMAND_TIMEOUT: "command timeout",
}
BOARD_BITS = {0x80: "motor timeout", 0x40: "MCU timeout", 0x02: "current fault"}
"""The bits of a Go2's `bit_flag` that are faults."""
REMOTE_TIMEOUT, BATTERY_TIMEOUT = 0x20, 0x10
LASTING_S = 0.5
"""A warning of a leg's or the waist's motor that lasts this long is a fault."""
REMOTE_SILENCE_S = 3.0
"""As in Unitree's SDK, a remote is lost when its bytes have all been zero for this long."""
_WARM_C = 5
_NO_REMOTE = bytes(40)


class Health:
    """Follows one robot's states. `state` is the record that each new one is decoded into."""

    def __init__(self, model: Model, state: np.ndarray, watches_remote: bool = True) -> None:
        slot_names = model.slot_names or model.description.joint_names
        self._model, self._watches_remote = model, watches_remote
        self._slots = np.array([i for i, name in enumerate(slot_names) if name not in model.absent])
        self._names = [slot_names[i] for i in self._slots]
        motors = state["motor_state"]
        self._temperatures_c = motors["temperature"].reshape(len(motors), -1)
        self._hottest_c = np.array(model.hottest_c)
        self._codes = motors["motorstate"] if model.reports_motor_faults else motors["reserve"][:, 0]
        self._flags = np.zeros((), np.uint8) if model.reports_motor_faults else state["bit_flag"]
        self._tick, self._remote = state["tick"], state["wireless_remote"]
        self.battery = state["bms_state"] if model.battery_in_state else HG_BATTERY.blank()
        """The battery's last message."""
        self.remote = _NO_REMOTE
        """The remote's bytes, which are zeros if the robot says that they are old."""
        self._time_s, self._last_tick = 0.0, 0
        self._remote_s: float | None = None
        self._commanded_s = np.inf
        self._errors: dict[str, tuple[int, float]] = {}  # by joint: its code, and since when it has had one

    def update(self) -> None:
        """Take in the new state."""
        tick = int(self._tick)
        elapsed_ms, self._last_tick = tick - self._last_tick, tick
        self._time_s += elapsed_ms / 1000 if 0 < elapsed_ms <= 100 else PERIOD_S  # simulators have no clock
        self.remote = _NO_REMOTE if int(self._flags) & REMOTE_TIMEOUT else self._remote.tobytes()
        if self.remote != _NO_REMOTE:
            self._remote_s = self._time_s
        codes, before, self._errors = self._codes[self._slots], self._errors, {}
        # A motor that nobody commands may well say so.
        ignored = COMMAND_TIMEOUT * (self._time_s < self._commanded_s + LASTING_S)
        for i in codes.nonzero()[0]:
            if code := int(codes[i]) & ~ignored:
                self._errors[self._names[i]] = code, before.get(self._names[i], (0, self._time_s))[1]

    def note_command(self) -> None:
        """Note that the motors are being commanded."""
        self._commanded_s = min(self._commanded_s, self._time_s)

    def faults(self) -> dict[Fault, str]:
        """Find the present faults, each with the first of its causes."""
        found: dict[Fault, str] = {}
        for fault, detail in self._findings():
            found.setdefault(fault, detail)
        return found

    def warnings(self) -> Iterator[str]:
        """Report what is amiss, but stops nothing."""
        margin_c = (self._hottest_c - self._temperatures_c[self._slots]).min(1)
        for i in np.flatnonzero((margin_c >= 0) & (margin_c < _WARM_C)):  # past the limit is a fault
            yield f"{self._names[i]} is within {_WARM_C} C of its limit; let it cool soon"
        if self._remote_s is None and self._time_s > REMOTE_SILENCE_S:
            yield "no remote is on, so its emergency stop does not work"
        if int(self._flags) & BATTERY_TIMEOUT:
            yield "the robot does not hear its battery, so the charge that it reports may be old"

    def status(self) -> Status:
        """Report the hottest motor and the battery. Simulators leave both at zero."""
        temperatures_c = self._temperatures_c[self._slots].max(1)
        motor, volts = int(temperatures_c.argmax()), int(self.battery["cell_vol"].sum()) / 1000
        hottest_c = float(temperatures_c[motor]) or None
        return Status(
            hottest_c, self._names[motor] if hottest_c else None, self._charge_percent(), volts or None
        )

    def silent_motors(self) -> list[str]:
        """The joints whose slots report no temperature, while others do."""
        reporting = self._temperatures_c[self._slots].any(1)
        return [self._names[i] for i in np.flatnonzero(~reporting)] if reporting.any() else []

    def _charge_percent(self) -> int | None:
        charge = int(self.battery["soc"])
        return charge if charge or self.battery["cell_vol"].any() else None

    def _findings(self) -> Iterator[tuple[Fault, str]]:
        model, flags = self._model, int(self._flags)
        temperatures_c = self._temperatures_c[self._slots]
        if np.count_nonzero(hot := temperatures_c > self._hottest_c):
            for motor, sensor in np.argwhere(hot):
                fault = Fault.MOTOR_WARNING if self._names[motor] in model.arms else Fault.OVERHEAT
                yield fault, f"{self._names[motor]} is at {temperatures_c[motor, sensor]} C"
        if (charge := self._charge_percent()) is not None and charge < model.low_battery_percent:
            yield Fault.LOW_BATTERY, f"the battery is at {charge}%"
        for name, (code, since_s) in self._errors.items():
            if not model.reports_motor_faults:  # Unitree does not say what a Go2's bits mean
                yield Fault.MOTOR_FAULT, f"{name} reports the error flags {code:#x}"
                continue
            grave = any(code & bit for bit in FATAL_BITS) or self._time_s - since_s >= LASTING_S
            fault = Fault.MOTOR_FAULT if grave and name not in model.arms else Fault.MOTOR_WARNING
            yield fault, f"{name} reports the code {code:#x} ({_named(code, FATAL_BITS | WARNING_BITS)})"
        if grave_flags := flags & sum(BOARD_BITS):
            yield Fault.MOTOR_FAULT, f"the robot's bit_flag is {flags:#x} ({_named(grave_flags, BOARD_BITS)})"
        silence_s = 0.0 if self._remote_s is None else self._time_s - self._remote_s
        if self._watches_remote and silence_s > (0.0 if flags & REMOTE_TIMEOUT else REMOTE_SILENCE_S):
            yield Fault.REMOTE_LOST, "the remote has gone, and its emergency stop with it"


def _named(code: int, names: Mapping[int, str]) -> str:
    return ", ".join(names.get(1 << i, f"unknown bit {1 << i:#x}") for i in range(32) if code >> i & 1)
