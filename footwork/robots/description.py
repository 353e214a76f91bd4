"""A robot's folder: robot.xml, and robot.toml for what an MJCF does not say."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any, Literal

import mujoco
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, model_validator

from footwork import renaming
from footwork.errors import UserError, one_line, unknown
from footwork.formats.settings import Settings
from footwork.formats.settings.file import fault_of, read
from footwork.robots.importing import xml_text
from footwork.robots.robot import Gripper, Joint, Robot, without_warnings

FORMAT = 1
NAME, MJCF_NAME = "robot.toml", "robot.xml"
_COMMENTS = {
    "name": "Policy files carry the name and the variant, and a driver refuses a policy for any other.",
    "imu_body": "The link in whose axes the IMU reads.",
    "feet": "Bodies of robot.xml that carry the soles, and the height of their origins above the ground.",
    "sides": "Left and right parts. With none, learners make no use of symmetry.",
    "end_effector": "The site of robot.xml between the fingers. Its z axis lies along them.",
    "gripper": "The joint that closes the fingers, its two ends, and the geoms that grip.",
}
_Spelling = dict[tuple[str, str], str]
"""By joint and today's key: the key as the file has it, so that errors name what the user wrote."""


class JointDescription(Settings):
    """One joint's entry in robot.toml. The fields are those of `Joint`."""

    default_pos: float
    kp: NonNegativeFloat
    kd: NonNegativeFloat
    action_scale: NonNegativeFloat
    velocity_limit: PositiveFloat
    mode: Literal["position", "velocity"] = "position"

    @model_validator(mode="after")
    def _stiff_unless_a_wheel(self) -> "JointDescription":
        if (self.mode == "position") != (self.kp > 0):
            raise ValueError('kp should be greater than 0, and 0 for a joint with mode = "velocity"')
        return self


class GripperDescription(Settings):
    """The gripper's entry in robot.toml. The fields are those of `Gripper`."""

    joint: str
    open_pos: float
    closed_pos: float
    pads: tuple[str, str]


class Description(Settings):
    """The contents of robot.toml. The fields are those of `Robot`."""

    format: int = FORMAT
    name: str = Field(min_length=1)
    variant: str = "imported"
    base: str
    imu_body: str | None = None
    feet: tuple[str, ...] = ()
    foot_height_m: NonNegativeFloat = 0.0
    sides: tuple[tuple[str, str], ...] = ()
    end_effector: str | None = None
    gripper: GripperDescription | None = None
    joints: dict[str, JointDescription]

    def toml(self) -> str:
        """Format the description as the text of robot.toml, with comments."""
        values: dict[str, Any] = self.model_dump(exclude={"joints"}) | {
            "imu_body": self.imu_body or self.base
        }
        joints = {name: joint.model_dump(exclude_defaults=True) for name, joint in self.joints.items()}
        lines = []
        for key, value in ((key, value) for key, value in values.items() if value is not None):
            lines += ["", f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
            rows = "".join(f"    {_toml(pair)},\n" for pair in self.sides)
            lines.append(f"{key} = [\n{rows}]" if key == "sides" and rows else f"{key} = {_toml(value)}")
        lines += [
            "",
            "# In rad, or in m for a slide. A full action moves a joint's target by action_scale from",
            "# default_pos; at 0 the joint is held there. Torque limits are in robot.xml.",
            "[joints]",
            *(f"{_toml(name)} = {_toml(joint)}" for name, joint in joints.items()),
        ]
        return "\n".join(lines) + "\n"


def is_described(source: Path | str) -> bool:
    """Return whether this is a folder with a robot.toml."""
    return (Path(source) / NAME).is_file()


def files(folder: Path) -> list[Path]:
    """List the robot's files, relative to its folder, with robot.toml last."""
    mjcf, texts = folder / MJCF_NAME, [Path(MJCF_NAME)]
    spec = mujoco.MjSpec.from_file(str(mjcf))
    for text in texts:
        for name in (x.attrib["file"] for x in xml_text.read(folder / text).iter("include")):
            texts.append(Path(name) if (folder / name).exists() else text.parent / name)
    found = [Path(spec.meshdir, x.file) for x in spec.meshes if x.file]
    found += [Path(spec.texturedir, x.file) for x in spec.textures if x.file]
    for path in (*texts, *found):
        if path.is_absolute() or os.path.normpath(path).startswith(os.pardir + os.sep):
            raise UserError(f"{mjcf} uses {path}; move that into {folder}, and name it from there")
    return [*dict.fromkeys([*found, *texts]), Path(NAME)]


@without_warnings()
def load(folder: Path) -> Robot:
    """Load and check the robot in a folder."""
    (described, spelling), mjcf = _read(folder / NAME), folder / MJCF_NAME
    if not mjcf.is_file():
        raise UserError(f"{folder} has no {MJCF_NAME}; import the robot again")
    if re.search("[\ud800-\udfff]", str(mjcf.absolute())):
        raise UserError(f"MuJoCo cannot open {mjcf.absolute()}, as that path is not UTF-8; choose another")
    if json.detect_encoding(mjcf.read_bytes()[:4]) not in ("utf-8", "utf-8-sig"):
        raise UserError(f"{mjcf} is UTF-16 or UTF-32 text, which MuJoCo cannot read; save it as UTF-8")
    facts = described.model_dump(exclude={"format", "joints", "gripper"})
    gripper = Gripper(**described.gripper.model_dump()) if described.gripper else None
    joints = {name: Joint(**joint.model_dump()) for name, joint in described.joints.items()}
    try:
        robot = Robot(mjcf=mjcf.absolute(), joints=joints, gripper=gripper, **facts)
        _check(robot, spelling)
    except UserError as error:
        raise UserError(f"{folder / NAME}: {error}") from error
    except (ValueError, mujoco.FatalError) as error:
        raise UserError(f"MuJoCo cannot load {mjcf}: {one_line(error)}; correct that") from error
    return robot


def _read(path: Path) -> tuple[Description, _Spelling]:
    values = read(path)
    spelling: _Spelling = {}
    if str(version := values.get("format", FORMAT)) not in (str(FORMAT), str(float(FORMAT))):
        raise UserError(f"{path} has format {version!r}, and this footwork reads {FORMAT}; upgrade it")
    joints = values.get("joints")
    for name, joint in joints.items() if isinstance(joints, dict) else ():
        for key in joint if isinstance(joint, dict) else ():
            (current,) = renaming.renamed({key: None}, JointDescription)
            if (other := spelling.setdefault((name, current), key)) != key:
                raise UserError(f"{path}: {name} has both {other} and {key}, which mean the same; keep one")
    try:
        return Description.model_validate(values), spelling
    except ValidationError as error:
        fault = fault_of(error, Description)
        for (name, current), key in spelling.items():
            fault = fault.replace(f": {name}: {current}:", f": {name}: {key}:")
        raise UserError(f"{path}: {fault}") from None


def _check(robot: Robot, spelling: _Spelling) -> None:
    parts, base = [*robot.joints, *robot.feet], robot.model.body(robot.base)
    if base.id != 1:
        raise UserError(f"the base is {robot.base!r}; name the first body, {robot.model.body(1).name!r}")
    if robot.feet and base.dofnum[0] != 6:
        raise UserError(f"the base of a robot with feet must float; give it a <freejoint/> in {MJCF_NAME}")
    if len(set(robot.feet)) < len(robot.feet):
        raise UserError("feet names a body twice; name each once")
    for name in (name for pair in robot.sides for name in pair):
        if not any(part.startswith(name) for part in parts):
            raise unknown("joint or foot in sides", name, parts)
    for group in (robot.joints, robot.feet):
        for name in group:
            if (other := robot.opposite(name)) not in group or robot.opposite(other) != name:
                fault = f"by sides, {name!r} is opposite {other!r}"
                raise UserError(f"{fault}; pair each joint or foot with one other")
    for (name, joint), (low, high) in zip(robot.joints.items(), robot.joint_limits):
        if low < high and not low - 1e-6 <= joint.default_pos <= high + 1e-6:
            fault = f"default_pos of {name} is {joint.default_pos:g}"
            raise UserError(f"{fault}; keep it from {low:g} to {high:g}")
    for name, (other, sign) in robot.joint_mirror.items() if robot.sides else ():
        mine, theirs = robot.joints[name], robot.joints[other]
        mirrored = sign * theirs.default_pos + 0
        is_held = name == other and not mine.action_scale
        is_mirrored = abs(mine.default_pos - mirrored) <= 0.01 or is_held or _feet_mirror(robot, name)
        if not is_mirrored or mine.action_scale != theirs.action_scale:
            raise UserError(
                f"{name} is not the mirror image of {other}; give it the default_pos {mirrored:g} "
                f"and the same {spelling[name, 'action_scale']}, or leave sides empty"
            )


def _feet_mirror(robot: Robot, joint: str) -> bool:
    """Whether a joint's feet mirror their opposites, as they can if its zero differs between the sides."""
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(model, data)
    carried = set(model.joint(joint).bodyid.tolist())
    for body in range(model.nbody):
        carried |= {body} if model.body_parentid[body] in carried else set()
    feet = [(data.body(x), data.body(robot.opposite(x))) for x in robot.feet if model.body(x).id in carried]
    near_m = 0.02 * data.qpos[2]
    return bool(feet) and all(math.dist(a.xpos * (1, -1, 1), b.xpos) < near_m for a, b in feet)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(x)}" for key, x in value.items()) + " }"
    # JSON's strings, numbers and lists are TOML's too, but for this one character.
    text = json.dumps(value + 0 if isinstance(value, float) else value, ensure_ascii=False)
    return text.replace("\x7f", "\\u007f")
