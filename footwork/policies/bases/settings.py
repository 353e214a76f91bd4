"""The settings of a base policy that footwork did not train, and which camera feeds each of its images."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator

from footwork.errors import UserError
from footwork.formats.dataset.units import Arm, Units, read_sweeps_deg
from footwork.formats.settings import Formerly, Settings

DEFAULT_RATE_HZ = 10.0
"""The rate of the built-in tasks' demonstrations."""
NO_CAMERA = "none"
_Pixels = Annotated[int, Field(ge=1, le=4096)]
_Key = Annotated[str, Field(min_length=1)]
_PREFIX = re.compile(r"^observation\.(images?\.)?")
_ON_THE_ARM = re.compile(r"wrist|hand|gripper|claw|(?<![a-z])arm", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"(cam|camera|image|img)[_-]?\d+", re.IGNORECASE)
ActionKind = Literal[
    "joint_targets", "joint_deltas", "end_effector_deltas", "libero", "droid", "droid_cartesian"
]


class BaseSettings(Settings):
    """The settings of a base policy that footwork did not train. Its own files describe themselves."""

    actions: Annotated[ActionKind, Formerly("joint_targets")] = "joint_targets"
    """What its actions are. That also sets the proprioceptive state that it gets; see docs/bases.md."""
    delta_gain: Annotated[Annotated[float, Field(gt=0, le=1000)] | None, Formerly(None)] = None
    """A factor on its deltas. Unset: 1, or the fraction that LIBERO's or DROID's arm covers in a step."""
    origin_m: Annotated[tuple[float, float, float] | None, Formerly(None)] = None
    """Where the arm's base is in the frame of the hand's position that it gets. Unset: 0, or LIBERO's."""
    inputs: Annotated[tuple[str, ...], Formerly(())] = ()
    """Which readings feed each input of a function or a plain ONNX file, such as joint_pos+object_pos=obs, or
    a LeRobot policy's observation.environment_state."""
    units: Units | None = None
    """The base's joint units. Unset: radians for a function or an ONNX file, and else degrees. range is -100
    to 100; in that and in degrees, the gripper is 0 to 100."""
    calibration: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """LeRobot's calibration file of the real arm that the base learnt on; it scales the gripper and range."""
    sweep_deg: tuple[Annotated[float, Field(gt=0, le=360)], ...] = ()
    """In place of that file: how far each joint of that arm turns, in degrees."""
    rate_hz: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Rows of a chunk per second. Unset: its actions' or its dataset's; the task's for a function; or 10."""
    cameras: tuple[str, ...] = ()
    """Which camera feeds each of the base's images, such as scene=top wrist=hand; none=side omits one."""
    device: str = "cpu"
    """Where a LeRobot policy runs, such as cuda."""
    noise_seed: Annotated[NonNegativeInt, Field(lt=2**63)] = 0
    """The seed of the noise from which a LeRobot flow or diffusion policy starts every chunk."""
    image_size: tuple[_Pixels, _Pixels] = (224, 224)
    """The height and width of the images for a server or a function."""
    camera_size: tuple[_Pixels, _Pixels] | None = None
    """That of the images that a server's policy was trained on, such as 480 640, if their shape differs. The
    cameras then give this shape, which is padded to the image size as openpi pads it."""
    state_key: _Key = "observation/state"
    """The server's name for the proprioceptive state."""
    prompt_key: _Key = "prompt"
    """The server's name for the instruction; none if it takes none."""
    action_key: _Key = "actions"
    """The server's or the ONNX file's name for the action chunk."""
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] = 60.0
    """How long a server may take over one answer."""
    concurrency: Annotated[int, Field(ge=1, le=256), Formerly(8)] = 8
    """The most requests to a server that are under way at once, each on a connection of its own."""

    @field_validator("inputs")
    @classmethod
    def _sums(cls, inputs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"\w+(\+\w+)*=.+", pair) for pair in inputs):
            raise ValueError("write each input as OURS=THEIRS, such as joint_pos+object_pos=obs")
        return inputs

    @property
    def readings_for(self) -> dict[str, list[str]]:
        """Our readings, to be laid end to end, by the base's name for the input."""
        return {theirs: ours.split("+") for ours, _, theirs in (pair.partition("=") for pair in self.inputs)}

    @property
    def needs_chain(self) -> bool:
        """Whether its actions are for a hand or a gripper, and not for each joint alike."""
        return self.actions not in ("joint_targets", "joint_deltas")

    @field_validator("cameras")
    @classmethod
    def _pairs(cls, cameras: tuple[str, ...]) -> tuple[str, ...]:
        pairs = [pair.partition("=") for pair in cameras]
        if not all(ours and theirs for ours, _, theirs in pairs):
            raise ValueError("write each camera as OURS=THEIRS, such as scene=top")
        if len({theirs for _, _, theirs in pairs}) < len(pairs):
            raise ValueError("name each image of the base once")
        return cameras

    @property
    def camera_for(self) -> dict[str, str]:
        """Our camera, by the base's name for the image."""
        return {theirs: ours for ours, _, theirs in (pair.partition("=") for pair in self.cameras)}

    def sweeps_of(self, arm: Arm) -> tuple[float, ...]:
        """How far each joint of the base's real arm turns, in degrees. Empty for the model's own limits."""
        return read_sweeps_deg(self.calibration, arm) if self.calibration else self.sweep_deg

    def for_policy_file(self, arm: Arm) -> dict[str, Any]:
        """The settings with which a residual opens this base again, on any computer."""
        portable = self.model_copy(update={"calibration": None, "sweep_deg": self.sweeps_of(arm)})
        return portable.model_dump(mode="json", exclude_defaults=True, exclude={"device", "concurrency"})


def match_cameras(
    images: Mapping[str, Sequence[str]], chosen: Mapping[str, str], owner: str
) -> dict[str, str]:
    """Our camera for each of `images`, which gives every name that the image goes by.

    `chosen` is the user's choice: our camera, by any of those names.
    """
    names = {key: [_PREFIX.sub("", name) for name in aliases] for key, aliases in images.items()}
    listed = ", ".join(aliases[0] for aliases in names.values()) or "none"
    camera_for: dict[str, str] = {}
    for theirs, ours in chosen.items():
        key = next((key for key, aliases in names.items() if _PREFIX.sub("", theirs) in aliases), None)
        if key is None:
            raise UserError(f"{owner} has no image {theirs!r}; its images are: {listed}")
        camera_for[key] = ours
    guesses = {key: _guess(aliases[0]) for key, aliases in names.items() if key not in camera_for}
    claims = [*camera_for.values(), *guesses.values()]
    for key, camera in guesses.items():
        if camera is None or claims.count(camera) > 1:
            name = names[key][0]
            raise UserError(
                f"{owner} takes the images {listed}, and it is not clear which camera {name!r} is; "
                f"set the cameras, as scene={name} or wrist={name}, or {NO_CAMERA}={name} to leave it out"
            )
        camera_for[key] = camera
    return {key: camera_for[key] for key in images if camera_for[key] != NO_CAMERA}


def _guess(name: str) -> str | None:
    if _SAYS_NOTHING.fullmatch(name):
        return None
    return "wrist" if _ON_THE_ARM.search(name) else "scene"
