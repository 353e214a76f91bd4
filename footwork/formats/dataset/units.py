"""Conversions between our radians and the units of LeRobot's datasets and policies."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from footwork.errors import UserError, unknown

Units = Literal["degrees", "range", "radians"]
"""`degrees`, or `range` for -100 to 100 between the limits: in both, the gripper goes from 0 to 100.
With `radians` nothing is converted."""
GRIPPER = "gripper"
_CALIBRATION_SLACK_RAD = np.pi / 4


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


def to_lerobot(joint_rad: np.ndarray, arm: Arm, units: Units = "degrees") -> np.ndarray:
    """Convert (..., J) radians to LeRobot's units. Nothing is clamped, so `from_lerobot` undoes it."""
    zero_rad, unit_rad = _scale(arm, units)
    return np.asarray((joint_rad - zero_rad) / unit_rad, np.float32)


def from_lerobot(values: np.ndarray, arm: Arm, units: Units = "degrees") -> np.ndarray:
    """Convert (..., J) values in LeRobot's units to float32 radians."""
    zero_rad, unit_rad = _scale(arm, units)
    return np.asarray(zero_rad + values * unit_rad, np.float32)


def joint_order(names: list[str], arm: Arm, owner: str) -> list[int]:
    """Where each of the arm's joints stands among `names`, which may end in `.pos` or begin with `main_`."""
    plain = [name.removesuffix(".pos").removeprefix("main_") for name in names]
    for joint in arm.joint_names:
        if plain.count(joint) != 1:
            raise UserError(
                f"{owner} must name the joint {joint!r} once, and has {', '.join(names)}; "
                f"use one made for {arm.name}"
            )
    return [plain.index(joint) for joint in arm.joint_names]


def check_units(values: np.ndarray, arm: Arm, units: Units, owner: str) -> str | None:
    """Refuse (N, J) `values` that cannot be in these units, and return a warning for unlikely ones."""
    joint_rad, (low, high) = from_lerobot(values, arm, units), arm.joint_limits.T
    past_rad = np.maximum(low - joint_rad, joint_rad - high)
    row, joint = np.unravel_index(past_rad.argmax(), past_rad.shape)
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


def _scale(arm: Arm, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """For each joint, the angle that reads 0 and the angle of one unit."""
    if units not in get_args(Units):
        raise unknown("units", units, get_args(Units))
    low, high = arm.joint_limits.T
    if units == "radians":
        return np.zeros_like(low), np.ones_like(low)
    is_gripper = np.array([joint == GRIPPER for joint in arm.joint_names])
    if not np.isfinite(arm.joint_limits[is_gripper | (units == "range")]).all():
        raise UserError(
            f"a joint of {arm.name} has no limits to measure a fraction of; use the units radians"
        )
    zero, unit = ((low + high) / 2, (high - low) / 200) if units == "range" else (0.0, np.pi / 180)
    return np.where(is_gripper, low, zero), np.where(is_gripper, (high - low) / 100, unit)
