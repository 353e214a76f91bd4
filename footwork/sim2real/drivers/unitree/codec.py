"""Between Unitree's messages and the runtime's states, commands and faults. No network is touched here."""

import numpy as np

from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.remote import Remote
from footwork.sim2real.drivers.unitree.robots import CRC_STREAK, LOW_BATTERY_PERCENT, Model
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Orders, State

NO_POSITION, NO_VELOCITY = 2.146e9, 16000.0
"""What a Go2's motor is sent when it has no target."""


class Codec:
    """`decode` and `encode` lie between a state and its command, so they leave NumPy's slow records alone."""

    def __init__(self, model: Model, check_crc: bool = True) -> None:
        self._model, self._check_crc = model, check_crc
        self._names = model.description.joint_names
        self._is_go2 = model.description.robot == "go2"
        self._bad_streak = 0
        self._remote, self._has_orders = Remote(), False
        self._hottest_c = np.array(model.hottest_c)
        self._image = np.zeros(model.state.dtype.itemsize, np.uint8)
        self._state = self._image.view(model.state.dtype).reshape(())
        self._motors = self._state["motor_state"][: len(self._names)]
        imu = self._state["imu_state"]
        self._readings = [self._motors[name] for name in ("q", "dq", "tau_est")]
        self._readings += [imu[name] for name in ("quaternion", "gyroscope", "accelerometer")]
        self._tick = self._state["tick"]
        self._battery = self._state["bms_state"] if self._is_go2 else HG_BATTERY.blank()

        self._command_image = np.zeros(model.command.dtype.itemsize, np.uint8)
        self._command = self._command_image.view(model.command.dtype).reshape(())
        slots = self._command["motor_cmd"]
        self._commanded = [slots[name][: len(self._names)] for name in ("q", "kp", "kd", "mode")]
        if self._is_go2:
            self._command["head"], self._command["level_flag"] = (0xFE, 0xEF), 0xFF
            unused = slots[len(self._names) :]
            unused["mode"], unused["q"], unused["dq"] = 1, NO_POSITION, NO_VELOCITY

    @property
    def mode_machine(self) -> int:
        """A G1's variant, in the last sound state."""
        return int(self._state["mode_machine"])

    def decode(self, packet: bytes, arrived_s: float | None = None) -> State | None:
        """None for a packet that is not sound."""
        image = self._model.state.unpack(packet)
        if image is None or (self._check_crc and not self._model.state.is_sealed(image)):
            self._bad_streak += 1
            return None
        self._image[:], self._bad_streak, self._has_orders = image, 0, True
        pos, vel, torque, quat, gyro, accel = (x.copy() for x in self._readings)
        return State(pos, vel, torque, quat, gyro, accel, int(self._tick) / 1000, arrived_s)

    def decode_battery(self, packet: bytes) -> None:
        """A G1's."""
        if (message := HG_BATTERY.decode(packet)) is not None:
            self._battery = message

    def orders(self) -> Orders:
        """From the last sound state, once."""
        fresh, self._has_orders = self._has_orders, False
        return self._remote.read(self._state["wireless_remote"].tobytes()) if fresh else Orders()

    def encode(self, command: MotorCommand) -> bytes:
        for field, values in zip(self._commanded, command):
            field[:] = values
        if not self._is_go2:
            self._command["mode_machine"] = self.mode_machine  # and mode_pr 0: ankles by pitch and roll
        self._model.command.seal(self._command_image)
        return self._model.command.encode(self._command_image)

    def faults(self) -> dict[Fault, str]:
        faults, motors = {}, self._motors
        if self._bad_streak >= CRC_STREAK:
            faults[Fault.BAD_CRC] = f"{CRC_STREAK} states in a row had a bad CRC"
        temperatures_c = motors["temperature"].reshape(len(motors), -1)
        if (hot := temperatures_c > self._hottest_c).any():
            motor, sensor = np.argwhere(hot)[0]
            faults[Fault.OVERHEAT] = f"{self._names[motor]} is at {temperatures_c[motor, sensor]} C"
        battery = self._battery
        # Simulators leave the whole of it at zero.
        if battery["soc"] < LOW_BATTERY_PERCENT and (battery["soc"] or battery["cell_vol"].any()):
            faults[Fault.LOW_BATTERY] = f"the battery is at {battery['soc']}%"
        if not self._is_go2 and (codes := motors["motorstate"]).any():
            motor = np.flatnonzero(codes)[0]
            faults[Fault.MOTOR_FAULT] = f"{self._names[motor]} reports the code {codes[motor]:#x}"
        return faults
