"""The policy file: one ONNX graph from raw sensor readings to joint targets, and the facts to run it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import onnxruntime
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from footwork import compat
from footwork.errors import UserError
from footwork.formats.motion.clip import CLIP_COMMAND, ROOT, Clip
from footwork.formats.settings.file import fault_of

FORMAT = 1
METADATA_KEY = "footwork"
STANDARD_INPUTS = ("joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command")
"""The inputs of a policy that needs nothing but its robot."""
OUTPUTS = ("joint_target", "next_state")
NO_LIMIT = 1e9
"""Stands for a limit that a joint does not have, since JSON has no infinity."""
FOLLOW_STEPS = 4
"""The control steps for which an action chunk is followed, if its base policy does not say."""
_NOT_PATHS = ("instruction", "env.instruction", "text_encoder", "options", "env.options")
_QUAT_LENGTH_TOLERANCE = 0.05
_DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}

Axis = Literal["forward", "left", "turn"]
Start = Literal["default_pose", "anywhere"]
Matrix = tuple[tuple[float, ...], ...]
Info = TypeVar("Info", bound=BaseModel)


class _Open(BaseModel):
    """Keys may be added without a new format number, so unknown ones are kept."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class Command(_Open):
    """One element of the `command` input, with the range that it was trained on."""

    name: str
    range: tuple[float, float]
    on_timeout: float | None = None
    """Its value when its source goes quiet or the run stops. Without one, the last value is held."""
    axis: Axis | None = None
    """The stick, keys and element of a Twist message that steer it."""


class Training(_Open):
    """How the policy was trained."""

    version: str | None = None
    command: str | None = None
    seed: int | None = None
    steps: int | None = None
    learner: str | None = None
    backend: str | None = None
    randomization: dict[str, Any] = {}
    task_settings: dict[str, Any] | None = None
    """Absent for a task that was given as an object."""
    imported_robot: bool | None = None
    """The robot is not the built-in one of its name, if there is one."""
    stack: str | None = None
    """The other stack that trained a policy which was imported."""


class Chain(_Open):
    """An arm's kinematics as a product of exponentials, in its base's frame, and its gripper."""

    joints: tuple[int, ...]
    """The indices of those that move the hand, from the base outward."""
    twists: tuple[tuple[float, float, float, float, float, float], ...]
    """For each, at home: the velocity of the point at the origin, and the angular velocity."""
    home_joint_pos: tuple[float, ...]
    home_pos: tuple[float, float, float]
    home_axes: tuple[tuple[float, float, float], ...]
    """The hand's rotation matrix. Its z axis points out of the hand, and the fingers open along y."""
    gripper: int
    gripper_open_pos: float
    gripper_closed_pos: float


class BaseInfo(_Open):
    """The base policy that a residual corrects."""

    name: str
    sha256: str | None = None
    """The hash of its file, if it is one."""
    follow_steps: PositiveInt
    """In training, each chunk was followed for this many control steps."""
    bound: tuple[NonNegativeFloat, ...]
    """The most that the residual adds to each joint's target."""
    settings: dict[str, Any] = {}
    """The settings that the base was opened with."""
    chain: Chain | None = None
    """For a base whose actions only the arm's kinematics can turn into joint targets."""


class Language(_Open):
    """How a base file's instructions become `instruction_embedding`."""

    encoder: str
    embeddings: dict[str, tuple[float, ...] | Matrix] = {}
    """What to feed for each stock instruction."""
    projection: Matrix | None = None
    """Each token's vector from the encoder, with a 1 after it, is multiplied by this, and rows of zeros
    follow the last token. Without it, the embedding is the mean of the vectors, scaled to length 1."""


class Camera(_Open):
    """The pinhole camera that an image input was trained with."""

    body: str
    """The link that carries it, or `world`."""
    pos: tuple[float, float, float]
    """Its position in that link's frame, in metres."""
    quat: tuple[float, float, float, float]
    """Its orientation in that frame, as w, x, y, z. It looks along its own -z, with y up."""
    fovy_deg: PositiveFloat
    """The vertical field of view."""


class PolicyInfo(_Open):
    """A policy file's metadata. Per-joint values are in the order of `joint_names`."""

    format: int = FORMAT
    requires: tuple[str, ...] = ()
    robot: str
    variant: str
    task: str
    control_dt: PositiveFloat
    joint_names: tuple[str, ...]
    control_mode: Literal["pd", "servo"]
    joint_modes: tuple[Literal["position", "velocity"], ...] | None = None
    """A "velocity" joint's target is a speed, and its torque is kd (target - velocity). Absent if none is."""
    kp: tuple[NonNegativeFloat, ...]
    kd: tuple[NonNegativeFloat, ...]
    effort_limit: tuple[NonNegativeFloat, ...]
    velocity_limit: tuple[NonNegativeFloat, ...]
    joint_limits: tuple[tuple[float, float], ...]
    target_limits: tuple[tuple[float, float], ...] | None = None
    """The range of each joint's target, for a policy that aims past `joint_limits` to get more torque."""
    default_joint_pos: tuple[float, ...]
    tilt_limit: PositiveFloat | None = None
    duration: PositiveFloat | None = None
    imu_body: str | None = None
    commands: tuple[Command, ...] = ()
    balances: bool = False
    """Whether the robot falls when this policy stops."""
    starts_from: Start = "default_pose"
    """With `anywhere`, no ramp to the default pose comes first, and no tilt is a fault."""
    scenario: str | None = None
    """The name of the scenario that `footwork check` runs. Without one, it runs the task's own episodes."""
    cameras: dict[str, Camera] = {}
    """By the camera's name: `front` describes the input `image_front`."""
    inputs: dict[str, str] = {}
    objects: tuple[str, ...] = ()
    """The names of the tracked objects, in the order of `object_pos`."""
    clips: tuple[Clip, ...] = ()
    base: BaseInfo | None = None
    language: Language | None = None
    follow_steps: PositiveInt | None = None
    """In a base file: the control steps for which a chunk is followed. `FOLLOW_STEPS` if absent."""
    training: Training = Training()

    @property
    def is_velocity(self) -> np.ndarray:
        """Mask of the joints whose targets are speeds, as a wheel's are."""
        return np.array([x == "velocity" for x in self.joint_modes or ["position"] * len(self.joint_names)])

    @model_validator(mode="before")
    @classmethod
    def _with_every_declaration(cls, given: Any) -> Any:
        return compat.guess_declarations(given) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _one_value_for_each_joint(self) -> Self:
        if not 0 < len(self.joint_names) == len(set(self.joint_names)):
            raise ValueError("joint_names must name each joint once")
        for key in ("kp", "kd", "effort_limit", "velocity_limit", "joint_limits", "default_joint_pos"):
            if len(getattr(self, key)) != len(self.joint_names):
                raise ValueError(f"{key} must have a value for each of the {len(self.joint_names)} joints")
        if self.target_limits is not None and len(self.target_limits) != len(self.joint_names):
            raise ValueError(
                f"target_limits must have a range for each of the {len(self.joint_names)} joints"
            )
        if len(wheels := self.is_velocity) != len(self.joint_names):
            raise ValueError(f"joint_modes must have a mode for each of the {len(self.joint_names)} joints")
        if wheels.any() and "joint_modes" not in self.requires:
            raise ValueError(
                "requires must list joint_modes, or an older runtime would take speeds for angles"
            )
        if np.array([self.kp, self.default_joint_pos])[:, wheels].any():
            raise ValueError("kp and default_joint_pos must be 0 for a joint whose mode is velocity")
        for key in ("joint_limits", "target_limits"):
            if any(low > high for low, high in getattr(self, key) or ()):
                raise ValueError(f"{key} must have the lower limit first")
        if any(clip.rows.shape[1] != ROOT + len(self.joint_names) for clip in self.clips):
            raise ValueError(f"clips must have a column for each of the {len(self.joint_names)} joints")
        chosen_by = [(command.name, command.range) for command in self.commands]
        if len(self.clips) > 1 and chosen_by != [(CLIP_COMMAND, (0, len(self.clips)))]:
            raise ValueError(f"several clips need the one command {CLIP_COMMAND!r}, from 0 to their number")
        return self


def anonymous(value: Any) -> Any:
    """Strip folders and server addresses from paths, since a policy file should not tell of its machine."""
    if isinstance(value, dict):
        return {
            key: x if key in _NOT_PATHS or key.endswith("_key") else anonymous(x) for key, x in value.items()
        }
    if isinstance(value, list):
        return [anonymous(x) for x in value]
    if not isinstance(value, str):
        return value
    return "SERVER" if "://" in value else PurePath(value).name


class IsABase(UserError):
    """The error for a base policy's file, where a file that gives one target for each call is needed."""


class IsExternal(UserError):
    """The error for an external environment's policy file, where a robot's is needed."""


class GraphFile:
    """An ONNX graph for a robot, with footwork's metadata."""

    outputs: ClassVar[tuple[str, ...]]

    def __init__(self, source: Path | str | bytes) -> None:
        """`source` is a path, or the contents of a file."""
        self.name, self._session = open_graph(source)
        if kind_of(self._session) == "external":
            raise IsExternal(
                f"{self.name} is for another library's environment, not a robot; use `footwork eval`"
            )
        self.info = metadata_of(self._session, self.name, PolicyInfo)
        self._inputs = {node.name: node for node in self._session.get_inputs()}
        self._check_graph()
        self.inputs = {name: tuple(x.shape[1:]) for name, x in self._inputs.items() if name != "state"}
        """The readings that the file uses, and their shapes without the batch axis."""
        self.state_size: int = self._inputs["state"].shape[1]

    def run(
        self, readings: Mapping[str, Any], state: np.ndarray | None = None, check_values: bool = True
    ) -> list[Any]:
        """Run the graph once and return its `outputs`. Without a state, new episodes start."""
        feed: dict[str, np.ndarray] = {}
        for name in self.inputs:
            if name not in readings:
                raise UserError(f"{self.name} needs the input {name!r}; give all of {', '.join(self.inputs)}")
            feed[name] = np.ascontiguousarray(readings[name], _DTYPES[self._inputs[name].type])
        if state is None:
            count = max((len(x) for x in (feed or readings).values()), default=1)
            state = np.zeros((count, self._inputs["state"].shape[1]), np.float32)
        for name, values in feed.items():
            if values.shape != (len(state), *self.inputs[name]):
                raise UserError(
                    f"{name} must have the shape {(len(state), *self.inputs[name])}, not {values.shape}; "
                    "the batch axis comes first, and only reset() changes its size"
                )
        if check_values:
            _check_values(feed)
        return list(self._session.run(self.outputs, feed | {"state": state}))

    def _check_graph(self) -> None:
        nodes = self._inputs | {node.name: node for node in self._session.get_outputs()}
        if kind_of(self._session) == "base" and "action_chunk" not in self.outputs:
            raise IsABase(f"{self.name} is a base policy, which gives action chunks; open it as a BaseFile")
        faults = [f"it has no {name}" for name in ("state", *self.outputs) if name not in nodes]
        joints = len(self.info.joint_names)
        sizes = {"joint_pos": joints, "joint_vel": joints, "joint_target": joints}
        for name, node in nodes.items():
            size = sizes.get(name)
            fixed = len(node.shape) > 1 and all(isinstance(n, int) for n in node.shape[1:])
            if name in self._inputs and not (fixed and node.type in _DTYPES):
                faults.append(f"{name} is not a batch of float32 or uint8 arrays of a fixed size")
            elif fixed and size not in (None, node.shape[1]):
                faults.append(f"{name} has {node.shape[1]} values for {size} joints")
        if faults:
            raise UserError(f"{self.name} does not follow the format: {faults[0]}; export it again")


class PolicyFile(GraphFile):
    """A robot's policy file. It runs a batch of robots, and carries their state from call to call."""

    outputs = OUTPUTS
    state: np.ndarray | None = None
    """(B, S), or None before the first call."""

    def reset(self, robots: Any = None) -> None:
        """Start new episodes, for the robots that a mask or indices choose, or else for a whole new batch."""
        if robots is None:
            self.state = None
        elif self.state is not None:
            self.state[robots if isinstance(robots, list) else np.asarray(robots)] = 0.0

    def __call__(self, readings: Mapping[str, Any], *, check_values: bool = True) -> np.ndarray:
        """Compute joint targets (B, J) from sensor readings (B, ...) by name. Unused ones are ignored.

        Readings that no working sensor gives are refused, and leave the state as it was.
        """
        target, self.state = self.run(readings, self.state, check_values)
        return np.asarray(target)


def _check_values(readings: Mapping[str, np.ndarray]) -> None:
    # One NaN would stay in the state, and spoil every later target.
    for name, values in readings.items():
        if not np.isfinite(values).all():
            raise UserError(f"{name} has a number that is not finite; check where the reading comes from")
    # The zeros of a silent IMU would pass for a level robot.
    if "imu_quat" in readings:
        lengths = np.linalg.norm(readings["imu_quat"], axis=1)
        if (np.abs(lengths - 1) > _QUAT_LENGTH_TOLERANCE).any():
            raise UserError("imu_quat is not a unit quaternion; check the IMU, and give w, x, y, z")


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"there is no file {path}; give the path of a policy file")
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check its permissions") from error


def open_graph(source: Path | str | bytes) -> tuple[str, onnxruntime.InferenceSession]:
    """Open an ONNX file or its contents. Return the name to use in messages, and the session."""
    name = "the policy file" if isinstance(source, bytes) else str(source)
    return name, _open(source if isinstance(source, bytes) else _read(Path(source)), name)


def kind_of(session: onnxruntime.InferenceSession) -> Literal["robot", "base", "external"]:
    """Tell a robot's policy, a base policy and an external environment's policy apart, by their tensors."""
    if any(node.name == "observation" for node in session.get_inputs()):
        return "external"
    return "base" if any(node.name == "action_chunk" for node in session.get_outputs()) else "robot"


def _open(contents: bytes, name: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more threads only spin, on networks this small
    options.log_severity_level = 4
    # A graph can name other files as its weights. They are then looked for where there can be none.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        return onnxruntime.InferenceSession(
            contents, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise UserError(
            f"{name} is cut short, damaged or not an ONNX file; give a file that `footwork export` wrote"
        ) from error


def metadata_of(session: onnxruntime.InferenceSession, name: str, kind: type[Info]) -> Info:
    """Read and validate a file's metadata, and refuse a format or a required key that is too new."""
    metadata = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY not in metadata:
        raise UserError(
            f"{name} is an ONNX file but not a footwork policy (it has no {METADATA_KEY!r} metadata); "
            "give a file that `footwork export` wrote, or convert it with `footwork import-policy`"
        )
    try:
        values = json.loads(metadata[METADATA_KEY])
    except (ValueError, RecursionError):
        values = None
    version = values.get("format") if isinstance(values, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{name} has metadata that is not JSON with a format number; export it again")
    if version > FORMAT:
        raise UserError(f"{name} has format {version}, and this footwork reads {FORMAT}; upgrade footwork")
    try:
        info = kind.model_validate(values)
    except ValidationError as error:
        raise UserError(
            f"{name} has malformed metadata ({fault_of(error, kind)}); export it again"
        ) from error
    for key in values.get("requires", ()):
        if key not in kind.model_fields:
            raise UserError(f"{name} requires {key!r}, which this footwork does not know; upgrade footwork")
    return info
