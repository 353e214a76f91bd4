"""Plays a Go2 or a G1 over DDS, on loopback."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.sim2real.drivers.unitree import codec
from footwork.sim2real.drivers.unitree.codec import NO_POSITION, NO_VELOCITY, Codec
from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import (
    BATTERY_TOPIC,
    COMMAND_TOPIC,
    HEADER,
    LOW_LEVEL,
    MODELS,
    PERIOD_S,
    STATE_TOPIC,
)
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.runtime.driver import MotorCommand

_PRESS_S = 0.1
_REPEAT_S = 0.25
_BATTERY_STEPS = 50


class Settings(settings.Settings):
    """The flags of `emulate --protocol unitree`."""

    domain: int = Field(default=1, ge=1, le=232)
    """The DDS domain, on loopback. Never 0, which is the real robots'."""
    mode_machine: int = Field(default=5, ge=0, le=255)
    """The variant that a G1 reports: 5 has 29 joints, and 4 has 23."""
    released: bool = False
    """Start with the built-in controller switched off."""
    sticks: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the remote's sticks are held, from -1 to 1: forward, left, and turning left."""


def create(settings: Settings, plant: Plant) -> ProtocolServer:
    """Start the server on loopback."""
    if plant.robot.name not in MODELS:
        raise UserError(f"the {plant.robot.name} does not speak Unitree's protocol; leave out --protocol")
    with optional("hardware"):
        return UnitreeServer(settings, plant)


class UnitreeServer(ProtocolServer):
    """Unitree's protocol, with a built-in controller that ignores motor commands until it is released."""

    period_s = PERIOD_S
    buttons = tuple(codec.SIGNALS)

    def __init__(self, settings: Settings, plant: Plant) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.unitree import idl

        self._take, self._idl = dds.take, idl
        self._settings, self._plant, self._model = settings, plant, MODELS[plant.robot.name]
        self.faults = ("bad_crc", "frozen_state", "overheat", "low_battery", "rival_sender")
        self.faults += ("motor_fault",) if self._model.reports_motor_faults else ()
        loopback = dds.loopback()
        self.deploy_flags = {"driver": "unitree", "interface": loopback, "domain": str(settings.domain)}
        self._participant = participant = dds.Participant(loopback, settings.domain)
        self._state_type, self._command_type = map(idl.packet_type, (self._model.state, self._model.command))
        self._states = participant.writer(STATE_TOPIC, self._state_type)
        self._commands = participant.reader(COMMAND_TOPIC, self._command_type)
        self._rival = participant.writer(COMMAND_TOPIC, self._command_type)
        self._requests = participant.reader(idl.REQUEST_TOPIC, idl.Request, depth=16, wakes=False)
        self._responses = participant.writer(idl.RESPONSE_TOPIC, idl.Response)
        self._battery = None
        if not self._model.battery_in_state:
            self._battery = participant.writer(BATTERY_TOPIC, idl.packet_type(HG_BATTERY))
        names = self._model.description.joint_names
        self._slots = np.array([names.index(name) for name in plant.robot.joint_names])
        self._controller = "" if settings.released else self._model.controller
        self._pressed_s: dict[str, float] = {}
        self._packet: Any = None
        self._published_s = self._polled_s = 0.0
        self._last_command: bytes | None = None
        self._rejected = 0

    def publish(self) -> None:
        faults = self._plant.faults
        if self._packet is None or "frozen_state" not in faults:
            self._packet = self._state_type.deserialize(self._model.state.encode(self._state()))
        if not self._plant.lost():
            self._states.write(self._packet)
        self._published_s = time.monotonic()
        if self._battery and self._plant.steps % _BATTERY_STEPS == 0:
            battery = self._charge(HG_BATTERY.blank())
            self._battery.write(self._idl.packet_type(HG_BATTERY).deserialize(HG_BATTERY.encode(battery)))
        if "rival_sender" in faults:
            idle = MotorCommand(*np.zeros((3, len(self._slots))))
            self._rival.write(self._command_type.deserialize(Codec(self._model).encode(idle)))

    def serve(self, timeout_s: float) -> bool:
        if time.monotonic() - self._polled_s > 0.02:
            self._polled_s = time.monotonic()
            for request in self._take(self._requests, 16):
                self._answer(request)
        if self._participant.wait(timeout_s):
            return any(
                self.obey(packet.data) for packet in self._take(self._commands) if not self._plant.lost()
            )
        if time.monotonic() - self._published_s > _REPEAT_S and "stale_state" not in self._plant.faults:
            self._states.write(self._packet)  # in lock step, for a controller that has only now connected
        return False

    def obey(self, packet: bytes) -> bool:
        """Pass a command packet to the plant, and tell whether the robot would take it."""
        if packet == self._last_command:
            return True
        command = None if self._controller else self._command(packet)
        if command is None:
            self._rejected += 1
            return False
        self._last_command = packet
        self._plant.command(*command)
        return True

    def press(self, button: str) -> None:
        self._pressed_s[button] = self._plant.time_s

    def report(self) -> Mapping[str, Any]:
        return {"released": not self._controller, "rejected_commands": self._rejected}

    def close(self) -> None:
        self._participant.close()

    def _command(self, packet: bytes) -> tuple[MotorCommand, np.ndarray] | None:
        """With the torque that does not depend on the joints' motion."""
        message = self._model.command.decode(packet)
        if message is None or not self._model.command.is_sealed(message):
            return None
        for_us = True
        if self._model.has_header:
            for_us &= tuple(message["head"]) == HEADER and message["level_flag"] == LOW_LEVEL
        if self._model.reports_variant:
            for_us &= message["mode_pr"] == 0 and message["mode_machine"] == self._settings.mode_machine
        motors = message["motor_cmd"][self._slots]
        q, dq, tau, kp, kd = values = np.array([motors[k] for k in ("q", "dq", "tau", "kp", "kd")], float)
        if not for_us or not np.isfinite(values).all() or (values[3:] < 0).any():
            return None
        on = motors["mode"] == 1
        kp, kd = kp * (on & (q != np.float32(NO_POSITION))), kd * (on & (dq != NO_VELOCITY))
        return MotorCommand(q, kp, kd, bool(on.any())), on * tau + kd * dq

    def _state(self) -> np.ndarray:
        plant, message = self._plant, self._model.state.blank()
        state, motors, imu = plant.sense(), message["motor_state"], message["imu_state"]
        motors["mode"][self._slots], motors["temperature"][self._slots] = 1, 35
        for name, values in zip(("q", "dq", "tau_est"), state):
            motors[name][self._slots] = values
        imu["quaternion"], imu["gyroscope"], imu["accelerometer"] = state[3:6]
        imu["rpy"] = _roll_pitch_yaw(*imu["quaternion"].tolist())
        message["tick"] = round(plant.time_s * 1000) + 1
        held = [button for button, since_s in self._pressed_s.items() if plant.time_s - since_s < _PRESS_S]
        message["wireless_remote"] = np.frombuffer(codec.pack(held, *self._settings.sticks), np.uint8)
        if "overheat" in plant.faults:
            motors["temperature"][1] = 125
        if self._model.has_header:
            message["head"], message["level_flag"] = HEADER, LOW_LEVEL
        if self._model.battery_in_state:
            message["power_v"] = 29.6
            self._charge(message["bms_state"])
        if self._model.reports_variant:
            message["mode_machine"] = self._settings.mode_machine
        if self._model.reports_motor_faults:
            motors["motorstate"][3] = 0x200 * ("motor_fault" in plant.faults)
        self._model.state.seal(message)
        message["crc"] ^= "bad_crc" in plant.faults
        return message

    def _charge(self, battery: np.ndarray) -> np.ndarray:
        battery["soc"], battery["cell_vol"][:8] = 5 if "low_battery" in self._plant.faults else 80, 3700
        return battery

    def _answer(self, request: Any) -> None:
        idl, identity, code, data = self._idl, request.header.identity, 0, ""
        if identity.api_id == idl.CHECK:
            data = json.dumps({"form": "0", "name": self._controller})
        elif identity.api_id == idl.RELEASE:
            self._controller = ""
        else:
            code = idl.UNKNOWN_API
        self._responses.write(idl.Response(idl.ResponseHeader(identity, idl.Status(code)), data, []))


def _roll_pitch_yaw(w: float, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )
