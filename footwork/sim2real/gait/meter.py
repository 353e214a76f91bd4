"""The gait metrics, from the samples of any simulator."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from footwork.sim2real.gait.soles import Soles
from footwork.tasks.world import CONTACT_N

LANDING_M = 0.003
"""A sole that comes this near to the ground has landed. Any nearer, and a soft contact has slowed it."""
PERCENTILE = 99.5
"""Of a joint's speed and torque: about the peak of a usual stride, which one stumble does not move."""
TRAVELLING_M_S = 0.1
"""The least mean speed at which there is a cost of transport."""
_KEPT = 128
"""The largest samples that are kept of each joint, which is enough for the percentile of 25,000."""


class Samples(NamedTuple):
    """The state after each of some physics steps, and the forces during it, as (steps, robots, ...)."""

    joint_vel: np.ndarray
    joint_torque: np.ndarray
    base_lin_vel_w: np.ndarray
    base_ang_vel_w: np.ndarray
    foot_pos_w: np.ndarray
    foot_quat_w: np.ndarray
    foot_lin_vel_w: np.ndarray
    foot_ang_vel_w: np.ndarray
    foot_force_w: np.ndarray


class Means:
    """Weighted means by name, one for each robot. One with no weight is NaN."""

    def __init__(self, count: int) -> None:
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, count)))

    def add(self, name: str, values: np.ndarray, counted: np.ndarray) -> None:
        """Count (samples, robots) values where a mask that broadcasts to them is true."""
        counted = np.broadcast_to(counted, values.shape)
        self._sums[name] += np.where(counted, values, 0).sum(0), counted.sum(0)

    def of(self, ids: Any) -> dict[str, np.ndarray]:
        """The means of these robots."""
        return {name: x[0, ids] / np.where(x[1, ids], x[1, ids], np.nan) for name, x in self._sums.items()}


class GaitMeter:
    """Measures one run of each of a batch of robots. A robot without `soles` gets the joints' metrics."""

    def __init__(
        self, velocity_limit: Any, effort_limit: Any, soles: Soles | None, weight_n: np.ndarray
    ) -> None:
        """`weight_n` has each robot's weight."""
        limits = np.array([velocity_limit, effort_limit], np.float32)
        self._limits = np.where(limits > 0, limits, np.inf)[..., None]
        self._soles, self._weight_n, count = soles, weight_n, len(weight_n)
        self._means, self._steps, self._peak_force_n = Means(count), np.zeros(count, int), np.zeros(count)
        self._loads = [np.zeros((count, *limits.shape, 1), np.float32)]
        """The largest speeds and torques so far, as (robots, 2, joints, samples)."""
        self._landings: list[list[float]] = [[] for _ in range(count)]
        self._was_airborne = np.zeros((1, count, len(soles.feet) if soles else 0), bool)
        self._was_sinking = np.zeros(self._was_airborne.shape)

    def add(self, samples: Samples, counted: np.ndarray, resting: np.ndarray) -> None:
        """Take in consecutive steps. The masks say which robots count, and which should stand still."""
        speed, torque = np.abs(samples.joint_vel), np.abs(samples.joint_torque)
        self._steps += len(speed) * counted
        self._means.add("power", (speed * torque).sum(2), counted)
        loads = np.stack([speed, torque]).transpose(2, 0, 3, 1)
        self._loads.append(np.where(counted[:, None, None, None], loads, 0).astype(np.float32))
        if sum(x.shape[3] for x in self._loads) > 2 * _KEPT:
            self._loads = [np.sort(np.concatenate(self._loads, 3))[..., -_KEPT:]]
        if self._soles:
            self._means.add("travel", np.linalg.norm(samples.base_lin_vel_w[..., :2], axis=2), counted)
            self._means.add("sway", np.square(samples.base_ang_vel_w).sum(2), counted & resting)
            self._means.add("jitter", np.square(speed).mean(2), counted & resting)
            self._add_feet(self._soles, samples, counted)

    def _add_feet(self, soles: Soles, samples: Samples, counted: np.ndarray) -> None:
        lever_w = soles.lowest(samples.foot_quat_w)
        # Of the sole's own material at that point, so that a ball that rolls does not slip.
        vel_w = samples.foot_lin_vel_w + np.cross(samples.foot_ang_vel_w, lever_w)
        force_n = np.linalg.norm(samples.foot_force_w, axis=3)
        self._peak_force_n = np.fmax(self._peak_force_n, np.where(counted, force_n.max((0, 2)), 0))
        loaded = force_n > CONTACT_N
        for foot, slip in enumerate(np.linalg.norm(vel_w[..., :2], axis=3).transpose(2, 0, 1)):
            self._means.add("slip", slip, loaded[..., foot] & counted)

        clear = (soles.clearance(samples.foot_pos_w + lever_w) > LANDING_M) & ~loaded
        airborne = np.concatenate([self._was_airborne, clear])
        sinking = np.concatenate([self._was_sinking, -vel_w[..., 2]])
        self._was_airborne, self._was_sinking = airborne[-1:], sinking[-1:]
        speeds = np.where(loaded, sinking[:-1], sinking[1:])  # a force has slowed the foot already
        landed = airborne[:-1] & ~clear & (speeds > 0) & counted[:, None]
        for robot, speed in zip(landed.nonzero()[1].tolist(), speeds[landed].tolist()):
            self._landings[robot].append(speed)

    def metrics(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """The metrics of these robots. One is NaN where there was nothing to measure, such as no landing."""
        means: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(ids), np.nan), self._means.of(ids))
        measured = np.where(self._steps[ids], 1.0, np.nan)
        loads = np.sort(np.concatenate([x[ids] for x in self._loads], 3))[..., ::-1] / self._limits
        rank = (self._steps[ids] * (1 - PERCENTILE / 100)).astype(int).clip(max=_KEPT - 1)
        usual, peak = (measured * x.max(2).T for x in (loads[np.arange(len(ids)), ..., rank], loads[..., 0]))
        joints = {
            "joint_speed_fraction": usual[0],
            "peak_joint_speed_fraction": peak[0],
            "joint_torque_fraction": usual[1],
            "peak_joint_torque_fraction": peak[1],
            "power_w": means["power"],
        }
        if not self._soles:
            return joints
        lifted_w = self._weight_n[ids] * np.where(means["travel"] > TRAVELLING_M_S, means["travel"], np.nan)
        return {
            "touchdown_speed_m_s": np.array([np.median(self._landings[i] or np.nan) for i in ids]),
            "peak_foot_force_n": measured * self._peak_force_n[ids],
            "foot_slip_m_s": means["slip"],
            **joints,
            "cost_of_transport": means["power"] / np.where(lifted_w > 0, lifted_w, np.nan),
            "rest_ang_vel_rad_s": np.sqrt(means["sway"]),
            "rest_joint_vel_rad_s": np.sqrt(means["jitter"]),
        }
