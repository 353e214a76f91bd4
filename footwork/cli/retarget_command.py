"""`footwork retarget`."""

import shlex
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class Retarget(Options):
    """Turn human motion into a robot's clip, and report every guess and what the robot cannot do."""

    positional = "file"
    file: Path
    """A BVH file, or an NPZ file of SMPL or SMPL-X parameters, as AMASS has them."""
    robot: str = "g1"
    """A biped: a built-in one, an imported robot's folder, or a name in MuJoCo Menagerie."""
    out: Path | None = None
    """The clip to write, as .npz or .csv. Only .npz keeps the human, for `footwork replay` to draw."""
    fps: PositiveFloat | None = None
    """The file's frames a second, in place of its own."""
    start: NonNegativeFloat | None = None
    """The second at which to start. By default the first frame, unless that is an added T-pose."""
    end: PositiveFloat | None = None
    """The second at which to end."""
    bones: tuple[str, ...] = ()
    """Joints of the skeleton, as in left_knee=NAME: either side's hip, knee, ankle, shoulder, elbow or wrist,
    or the head."""
    robot_joints: tuple[str, ...] = ()
    """Joints of the robot, as in left_elbow=NAME: either side's knee or elbow."""
    up: Axis | None = None
    """The file's axis that points up; by default, the one along which the person stands."""
    forward: Axis | None = None
    """The file's axis that the person faces at the start, which tells left from right."""
    scale: PositiveFloat | None = None
    """The metres that the robot travels for each unit of the file; by default, the ratio of the legs."""
    floor: float | None = None
    """The floor's height in the file's unit; by default, it follows the person's lowest part."""
    keep_path: bool = False
    """Leave the hips on the human's path: do not move them for balance, nor add travel to a walk in place."""


def run(args: list[str]) -> None:
    """Run `footwork retarget`."""
    options, _ = parse("retarget", Retarget, args)
    if options.out is None:
        raise UserError("`footwork retarget` needs --out, as in --out dance.npz")
    bones, joints = _pairs("--bones", options.bones), _pairs("--robot-joints", options.robot_joints)
    from footwork.workflows.retargeting import retarget

    rest = options.model_dump(exclude={"as_json", "bones", "robot_joints"})
    result = retarget(**rest, bones=bones, robot_joints=joints)
    line = ["footwork", "replay", str(options.out), *["--robot", options.robot] * (options.robot != "g1")]
    report(options, result.to_dict() | {"out": options.out}, f"{result}\nWatch it with: {shlex.join(line)}")


def _pairs(flag: str, words: tuple[str, ...]) -> dict[str, str]:
    if odd := [word for word in words if "=" not in word]:
        raise UserError(f"{flag} takes PART=NAME, as in left_knee=LeftLeg, not {odd[0]!r}")
    return {part.replace("-", "_"): name for part, _, name in (word.partition("=") for word in words)}
