"""The ranges that a policy was trained on, from its metadata, in the units of `Conditions`."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.robots import Robot
from footwork.sim2real.check.conditions import Range

USUAL_NOISE = {"joint_pos": 0.01, "joint_vel": 0.5, "imu_quat": 0.02, "imu_gyro": 0.15}
"""Half-widths, for a policy that was trained without noise."""


def sensor_noise(info: PolicyInfo) -> dict[str, float]:
    """Half-widths of uniform noise, at a noise level of 1."""
    trained = _trained_noise(info)
    return trained if any(trained.values()) else USUAL_NOISE


def contact_friction(model: mujoco.MjModel) -> float:
    return float(model.geom_friction[model.geom_contype > 0, 0].max())


def trained_ranges(info: PolicyInfo, robot: Robot | None) -> dict[str, Range]:
    """What was not randomized is left out. So is friction without `robot`, whose own it is a factor on."""
    factors = {
        "friction": _values(info, "factor", kind="Scale", parameter="geom_friction"),
        "joint_friction": _values(info, "factor", kind="Scale", parameter="dof_frictionloss"),
        "gain": _values(info, "factor", kind="Scale", parameter="motor_kp")
        + _values(info, "factor", kind="Scale", parameter="motor_strength"),
    }
    delays_s = _values(info, "seconds", kind="ActionDelay") + _values(info, "seconds", kind="SensorDelay")
    pushes = _values(info, "speed", kind="Pushes") or _values(info, "force_n", kind="SteadyForce")
    amounts = {
        "payload": _values(info, "amount", kind="Shift", parameter="body_mass"),
        "delay": [1000 * x for x in delays_s],
        "noise": [np.array([0.0, 1.0])] if any(_trained_noise(info).values()) else [],
        "push": [x * [0, 1] for x in pushes],
    }
    ranges = {name: np.prod(x, axis=0) for name, x in factors.items() if x}
    ranges |= {name: np.sum(x, axis=0) for name, x in amounts.items() if x}
    if (friction := ranges.pop("friction", None)) is not None and robot:
        ranges["friction"] = friction * contact_friction(robot.model)
    return {name: (round(float(low), 6), round(float(high), 6)) for name, (low, high) in ranges.items()}


def _trained_noise(info: PolicyInfo) -> dict[str, float]:
    return {
        sensor: float(sum(x[1] for x in _values(info, "noise", kind="SensorError", sensor=sensor)))
        for sensor in USUAL_NOISE
    }


def _values(info: PolicyInfo, key: str, **wanted: str) -> list[np.ndarray]:
    """As pairs; a single number stands twice. Other programs write metadata too, so oddities are skipped."""
    pairs = []
    for entry in _entries(info, wanted):
        try:
            pair = np.broadcast_to(np.array(entry.get(key), dtype=float), 2)
        except (TypeError, ValueError):
            continue
        if np.isfinite(pair).all():
            pairs.append(pair)
    return pairs


def _entries(info: PolicyInfo, wanted: dict[str, str]) -> Iterator[dict[str, Any]]:
    for entry in info.training.randomization.values():
        if isinstance(entry, dict) and all(entry.get(key) == value for key, value in wanted.items()):
            yield entry
