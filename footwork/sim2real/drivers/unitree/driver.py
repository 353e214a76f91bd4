"""The driver for the Go2, the Go2-W and the G1."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers.unitree import revisions
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.layouts import HG_BATTERY
from footwork.sim2real.drivers.unitree.robots import (
    BATTERY_TOPIC,
    COMMAND_TOPIC,
    MODELS,
    STATE_TOPIC,
    Model,
    g1_model,
    model_of,
)
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    MotorCommand,
    OperatorInput,
    State,
    Status,
)
from footwork.sim2real.runtime.guards import tilt_of

_RESTING_S = 0.3
"""How long a robot is watched, to tell whether it is at rest."""
_FOLDED = {"hip": (-0.7, 0.7), "thigh": (0.8, 1.8), "calf": (-3.0, -2.4)}
"""A real Go2 that lies reads hips up to 0.33, thighs 1.27 and calves -2.8. Standing, calves are -1.5."""
_FALLEN_TILT = 1.2
"""In rad. A Go2 that stays past this lies on its side or its back, however its legs are."""
_SLACK_NM = 2.0
"""A motor that is damped and at rest gives less. The knees of a standing G1 give several times this."""
_STILL_RAD_S = 0.5


class Settings(settings.Settings):
    """The flags of `deploy --driver unitree`."""

    interface: str | None = None
    """The network interface that leads to the robot, such as enp3s0; lo for the emulator."""
    domain: int | None = Field(default=None, ge=0, le=232)
    """The DDS domain: 0 on a real robot."""
    release: bool = False
    """Switch the built-in controller off. A Go2 must be lying down, and a G1 hung up and damped."""
    skip_release: bool = False
    """Do not ask after the built-in controller: there is none, or you have switched it off."""
    skip_crc: bool = False
    """Take states with any CRC, as Unitree's own simulator sends them."""
    mode_machine: int | None = Field(default=None, ge=0, le=255)
    """A G1 that reports this number, which footwork does not know, has all 29 joints and a free waist."""
    joint_speed: float | None = Field(default=None, gt=0)
    """Damp if a joint stays faster than this, in rad/s. By default 1.2 times its motor's top speed."""
    body_rate: float | None = Field(default=None, gt=0)
    """Damp if the IMU keeps turning faster than this, in rad/s. By default 20 on a Go2, and 12 on a G1."""
    timeout: float = Field(default=10.0, gt=0, le=600)
    """The seconds to wait for the robot when connecting."""


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver for the policy's robot, without connecting."""
    return Unitree(info.robot, settings, info)


def known_robot(generic: Description, info: PolicyInfo) -> Description | None:
    """Describe a Unitree robot for another driver. Any revision of the G1 with the stated joints fits."""
    model, variant = model_of(generic.robot, info.joint_names), generic.variant
    if model is None:
        return None
    if not (model.reports_variant and info.robot == generic.robot):
        return replace(model.description, variant=variant)
    layout, trained = revisions.layout_of(variant or revisions.FULL), revisions.layout_of(info.variant)
    revision = revisions.Revision(layout or revisions.FULL, None)
    names = revision.joints_with(info.joint_names)
    if variant is None and trained not in (None, revisions.FULL) and len(info.joint_names) < len(names):
        raise UserError(
            f"no topic says which joints this g1 has; if they are the policy's, add --variant {info.variant}"
        )
    description = g1_model(revision, names).description
    return replace(description, variant=None if layout and layout == trained else variant)


class Unitree(Driver):
    """The driver for a robot that `model_of` knows, over Unitree's low-level DDS topics."""

    def __init__(self, robot: str, settings: Settings, info: PolicyInfo | None = None) -> None:
        """`info` is the policy's metadata, which a G1 with fewer than 29 joints needs."""
        if (model := model_of(robot, info.joint_names if info else ())) is None:
            raise UserError(f"the policy is for the {robot}; this driver knows: {', '.join(MODELS)}, go2w")
        with optional("unitree"):
            from footwork.sim2real.drivers.dds import Address
        self._settings, self._address = settings, Address.given(settings.interface, settings.domain)
        self._local = self._address.may_be_emulator
        self._info, self._any_revision = info, model
        # Until the robot has told its revision, it is taken to have the policy's joints.
        layout = revisions.layout_of(info.variant) if info else None
        expected = revisions.UNKNOWN._replace(layout=layout or revisions.FULL)
        self._describe(self._g1(expected) if model.reports_variant else model)
        self._participant: Any = None

    def open(self) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.unitree import idl

        model = self._any_revision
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
        self._notes: list[str] = []
        self._await_robot()
        if model.reports_variant:
            self._identify()
        self._last_packet = b""

    def is_emulator(self) -> bool:
        return self._local and self._codec.from_emulator

    def check_policy(self, info: PolicyInfo) -> Iterable[str]:
        if not self._model.reports_variant:
            return ()
        revisions.check_layout(info, self._codec.mode_machine, self._revision)
        return list(revisions.differences(info, self._codec.mode_machine, self._revision))

    def take_control(self) -> None:
        from footwork.sim2real.drivers.unitree.idl import PATIENCE_S, Switcher

        released = False
        if not self._settings.skip_release:
            switcher = Switcher(self._participant, self._settings.timeout)
            if name := switcher.controller():
                if not self._settings.release:
                    raise UserError(
                        f"the robot's own controller ({name}) is on, and the robot will go slack without it; "
                        f"{self._how_to_rest()}, then add --release"
                    )
                switcher.release(self._check_resting)
                self._notes.append(f"the robot's own controller ({name}) has been switched off")
                released = True
        self._await_quiet(PATIENCE_S if released else 0.0)
        self.reclaim()

    def give_back(self, controller: str) -> None:
        """Start the built-in controller of this name, after `open`. The robot may then stand up by itself."""
        from footwork.sim2real.drivers.unitree.idl import Switcher

        switcher = Switcher(self._participant, self._settings.timeout)
        if not switcher.controller():
            self._await_quiet(0.0)
            self._check_resting()
            switcher.select(controller)

    def reclaim(self) -> None:
        timeout_s = self._settings.timeout
        self._commands = self._participant.command_writer(COMMAND_TOPIC, self._command_type, timeout_s)

    def read(self, timeout_s: float) -> State | None:
        for arrived_s in self._participant.arrivals(timeout_s):
            for packet in self._take(self._states):
                repeated, self._last_packet = packet.data == self._last_packet, packet.data
                state = self._codec.decode(packet.data, arrived_s)
                # A robot whose clock stands still is repeating old news. Simulators have no clock.
                if not (repeated and state and state.robot_time_s):
                    return state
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

    def warnings(self) -> Iterable[str]:
        return [*self._notes, *self._codec.health.warnings()]

    def status(self) -> Status:
        return self._codec.health.status()

    def orders(self) -> OperatorInput:
        return self._codec.orders()

    def close(self) -> None:
        if self._participant is not None:
            self._participant.close()

    def _await_robot(self) -> None:
        deadline_s = time.monotonic() + self._settings.timeout
        while time.monotonic() < deadline_s:
            if self.read(0.1):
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

    def _g1(self, revision: revisions.Revision) -> Model:
        return g1_model(revision, revision.joints_with(self._info.joint_names if self._info else ()))

    def _identify(self) -> None:
        """Learn the G1's revision. A number that Unitree has published is never overridden."""
        number = self._codec.mode_machine
        self._revision = revisions.REVISIONS.get(number, revisions.UNKNOWN)
        known = number in revisions.REVISIONS
        if not (known or number == self._settings.mode_machine or (number == 0 and self._local)):
            raise UserError(
                f"this G1 reports the unknown mode_machine {number}; only if it has all 29 joints, "
                f"and its waist is not locked but rolls and pitches, add --mode-machine {number}"
            )
        if not known and (silent := self._codec.health.silent_motors()):
            raise UserError(
                f"this G1 (mode_machine {number}) has no motor at {silent[0]}, so not 29 joints; "
                "leave out --mode-machine, and ask Unitree which revision it is"
            )
        if self._info:
            revisions.check_layout(self._info, number, self._revision)
        self._describe(self._g1(self._revision))
        if not self._info and self._revision.absent:  # with 29 joints, a policy for any revision may run
            self.description = replace(self.description, variant=self._revision.layout)
        self._codec = Codec(self._model, check_crc=not self._settings.skip_crc)
        self._codec.decode(self._last_packet)

    def _describe(self, model: Model) -> None:
        own = self._settings.model_dump(include={"joint_speed", "body_rate"}, exclude_none=True)
        limits = replace(model.description.limits, **own)
        self._model = model
        self.description = replace(model.description, limits=limits, allows_lockstep=self._local)

    def _how_to_rest(self) -> str:
        if self.description.needs_support:
            return "take its weight on a rope and damp it (L2+B)"
        return "lay it down (L2+A, twice) and damp it (L2+B)"

    def _check_resting(self) -> None:
        """Raise `UserError` unless the robot would stay as it is with no controller."""
        self._take(self._states)  # that one may be old
        states: list[State] = []
        began_s = time.monotonic()
        while (elapsed_s := time.monotonic() - began_s) < _RESTING_S or not states:
            if elapsed_s > self._settings.timeout + _RESTING_S:
                raise UserError("the robot has stopped sending its state; check the cable")
            states += [state] if (state := self.read(0.05)) else []
        tilts = [0.0 if state.imu_quat is None else tilt_of(*state.imu_quat) for state in states]
        lies = min(tilts) > _FALLEN_TILT
        torques_nm = np.abs(np.array([state.joint_torque for state in states]).mean(0))
        for i, name in enumerate(self.description.joint_names):
            if name in self.description.wheels:
                speed = abs(np.mean([state.joint_vel[i] for state in states]))
                resting, sign = speed < _STILL_RAD_S, f"turns at {speed:.1f} rad/s"
            elif self.description.needs_support:  # its pose is the same whether it stands or hangs
                resting = torques_nm[i] < _SLACK_NM or name in (*self._model.arms, *self._model.absent)
                sign = f"gives {torques_nm[i]:.1f} N m"
            elif lies or (self.description.wheels and "hip" in name):
                # On its back, legs that bear a load are in a handstand. On its belly, wheels splay the hips.
                resting, sign = torques_nm[i] < _SLACK_NM, f"gives {torques_nm[i]:.1f} N m"
            else:
                (low, high), angle = _FOLDED[name.split("_")[1]], states[-1].joint_pos[i]
                resting, sign = low < angle < high, f"is at {angle:.2f} rad"
            if not resting:
                raise UserError(
                    f"the robot is not at rest ({name} {sign}), and would fall; {self._how_to_rest()} first"
                )

    def _await_quiet(self, patience_s: float) -> None:
        """Raise `UserError` unless the command topic falls quiet. A released controller may send on."""
        from footwork.sim2real.drivers.dds import falls_quiet

        if not falls_quiet(self._rivals, patience_s):
            raise UserError(f"another program is sending on {COMMAND_TOPIC}; stop it first")
