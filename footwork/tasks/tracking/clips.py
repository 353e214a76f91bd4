"""From motion files to the clips that a policy plays."""

import logging
from collections.abc import Sequence
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.clip import Clip
from footwork.formats.motion import read_motion
from footwork.robots import Robot
from footwork.robots.reference import reference
from footwork.robots.review import review
from footwork.tasks.tracking import routine
from footwork.tasks.tracking.blends import blended

log = logging.getLogger(__name__)

CONTROL_DT = 0.02
LONGEST_S = 1800
"""Of all clips together. A policy file grows by about 45 kB for each second."""


def read_clips(robot: Robot, files: Sequence[str], fps: float | None = None) -> tuple[Clip, ...]:
    """What the robot cannot do in them is logged. With no files, the default clip."""
    if len(robot.feet) != 2 or robot.imu_body not in (None, robot.base):
        raise UserError(
            f"tracking needs two feet and an IMU in the base; choose another robot than {robot.name}"
        )
    if not files:
        if not routine.suits(robot):
            raise UserError(f"the default clip is for the G1; give one for {robot.name} with --motion")
        return (blended(robot, routine.NAME, routine.routine(robot, CONTROL_DT), CONTROL_DT),)
    motions, total_s = [], 0.0
    for file in files:
        motions.append(read_motion(Path(file), fps))
        if (total_s := total_s + motions[-1].duration_s) > LONGEST_S:
            raise UserError(f"the clips last more than {LONGEST_S} s in all; give fewer or shorter ones")
    for motion in motions:
        found = review(motion, robot)
        found.require_usable()
        log.info("%s", found)
    return tuple(blended(robot, x.name, reference(x, robot, CONTROL_DT).qpos, CONTROL_DT) for x in motions)
