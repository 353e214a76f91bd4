"""Between Unitree's messages and the runtime's states, commands and faults. No network is touched here."""

import numpy as np

from footwork.sim2real.drivers.unitree.remote import Remote
from footwork.sim2real.drivers.unitree.robots import CRC_STREAK, LOW_BATTERY_PERCENT, Model
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Orders, State

NO_POSITION, NO_VELOCITY = 2.146e9, 16000.0
"""What a Go2's motor is sent when it has no target."""


class Codec:
    def __init__(self, model: Model, check_crc: bool = True) -> None:
        self._model, self._check_crc = model, check_crc
        self._names = model.description.joint_names
        self._is_go2 = model.description.robot == "go2"
        self.mode_machine = 0
        self.faults: dict[Fault, str] = {}
        self._bad_streak = 0
        self._remote, self._last = Remote(), None
        self._hottest_c = np.array(model.hottest_c)
        self._command = model.command.blank()
        self._motors = self._command["motor_cmd"][: len(self._names)]
        if self._is_go2:
            self._command["head"], self._command["level_flag"] = (0xFE, 0xEF), 0xFF
            slots = self._command["motor_cmd"]
            slots["mode"], slots["q"], slots["dq"] = 1, NO_POSITION, NO_VELOCITY

    def decode(self, packet: bytes, arrived_s: float | None = None) -> State | None:
        """None for a packet that is not sound. `faults` is then brought up to date."""
        message = self._model.state.decode(packet)
        if message is None or (self._check_crc and not self._model.state.is_sealed(message)):
            self._bad_streak += 1
            if self._bad_streak >= CRC_STREAK:
                self.faults[Fault.BAD_CRC] = f"{CRC_STREAK} states in a row had a bad CRC"
            return None
        self._bad_streak, self._last = 0, message
        motors, imu = message["motor_state"][: len(self._names)], message["imu_state"]
        self.faults = self._faults(message, motors)
        if not self._is_go2:
            self.mode_machine = int(message["mode_machine"])
        return State(
            *(motors[name] for name in ("q", "dq", "tau_est")),
            *(imu[name] for name in ("quaternion", "gyroscope", "accelerometer")),
            robot_time_s=int(message["tick"]) / 1000,
            arrived_s=arrived_s,
        )

    def orders(self) -> Orders:
        """From the last sound state, once."""
        message, self._last = self._last, None
        return Orders() if message is None else self._remote.read(message["wireless_remote"].tobytes())

    def encode(self, command: MotorCommand) -> bytes:
        motors = self._motors
        motors["mode"], motors["dq"] = command.torque_on, 0.0
        motors["q"], motors["kp"], motors["kd"] = command.target, command.kp, command.kd
        if not self._is_go2:
            self._command["mode_machine"] = self.mode_machine  # and mode_pr 0: ankles by pitch and roll
        self._model.command.seal(self._command)
        return self._model.command.encode(self._command)

    def _faults(self, message: np.ndarray, motors: np.ndarray) -> dict[Fault, str]:
        faults = {}
        temperatures_c = motors["temperature"].reshape(len(motors), -1)
        if (hot := temperatures_c > self._hottest_c).any():
            motor, sensor = np.argwhere(hot)[0]
            faults[Fault.OVERHEAT] = f"{self._names[motor]} is at {temperatures_c[motor, sensor]} C"
        if self._is_go2:
            battery = message["bms_state"]
            # Simulators leave the whole of it at zero.
            if battery["soc"] < LOW_BATTERY_PERCENT and (battery["soc"] or battery["cell_vol"].any()):
                faults[Fault.LOW_BATTERY] = f"the battery is at {battery['soc']}%"
        elif (codes := motors["motorstate"]).any():
            motor = np.flatnonzero(codes)[0]
            faults[Fault.MOTOR_FAULT] = f"{self._names[motor]} reports the code {codes[motor]:#x}"
        return faults
