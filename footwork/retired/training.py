"""Released calls of training that `TaskSettings` and `Task.recipes` have taken over."""

from collections.abc import Mapping
from typing import Any

from footwork.formats.settings import overrides
from footwork.robots import Robot
from footwork.tasks.tracking.settings import TrackSettings

FILES, CLIPS = "env.motion", "env.clips"


def spelled_out(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten changes to dotted keys, with `motion` as `env.motion` and its files absolute."""
    flat = {FILES if key == "motion" else key: x for key, x in overrides.flatten(changes).items()}
    if flat.get(FILES) is not None:
        flat[FILES] = TrackSettings(motion=flat[FILES]).with_absolute_paths().motion
    return flat


def with_clips(env: TrackSettings, robot: Robot, given: Mapping[str, Any]) -> TrackSettings:
    """Read the motion files that the settings name."""
    return env.with_files_read(robot, [key.removeprefix("env.") for key in given])
