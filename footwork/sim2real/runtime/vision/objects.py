"""The poses of objects, from a tracker that runs beside the control loop."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from footwork.errors import UserError, unknown, without_secrets
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision.background import Sampler
from footwork.sim2real.runtime.vision.fetching import fetch
from footwork.sim2real.runtime.vision.rig import Rig

OBJECTS = tuple(Rig().tracked)
"""Those of a rig file that names none."""
*_BODIES, TARGET = OBJECTS
FURTHEST_M = 2.0
HIDDEN_S = 10.0
GRIPS_BELOW_RAD = 0.3
"""With the gripper, which is the last joint, more open than this, it cannot be holding an object."""


class Pose(NamedTuple):
    """An object's pose in the arm's base frame."""

    pos: tuple[float, float, float]
    """Of the object's middle, in metres."""
    yaw: float = 0.0
    """About the base's z axis, in radians."""


Locate = Callable[[], Mapping[str, Pose]]
"""The poses of the objects that can be seen now. It is called in a thread, and may take its time."""


class ObjectPoses(InputSource):
    """The source of a policy's object inputs, which list the `bodies` and then the `targets`.

    The gripper hides the body that it reaches for, and that body then hides its target. So both stay where
    they were last seen: a body for `HIDDEN_S`, or until the gripper closes. Only bodies have a yaw.
    """

    names = ("object_pos", "object_yaw", "object_seen")

    def __init__(
        self,
        locate: Locate,
        max_age_s: float = 0.5,
        bodies: Sequence[str] = tuple(_BODIES),
        targets: Sequence[str] = (TARGET,),
        period_s: float | None = None,
    ) -> None:
        """Given the time between ticks, the tracker is asked just before each, and not just after the last.

        Poses that are a whole step old make a lifted object seem to have slipped from the fingers.
        """
        self._bodies, self._targets, self._objects = bodies, targets, (*bodies, *targets)
        self._locate, self._sampler = locate, Sampler(self._checked, max_age_s, period_s)
        self._last_seen: dict[str, tuple[Pose, float]] = {}

    def open(self) -> None:
        poses = self._sampler.now()
        if not (poses.keys() >= set(self._targets) and poses.keys() & set(self._bodies)):
            needed = " and ".join([*self._targets, f"one of {', '.join(self._bodies)}"])
            raise UserError(
                f"{needed} must be in sight, and there is {', '.join(poses) or 'nothing'}; "
                "lay them out before the arm, with their markers up"
            )
        self._last_seen = {name: (poses[name], 0.0) for name in self._targets}

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        if (latest := self._sampler.fresh(tick)) is None:
            return None
        grips = tick.episode_s is not None and tick.readings["joint_pos"][-1] < GRIPS_BELOW_RAD
        self._last_seen = {
            name: (pose, seen_s)
            for name, (pose, seen_s) in self._last_seen.items()
            if name in self._targets or not (grips or tick.time_s - seen_s > HIDDEN_S)
        } | {name: (pose, tick.time_s) for name, pose in latest.items()}
        poses = {name: pose for name, (pose, _) in self._last_seen.items()}
        rows = [poses.get(name, Pose((0.0, 0.0, 0.0))) for name in self._objects]
        return {
            "object_pos": np.array([pose.pos for pose in rows], np.float32).ravel(),
            "object_yaw": np.array([pose.yaw for pose in rows[: len(self._bodies)]], np.float32),
            "object_seen": np.array([name in poses for name in self._objects], np.float32),
        }

    def close(self) -> None:
        self._sampler.finish()

    def _checked(self) -> Mapping[str, Pose]:
        poses = dict(self._locate())
        for name, (pos, yaw) in poses.items():
            if name not in self._objects:
                raise unknown("object", name, self._objects)
            if len(pos) != 3 or not math.hypot(*pos) < FURTHEST_M or not math.isfinite(yaw):
                raise UserError(
                    f"the tracker puts {name} at {tuple(pos)[:4]} with yaw {yaw}; give x, y, z in metres "
                    "from the arm's base, and leave out what it cannot see"
                )
        return poses


def ask_tracker(url: str) -> dict[str, Pose]:
    """Fetch a tracker's poses, as JSON such as {"box": {"pos": [0.2, 0.05, 0.0125], "yaw": 0.3}}."""
    data = fetch(url)
    try:
        return {
            name: Pose(tuple(map(float, x["pos"])), float(x.get("yaw", 0)))  # type: ignore[arg-type]
            for name, x in json.loads(data).items()
        }
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(
            f"{without_secrets(url)} does not send poses; "
            'answer with JSON like {"NAME": {"pos": [0.2, 0, 0]}}'
        ) from error
