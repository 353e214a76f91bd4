"""The ranges that a policy was trained on, from its metadata, in the units of `Conditions`."""

from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import mujoco
import numpy as np

from footwork import renaming
from footwork.formats.policy_file import PolicyInfo
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import randomization as terms
from footwork.tasks.scenario import Range

USUAL_NOISE = {"joint_pos": 0.01, "joint_vel": 0.5, "imu_quat": 0.02, "imu_gyro": 0.15}
"""Half-widths, for a policy that was trained without noise."""


def sensor_noise(info: PolicyInfo) -> dict[str, float]:
    """Half-widths of uniform noise, at a noise level of 1."""
    trained = _trained_noise(info)
    return trained if any(trained.values()) else USUAL_NOISE


def contact_friction(model: mujoco.MjModel, root: int | None = None) -> float:
    """The largest sliding friction among a model's colliders, or among those under the body `root`."""
    chosen = True if root is None else model.body_rootid[model.geom_bodyid] == root
    return float(model.geom_friction[(model.geom_contype > 0) & chosen, 0].max(initial=0))


def trained_ranges(info: PolicyInfo, robot: Robot | None) -> dict[str, Range]:
    """The ranges of the domain randomization, by condition. Friction is a factor on that of `robot`."""
    info = _of_the_robot(info, robot.model) if robot else info
    factors = {
        "friction": _values(info, terms.Scale, "factor", parameter=Parameter.FRICTION),
        "joint_friction": _values(info, terms.Scale, "factor", parameter=Parameter.JOINT_FRICTION),
        "gain": _values(info, terms.Scale, "factor", parameter=Parameter.KP)
        + _values(info, terms.Scale, "factor", parameter=Parameter.STRENGTH),
    }
    delays_s = _values(info, terms.ActionDelay, "seconds") + _values(info, terms.SensorDelay, "seconds")
    pushes = _values(info, terms.Pushes, "speed") or _values(info, terms.SteadyForce, "force_n")
    amounts = {
        "payload": _values(info, terms.Shift, "amount", parameter=Parameter.BODY_MASS),
        "delay": [1000 * x for x in delays_s],
        "noise": [np.array([0.0, 1.0])] if any(_trained_noise(info).values()) else [],
        "push": [x * [0, 1] for x in pushes],
    }
    ranges = {name: np.prod(x, axis=0) for name, x in factors.items() if x}
    ranges |= {name: np.sum(x, axis=0) for name, x in amounts.items() if x}
    if (friction := ranges.pop("friction", None)) is not None and robot:
        ranges["friction"] = friction * contact_friction(robot.model)
    return {name: (round(float(low), 6), round(float(high), 6)) for name, (low, high) in ranges.items()}


def _of_the_robot(info: PolicyInfo, model: mujoco.MjModel) -> PolicyInfo:
    """Without the randomizers of the scene's parts alone: a drawer's load is not the arm's payload."""
    kinds = ((model.body, model.nbody), (model.joint, model.njnt), (model.geom, model.ngeom))
    parts = [part(i).name for part, count in kinds for i in range(count)]
    kept = {
        name: entry
        for name, entry in info.training.randomization.items()
        if isinstance(entry, dict) and any(fnmatchcase(part, str(entry.get("names", "*"))) for part in parts)
    }
    return info.model_copy(update={"training": info.training.model_copy(update={"randomization": kept})})


def _trained_noise(info: PolicyInfo) -> dict[str, float]:
    return {
        sensor: float(sum(x[1] for x in _values(info, terms.SensorError, "noise", sensor=sensor)))
        for sensor in USUAL_NOISE
    }


def _values(info: PolicyInfo, kind: type, key: str, **wanted: str) -> list[np.ndarray]:
    """One field of the file's randomizers of a class, as pairs. Other programs' oddities are skipped."""
    pairs = []
    for entry in info.training.randomization.values():
        # By the class and not by its name, so that files with a class's old name are still read.
        if not isinstance(entry, dict) or getattr(terms, str(entry.get("kind")), None) is not kind:
            continue
        fields: dict[str, Any] = renaming.renamed(entry, kind)
        with suppress(TypeError, ValueError):
            pair = np.broadcast_to(np.array(fields.get(key), dtype=float), 2)
            if np.isfinite(pair).all() and all(fields.get(name) == x for name, x in wanted.items()):
                pairs.append(pair)
    return pairs
