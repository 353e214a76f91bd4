"""The SO-101's driver."""

import math
import re
from collections.abc import Iterator, Mapping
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
from footwork.sim2real.drivers.feetech.calibration import JOINT_LIMITS, JOINTS
from footwork.sim2real.drivers.feetech.servos import SPAN, Health, Reading
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    Limits,
    MotorCommand,
    Response,
    State,
    Status,
    responses,
)

PERIOD_S = 0.02
RESPONSES = responses(Response.HOLD, overheat=Response.STOP, low_battery=Response.STOP)
"""An arm without torque falls, so it holds. Where the servos will soon let go by themselves, it parks."""
LIMITS = Limits(control_dt=(PERIOD_S, 0.15), falls=False, joint_speed=10.0)
"""A servo turns at under 6 rad/s, so one that is faster is being forced."""
DAMAGED_STREAK = 5
ENGAGE_READINGS = 10
"""The servos have this many cycles to take their first goals and their torque."""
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
    stretch_gripper: bool = False
    """Stretch the gripper's calibrated range over the model's, in place of its true angle. This suits a base
    that learnt on a real arm's data without that arm's calibration file."""


class Settings(ArmSettings):
    """The flags of `deploy --driver feetech`."""

    torque_share: float = Field(1.0, ge=0.2, le=1)
    """The fraction of the servos' full torque. Less makes a first run gentler, and the policy less exact."""


def known_robot(generic: Description, info: PolicyInfo) -> Description | None:
    """Give an SO-101's limits to another driver."""
    if generic.robot != "so101" or set(info.joint_names) != set(JOINT_LIMITS):
        return None
    return replace(generic, joint_limits=JOINT_LIMITS, limits=LIMITS)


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
        self.calibration = calibration_file.read(
            arm.calibration.expanduser(), arm.zero_deg, arm.stretch_gripper
        )
        self._doubts = list(calibration_file.doubts(arm.calibration, self.calibration))
        self._tables: list[bytes] = []
        self._readings: list[Reading] = []
        self._first_goals: list[list[int]] = []
        self._readings_waited = 0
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
            joint_limits=JOINT_LIMITS,
            limits=LIMITS,
            ramp_speed=1.0,
            rest_poses=({joint: clear_pose[joint] for joint in JOINTS[:-1] if joint in clear_pose},),
            rests_as_found=True,
            at_rest=Response.LIMP,
            allows_lockstep=bool(_PSEUDO_TERMINAL.fullmatch(str(Path(arm.port).resolve()))),
        )

    def open(self) -> None:
        self._bus = Bus(self._port)
        self._longest = servos.longest_read(self._bus, self.calibration.ids)
        self._tables = servos.identify(self._bus, self.calibration, self._longest)
        readings = [Reading.decode(table[SPAN.start : SPAN.stop], 0) for table in self._tables]
        if wrong := self._past_range(self._joint_pos(readings)):
            raise UserError(f"{wrong}; check that its horn has not slipped, and run lerobot-calibrate again")
        self._start_volts = min(reading.volts for reading in readings)
        self._health = Health(JOINTS, self._start_volts)
        fine = np.array([reg.PHASE.decode(table) & reg.PHASE_FINE_SPEED for table in self._tables])
        self._rad_s_per_unit = np.where(fine, 1, reg.COARSE_SPEED) * self.calibration.rad_per_tick
        self.found_powered = any(reading.torque_on for reading in readings)
        if self.found_powered:  # then the pose that it was found in may be in mid-air
            self.description = replace(self.description, at_rest=Response.HOLD)

    def is_emulator(self) -> bool:
        # The port's name does not tell: a pseudo-terminal may be a bridge to a real arm.
        marks = [x.decode(table) == value for table in self._tables for x, value in reg.EMULATOR_MARK.items()]
        return bool(marks) and all(marks)

    def check_policy(self, info: PolicyInfo) -> Iterator[str]:
        yield from self._doubts
        trained_nm, full_nm = max(info.effort_limit), reg.stall_torque_nm(self._start_volts)
        supply = f"on {self._start_volts:.1f} V the servos give about {full_nm:.1f} N m, and training had"
        if full_nm < 0.9 * trained_nm:
            yield f"{supply} {trained_nm:.1f}; expect the arm to sag and lag, or use a 6 V supply"
        elif trained_nm > 0 and self._torque_share * full_nm > 1.3 * trained_nm:
            share = max(trained_nm / full_nm, 0.2)
            yield f"{supply} {trained_nm:.1f}; --torque-share {share:.2f} matches that"

    def take_control(self) -> None:
        assert self._bus
        servos.set_up(self._bus, self.calibration.ids, self._tables, self._torque_share)

    def read(self, timeout_s: float) -> State | None:
        assert self._bus
        ids, skipped = self.calibration.ids, self._bus.skipped
        readings = servos.read_all(self._bus, ids, self._longest, timeout_s)
        if readings is None:
            self._damaged += self._bus.skipped > skipped
            return None
        self._damaged, self._readings = 0, readings
        self._readings_waited += bool(self._first_goals)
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
            self._readings, self._first_goals, self._readings_waited = [], [], 0
            self._bus.write(reg.TORQUE_ENABLE, dict.fromkeys(ids, 0))
            return
        goals = self.calibration.to_ticks(command.target).tolist()
        if not self._health.goals:
            self._engage()
        self._bus.write(reg.GOAL_POSITION, dict(zip(ids, goals)))
        if self._health.goals:
            self._health.goals.append(goals)
        else:
            self._first_goals = [*self._first_goals[-ENGAGE_READINGS:], goals]

    def faults(self) -> Mapping[Fault, str]:
        faults = dict(self._health.faults)
        if self._damaged >= DAMAGED_STREAK:
            faults[Fault.BAD_CRC] = f"{self._damaged} readings in a row were damaged"
        if self._readings_waited > ENGAGE_READINGS:
            faults[Fault.MOTOR_FAULT] = "a servo does not take its goal or its torque; check its cable"
        return faults

    def status(self) -> Status:
        if not self._readings:
            return Status()
        hottest_c, joint = max((x.temperature_c, joint) for x, joint in zip(self._readings, JOINTS))
        return Status(hottest_c, joint, battery_v=min(x.volts for x in self._readings))

    def close(self) -> None:
        if self._bus:
            self._bus.close()

    def _engage(self) -> None:
        """Turn the torque on once the readings show our goals, or a servo would leap to its old one."""
        assert self._bus
        taken = [any(sent[i] == x.goal for sent in self._first_goals) for i, x in enumerate(self._readings)]
        if not (taken and all(taken)):
            return
        if all(x.torque_on for x in self._readings):
            self._health.goals += self._first_goals
            self._first_goals, self._readings_waited = [], 0
        else:
            self._bus.write(reg.TORQUE_ENABLE, dict.fromkeys(self.calibration.ids, 1))

    def _joint_pos(self, readings: list[Reading]) -> np.ndarray:
        return self.calibration.to_radians(np.array([reading.position for reading in readings]))

    def _past_range(self, joint_pos: np.ndarray) -> str | None:
        past = np.abs(joint_pos - joint_pos.clip(*self.calibration.range_rad.T))
        if past.max() <= PAST_RANGE_RAD:
            return None
        return (
            f"{JOINTS[past.argmax()]} reads {math.degrees(past.max()):.0f} degrees past its calibrated range"
        )
