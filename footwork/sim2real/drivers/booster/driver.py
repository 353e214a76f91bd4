"""The driver for the Booster T1.

The robot stands by itself in its prepare mode, and is sent nothing until the ramp begins. The driver then
publishes the pose and asks for custom mode, in Booster's own order. Once its commands have no stiffness, it
asks for damping mode, unless the operator has given the robot back to one of its own controllers.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers.booster import codec
from footwork.sim2real.drivers.booster.codec import COMMAND_TOPIC, Mode
from footwork.sim2real.drivers.booster.t1 import JOINTS, PERIOD_S, T1
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    MotorCommand,
    OperatorInput,
    State,
    Status,
    by_joint,
)

LOW_BATTERY_PERCENT = 15
SWITCH_S = 1.0
"""The robot has this long to enter custom mode."""
STICKS_S = 3.0
"""Sticks count for this long after the remote's last message, since one that is out of reach says nothing."""
# In cycles, so that they also hold in lock step.
_LEAD, _POLL, _SWITCH = 10, 50, round(SWITCH_S / PERIOD_S)


class Settings(settings.Settings):
    """The flags of `deploy --driver booster`."""

    interface: str | None = None
    """The network interface that leads to the robot; lo on its own computer, and for the emulator."""
    domain: int | None = Field(default=None, ge=0, le=232)
    """The DDS domain: 0 on a real robot."""
    hottest: float = Field(default=85.0, gt=0, le=255)
    """Stop in order when a motor is hotter than this, in degrees C. Booster states no limit."""
    joint_speed: float | None = Field(default=None, gt=0)
    """Damp if a joint stays faster than this, in rad/s. By default 1.2 times its top speed."""
    timeout: float = Field(default=10.0, gt=0, le=600)
    """The seconds to wait for the robot when connecting."""


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver, without connecting."""
    return Booster(settings)


def known_robot(generic: Description, info: PolicyInfo) -> Description | None:
    """Describe a T1 for another driver."""
    return replace(T1, variant=generic.variant) if generic.robot == T1.robot else None


class Booster(Driver):
    """The driver for a T1 with 23 joints, over the low-level topics of Booster's SDK."""

    def __init__(self, settings: Settings) -> None:
        with optional("booster"):
            from footwork.sim2real.drivers.dds import Address
        self._settings, self._address = settings, Address.given(settings.interface, settings.domain)
        limits = replace(T1.limits, joint_speed=settings.joint_speed or T1.limits.joint_speed)
        self.description = replace(T1, limits=limits, allows_lockstep=self._address.may_be_emulator)
        self._participant: Any = None
        self._engaged = False

    def open(self) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.booster import discovery, idl, mode_client

        self._take, self._packet_of = dds.take, idl.LowCmd.deserialize
        self._participant = participant = discovery.Participant(*self._address)
        self._states = participant.reader(codec.STATE_TOPIC, idl.LowState)
        self._rivals = participant.reader(COMMAND_TOPIC, idl.LowCmd, wakes=False)
        self._batteries = participant.reader(codec.BATTERY_TOPIC, idl.Battery, wakes=False)
        self._remotes = participant.reader(codec.REMOTE_TOPIC, idl.RemoteState, 64, wakes=False)
        self._client, self._remote = mode_client.ModeClient(participant), codec.Remote()
        self._commands: Any = None
        self._battery: Any = None
        self._message, self._joint_pos = codec.blank(codec.STATE), np.zeros(len(JOINTS))
        self._last_packet, self._misfit = b"", False
        self._reads = self._steered_at = self._writes = self._slack_writes = 0
        self._engaged = self._was_custom = False
        self._await_robot()
        self._last_packet = b""  # an emulator in lock step can only repeat itself

    def is_emulator(self) -> bool:
        marked = self._message["parallel"]["reserve"][0].tobytes() == codec.EMULATOR_MARK
        return self.description.allows_lockstep and marked

    def check_policy(self, info: PolicyInfo) -> tuple[str, ...]:
        if info.starts_from == "anywhere":
            raise UserError(
                "the policy starts from anywhere, and a T1 is taken over only as it stands in prepare mode; "
                "use one that starts from its default pose"
            )
        return ()

    def take_control(self) -> None:
        from footwork.sim2real.drivers.dds import falls_quiet

        mode = self._client.await_mode(self._settings.timeout)
        if mode is None:
            raise UserError("the robot does not tell its mode; wait until it has started, and try again")
        if mode not in (Mode.PREPARE, Mode.CUSTOM):
            raise UserError(
                f"the robot is in {mode.name.lower()} mode; switch it to prepare mode (PREP), "
                "and stand it on the floor"
            )
        if not falls_quiet(self._rivals):
            raise UserError(f"another program is sending on {COMMAND_TOPIC}; stop it first")
        self._advertise()
        self.orders()  # what was pressed so far was not meant for this run

    def reclaim(self) -> None:
        self._advertise()
        self._engaged = True
        self._client.ask()

    def read(self, timeout_s: float) -> State | None:
        for arrived_s in self._participant.arrivals(timeout_s):
            for packet in self._take(self._states):
                # A state has no time. One in which not a bit has changed is old news.
                repeated, self._last_packet = packet.data == self._last_packet, packet.data
                message = codec.decode(codec.STATE, packet.data)
                self._misfit = message is None
                if message is not None and not repeated:
                    self._message, state = message, codec.state_of(message, arrived_s)
                    self._reads += 1
                    if np.isfinite(state.joint_pos).all():
                        self._joint_pos = state.joint_pos
                    return state
        return None

    def write(self, command: MotorCommand) -> None:
        stiff = bool(command.torque_on and command.kp.any())
        self._engaged |= stiff
        if not self._engaged:
            return
        self._commands.write(self._packet_of(codec.encode(command, self._joint_pos)))
        client = self._client
        self._writes, self._slack_writes = self._writes + 1, 0 if stiff else self._slack_writes + 1
        if client.mode is None or self._writes % _POLL == 0:
            client.listen()
            self._was_custom |= client.mode is Mode.CUSTOM
        if stiff and self._writes == _LEAD:
            client.change(Mode.CUSTOM)
        # A robot that does not say is taken to be in custom mode, once it has had the time to answer.
        ours = client.mode is Mode.CUSTOM or (client.mode is None and self._writes > _SWITCH)
        if ours and self._slack_writes % _POLL == 1:
            client.change(Mode.DAMPING)
        if self._writes % _POLL == _LEAD or self._slack_writes == 1:
            client.ask()

    def faults(self) -> Mapping[Fault, str]:
        return dict(self._findings())

    def status(self) -> Status:
        temperatures_c = self._temperatures_c()
        hottest_c, battery = float(temperatures_c.max()) or None, self._battery
        joint = JOINTS[int(temperatures_c.argmax())] if hottest_c else None
        return Status(hottest_c, joint, battery and battery.soc, battery and battery.voltage)

    def orders(self) -> OperatorInput:
        if messages := self._take(self._remotes, 64):
            self._steered_at = self._reads
        signals, fresh = self._remote.read(messages), (self._reads - self._steered_at) * PERIOD_S < STICKS_S
        return OperatorInput(signals, self._remote.sticks if fresh else None, sticks=True)

    def close(self) -> None:
        if self._participant is None:
            return
        try:
            if self._engaged:
                self._leave_damped()
        finally:
            self._participant.close()
            self._participant, self._engaged = None, False

    def _leave_damped(self) -> None:
        """However the run ended, a robot that is in custom mode is not left there."""
        zeros, kd = np.zeros(len(JOINTS)), by_joint(T1.damping_kd, JOINTS)
        if not self._slack_writes:
            self._commands.write(self._packet_of(codec.encode(MotorCommand(zeros, zeros, kd), zeros)))
        if self._client.await_mode(SWITCH_S) in (Mode.CUSTOM, None):
            self._client.change(Mode.DAMPING)
            self._client.await_mode(SWITCH_S)  # by which time the request has left

    def _advertise(self) -> None:
        from footwork.sim2real.drivers.booster.idl import LowCmd

        self._commands = self._participant.command_writer(COMMAND_TOPIC, LowCmd, self._settings.timeout)

    def _await_robot(self) -> None:
        deadline_s = time.monotonic() + self._settings.timeout
        while time.monotonic() < deadline_s:
            self._participant.announce()
            if self.read(0.1):
                return
        if self._misfit:
            raise UserError(
                f"this robot's states do not have {len(JOINTS)} motors; use a T1 with 4 in each arm"
            )
        interface, domain = self._address
        raise UserError(f"no T1 is sending on {interface}, domain {domain}; check the cable and the address")

    def _temperatures_c(self) -> np.ndarray:
        """An ankle's pitch stands for the motor of its upper crank, and its roll for the lower."""
        return np.asarray(np.maximum(*(self._message[x]["temperature"] for x in ("parallel", "serial"))))

    def _findings(self) -> Iterator[tuple[Fault, str]]:
        if self._reads % _LEAD == 0:
            self._battery = next(iter(self._take(self._batteries)), self._battery)
        if self._battery and self._battery.soc < LOW_BATTERY_PERCENT:
            yield Fault.LOW_BATTERY, f"the battery is at {self._battery.soc:.0f}%"
        if (temperatures_c := self._temperatures_c()).max() > self._settings.hottest:
            yield Fault.OVERHEAT, f"{JOINTS[temperatures_c.argmax()]} is at {temperatures_c.max()} C"
        if self._remote.removed:
            yield Fault.REMOTE_LOST, "the remote has gone, and its emergency stop with it"
        if self._commands is not None and self._take(self._rivals):
            yield Fault.RIVAL_SENDER, f"another program sent on {COMMAND_TOPIC}"
        mode, error = self._client.mode, self._client.error
        if self._writes < _LEAD or self._slack_writes or mode is Mode.CUSTOM:
            return
        if self._was_custom and mode is not None:
            yield Fault.MOTOR_FAULT, f"the robot has left custom mode for {mode.name.lower()} mode"
        elif error:
            yield Fault.MOTOR_FAULT, f"the robot refused custom mode, with the status {error}"
        elif self._writes > _SWITCH:
            yield Fault.MOTOR_FAULT, f"the robot has not entered custom mode in {SWITCH_S:g} s"
