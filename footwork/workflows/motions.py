"""Motion files in a run's settings. They are read once; checkpoints and the policy file then carry them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from footwork.formats import overrides
from footwork.robots import Robot
from footwork.tasks.tracking.clips import read_clips
from footwork.tasks.tracking.settings import TrackSettings

FILES, CLIPS = "env.motion", "env.clips"


def spelled_out(changes: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted keys. `motion` is short for `env.motion`, and takes one file or several."""
    flat = overrides.flatten(changes)
    if "motion" in flat:
        flat[FILES] = flat.pop("motion")
    files = flat.get(FILES)
    files = [files] if isinstance(files, Path | str) else files
    if isinstance(files, list | tuple) and all(isinstance(x, Path | str) for x in files):
        flat[FILES] = tuple(os.path.abspath(os.path.expanduser(x)) for x in files)  # noqa: PTH100, PTH111 (they never raise)
    return flat


def with_clips(env: TrackSettings, robot: Robot, given: Mapping[str, Any]) -> TrackSettings:
    """The clips in an earlier run's settings file stand in only for files that have gone."""
    gone = env.clips and FILES not in given and not all(map(os.path.exists, env.motion))
    if CLIPS in given or gone:
        return env
    return env.model_copy(update={"clips": read_clips(robot, env.motion, env.fps) if env.motion else ()})
