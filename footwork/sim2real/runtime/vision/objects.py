"""The poses of the cubes and the target, from a tracker that runs beside the loop."""

import json
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from footwork.errors import UserError, unknown
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision.background import Answer, Background
from footwork.sim2real.runtime.vision.fetching import fetch, shown

TARGET = "target"
OBJECTS = ("red_cube", "green_cube", "blue_cube", TARGET)
FURTHEST_M = 2.0
HIDDEN_S = 10.0
GRIPS_BELOW_RAD = 0.3
"""With the gripper, which is the last joint, more open than this, it cannot be holding a cube."""


class Pose(NamedTuple):
    """In the arm's base frame."""

    pos: tuple[float, float, float]
    """Of the object's middle, in metres."""
    yaw: float = 0.0
    """The direction of any of a cube's upright faces."""


Locate = Callable[[], Mapping[str, Pose]]
"""The poses of those of `OBJECTS` that can be seen now. It is called in a thread, and may take its time."""


class ObjectPoses(InputSource):
    """The gripper hides the cube that it reaches for, and the cube then hides the target.

    So both stay where they were last seen: a cube for `HIDDEN_S`, or until the gripper closes.
    """

    names = ("object_pos", "object_yaw", "object_seen")

    def __init__(self, locate: Locate, max_age_s: float = 0.5) -> None:
        self._locate, self._max_age_s = locate, max_age_s
        self._work: Background[Mapping[str, Pose]] = Background()
        self._latest: Answer[Mapping[str, Pose]] | None = None
        self._last_seen: dict[str, tuple[Pose, float]] = {}

    def open(self) -> None:
        poses = self._checked()
        if TARGET not in poses or len(poses) < 2:
            raise UserError(
                f"the target and a cube must be in sight, and there is {', '.join(poses) or 'nothing'}; "
                "lay them out before the arm, with their markers up"
            )
        self._last_seen = {TARGET: (poses[TARGET], 0.0)}

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        if tick.episode_s is None and tick.mode not in ("passive", "ramp", "ready"):
            return None
        self._latest = self._work.take(tick) or self._latest
        if not self._work.busy:
            self._work.start(self._checked, tick)
        if self._latest is None or tick.time_s - self._latest.asked_s > self._max_age_s:
            return None
        grips = tick.episode_s is not None and tick.readings["joint_pos"][-1] < GRIPS_BELOW_RAD
        self._last_seen = {
            name: (pose, seen_s)
            for name, (pose, seen_s) in self._last_seen.items()
            if name == TARGET or not (grips or tick.time_s - seen_s > HIDDEN_S)
        } | {name: (pose, tick.time_s) for name, pose in self._latest.value.items()}
        poses = {name: pose for name, (pose, _) in self._last_seen.items()}
        rows = [poses.get(name, Pose((0.0, 0.0, 0.0))) for name in OBJECTS]
        return {
            "object_pos": np.array([pose.pos for pose in rows], np.float32).ravel(),
            "object_yaw": np.array([pose.yaw for pose in rows[:-1]], np.float32),
            "object_seen": np.array([name in poses for name in OBJECTS], np.float32),
        }

    def close(self) -> None:
        self._work.finish()

    def _checked(self) -> Mapping[str, Pose]:
        poses = dict(self._locate())
        for name, (pos, yaw) in poses.items():
            if name not in OBJECTS:
                raise unknown("object", name, OBJECTS)
            if len(pos) != 3 or not math.hypot(*pos) < FURTHEST_M or not math.isfinite(yaw):
                raise UserError(
                    f"the tracker puts {name} at {tuple(pos)[:4]} with yaw {yaw}; give x, y, z in metres "
                    "from the arm's base, and leave out what it cannot see"
                )
        return poses


def ask_tracker(url: str) -> dict[str, Pose]:
    """It answers with JSON such as {"red_cube": {"pos": [0.2, 0.05, 0.0125], "yaw": 0.3}}."""
    data = fetch(url)
    try:
        return {
            name: Pose(tuple(map(float, x["pos"])), float(x.get("yaw", 0)))  # type: ignore[arg-type]
            for name, x in json.loads(data).items()
        }
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(
            f'{shown(url)} does not send poses; answer with JSON like {{"target": {{"pos": [0.2, 0, 0]}}}}'
        ) from error
