"""What a policy does, as a motion clip. A tracking policy's is its clip as physics has repaired it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion import Motion
from footwork.workflows.loading import open_file
from footwork.workflows.replaying import record


def perform(
    policy: Path | str,
    *,
    seconds: float | None = None,
    command: Sequence[float] | None = None,
    env: Mapping[str, Any] | None = None,
    **options: Any,
) -> Motion:
    """Run a policy in simulation, and return what the robot did. The options are those of `record`.

    A policy with clips performs one without pushes or other domain randomization, and the result has a frame
    for each of the clip's steps, without the blends from and to standing. Of several, `command` chooses one.
    """
    info, kept = open_file(policy).info, slice(None)
    name = info.task
    if info.clips:
        number = 1 if command is None and len(info.clips) == 1 else (*(command or ()), 0)[0]
        if number not in range(1, len(info.clips) + 1):
            raise UserError(f"{policy} has {len(info.clips)} clips; choose one with --command, from 1")
        if seconds is not None:
            raise UserError(f"{policy} performs its whole clip; leave out --seconds")
        clip = info.clips[int(number) - 1]
        # The recording's first row is one step after the clip's.
        name, seconds, kept = clip.name, clip.last * info.control_dt, slice(clip.first - 1, None)
        env, command = (
            {"randomization.enabled": False, **(env or {})},
            command if len(info.clips) > 1 else None,
        )
    recording = record(policy, seconds=seconds, command=command, env=env, **options)
    if not recording.foot_names:
        raise UserError(
            f"a clip is of a robot with feet, and that of {policy} has none; record it with --record"
        )
    if len(restarts := np.flatnonzero(recording.episode_start[1:])):
        remedy = "train it for longer" if info.clips else "give fewer --seconds"
        raise UserError(
            f"{policy} fell or its episode ended after {(restarts[0] + 1) * info.control_dt:.2f} s; {remedy}"
        )
    pos_w, quat_w = recording.body_pos_w[kept, recording.base], recording.body_quat_w[kept, recording.base]
    return Motion(name, 1 / info.control_dt, recording.joint_names, pos_w, quat_w, recording.joint_pos[kept])
