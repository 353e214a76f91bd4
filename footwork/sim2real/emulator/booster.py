"""Plays a Booster T1 over DDS, on loopback.

Booster does not say what a T1 does when commands stop. This one does the worst: it obeys the last for ever.
"""

import json
import time
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from footwork.errors import UserError, optional
from footwork.formats import settings
from footwork.sim2real.drivers.booster import codec
from footwork.sim2real.drivers.booster.codec import Mode
from footwork.sim2real.drivers.booster.t1 import JOINTS, PERIOD_S, T1
from footwork.sim2real.emulator.plant import Plant, roll_pitch_yaw
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.runtime.driver import MotorCommand, by_joint

_REPEAT_S = 0.25
_SLOW_S = 0.1
_PREPARE_S = 1.0
_NEXT_MODES = {
    Mode.DAMPING: (Mode.PREPARE,),
    Mode.PREPARE: (Mode.DAMPING, Mode.WALKING, Mode.CUSTOM),
    Mode.WALKING: (Mode.DAMPING, Mode.PREPARE),
    Mode.CUSTOM: (Mode.DAMPING, Mode.PREPARE, Mode.WALKING),
}


class Settings(settings.Settings):
    """The flags of `emulate --protocol booster`."""

    domain: int = Field(default=1, ge=1, le=232)
    """The DDS domain, on loopback. Never 0, which is the real robots'."""
    mode: Literal["prepare", "damping", "walking"] = "prepare"
    """The mode to start in. In walking mode it only stands."""
    sticks: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the remote's sticks are held, from -1 to 1: forward, left, and turning left."""


def create(settings: Settings, plant: Plant) -> ProtocolServer:
    """Start the server on loopback."""
    if set(plant.robot.joint_names) != set(JOINTS):
        raise UserError(f"the {plant.robot.name} does not speak Booster's protocol; leave out --protocol")
    with optional("booster"):
        return BoosterServer(settings, plant)


class BoosterServer(ProtocolServer):
    """Booster's protocol. It has no cranks: it takes only serial commands, and both its states are serial."""

    period_s = PERIOD_S
    faults = ("frozen_state", "overheat", "low_battery", "remote_lost", "rival_sender", "mode_refused")
    buttons = (*codec.SIGNALS, "prepare", "damping")

    def __init__(self, settings: Settings, plant: Plant) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.booster import discovery, idl

        self._take, self._idl, self._settings, self._plant = dds.take, idl, settings, plant
        self.deploy_flags = {"driver": "booster", "interface": dds.loopback(), "domain": str(settings.domain)}
        self._participant = participant = discovery.Participant(dds.loopback(), settings.domain)
        self._states = participant.writer(codec.STATE_TOPIC, idl.LowState)
        self._commands = participant.reader(codec.COMMAND_TOPIC, idl.LowCmd)
        self._rival = participant.writer(codec.COMMAND_TOPIC, idl.LowCmd)
        self._battery = participant.writer(codec.BATTERY_TOPIC, idl.Battery)
        self._remote = participant.writer(codec.REMOTE_TOPIC, idl.RemoteState, depth=16)
        self._requests = participant.reader(codec.REQUEST_TOPIC, idl.Request, 32, reliable=True)
        self._responses = participant.writer(codec.RESPONSE_TOPIC, idl.Response, depth=32)
        self._slots = np.array([JOINTS.index(name) for name in plant.robot.joint_names])
        self._packet: Any = None
        self._last_command: tuple[MotorCommand, np.ndarray] | None = None
        self._published_s = self._slow_s = 0.0
        self._rejected = 0
        self.modes: list[Mode] = []
        """Those that it has been in, with the present one last."""
        self._enter(Mode[settings.mode.upper()])

    def publish(self) -> None:
        plant, faults = self._plant, self._plant.faults
        if self._packet is None or "frozen_state" not in faults:
            self._packet = self._idl.LowState.deserialize(self._state().tobytes())
        if not plant.lost():
            self._states.write(self._packet)
        self._published_s = time.monotonic()
        if "rival_sender" in faults:
            self._rival.write(self._idl.LowCmd.deserialize(codec.blank(codec.COMMAND).tobytes()))
        if plant.time_s >= self._slow_s:
            self._slow_s = plant.time_s + _SLOW_S
            self._battery.write(self._idl.Battery(46.0, 2.0, 5.0 if "low_battery" in faults else 80.0, 46.0))
            if "remote_lost" in faults or any(self._settings.sticks):
                self._send_remote(codec.AXIS_MOVED)
        if self.modes[-1] in (Mode.PREPARE, Mode.WALKING):
            self._stand()

    def serve(self, timeout_s: float) -> bool:
        self._participant.announce()
        if not self._participant.wait(timeout_s):
            if time.monotonic() - self._published_s > _REPEAT_S and "stale_state" not in self._plant.faults:
                self._states.write(self._packet)  # in lock step, for a controller that has only now connected
            return False
        packets = [packet for packet in self._take(self._commands) if not self._plant.lost()]
        commanded = any(self.obey(packet.data) for packet in packets)
        for request in self._take(self._requests, 32):
            self._answer(request)
        return commanded

    def obey(self, packet: bytes) -> bool:
        """Keep a command packet, which acts in custom mode, and tell whether it was a valid one."""
        message = codec.decode(codec.COMMAND, packet)
        if message is not None and message["cmd_type"] == codec.SERIAL:
            motors = message["motors"][self._slots]
            q, dq, tau, kp, kd = values = np.array([motors[k] for k in ("q", "dq", "tau", "kp", "kd")], float)
            if np.isfinite(values).all() and values[3:].min() >= 0:
                self._last_command = MotorCommand(q, kp, kd).at_speeds(dq), tau
                if self.modes[-1] is Mode.CUSTOM:
                    self._plant.command(*self._last_command)
                return True
        self._rejected += 1
        return False

    def press(self, button: str) -> None:
        if button in codec.SIGNALS:
            self._send_remote(codec.BUTTON_DOWN, button)
            self._send_remote(codec.BUTTON_UP)
        else:
            self._change(Mode[button.upper()])

    def report(self) -> Mapping[str, Any]:
        return {"modes": [mode.name.lower() for mode in self.modes], "rejected_commands": self._rejected}

    def close(self) -> None:
        self._participant.close()

    def _change(self, mode: int) -> bool:
        if mode in _NEXT_MODES[self.modes[-1]]:
            self._enter(Mode(mode))
        return mode == self.modes[-1]

    def _enter(self, mode: Mode) -> None:
        plant, zeros = self._plant, np.zeros(len(JOINTS))
        self.modes.append(mode)
        self._since_s, self._from = plant.time_s, plant.data.qpos[plant.qpos_ids]
        if mode is Mode.DAMPING:
            plant.command_built_in(
                MotorCommand(zeros, zeros, by_joint(T1.damping_kd, plant.robot.joint_names))
            )
        elif mode is Mode.CUSTOM:  # with no command yet, it goes slack
            plant.command(*self._last_command or (MotorCommand(zeros, zeros, zeros), zeros))

    def _stand(self) -> None:
        plant = self._plant
        if (fraction := (plant.time_s - self._since_s) / _PREPARE_S) < 1 + _SLOW_S:
            target = self._from + min(fraction, 1) * (plant.robot.default_joint_pos - self._from)
            plant.command_built_in(MotorCommand(target, *by_joint(T1.ramp_gains, plant.robot.joint_names).T))

    def _state(self) -> np.ndarray:
        plant, message = self._plant, codec.blank(codec.STATE)
        state, motors = plant.sense(), message["serial"]
        for name, values in zip(("q", "dq", "tau_est"), state):
            motors[name][self._slots] = values
        message["rpy"], message["gyro"], message["acc"] = roll_pitch_yaw(state.imu_quat), *state[4:6]
        message["parallel"] = motors
        message["parallel"]["temperature"] = 40
        message["parallel"]["temperature"][14] = 110 if "overheat" in plant.faults else 45
        # The step stands in for the noise by which no two states of a real robot are the same.
        message["parallel"]["reserve"][:2] = np.frombuffer(codec.EMULATOR_MARK, "<u4"), (plant.steps, 0)
        return message

    def _send_remote(self, event: int, button: str = "") -> None:
        forward, left, turn = self._settings.sticks
        event = codec.REMOVED if "remote_lost" in self._plant.faults else event
        held = (name == button for name in codec.BUTTONS)
        self._remote.write(self._idl.RemoteState(event, -left, -forward, -turn, 0.0, *held, 0))

    def _answer(self, request: Any) -> None:
        status, body = 0, ""
        try:
            api_id = json.loads(request.header)["api_id"]
            if api_id == codec.GET_MODE:
                body = json.dumps({"mode": int(self.modes[-1])})
            elif api_id != codec.CHANGE_MODE:
                status = codec.BAD_REQUEST
            elif "mode_refused" in self._plant.faults or not self._change(json.loads(request.body)["mode"]):
                status = codec.TRANSITION_FAILED
        except (ValueError, KeyError, TypeError):
            status = codec.BAD_REQUEST
        self._responses.write(self._idl.Response(request.uuid, json.dumps({"status": status}), body))
