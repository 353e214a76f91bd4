"""Short stretches of a log, on the physics' time grid.

A walking robot's path cannot be replayed for long, since small errors grow. So each window starts afresh from
the robot's own readings.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import DeployLog

STEP_S = 0.002
DRIVEN = "run"
"""The mode in which the robot has a policy's gains, and stands on its own feet."""
FALL_S, NEW_GAINS_S = 2.0, 0.1
"""Left out: the time before a fall, when something else acts on the robot, and that after gains change."""
FEWEST_WINDOWS = 12
_LONGEST_GAP = 0.3
"""Between states, as a fraction of a window."""
_CLOCK_TOLERANCE = 0.5


class Targets:
    """Joint targets as they were sent: each holds until the next."""

    def __init__(self, time_s: np.ndarray, targets: np.ndarray) -> None:
        self._time_s, self._targets = time_s, targets.astype(float)
        areas = self._targets[:-1] * np.diff(time_s)[:, None]
        self._integrals = np.vstack([np.zeros_like(self._targets[:1]), areas.cumsum(0)])

    def between(self, time_s: np.ndarray) -> np.ndarray:
        """The mean target from each time to the next on the last axis, so a part of a step's delay counts."""
        last = np.maximum(np.searchsorted(self._time_s, time_s, "right") - 1, 0)
        integrals = self._integrals[last] + self._targets[last] * (time_s - self._time_s[last])[..., None]
        return np.asarray(np.diff(integrals, axis=-2) / np.diff(time_s)[..., None], np.float32)


@dataclass(frozen=True)
class Windows:
    """Stretches of a log, as arrays of (windows, steps + 1, ...). Each window begins with a state."""

    time_s: np.ndarray
    readings: dict[str, np.ndarray]
    seen: np.ndarray
    """Whether a state came at that step. Other readings are interpolated."""
    targets: Targets
    gains: np.ndarray | None = None
    """The kp and kd that were sent in each window, (windows, 2, joints). By default they are the robot's."""

    @property
    def steps(self) -> int:
        """The number of physics steps in a window."""
        return int(self.time_s.shape[1] - 1)

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        readings = {name: values[rows] for name, values in self.readings.items()}
        gains = None if self.gains is None else self.gains[rows]
        return replace(self, time_s=self.time_s[rows], readings=readings, seen=self.seen[rows], gains=gains)

    def spread(self, most: int) -> Self:
        """Choose at most this many windows, from all over the log."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int)]


def cut(log: DeployLog, name: str, sensors: list[str], length_s: float, most: int) -> Windows:
    """Cut a log, called `name` in errors, into windows with no overlap, gap or invalid reading."""
    sent, steps = np.isfinite(log.sent["target"]).all(1), round(length_s / STEP_S)
    if log.run.get("dry_run") or not sent.any():
        raise UserError(f"{name} is of a run that sent no targets; record one without --dry-run")
    states = _valid_states(log, sensors)
    time_s = _robot_clock(states)
    gains = np.stack([log.sent["kp"], log.sent["kd"]], 1)
    starts = _starts(time_s, _driven(log, states["time_s"], gains), length_s)
    if len(starts) < FEWEST_WINDOWS:
        raise UserError(
            f"{name} has {len(starts) * length_s:.1f} s of unbroken readings while the policy ran, and "
            f"{FEWEST_WINDOWS * length_s:.1f} s are the least; record 30 s with `footwork deploy --excite`"
        )
    starts = starts[np.linspace(0, len(starts) - 1, min(most, len(starts))).round().astype(int)]
    grid_s = time_s[starts, None] + STEP_S * np.arange(steps + 1)
    after = np.searchsorted(time_s, grid_s).clip(1, len(time_s) - 1)
    early_s, late_s = grid_s - time_s[after - 1], time_s[after] - grid_s
    share = (early_s / (early_s + late_s)).clip(0, 1)[..., None]
    readings = {}
    for sensor in sensors:
        first, second = states[sensor][after - 1], states[sensor][after]
        if sensor == "imu_quat":  # q and -q are the same turn
            second = second * np.where((first * second).sum(-1, keepdims=True) < 0, -1, 1)
        readings[sensor] = (first + share * (second - first)).astype(np.float32)
    if "imu_quat" in readings:
        readings["imu_quat"] /= np.linalg.norm(readings["imu_quat"], axis=-1, keepdims=True)
    targets = Targets(np.interp(log.sent["time_s"][sent], states["time_s"], time_s), log.sent["target"][sent])
    in_force = np.maximum(np.searchsorted(log.sent["time_s"], states["time_s"][starts], "right") - 1, 0)
    return Windows(grid_s, readings, np.minimum(early_s, late_s) <= STEP_S / 2, targets, gains[in_force])


def _driven(log: DeployLog, time_s: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Whether a policy ran at each time, with steady gains, and with no fall to come."""
    changes_s = np.r_[-np.inf, log.sent["time_s"][1:][(gains[1:] != gains[:-1]).any((1, 2))]]
    falls_s = np.r_[[x.time_s for x in log.events if (x.kind, x.name) == ("fault", "tilt")], np.inf]
    steady = time_s - changes_s[np.searchsorted(changes_s, time_s, "right") - 1] > NEW_GAINS_S
    upright = falls_s[np.searchsorted(falls_s, time_s)] - time_s > FALL_S
    return np.asarray((log.mode_at(time_s) == DRIVEN) & steady & upright)


def _valid_states(log: DeployLog, sensors: list[str]) -> dict[str, np.ndarray]:
    states = log.states
    valid = np.diff(states["time_s"], append=np.inf) > 0
    for sensor in sensors:
        valid &= (np.abs(states[sensor]) < 1e4).all(1)  # false for a NaN too
    if "imu_quat" in sensors:
        valid &= np.abs(np.linalg.norm(np.where(valid[:, None], states["imu_quat"], 0), axis=1) - 1) < 0.05
    return {name: values[valid] for name, values in states.items()}


def _robot_clock(states: dict[str, np.ndarray]) -> np.ndarray:
    """When each state was measured. Arrivals jitter, so the robot's own clock is better if it is valid."""
    arrived_s, own_s = states["time_s"], states.get("robot_time_s")
    if own_s is None or len(own_s) < 2 or not np.isfinite(own_s).all():
        return arrived_s
    ticks_s, waits_s = np.diff(own_s), np.diff(arrived_s)
    ticks_s = np.where(ticks_s > 0, ticks_s, waits_s)  # it may stand still, wrap or restart
    if abs(ticks_s.sum() / waits_s.sum() - 1) > _CLOCK_TOLERANCE:
        return arrived_s
    return np.concatenate([[0.0], ticks_s.cumsum()])


def _starts(time_s: np.ndarray, driven: np.ndarray, length_s: float) -> np.ndarray:
    faults = np.cumsum(~driven | (np.diff(time_s, prepend=time_s[:1]) > _LONGEST_GAP * length_s))
    ends = np.searchsorted(time_s, time_s + length_s)
    whole = np.flatnonzero(driven & (ends < len(time_s)) & (faults[ends.clip(max=len(time_s) - 1)] == faults))
    starts, place = [], 0
    while place < len(whole):
        starts.append(whole[place])
        # An uneven stride, or every window would start at one phase of the gait and of the control loop.
        stride_s = length_s * (1 + 0.2 * (len(starts) * 0.618 % 1))
        place = int(np.searchsorted(whole, np.searchsorted(time_s, time_s[whole[place]] + stride_s)))
    return np.array(starts[1:], int)  # targets from before the policy ran may still be under way in the first
