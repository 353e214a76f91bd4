"""One robot's rollout, with all that is needed to draw it, and its `.rollout` file.

Units are SI, quaternions are wxyz, and `_w` marks the world frame. The file is safetensors: the
arrays, and one JSON entry in its metadata for the rest.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from footwork import compat
from footwork.errors import UserError, unknown
from footwork.formats.files import write_bytes
from footwork.formats.motion.findings import Review

SUFFIX = ".rollout"
FORMAT = 1
METADATA_KEY = "footwork.rollout"
SHAPE_KINDS = ("box", "sphere", "capsule", "cylinder", "ellipsoid", "mesh")
AXIS_TITLES = {"forward": "Forward (m/s)", "left": "Leftward (m/s)", "turn": "Turn (rad/s)"}
"""The axes of velocity commands, in the heading frame."""

Vector = tuple[float, ...]


@dataclass(frozen=True)
class Shape:
    """A solid fixed to a body. `size` is MuJoCo's: radius and half-length along z, or half-sizes."""

    kind: str
    body: int  # index into `Recording.body_names`
    size: Vector
    pos: Vector  # in the body's frame
    quat: Vector
    rgba: Vector  # 0 to 1
    mesh: int | None = None  # index into `Scene.meshes`

    def __post_init__(self) -> None:
        if self.kind not in SHAPE_KINDS:
            raise unknown("shape", self.kind, SHAPE_KINDS)
        _freeze_vectors(self, size=3, pos=3, quat=4, rgba=4)


@dataclass(frozen=True, eq=False)
class Ground:
    """The plane z = 0 of its own frame or, given `heights`, a height field over that plane.

    `heights[row, column]` is in metres; columns run along x and rows along y, from `-half_extent` to
    `+half_extent`. As in MuJoCo, a cell is cut from (row, column) to (row + 1, column + 1).
    """

    pos_w: Vector = (0.0, 0.0, 0.0)
    quat_w: Vector = (1.0, 0.0, 0.0, 0.0)
    heights: np.ndarray | None = None
    half_extent: Vector = (0.0, 0.0)

    def __post_init__(self) -> None:
        _freeze_vectors(self, pos_w=3, quat_w=4, half_extent=2)
        if self.heights is None:
            return
        heights = _checked("heights", self.heights, (None, None))
        if min(heights.shape) < 2 or min(self.half_extent) <= 0 or not np.isfinite(heights).all():
            raise UserError("a height field needs finite heights, 2 x 2 or more, and a positive extent")
        object.__setattr__(self, "heights", heights)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh, in its shape's frame."""

    vertices: np.ndarray  # (vertices, 3)
    faces: np.ndarray  # (faces, 3), indices

    def __post_init__(self) -> None:
        object.__setattr__(self, "vertices", _checked("vertices", self.vertices, (None, 3)))
        object.__setattr__(self, "faces", _checked("faces", self.faces, (None, 3), np.uint32))
        if (self.faces >= len(self.vertices)).any():
            raise UserError("a mesh has a face with a vertex that is not there")


@dataclass(frozen=True)
class Scene:
    """The shapes and the ground that a recording is drawn with."""

    shapes: tuple[Shape, ...]
    ground: Ground | None
    meshes: tuple[Mesh, ...] = ()

    def __post_init__(self) -> None:
        if any(shape.kind == "mesh" and shape.mesh not in range(len(self.meshes)) for shape in self.shapes):
            raise UserError("a shape names a mesh that is not there")


@dataclass(kw_only=True, eq=False)
class Recording:
    """A rollout with one row per control step. Anything array-like is accepted, and kept as float32."""

    title: str
    control_dt: float
    scene: Scene
    body_names: tuple[str, ...]  # from a MuJoCo model: all its bodies in order, the world included
    joint_names: tuple[str, ...]
    foot_names: tuple[str, ...]  # among the bodies; may be empty
    base_name: str  # the body that the camera follows

    body_pos_w: np.ndarray  # (steps, bodies, 3)
    body_quat_w: np.ndarray  # (steps, bodies, 4)
    contact_force_w: np.ndarray  # (steps, bodies, 3), acting on the body
    joint_pos: np.ndarray  # (steps, joints)
    joint_target: np.ndarray  # (steps, joints)
    joint_torque: np.ndarray  # (steps, joints)
    episode_start: np.ndarray  # (steps,) bool: this step does not continue from the one before
    commands: dict[str, np.ndarray] = field(default_factory=dict)  # name: (steps,)
    actuals: dict[str, np.ndarray] = field(default_factory=dict)  # what the robot did, by command name
    command_axes: Mapping[str, str] = field(default_factory=dict)  # name: its `axis`, for velocity commands
    rewards: dict[str, np.ndarray] = field(default_factory=dict)  # term: (steps,)
    scan_points_w: np.ndarray | None = None  # (steps, points, 3)
    base_action: np.ndarray | None = None  # (steps, joints): a base policy's part of `joint_target`
    instructions: tuple[str, ...] = ()  # one for each step, or none
    images: dict[str, np.ndarray] = field(default_factory=dict)  # camera: (steps, height, width, 3), uint8
    ghost_pos_w: np.ndarray | None = None  # (steps, bodies, 3): where the bodies should have been
    ghost_quat_w: np.ndarray | None = None  # (steps, bodies, 4)
    joint_vel: np.ndarray | None = None  # (steps, joints)
    velocity_limit: Vector | None = None  # one for each joint
    effort_limit: Vector | None = None
    foot_height_m: float = 0.0  # of a foot's origin above the ground that it stands on
    review: Review | None = None  # only of a motion clip, which has no targets, torques or forces to show

    def __post_init__(self) -> None:
        self._check_description()
        steps, bodies, joints = len(self.body_pos_w), len(self.body_names), len(self.joint_names)
        if steps == 0:
            raise UserError("a recording needs at least one step")
        sizes = {"bodies": bodies, "joints": joints}
        if self.joint_vel is not None and np.shape(self.joint_vel) != np.shape(self.joint_pos):
            self.joint_vel = None  # a copy with other positions, whose differences then give the speeds
        has_ghost = self.ghost_pos_w is not None or self.ghost_quat_w is not None
        for name, row in (_ARRAYS | _OPTIONAL_ARRAYS).items():
            if name in _ARRAYS or getattr(self, name) is not None or (has_ghost and "ghost" in name):
                shape = (steps, *(sizes[n] if isinstance(n, str) else n for n in row))
                setattr(self, name, _checked(name, getattr(self, name), shape))
        self.episode_start = self.episode_start.astype(bool)
        for name in _LIMITS:
            if getattr(self, name) is not None:
                setattr(self, name, tuple(_checked(name, getattr(self, name), (joints,)).tolist()))
        if len(self.instructions) not in (0, steps):
            raise UserError(f"there are {len(self.instructions)} instructions for {steps} steps")
        frames = (steps, None, None, 3)
        self.images = {
            name: _checked(f"images[{name!r}]", x, frames, np.uint8) for name, x in self.images.items()
        }
        for group in _SERIES:
            series = getattr(self, group).items()
            setattr(self, group, {name: _checked(f"{group}[{name!r}]", x, (steps,)) for name, x in series})
        if self.actuals.keys() != self.commands.keys():
            raise UserError(f"actuals has {list(self.actuals)}, but commands has {list(self.commands)}")

    def _check_description(self) -> None:
        self.control_dt = float(self.control_dt)
        if not 0 < self.control_dt < math.inf:
            raise UserError(f"control_dt must be a positive number of seconds, not {self.control_dt}")
        self.foot_height_m = float(self.foot_height_m)
        if not isinstance(self.title, str):
            raise UserError(f"the title must be text, not {self.title!r}")
        for group in ("body_names", "joint_names", "foot_names", "instructions"):
            names = tuple(getattr(self, group))
            if not all(isinstance(name, str) for name in names):
                raise UserError(f"{group} must all be text")
            setattr(self, group, names)
        self.command_axes = dict(self.command_axes)
        for axis in self.command_axes.values():
            if axis not in AXIS_TITLES:
                raise unknown("axis", str(axis), AXIS_TITLES)
        for name in (self.base_name, *self.foot_names):
            if name not in self.body_names:
                raise unknown("body", name, self.body_names)
        for shape in self.scene.shapes:
            if not (isinstance(shape.body, int) and 0 <= shape.body < len(self.body_names)):
                raise UserError(f"a shape is on body {shape.body}, but there are {len(self.body_names)}")

    @property
    def steps(self) -> int:
        """The number of control steps."""
        return len(self.body_pos_w)

    @property
    def base(self) -> int:
        """The base's index among the bodies."""
        return self.body_names.index(self.base_name)

    @property
    def feet(self) -> list[int]:
        """The feet's indices among the bodies."""
        return [self.body_names.index(name) for name in self.foot_names]

    @property
    def velocity_commands(self) -> dict[str, str]:
        """The name of the command along each axis. An old recording's axes are guessed."""
        declared: list[Any] = [{"name": name, "axis": self.command_axes.get(name)} for name in self.commands]
        guessed = compat.guess_declarations({"commands": declared})["commands"]
        return {x["axis"]: x["name"] for x in (*guessed, *declared) if x["axis"]}

    def cut(self, start: int, stop: int | None = None) -> "Recording":
        """Return the steps from `start` to `stop`, which count as in a slice."""
        return self._with_rows(lambda rows: rows(self)[start:stop])

    def followed_by(self, later: "Recording") -> "Recording":
        """Return this recording with the steps of a later one, of the same robot, appended."""
        return self._with_rows(lambda rows: np.concatenate([rows(self), rows(later)]))

    def _with_rows(self, make: Callable[[Callable[["Recording"], Any]], Any]) -> "Recording":
        """Replace all that has a row for each step. `make` is given the getter of each such thing."""
        names = [name for name in _ARRAYS | _OPTIONAL_ARRAYS if getattr(self, name) is not None]
        values = {name: make(attrgetter(name)) for name in (*names, "instructions")}
        for group in (*_SERIES, "images"):
            values[group] = {key: make(partial(_member, group, key)) for key in getattr(self, group)}
        return replace(self, **values)

    def save(self, path: Path) -> None:
        """Write a `.rollout` file."""
        arrays = {name: x for name in _ARRAYS | _OPTIONAL_ARRAYS if (x := getattr(self, name)) is not None}
        info = {"format": FORMAT} | {name: getattr(self, name) for name in _DESCRIPTION}
        info |= {name: getattr(self, name) for name in _OPTIONAL_DESCRIPTION}
        for group in (*_SERIES, "images"):
            # Series go by number, since safetensors does not keep the order of its keys.
            info[group] = list(getattr(self, group))
            arrays |= {f"{group}.{i}": x for i, x in enumerate(getattr(self, group).values())}
        if self.review is not None:
            info["review"] = self.review.to_dict()
        ground = self.scene.ground
        info["shapes"] = [asdict(shape) for shape in self.scene.shapes]
        info["meshes"] = len(self.scene.meshes)
        for i, mesh in enumerate(self.scene.meshes):
            arrays |= {f"vertices.{i}": mesh.vertices, f"faces.{i}": mesh.faces}
        info["ground"] = None if ground is None else asdict(replace(ground, heights=None))
        if ground is not None and ground.heights is not None:
            arrays["heights"] = ground.heights
        arrays = {name: np.ascontiguousarray(x) for name, x in arrays.items()}
        try:
            write_bytes(Path(path), safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(info)}))
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error

    @classmethod
    def load(cls, path: Path) -> "Recording":
        """Read a `.rollout` file."""
        info, arrays = _read(Path(path))
        try:
            ground = info["ground"] and Ground(**info["ground"] | {"heights": arrays.pop("heights", None)})
            values: dict[str, Any] = {name: info[name] for name in _DESCRIPTION}
            for group in (*_SERIES, "images"):
                values[group] = {name: arrays.pop(f"{group}.{i}") for i, name in enumerate(info[group])}
            meshes = [
                Mesh(*(arrays.pop(f"{x}.{i}") for x in ("vertices", "faces")))
                for i in range(info.get("meshes", 0))
            ]
            scene = Scene(tuple(Shape(**shape) for shape in info["shapes"]), ground, tuple(meshes))
            values.update(arrays, review=Review.from_dict(info["review"]) if "review" in info else None)
            values |= {name: info[name] for name in _OPTIONAL_DESCRIPTION if name in info}
            return cls(scene=scene, **values)
        except KeyError as error:
            raise UserError(f"{path} is damaged (it lacks {error}); record it again") from error
        except (TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}); record it again") from error


_DESCRIPTION = ("title", "control_dt", "body_names", "joint_names", "foot_names", "base_name", "instructions")
_LIMITS = ("velocity_limit", "effort_limit")
_OPTIONAL_DESCRIPTION = ("command_axes", "foot_height_m", *_LIMITS)
_SERIES = ("commands", "actuals", "rewards")
_Rows = dict[str, tuple[str | int | None, ...]]  # each array's shape after its first axis, the steps
_ARRAYS: _Rows = {
    "body_pos_w": ("bodies", 3),
    "body_quat_w": ("bodies", 4),
    "contact_force_w": ("bodies", 3),
    "joint_pos": ("joints",),
    "joint_target": ("joints",),
    "joint_torque": ("joints",),
    "episode_start": (),
}
_OPTIONAL_ARRAYS: _Rows = {
    "scan_points_w": (None, 3),
    "base_action": ("joints",),
    "ghost_pos_w": ("bodies", 3),
    "ghost_quat_w": ("bodies", 4),
    "joint_vel": ("joints",),
}


def _member(group: str, key: str, recording: Recording) -> np.ndarray:
    return getattr(recording, group)[key]


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read a file's description and arrays, once it is known to be a recording of this format."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give the path of a {SUFFIX} file")
    try:
        with safe_open(path, framework="numpy") as file:
            info = json.loads((file.metadata() or {})[METADATA_KEY])
            version = info["format"]
            if version == FORMAT:
                return info, {name: file.get_tensor(name) for name in list(file.keys())}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}; check its permissions") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged or is not a footwork recording; record it again") from error
    raise UserError(f"{path} has format {version!r}, and this footwork reads {FORMAT}; upgrade footwork")


def _checked(name: str, values: Any, shape: tuple[int | None, ...], dtype: type = np.float32) -> np.ndarray:
    array: np.ndarray = np.asarray(values, dtype)
    if array.ndim != len(shape) or any(n is not None and n != m for n, m in zip(shape, array.shape)):
        raise UserError(f"{name} has shape {array.shape}, but must have {str(shape).replace('None', 'any')}")
    return array


def _freeze_vectors(owner: object, **lengths: int) -> None:
    """Make these fields tuples of plain floats, which compare by value and can be written as JSON."""
    for name, length in lengths.items():
        vector = tuple(float(x) for x in getattr(owner, name))
        if len(vector) != length or not all(map(math.isfinite, vector)):
            raise UserError(f"{name} must be {length} finite numbers, not {vector}")
        object.__setattr__(owner, name, vector)
