"""Conversions between our radians and the units of LeRobot's datasets and policies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.settings import file as settings_file

Units = Literal["degrees", "range", "radians"]
"""`degrees`, or `range` for -100 to 100 between the limits: in both, the gripper goes from 0 to 100.
With `radians` nothing is converted."""
GRIPPER = "gripper"
WHICH_UNITS = "range was LeRobot's default from June 2025 to version 0.4.3, and degrees is since 0.4.4"
_CALIBRATION_SLACK_RAD = np.pi / 4
_TICKS_PER_TURN = 4096
_OLD_CONVENTION = (
    "LeRobot's joint convention from before June 2025, whose shoulder is mirrored and whose shoulder and "
    "elbow are 90 degrees off; use data recorded since, or convert it as LeRobot's backwardcomp page says"
)


@dataclass(frozen=True, eq=False)
class Arm:
    """A robot's joint names and limits, which are all that its units depend on."""

    name: str
    joint_names: tuple[str, ...]
    joint_limits: np.ndarray
    """(J, 2), in radians."""

    def __post_init__(self) -> None:
        limits = np.array(self.joint_limits, np.float64)
        if limits.shape != (len(self.joint_names), 2) or not (limits[:, 0] < limits[:, 1]).all():
            raise UserError(f"each joint of {self.name} needs a lower limit and a greater upper one")
        object.__setattr__(self, "joint_names", tuple(self.joint_names))
        object.__setattr__(self, "joint_limits", limits)

    @property
    def lerobot_names(self) -> list[str]:
        """The joints' names as LeRobot writes them."""
        return [f"{joint}.pos" for joint in self.joint_names]

    @property
    def is_gripper(self) -> np.ndarray:
        """For each joint, whether it is the gripper."""
        return np.array([joint == GRIPPER for joint in self.joint_names])

    def with_sweeps(self, sweep_deg: Sequence[float]) -> "Arm":
        """The arm with a real one's ranges: the gripper's starts at closed, and the others centre on zero."""
        if not len(sweep_deg):
            return self
        if len(sweep_deg) != len(self.joint_names):
            raise UserError(f"{self.name} has {len(self.joint_names)} joints; give one sweep for each")
        sweep_rad = np.radians(sweep_deg)
        low = np.where(self.is_gripper, self.joint_limits[:, 0], -sweep_rad / 2)
        return replace(self, joint_limits=np.column_stack([low, low + sweep_rad]))


def read_sweeps_deg(calibration: Path, arm: Arm) -> tuple[float, ...]:
    """Read how far each joint turns, from the file that lerobot-calibrate wrote for a real arm."""
    servos, sweeps = settings_file.read(Path(calibration).expanduser()), []
    for joint in arm.joint_names:
        match servos.get(joint):
            case {"drive_mode": 1} if joint != GRIPPER:
                raise UserError(f"{calibration} turns {joint} round with drive_mode 1; record without that")
            case {"range_min": int(low), "range_max": int(high)} if 0 <= low < high < _TICKS_PER_TURN:
                sweeps.append((high - low) * 360 / _TICKS_PER_TURN)
            case _:
                raise UserError(
                    f"{calibration} has no valid range_min and range_max for {joint}; "
                    "give the file that lerobot-calibrate wrote for the arm"
                )
    return tuple(sweeps)


def to_lerobot(joint_rad: np.ndarray, arm: Arm, units: Units | None = "degrees") -> np.ndarray:
    """Convert (..., J) radians to LeRobot's units. Nothing is clamped, so `from_lerobot` undoes it."""
    zero_rad, unit_rad = _scale(arm, units)
    return np.asarray((joint_rad - zero_rad) / unit_rad, np.float32)


def from_lerobot(values: np.ndarray, arm: Arm, units: Units | None = "degrees") -> np.ndarray:
    """Convert (..., J) values in LeRobot's units to float32 radians."""
    zero_rad, unit_rad = _scale(arm, units)
    return np.asarray(zero_rad + values * unit_rad, np.float32)


def joint_order(names: list[str], arm: Arm, owner: str) -> list[int]:
    """Where each of the arm's joints stands among `names`, which may end in `.pos`."""
    plain = [name.removesuffix(".pos") for name in names]
    if old := [f"main_{joint}" for joint in arm.joint_names if f"main_{joint}" in plain]:
        raise UserError(f"{owner} names the joint {old[0]}, and so is in {_OLD_CONVENTION}")
    for joint in arm.joint_names:
        if plain.count(joint) != 1:
            raise UserError(
                f"{owner} must name the joint {joint!r} once, and has {', '.join(names)}; "
                f"use one made for {arm.name}"
            )
    return [plain.index(joint) for joint in arm.joint_names]


def pinned_joints(values: np.ndarray, arm: Arm, simulated: bool = False) -> list[str]:
    """The joints that stop at exactly -100 or 100 in (N, J) `values`, as they do in the units `range`.

    A `simulated` joint whose limit is 100 degrees stops there in degrees too, and is left out.
    """
    peaks = np.abs(values).max(axis=0)
    pinned = np.isclose(peaks, 100, rtol=0, atol=1e-3) & ~arm.is_gripper
    if simulated:
        pinned &= ~np.isclose(np.abs(np.degrees(arm.joint_limits)), 100, rtol=0, atol=0.01).any(axis=1)
    return [] if _passes_100(values, arm) else [x for x, at_100 in zip(arm.joint_names, pinned) if at_100]


def are_degrees(joint_pos: np.ndarray, arm: Arm) -> bool:
    """Whether (N, J) readings can only be degrees: one passes 100, or all are steps of a real encoder."""
    # LeRobot divides a turn by 4095, and counts from the middle of the range, which may be half a tick.
    half_ticks = np.unique(joint_pos[:, ~arm.is_gripper]).astype(np.float64) * (_TICKS_PER_TURN - 1) / 180
    on_ticks = len(half_ticks) >= 10 and np.abs(half_ticks - half_ticks.round()).max() < 0.01
    return bool(on_ticks) or _passes_100(joint_pos, arm)


def check_pinned(
    values: np.ndarray, arm: Arm, units: Units | None, owner: str, simulated: bool
) -> str | None:
    """Refuse `values` that stop at 100 if their units are not stated, and return a warning for degrees."""
    if units in (None, "degrees") and (pinned := pinned_joints(values, arm, simulated)):
        doubt = f"{owner} has {pinned[0]} stop at exactly 100 or -100, as in the units range"
        if units is None:
            raise UserError(f"{doubt}; state its units, range or degrees, and give the arm's calibration")
        return f"{doubt}, but is taken to be in degrees; check the units"
    return None


def _passes_100(values: np.ndarray, arm: Arm) -> bool:
    return bool((np.abs(values[:, ~arm.is_gripper]) > 100.001).any())


def check_units(values: np.ndarray, arm: Arm, units: Units | None, owner: str) -> str | None:
    """Refuse (N, J) `values` that cannot be in these units, and return a warning for unlikely ones."""
    units = units or "degrees"
    joint_rad, (low, high) = from_lerobot(values, arm, units), arm.joint_limits.T
    past_rad = np.maximum(low - joint_rad, joint_rad - high)
    row, joint = np.unravel_index(past_rad.argmax(), past_rad.shape)
    if units != "radians" and past_rad[row, joint] <= np.pi:
        _refuse_old_convention(values, arm, owner)
    if past_rad[row, joint] > _CALIBRATION_SLACK_RAD:
        doubt = (
            f"{owner} has {arm.joint_names[joint]} at {values[row, joint]:.4g}, far past its limits in the "
            f"units {units!r}; check the arm's calibration and the units ({', '.join(get_args(Units))})"
        )
        if past_rad[row, joint] > np.pi:
            raise UserError(doubt)
        return doubt
    if units != "radians" and np.abs(values).max() <= np.pi:
        return f"{owner} is taken to be in the units {units!r}, but looks like radians; check the units"
    return None


def _refuse_old_convention(values: np.ndarray, arm: Arm, owner: str) -> None:
    """Without the joints' names, its angles give it away: a folded SO-101 read about 190 and 180 there."""
    if arm.name == "so101" and {"shoulder_lift", "elbow_flex"} <= set(arm.joint_names):
        lift, elbow = (values[:, arm.joint_names.index(x)] for x in ("shoulder_lift", "elbow_flex"))
        if (old := (lift > 135) | ((lift > 115) & (elbow > 105))).any():
            raise UserError(
                f"{owner} has shoulder_lift at {lift[old].max():.4g}, which looks like {_OLD_CONVENTION}"
            )


def _scale(arm: Arm, units: Units | None) -> tuple[np.ndarray, np.ndarray]:
    """For each joint, the angle that reads 0 and the angle of one unit. Unstated units are degrees."""
    if units is not None and units not in get_args(Units):
        raise unknown("units", units, get_args(Units))
    low, high = arm.joint_limits.T
    if units == "radians":
        return np.zeros_like(low), np.ones_like(low)
    is_gripper = arm.is_gripper
    if not np.isfinite(arm.joint_limits[is_gripper | (units == "range")]).all():
        raise UserError(
            f"a joint of {arm.name} has no limits to measure a fraction of; use the units radians"
        )
    zero, unit = ((low + high) / 2, (high - low) / 200) if units == "range" else (0.0, np.pi / 180)
    return np.where(is_gripper, low, zero), np.where(is_gripper, (high - low) / 100, unit)
