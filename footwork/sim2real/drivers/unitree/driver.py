"""The driver for the Go2 and the G1."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import (
    BATTERY_TOPIC,
    COMMAND_TOPIC,
    G1_VARIANTS,
    MODELS,
    STATE_TOPIC,
)
from footwork.sim2real.runtime.driver import Driver, Fault, MotorCommand, OperatorInput, State

_LISTEN_S = 0.3


class Settings(settings.Settings):
    """The flags of `deploy --driver unitree`."""

    interface: str | None = None
    """The network interface that leads to the robot, such as enp3s0; lo for the emulator."""
    domain: int | None = Field(default=None, ge=0, le=232)
    """The DDS domain: 0 on a real robot."""
    release: bool = False
    """The robot lies or hangs, so its built-in controller may be switched off."""
    skip_release: bool = False
    """Do not ask after the built-in controller: there is none, or you have switched it off."""
    skip_crc: bool = False
    """Take states with any CRC, as Unitree's own simulator sends them."""
    mode_machine: int | None = Field(default=None, ge=0, le=255)
    """A G1 that reports this number, which footwork does not know, has all 29 joints."""
    timeout: float = Field(default=10.0, gt=0, le=600)
    """The seconds to wait for the robot when connecting."""


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver for the policy's robot, without connecting."""
    return Unitree(info.robot, settings)


class Unitree(Driver):
    """The driver for a robot in `MODELS`, over Unitree's low-level DDS topics."""

    def __init__(self, robot: str, settings: Settings) -> None:
        if robot not in MODELS:
            raise UserError(f"the policy is for the {robot}; this driver knows: {', '.join(MODELS)}")
        if settings.interface is None or settings.domain is None:
            raise UserError(
                "there is no default network; give --interface and --domain (0 for a real robot), "
                "as `footwork emulate` prints them"
            )
        with optional("hardware"):
            from footwork.sim2real.drivers import dds
        self._settings, self._address = settings, (settings.interface, settings.domain)
        emulated = settings.interface in dds.LOOPBACKS and settings.domain != 0
        self.description = replace(MODELS[robot].description, allows_lockstep=emulated)
        self._participant: Any = None

    def open(self) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.unitree import idl

        model = MODELS[self.description.robot]
        self._take, self._codec = dds.take, Codec(model, check_crc=not self._settings.skip_crc)
        self._participant = dds.Participant(*self._address)
        self._states = self._participant.reader(STATE_TOPIC, idl.packet_type(model.state))
        self._command_type = idl.packet_type(model.command)
        self._rivals = self._participant.reader(COMMAND_TOPIC, self._command_type, wakes=False)
        self._battery = None
        if not model.battery_in_state:
            self._battery = self._participant.reader(BATTERY_TOPIC, idl.packet_type(HG_BATTERY), wakes=False)
        self._commands: Any = None
        self._sent: tuple[MotorCommand, Any] | None = None
        self._last_packet = b""
        self._await_robot()
        if model.reports_variant:
            self.description = replace(self.description, variant=self._variant())

    def take_control(self) -> None:
        from footwork.sim2real.drivers.unitree.idl import Switcher

        if not self._settings.skip_release:
            switcher = Switcher(self._participant, self._settings.timeout)
            if name := switcher.controller():
                if not self._settings.release:
                    raise UserError(
                        f"the robot's own controller ({name}) is on, and the robot will go slack without it; "
                        "lay it down or hang it up, then add --release"
                    )
                switcher.release()
        self._take(self._rivals)
        time.sleep(_LISTEN_S)
        if self._take(self._rivals):
            raise UserError(f"another program is sending on {COMMAND_TOPIC}; stop it first")
        self.reclaim()

    def reclaim(self) -> None:
        self._commands = self._participant.writer(COMMAND_TOPIC, self._command_type)
        deadline_s = time.monotonic() + self._settings.timeout
        while not self._commands.get_matched_subscriptions():  # or the start of a ramp would be lost
            if time.monotonic() > deadline_s:
                raise UserError(f"the robot does not listen on {COMMAND_TOPIC}; check its firmware's version")
            time.sleep(0.002)

    def read(self, timeout_s: float) -> State | None:
        deadline_s = time.monotonic() + timeout_s
        while self._participant.wait(deadline_s - time.monotonic()):
            arrived_s = time.monotonic()
            for packet in self._take(self._states):
                repeated, self._last_packet = packet.data == self._last_packet, packet.data
                state = self._codec.decode(packet.data, arrived_s)
                # A robot whose clock stands still is repeating old news. Simulators have no clock.
                if not (repeated and state and state.robot_time_s):
                    return state
            if arrived_s >= deadline_s:
                break
        return None

    def write(self, command: MotorCommand) -> None:
        if self._sent is None or self._sent[0] is not command:
            self._sent = command, self._command_type.deserialize(self._codec.encode(command))
        self._commands.write(self._sent[1])

    def faults(self) -> Mapping[Fault, str]:
        for packet in self._take(self._battery) if self._battery else ():
            self._codec.decode_battery(packet.data)
        if self._commands is not None and self._take(self._rivals):
            return self._codec.faults() | {Fault.RIVAL_SENDER: f"another program sent on {COMMAND_TOPIC}"}
        return self._codec.faults()

    def orders(self) -> OperatorInput:
        return self._codec.orders()

    def close(self) -> None:
        if self._participant is not None:
            self._participant.close()

    def _await_robot(self) -> None:
        deadline_s = time.monotonic() + self._settings.timeout
        while time.monotonic() < deadline_s:
            if self.read(0.1):
                self._last_packet = b""
                return
            if Fault.BAD_CRC in self._codec.faults():
                raise UserError(
                    "the robot's states have bad CRCs; for a simulator that sets none, add --skip-crc"
                )
        interface, domain = self._address
        raise UserError(
            f"no {self.description.robot} is sending on {interface}, domain {domain}; "
            "check the cable and the address, and that the policy is for this robot"
        )

    def _variant(self) -> str | None:
        number = self._codec.mode_machine
        if number in G1_VARIANTS:
            return G1_VARIANTS[number]
        if number == self._settings.mode_machine or (number == 0 and self.description.allows_lockstep):
            return "29dof"
        raise UserError(
            f"this G1 reports the unknown mode_machine {number}; "
            f"if it has all 29 joints, add --mode-machine {number}"
        )
