"""Turning a file of human motion into a robot's clip."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from footwork import robots
from footwork.errors import UserError
from footwork.formats.motion import Motion, check_destination, read_human, write_motion
from footwork.robots.retargeting import pipeline
from footwork.robots.retargeting.pipeline import Retargeted


def retarget(
    file: Path | str,
    robot: robots.Robot | Path | str = "g1",
    out: Path | str | None = None,
    *,
    fps: float | None = None,
    bones: Mapping[str, str] | None = None,
    robot_joints: Mapping[str, str] | None = None,
    up: str | None = None,
    forward: str | None = None,
    scale: float | None = None,
    floor: float | None = None,
    start: float | None = None,
    end: float | None = None,
    keep_path: bool = False,
) -> Retargeted:
    """Retarget a BVH file, or SMPL's parameters in an NPZ file, to a biped. `out` is a .npz or .csv to write.

    Each other option replaces a guess, as the flag of that name does in `footwork retarget`.
    """
    given = pipeline.Corrections(
        bones or {}, robot_joints or {}, up, forward, scale, floor, start, end, keep_path
    )
    if out is not None:
        check_destination(out, file)
    skeleton = read_human(file, fps)
    chosen = robot if isinstance(robot, robots.Robot) else robots.load(robots.located(robot))
    result = pipeline.retarget(skeleton, chosen, given)
    if out is not None:
        write_motion(result.motion, out)
    return result


def beside_human(motion: Motion, file: Path | str, robot: robots.Robot | Path | str) -> Motion:
    """Return a clip with the human that it was retargeted from, which a CSV file does not keep."""
    again = retarget(file, robot).motion
    if again.frames != motion.frames:
        fault = f"{file} gives {again.frames} frames, but {motion.name} has {motion.frames}"
        raise UserError(f"{fault}; retarget it to an .npz clip, which keeps the human")
    return replace(motion, human_bones_w=again.human_bones_w)
