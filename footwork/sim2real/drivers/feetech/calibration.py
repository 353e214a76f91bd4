"""LeRobot's calibration files, and the way from a servo's ticks to the model's radians."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from footwork.errors import UserError, closest
from footwork.formats.settings import Settings
from footwork.formats.settings import file as settings_file
from footwork.sim2real.drivers.feetech.registers import TICKS_PER_TURN

JOINT_LIMITS = {
    "shoulder_pan": (-1.91986, 1.91986),
    "shoulder_lift": (-1.74533, 1.74533),
    "elbow_flex": (-1.69, 1.69),
    "wrist_flex": (-1.65806, 1.65806),
    "wrist_roll": (-2.74385, 2.84121),
    "gripper": (-0.17453, 1.74533),
}
"""In radians, as in the maker's model. The servos have the ids 1 to 6 in this order."""
JOINTS = tuple(JOINT_LIMITS)
RAD_PER_TICK = 2 * math.pi / TICKS_PER_TURN
SWEEP_ERROR_DEG = (-20, 60)
"""How much a calibrated range may exceed the model's. Real arms go up to about 35 degrees further."""
LEAST_PAN_DEG = 190
"""Some real arms pan only 198 degrees, where the model pans 220."""
_NEAR_END_TICKS = 12
_WHOLE_TURN_GAP_TICKS = 114
_FOLDERS = "~/.cache/huggingface/lerobot/calibration/robots, in so_follower or, up to 0.4.2, so101_follower"
_AGAIN = "calibrate the arm again with lerobot-calibrate"

_Tick = Annotated[int, Field(ge=0, lt=TICKS_PER_TURN)]


class ServoCalibration(Settings):
    """One servo's entry in a LeRobot calibration file."""

    id: int = Field(ge=0, le=252)
    drive_mode: int = Field(ge=0, le=1)
    homing_offset: int = Field(ge=-2047, le=2047)
    """The servo subtracts it by itself."""
    range_min: _Tick
    range_max: _Tick

    @model_validator(mode="after")
    def _range_is_in_order(self) -> Self:
        if self.range_min >= self.range_max:
            raise ValueError("range_min must be below range_max")
        return self


class Calibration:
    """An arm's calibration, which converts between ticks and radians, in the order of `JOINTS`.

    A joint's zero is the middle of its range. The gripper's angle counts from its closed end instead.
    """

    def __init__(
        self,
        servos: Mapping[str, ServoCalibration],
        zero_deg: Sequence[float] = (),
        stretch_gripper: bool = False,
    ) -> None:
        """`zero_deg` moves the zeros of the first joints: it is what they would read in the model's."""
        self.servos = {joint: servos[joint] for joint in JOINTS}
        self.ids = [servo.id for servo in self.servos.values()]
        self._low, self._high = np.array([(s.range_min, s.range_max) for s in self.servos.values()]).T
        self._zero = (self._low + self._high) / 2
        self._zero[: len(zero_deg)] += np.radians(zero_deg) / RAD_PER_TICK
        self.rad_per_tick = np.full(len(JOINTS), RAD_PER_TICK)
        closed_rad, open_rad = JOINT_LIMITS["gripper"]
        if stretch_gripper:
            self.rad_per_tick[-1] = (open_rad - closed_rad) / (self._high[-1] - self._low[-1])
        closed_ticks = self._low[-1]
        if servos["gripper"].drive_mode:
            closed_ticks, self.rad_per_tick[-1] = self._high[-1], -self.rad_per_tick[-1]
        self._zero[-1] = closed_ticks - closed_rad / self.rad_per_tick[-1]

    def to_radians(self, ticks: np.ndarray) -> np.ndarray:
        """Convert encoder ticks to the model's joint angles."""
        return np.asarray((ticks - self._zero) * self.rad_per_tick)

    def to_ticks(self, radians: np.ndarray) -> np.ndarray:
        """Convert joint angles to the nearest ticks within the calibrated range."""
        ticks = np.rint(radians / self.rad_per_tick + self._zero)
        return np.asarray(np.clip(ticks, self._low, self._high), int)

    @property
    def range_rad(self) -> np.ndarray:
        """The calibrated range of each joint, (J, 2)."""
        return np.sort([self.to_radians(self._low), self.to_radians(self._high)], axis=0).T


def read(path: Path, zero_deg: Sequence[float] = (), stretch_gripper: bool = False) -> Calibration:
    """Read and check a LeRobot calibration file."""
    if not path.is_file():
        raise UserError(f"there is no calibration file {path}; lerobot-calibrate writes one under {_FOLDERS}")
    values = settings_file.read(path)
    if missing := [joint for joint in JOINTS if joint not in values]:
        if near := closest(missing[0], values.keys() - JOINTS, cutoff=0.8):
            raise UserError(f"{path} has the unknown joint {near!r}; did you mean {missing[0]!r}?")
        raise UserError(
            f"{path} has no {missing[0]!r}; give LeRobot's calibration file for an SO-101 follower"
        )
    if extra := [name for name in values if name not in JOINTS]:
        raise UserError(
            f"{path} has {extra[0]!r}, which an SO-101 does not; give this arm's calibration file"
        )
    servos = {joint: _servo(values[joint], joint, path) for joint in JOINTS}
    if len({servo.id for servo in servos.values()}) < len(JOINTS):
        raise UserError(f"{path} gives two joints the same id; {_AGAIN}")
    return Calibration(servos, zero_deg, stretch_gripper)


def doubts(path: Path, calibration: Calibration) -> Iterator[str]:
    """Yield warnings about a calibration file that was accepted."""
    if "so100_follower" in path.parts:
        yield f"{path} was made for an SO-100, whose links and gripper differ; the model is an SO-101"
    for joint, (low, high) in zip(JOINTS[:-1], calibration.range_rad):
        short_deg = math.degrees(JOINT_LIMITS[joint][1] - JOINT_LIMITS[joint][0] - (high - low))
        if short_deg > 10:
            yield (
                f"{joint} turns {short_deg:.0f} degrees less than the model's, so its zero may be up to "
                f"{short_deg / 2:.0f} degrees off; check it with `footwork inspect`"
            )


def write(path: Path, calibration: Calibration) -> None:
    """Write a calibration file in LeRobot's layout."""
    settings_file.write(path, {joint: servo.model_dump() for joint, servo in calibration.servos.items()})


def _servo(values: object, joint: str, path: Path) -> ServoCalibration:
    try:
        servo = ServoCalibration.model_validate(values)
    except ValidationError as error:
        fault = settings_file.fault_of(error, ServoCalibration)
        raise UserError(f"{path} is malformed ({joint}: {fault}); {_AGAIN}") from error
    # But for the gripper, LeRobot turns such a joint round in some of its units and not in others.
    if servo.drive_mode and joint != "gripper":
        raise UserError(f"{path} gives {joint} drive_mode 1, so its direction is in doubt; {_AGAIN}")
    swept_deg = math.degrees((servo.range_max - servo.range_min) * RAD_PER_TICK)
    model_deg = math.degrees(JOINT_LIMITS[joint][1] - JOINT_LIMITS[joint][0])
    least_deg = LEAST_PAN_DEG if joint == "shoulder_pan" else model_deg + SWEEP_ERROR_DEG[0]
    if not least_deg <= swept_deg <= model_deg + SWEEP_ERROR_DEG[1]:
        raise UserError(
            f"{path} gives {joint} a range of {swept_deg:.0f} degrees, not about {model_deg:.0f}, so its "
            f"zero is wrong; {_AGAIN}, from the middle pose, and move each joint to both ends"
        )
    gaps = servo.range_min, TICKS_PER_TURN - 1 - servo.range_max
    # LeRobot gives the wrist's roll the whole turn, which leaves its middle where the wrist was held.
    whole_turn = joint == "wrist_roll" and max(gaps) <= _WHOLE_TURN_GAP_TICKS
    if min(gaps) <= _NEAR_END_TICKS and not whole_turn:
        raise UserError(
            f"{path} gives {joint} the range {servo.range_min} to {servo.range_max}, which was cut at the "
            f"encoder's end, so its zero is wrong; {_AGAIN}, from the middle pose"
        )
    return servo
