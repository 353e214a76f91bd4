"""Small clips whose every number is known."""

from functools import cache

import numpy as np

from footwork import robots
from footwork.formats.motion import Motion, write_motion
from footwork.tasks import registry
from footwork.tasks.tracking.clips import blended
from footwork.tasks.tracking.posing import turned
from footwork.tasks.tracking.settings import TrackSettings

G1, DT = robots.load("g1"), 0.02
ELBOWS = [7 + G1.joint_names.index(f"{side}_elbow_joint") for side in ("left", "right")]


def bending(side, frames=20, yaw=0.0, x=0.0):
    """qpos of a robot that stands still and bends one elbow by 0.01 rad a frame."""
    qpos = np.tile(turned(G1.default_qpos, yaw), (frames, 1))
    qpos[:, 0] += x
    qpos[:, ELBOWS[side]] -= 0.01 * np.arange(frames)
    return qpos


def saved(path, qpos, order=slice(None)):
    names = tuple(np.array(G1.joint_names)[order].tolist())
    write_motion(Motion(path.stem, 1 / DT, names, qpos[:, :3], qpos[:, 3:7], qpos[:, 7:][:, order]), path)
    return path


def task_of(*motions, **settings):
    clips = tuple(blended(G1, f"clip{i}", qpos, DT) for i, qpos in enumerate(motions))
    return registry.make("g1-track", TrackSettings(clips=clips, **settings))


@cache
def two_clips():
    return task_of(bending(0), bending(1, 30, yaw=2.0, x=5.0), randomization={"enabled": False})
