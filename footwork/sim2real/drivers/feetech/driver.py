"""The SO-101's driver."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from footwork.errors import UserError
from footwork.formats import settings as base
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers.feetech import calibration as calibration_file
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech import servos
from footwork.sim2real.drivers.feetech.bus import Bus
from footwork.sim2real.drivers.feetech.calibration import JOINTS
from footwork.sim2real.drivers.feetech.servos import SPAN, Health, Reading
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    MotorCommand,
    Response,
    State,
    responses,
)

PERIOD_S = 0.02
RESPONSES = responses(Response.HOLD, overheat=Response.STOP, low_battery=Response.STOP)
"""An arm without torque falls, so it holds. Where the servos will soon let go by themselves, it parks."""
DAMAGED_STREAK = 5
PAST_RANGE_RAD = math.radians(10)
"""The ends of a calibrated range are the joint's stops, so a reading further out than this is wrong."""
_PSEUDO_TERMINAL = re.compile(r"/dev/(pts/|ttys)\d+")
_Offset = Annotated[float, Field(ge=-20, le=20)]


class ArmSettings(base.Settings):
    """How to reach an SO-101, and its calibration."""

    port: str | None = None
    """The arm's serial port, such as /dev/ttyACM0. There is no default."""
    calibration: Path | None = None
    """The file that lerobot-calibrate wrote for this arm."""
    zero_deg: tuple[_Offset, _Offset, _Offset, _Offset, _Offset] = (0, 0, 0, 0, 0)
    """Corrects the zeros: what the joints before the gripper read in the zero pose of `footwork inspect`."""


class Settings(ArmSettings):
    """The flags of `deploy --driver feetech`."""

    torque_share: float = Field(1.0, ge=0.2, le=1)
    """The fraction of the servos' full torque. Less makes a first run gentler, and the policy less exact."""


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver, which parks the arm by way of the policy's start pose."""
    start_pose = dict(zip(info.joint_names, info.default_joint_pos))
    return FeetechDriver(settings, settings.torque_share, start_pose)


class FeetechDriver(Driver):
    """The driver for an SO-101 on a serial port."""

    def __init__(
        self, arm: ArmSettings, torque_share: float = 1.0, clear_pose: Mapping[str, float] = {}
    ) -> None:
        """The arm parks by way of `clear_pose`, which lifts the gripper off the table."""
        if not arm.port:
            raise UserError("there is no default serial port; give --port, which lerobot-find-port finds")
        if arm.calibration is None:
            raise UserError("the arm needs --calibration, the file that lerobot-calibrate wrote for it")
        self._port, self._torque_share = arm.port, torque_share
        self.calibration = calibration_file.read(arm.calibration.expanduser(), arm.zero_deg)
        self._bus: Bus | None = None
        self._damaged = 0
        self.description = Description(
            robot="so101",
            variant="follower",
            joint_names=JOINTS,
            control_mode="servo",
            responses=RESPONSES,
            period_s=PERIOD_S,
            stale_s=0.25,
            ramp_speed=1.0,
            rest_poses=({joint: clear_pose[joint] for joint in JOINTS[:-1] if joint in clear_pose},),
            rests_as_found=True,
            at_rest=Response.LIMP,
            allows_lockstep=bool(_PSEUDO_TERMINAL.fullmatch(str(Path(arm.port).resolve()))),
        )

    def open(self) -> None:
        self._bus = Bus(self._port)
        self._tables = servos.identify(self._bus, self.calibration)
        readings = [Reading.decode(table[SPAN.start : SPAN.stop], 0) for table in self._tables]
        if wrong := self._past_range(self._joint_pos(readings)):
            raise UserError(f"{wrong}; check that its horn has not slipped, and run lerobot-calibrate again")
        self._health = Health(JOINTS, min(reading.volts for reading in readings))
        fine = np.array([reg.PHASE.decode(table) & reg.PHASE_FINE_SPEED for table in self._tables])
        self._rad_s_per_unit = np.where(fine, 1, reg.COARSE_SPEED) * self.calibration.rad_per_tick
        self.found_powered = any(reading.torque_on for reading in readings)
        if self.found_powered:  # then the pose that it was found in may be in mid-air
            self.description = replace(self.description, at_rest=Response.HOLD)

    def take_control(self) -> None:
        assert self._bus
        servos.set_up(self._bus, self.calibration.ids, self._tables, self._torque_share)

    def read(self, timeout_s: float) -> State | None:
        assert self._bus
        ids, skipped = self.calibration.ids, self._bus.skipped
        replies = self._bus.read(SPAN.start, len(SPAN), ids, timeout_s)
        if len(replies) < len(ids):
            self._damaged += self._bus.skipped > skipped
            return None
        self._damaged = 0
        readings = [Reading.decode(replies[i].params, replies[i].code) for i in ids]
        joint_pos = self._joint_pos(readings)
        self._health.update(readings)
        # A hold goes to the last state, so a wrong one must not get out.
        if self._past_range(joint_pos) or any(reg.Alarm.ANGLE_SENSOR in x.alarms for x in readings):
            return None
        return State(joint_pos, np.array([reading.speed for reading in readings]) * self._rad_s_per_unit)

    def write(self, command: MotorCommand) -> None:
        assert self._bus
        ids = self.calibration.ids
        if not command.torque_on:
            self._health.goals.clear()
            self._bus.write(reg.TORQUE_ENABLE, dict.fromkeys(ids, 0))
            return
        goals = self.calibration.to_ticks(command.target).tolist()
        if self._health.goals:
            self._bus.write(reg.GOAL_POSITION, dict(zip(ids, goals)))
        else:
            # A servo remembers its last goal, and would leap to it if the new one were lost.
            servos.write_checked(self._bus, reg.GOAL_POSITION, dict(zip(ids, goals)))
            servos.write_checked(self._bus, reg.TORQUE_ENABLE, dict.fromkeys(ids, 1))
        self._health.goals.append(goals)

    def faults(self) -> Mapping[Fault, str]:
        if self._damaged >= DAMAGED_STREAK:
            return self._health.faults | {Fault.BAD_CRC: f"{self._damaged} readings in a row were damaged"}
        return self._health.faults

    def close(self) -> None:
        if self._bus:
            self._bus.close()

    def _joint_pos(self, readings: list[Reading]) -> np.ndarray:
        return self.calibration.to_radians(np.array([reading.position for reading in readings]))

    def _past_range(self, joint_pos: np.ndarray) -> str | None:
        past = np.abs(joint_pos - joint_pos.clip(*self.calibration.range_rad.T))
        if past.max() <= PAST_RANGE_RAD:
            return None
        return (
            f"{JOINTS[past.argmax()]} reads {math.degrees(past.max()):.0f} degrees past its calibrated range"
        )
