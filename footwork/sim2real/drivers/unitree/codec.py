"""Between Unitree's messages and the runtime's states, commands and faults. No network is touched here."""

import math
import struct
from collections.abc import Iterable

import numpy as np

from footwork.sim2real.drivers.unitree.health import Health
from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import CRC_STREAK, EMULATOR_MARK, HEADER, LOW_LEVEL, Model
from footwork.sim2real.runtime.driver import (
    Fault,
    MotorCommand,
    OperatorInput,
    Signal,
    State,
    Switch,
    steering,
)

BUTTONS = (
    *("R1", "L1", "start", "select", "R2", "L2", "F1", "F2"),
    *("A", "B", "X", "Y", "up", "right", "down", "left"),
)
"""From bit 0 up."""
SIGNALS = {
    "start": Signal.STAND,
    "A": Signal.RUN,
    "X": Signal.STOP,
    # Unitree's own programs damp on select or on L2 + B, so either habit works.
    "B": Signal.EMERGENCY,
    "select": Signal.EMERGENCY,
    "Y": Signal.NEXT,
    "F1": Signal.RECOVER,
}
SWITCHES = {button: Switch(number) for number, button in enumerate(("up", "right", "down", "left"), 1)}
"""These are also parts of chords, so each counts only when it is let go, and was pressed alone."""
MODIFIERS = ("L1", "L2", "R1", "R2", "up", "right", "down", "left")
"""With one of these held, a button is a chord for Unitree's software. Only the emergency stop counts."""
_DEAD_ZONE = 0.05
_FIELDS = struct.Struct("<2xH5f16x")  # buttons, left x, right x, right y, L2, left y
_MASKS = {1 << BUTTONS.index(button): signal for button, signal in SIGNALS.items()}
_TAPS = {1 << BUTTONS.index(button): switch for button, switch in SWITCHES.items()}
_MODIFIER_MASK = sum(1 << BUTTONS.index(button) for button in MODIFIERS)
_REMOTE_HEADER = b"\x55\x51"  # a remote that is on never sends only zeros


class Remote:
    """Decodes the 40 bytes of a state that tell of the hand-held remote."""

    def __init__(self) -> None:
        self._held = 0xFFFF  # a button that is down from the start was not pressed for us
        self._chord = 0xFFFF  # all that have been down since none was

    def read(self, data: bytes) -> OperatorInput:
        """Decode the sticks, and the buttons that were pressed since the last call."""
        buttons, left_x, right_x, _, _, left_y = _FIELDS.unpack(data)
        pressed, self._held = buttons & ~self._held, buttons
        if buttons & _MODIFIER_MASK:
            pressed = 0
        tap, self._chord = None if buttons else _TAPS.get(self._chord), buttons and self._chord | buttons
        signals: tuple[Signal | Switch, ...] = tuple(
            signal
            for mask, signal in _MASKS.items()
            if mask & (buttons if signal is Signal.EMERGENCY else pressed)
        )
        signals += (tap,) if tap else ()
        sticks = steering(left_y, -left_x, -right_x)
        if not all(math.isfinite(x) and abs(x) <= 1.1 for x in sticks.values()):
            return OperatorInput(signals)
        return OperatorInput(
            signals, {k: x if abs(x) > _DEAD_ZONE else 0.0 for k, x in sticks.items()}, sticks=True
        )


def pack(buttons: Iterable[str], forward: float = 0.0, left: float = 0.0, turn_left: float = 0.0) -> bytes:
    """Encode the remote's buttons and sticks, as a robot reports them."""
    mask = sum(1 << BUTTONS.index(button) for button in buttons)
    return _REMOTE_HEADER + _FIELDS.pack(mask, -left, -turn_left, 0.0, 0.0, forward)[len(_REMOTE_HEADER) :]


NO_POSITION, NO_VELOCITY = 2.146e9, 16000.0
"""What a Go2's motor is sent when it has no target."""


class Codec:
    """Encodes and decodes one robot's messages, through views, since NumPy's records are slow."""

    def __init__(self, model: Model, check_crc: bool = True) -> None:
        self._model, self._check_crc = model, check_crc
        names = model.description.joint_names
        slot_names = model.slot_names or names
        self._slots = np.array([slot_names.index(name) for name in names])
        self._absent = [slot_names.index(name) for name in model.absent]
        self._bad_streak = 0
        self._remote, self._has_orders = Remote(), False
        self._image = np.zeros(model.state.dtype.itemsize, np.uint8)
        self._state = self._image.view(model.state.dtype).reshape(())
        self._joints = [self._state["motor_state"][name] for name in ("q", "dq", "tau_est")]
        self._imu = [self._state["imu_state"][name] for name in ("quaternion", "gyroscope", "accelerometer")]
        self._tick = self._state["tick"]
        # Unitree's simulator, which sets no CRC, sends zeros for a remote that is merely idle.
        self.health = Health(model, self._state, watches_remote=check_crc)
        """The faults, warnings and status in the states so far."""

        self._command_image = np.zeros(model.command.dtype.itemsize, np.uint8)
        self._command = self._command_image.view(model.command.dtype).reshape(())
        slots = self._command["motor_cmd"]
        self._commanded = [slots[name] for name in ("q", "kp", "kd", "mode")]
        self._speeds = slots["dq"]
        if model.has_header:
            self._command["head"], self._command["level_flag"] = HEADER, LOW_LEVEL
            unused = slots[len(slot_names) :]
            unused["mode"], unused["q"], unused["dq"] = 1, NO_POSITION, NO_VELOCITY

    @property
    def from_emulator(self) -> bool:
        """Whether the last valid state has the emulator's mark."""
        return self._state["version"].tobytes() == EMULATOR_MARK

    @property
    def mode_machine(self) -> int:
        """The number of the robot's variant, in the last valid state."""
        return int(self._state["mode_machine"])

    def decode(self, packet: bytes, arrived_s: float | None = None) -> State | None:
        """Decode a state, or give None for a packet with the wrong size or CRC."""
        image = self._model.state.unpack(packet)
        if image is None or (self._check_crc and not self._model.state.is_sealed(image)):
            self._bad_streak += 1
            return None
        self._image[:], self._bad_streak, self._has_orders = image, 0, True
        self.health.update()
        pos, vel, torque = (x[self._slots] for x in self._joints)
        quat, gyro, accel = (x.copy() for x in self._imu)
        return State(pos, vel, torque, quat, gyro, accel, int(self._tick) / 1000, arrived_s)

    def decode_battery(self, packet: bytes) -> None:
        """Take a packet from the battery's own topic."""
        if (message := HG_BATTERY.decode(packet)) is not None:
            self.health.battery = message

    def orders(self) -> OperatorInput:
        """The operator's input in the last valid state, given once."""
        fresh, self._has_orders = self._has_orders, False
        return self._remote.read(self.health.remote) if fresh else OperatorInput()

    def encode(self, command: MotorCommand) -> bytes:
        """Encode a motor command, with its CRC."""
        for field, values in zip(self._commanded, command):
            field[self._slots] = values
            if self._absent:
                field[self._absent] = 0
        if self._model.description.wheels:
            self._speeds[self._slots] = command.speeds
        self.health.note_command()
        if self._model.reports_variant:
            self._command["mode_machine"] = self.mode_machine  # and mode_pr 0: ankles by pitch and roll
        self._model.command.seal(self._command_image)
        return self._model.command.encode(self._command_image)

    def faults(self) -> dict[Fault, str]:
        """Find the faults in the last valid state and the battery."""
        if self._bad_streak >= CRC_STREAK:
            return {Fault.BAD_CRC: f"{CRC_STREAK} states in a row had a bad CRC"} | self.health.faults()
        return self.health.faults()
