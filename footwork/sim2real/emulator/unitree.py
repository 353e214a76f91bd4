"""Plays a Go2, a Go2-W or a G1 over DDS, on loopback."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from footwork import robots
from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.sim2real.drivers.unitree import codec, revisions
from footwork.sim2real.drivers.unitree.codec import NO_POSITION, NO_VELOCITY, Codec
from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import (
    BATTERY_TOPIC,
    COMMAND_TOPIC,
    EMULATOR_MARK,
    HEADER,
    LOW_LEVEL,
    MODELS,
    PERIOD_S,
    STATE_TOPIC,
    model_of,
)
from footwork.sim2real.emulator.plant import Plant, roll_pitch_yaw
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.emulator.unitree_controller import CHORDS, BuiltInController
from footwork.sim2real.runtime.driver import MotorCommand

_PRESS_S = 0.1
_REPEAT_S = 0.25
_BATTERY_STEPS = 50
_OWN_COMMAND_STEPS = 20


class Settings(settings.Settings):
    """The flags of `emulate --protocol unitree`."""

    domain: int = Field(default=1, ge=1, le=232)
    """The DDS domain, on loopback. Never 0, which is the real robots'."""
    mode_machine: int | None = Field(default=None, ge=0, le=255)
    """The revision of G1 to play, with its joints and hip gearing. By default the robot's own, such as 5."""
    released: bool = False
    """Start with the built-in controller switched off."""
    standing: bool = False
    """Start with the built-in controller holding the robot on its feet."""
    busy: float = Field(default=0.0, ge=0, le=600)
    """For this many seconds the motion switcher is busy at first, and a released controller sends on."""
    sticks: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the remote's sticks are held, from -1 to 1: forward, left, and turning left."""


def create(settings: Settings, plant: Plant) -> ProtocolServer:
    """Start the server on loopback."""
    model = model_of(plant.robot.name, plant.robot.joint_names)
    if model is None or not set(plant.robot.joint_names) <= set(model.description.joint_names):
        raise UserError(f"the {plant.robot.name} does not speak Unitree's protocol; leave out --protocol")
    if settings.standing and plant.robot.is_velocity.any():
        raise UserError("the stand-in for the built-in controller drives no wheels; leave out --standing")
    if settings.standing and settings.released:
        raise UserError("only the built-in controller can hold the robot; give --standing or --released")
    if settings.standing and plant.settings.fallen:
        raise UserError("a robot cannot both stand and lie; give --standing or --fallen")
    with optional("unitree"):
        return UnitreeServer(settings, plant)


def adapt_plant(settings: Settings, plant: Plant) -> None:
    """Make a G1's plant the revision that the settings ask for. Doing so again changes nothing."""
    model = model_of(plant.robot.name, plant.robot.joint_names)
    if model and model.reports_variant:
        _play_revision(plant, settings.mode_machine)


def _play_revision(plant: Plant, number: int | None) -> int:
    """Make a G1's plant the revision of this `mode_machine`, by default its own. Gives the number."""
    variant = plant.robot.variant
    own = revisions.Revision(
        revisions.layout_of(variant) or revisions.FULL, 14.3, revisions.is_deprecated(variant)
    )
    if number is None:
        return next((number for number, x in revisions.REVISIONS.items() if x == own), 0)
    revision = revisions.REVISIONS.get(number, own)
    if revision == own or revision.layout not in revisions.G1_ROBOTS:
        return number
    old = revision.deprecated and revision.layout == revisions.FULL
    robot = robots.load("g1-deprecated" if old else revisions.G1_ROBOTS[revision.layout])
    if robot.variant != variant:
        plant.rebuild(robot)
    for gearing in robot.other_gearings if revision.hip_pitch_ratio == 22.5 else ():
        plant.regear(gearing)
    return number


class UnitreeServer(ProtocolServer):
    """Unitree's protocol, with a built-in controller that shuts out motor commands until it is released."""

    period_s = PERIOD_S
    deploy_switches = ("--release",)  # the emulated robot starts lying or hanging
    buttons = (*codec.SIGNALS, *codec.SWITCHES, *CHORDS)

    def __init__(self, settings: Settings, plant: Plant) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.unitree import idl

        self._take, self._idl = dds.take, idl
        self._settings, self._plant = settings, plant
        self._model = model_of(plant.robot.name, plant.robot.joint_names) or MODELS[plant.robot.name]
        self._mode_machine, names = 0, self._model.description.joint_names
        if self._model.reports_variant:
            self._mode_machine = _play_revision(plant, settings.mode_machine)
        self._absent = [i for i, name in enumerate(names) if name not in plant.robot.joint_names]
        self.faults = ("bad_crc", "frozen_state", "overheat", "low_battery", "rival_sender", "remote_lost")
        self.faults += ("motor_fault", "motor_warning" if self._model.reports_motor_faults else "board_fault")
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
        self._slots = np.array([names.index(name) for name in plant.robot.joint_names])
        poses, placed = self._model.description.rest_poses, plant.settings.fallen or settings.standing
        if poses and not (plant.robot.lying_joint_pos or placed or plant.settings.gantry == "always"):
            plant.lay_down(poses[-1])  # an imported robot does not know how it lies
        self._controller = BuiltInController(
            plant, "" if settings.released else self._model.controller, settings.standing
        )
        idle = MotorCommand(*np.zeros((3, len(names))))
        self._idle = self._command_type.deserialize(Codec(self._model).encode(idle))
        self._asked_s: float | None = None
        self._quiet_s = 0.0
        self._pressed_s: dict[str, float] = {}
        self._packet: Any = None
        self._published_s = self._polled_s = 0.0
        self._last_command: bytes | None = None
        self._rejected = 0

    def publish(self) -> None:
        faults = self._plant.faults
        self._controller.step(self._held(), self._sticks())
        if self._packet is None or "frozen_state" not in faults:
            self._packet = self._state_type.deserialize(self._model.state.encode(self._state()))
        if not self._plant.lost():
            self._states.write(self._packet)
        self._published_s = time.monotonic()
        if self._battery and self._plant.steps % _BATTERY_STEPS == 0:
            battery = self._charge(HG_BATTERY.blank())
            self._battery.write(self._idl.packet_type(HG_BATTERY).deserialize(HG_BATTERY.encode(battery)))
        sending = self._controller.name or self._published_s < self._quiet_s
        if "rival_sender" in faults or (sending and self._plant.steps % _OWN_COMMAND_STEPS == 0):
            self._rival.write(self._idle)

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
        command = None if self._controller.name else self._command(packet)
        if command is None:
            self._rejected += 1
            return False
        self._last_command = packet
        self._plant.command(*command)
        return True

    def press(self, button: str) -> None:
        self._pressed_s[button] = self._plant.time_s

    def report(self) -> Mapping[str, Any]:
        return {"released": not self._controller.name, "rejected_commands": self._rejected}

    def close(self) -> None:
        self._participant.close()

    def _command(self, packet: bytes) -> tuple[MotorCommand, np.ndarray] | None:
        """With the feed-forward torque."""
        message = self._model.command.decode(packet)
        if message is None or not self._model.command.is_sealed(message):
            return None
        for_us = True
        if self._model.has_header:
            for_us &= tuple(message["head"]) == HEADER and message["level_flag"] == LOW_LEVEL
        if self._model.reports_variant:
            for_us &= message["mode_pr"] == 0 and message["mode_machine"] == self._mode_machine
        motors = message["motor_cmd"][self._slots]
        q, dq, tau, kp, kd = values = np.array([motors[k] for k in ("q", "dq", "tau", "kp", "kd")], float)
        if not for_us or not np.isfinite(values).all() or (values[3:] < 0).any():
            return None
        on = motors["mode"] == 1
        kp, kd = kp * (on & (q != np.float32(NO_POSITION))), kd * (on & (dq != NO_VELOCITY))
        return MotorCommand(q, kp, kd, bool(on.any())).at_speeds(dq * (kd > 0)), on * tau

    def _state(self) -> np.ndarray:
        plant, message = self._plant, self._model.state.blank()
        state, motors, imu = plant.sense(), message["motor_state"], message["imu_state"]
        motors["mode"][self._slots], motors["temperature"][self._slots] = 1, 35
        for name, values in zip(("q", "dq", "tau_est"), state):
            motors[name][self._slots] = values
        imu["quaternion"], imu["gyroscope"], imu["accelerometer"] = state[3:6]
        imu["rpy"] = roll_pitch_yaw(imu["quaternion"])
        message["tick"] = round(plant.time_s * 1000) + 1
        message["version"] = np.frombuffer(EMULATOR_MARK, "<u4")
        if "remote_lost" not in plant.faults:
            message["wireless_remote"] = np.frombuffer(codec.pack(self._held(), *self._sticks()), np.uint8)
        if "overheat" in plant.faults:
            motors["temperature"][1] = 125
        if self._model.has_header:
            message["head"], message["level_flag"] = HEADER, LOW_LEVEL
        if self._model.battery_in_state:
            message["power_v"] = 29.6
            self._charge(message["bms_state"])
        if self._model.reports_variant:
            message["mode_machine"] = self._mode_machine
        if self._model.reports_motor_faults:
            motors["motorstate"][self._absent] = 0x80000000  # disconnected: the worst that they could say
            motors["motorstate"][3] = 0x200 * ("motor_fault" in plant.faults)  # a knee's winding overheats
            motors["motorstate"][19] = 0x8 * ("motor_warning" in plant.faults)  # a wrist's voltage dips
        else:
            motors["reserve"][self._slots, 1], motors["lost"][self._slots] = 525, 5  # as on a healthy robot
            motors["reserve"][3, 0] = 0x4 * ("motor_fault" in plant.faults)
            message["bit_flag"] = (
                0x4 | 0x80 * ("board_fault" in plant.faults) | 0x20 * ("remote_lost" in plant.faults)
            )
        self._model.state.seal(message)
        message["crc"] ^= "bad_crc" in plant.faults
        return message

    def _held(self) -> set[str]:
        if "remote_lost" in self._plant.faults:
            return set()
        chords = [
            chord for chord, since_s in self._pressed_s.items() if self._plant.time_s - since_s < _PRESS_S
        ]
        return {button for chord in chords for button in chord.split("+")}

    def _sticks(self) -> tuple[float, float, float]:
        return (0.0, 0.0, 0.0) if "remote_lost" in self._plant.faults else self._settings.sticks

    def _charge(self, battery: np.ndarray) -> np.ndarray:
        battery["soc"], battery["cell_vol"][:8] = 5 if "low_battery" in self._plant.faults else 80, 3700
        return battery

    def _answer(self, request: Any) -> None:
        idl, identity, code, data = self._idl, request.header.identity, 0, ""
        now_s = time.monotonic()
        self._asked_s = self._asked_s or now_s
        if now_s - self._asked_s < self._settings.busy:
            code = idl.BUSY
        elif identity.api_id == idl.CHECK:
            data = json.dumps({"form": "0", "name": self._controller.name})
        elif identity.api_id == idl.RELEASE:
            self._controller.release()
            self._quiet_s = now_s + self._settings.busy
        elif identity.api_id == idl.SELECT and f'"{self._model.controller}"' in request.parameter:
            self._controller.name, self._last_command = self._model.controller, None
        elif identity.api_id == idl.SELECT:
            code = idl.UNKNOWN_NAME
        else:
            code = idl.UNKNOWN_API
        self._responses.write(idl.Response(idl.ResponseHeader(identity, idl.Status(code)), data, []))
