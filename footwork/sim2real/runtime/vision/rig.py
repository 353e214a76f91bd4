"""The rig file: the cameras, the tracked objects, and where their poses come from.

Poses are in the arm's base frame, whose plane z = 0 is the table.
"""

import json
import math
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, ValidationError, field_validator, model_validator

from footwork.errors import UserError
from footwork.formats.policy_file import Camera
from footwork.formats.settings import Settings
from footwork.formats.settings import file as settings_file

Vector = tuple[float, float, float]


class Pinhole(Settings):
    """A pinhole camera: square pixels about the middle of the image, and no distortion."""

    pos: Vector
    """The camera's position, in metres."""
    looks_at: Vector
    """A point on its optical axis."""
    up: Vector
    """The direction that is up in its images."""
    fovy_deg: float = Field(gt=1, lt=170)
    """Its vertical field of view."""

    @model_validator(mode="after")
    def _sees_the_table(self) -> Self:
        if np.linalg.norm(np.cross(np.subtract(self.looks_at, self.pos), self.up)) < 1e-6:
            raise ValueError("looks_at must differ from pos, and up must not lie along the line between them")
        if not 0.02 < self.pos[2] < 10:
            raise ValueError("pos must be above the table, in metres")
        return self

    @property
    def rotation(self) -> np.ndarray:
        """The rotation from the base's axes to OpenCV's for a camera: right, down and ahead."""
        ahead = np.subtract(self.looks_at, self.pos)
        right = np.cross(ahead, self.up)
        rows = np.stack([right, np.cross(ahead, right), ahead])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def is_like(self, camera: Camera) -> bool:
        """Whether this is a policy file's fixed camera, to within a millimetre and a tenth of a degree."""
        (w, *axis), own = camera.quat, np.diag([1.0, -1.0, -1.0])  # it looks along its -z, with y up
        rotation = own + 2 * np.cross(axis, np.cross(axis, own) + w * own)
        return bool(
            camera.body == "world"
            and math.dist(self.pos, camera.pos) < 0.001
            and abs(self.fovy_deg - camera.fovy_deg) < 0.1
            and np.allclose(self.rotation, rotation, atol=math.radians(0.1))
        )

    def matrix(self, height: int, width: int) -> np.ndarray:
        """The intrinsic matrix for images of this size."""
        return camera_matrix(height / 2 / math.tan(math.radians(self.fovy_deg) / 2), height, width)

    def from_plane(self, height: int, width: int, z_m: float = 0.0) -> np.ndarray:
        """The homography from (x, y) on a level plane to pixels."""
        columns = np.column_stack([(1, 0, 0), (0, 1, 0), np.subtract((0, 0, z_m), self.pos)])
        return np.asarray(self.matrix(height, width) @ self.rotation @ columns)


def camera_matrix(focal_px: float, height: int, width: int) -> np.ndarray:
    """Make the intrinsic matrix of a camera whose principal point is the image's middle."""
    return np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])


def mapped(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (N, 2) points through a homography."""
    projected = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return np.asarray(projected[:, :2] / projected[:, 2:])


MARKERS = "markers"
MARKER_NUMBERS = (*range(10), *range(25, 50))
"""Those of OpenCV's dictionary 4X4_50 that the calibration sheet leaves free."""
_Offset = Annotated[float, Field(ge=-1, le=1)]
_Shade = Annotated[float, Field(ge=0, le=1)]
_Pixels = Annotated[int, Field(ge=16, le=8192)]


class RigCamera(Settings):
    """One camera of a rig."""

    source: Annotated[int, Field(ge=0, le=999)] | Annotated[str, Field(min_length=1)]
    """An index, a device, a stream's address, or the address of a .jpg that is always current."""
    size: tuple[_Pixels, _Pixels] | None = None
    """Width and height. Another size may be another crop of the sensor, so a pose holds only for this one."""
    zoom: float = Field(default=1.0, ge=1, le=10)
    """Narrows a lens that is wider than the one in training, for a camera without a `pose`."""
    pose: Pinhole | None = None
    """Its pose and lens, as `footwork inspect` measures them."""
    trained: Pinhole | None = None
    """The camera of training. With `pose`, images are redrawn as that one would see the table."""

    @field_validator("source", mode="before")
    @classmethod
    def _index_in_quotes(cls, source: object) -> object:
        return int(source) if isinstance(source, str) and source.strip().isdecimal() else source


class TrackedObject(Settings):
    """An object that the tracker reports, and the ArUco marker on top of it. Lengths are in metres."""

    marker: int
    """Its marker's number in OpenCV's dictionary 4X4_50."""
    marker_m: float = Field(gt=0, le=0.1)
    """The marker's side, with its dark border."""
    width_m: float = Field(gt=0, le=0.1)
    """The width of the sticker that carries the marker."""
    height_m: float = Field(ge=0, le=1)
    """The marker's height while the object lies on the table. With 0 it is a target, and a disc."""
    rgb: tuple[_Shade, _Shade, _Shade] = (1.0, 1.0, 1.0)
    """The sticker's colour."""
    offset_m: tuple[_Offset, _Offset, _Offset] | None = None
    """The marker's centre from the object's origin, in the object's axes. The marker is level, with its
    right along x. By default it is straight above the origin, by half of `height_m`."""

    @field_validator("marker")
    @classmethod
    def _is_not_the_sheets(cls, number: int) -> int:
        if number not in MARKER_NUMBERS:
            raise ValueError("give 0 to 9 or 25 to 49; the calibration sheet has the others")
        return number


_PRINTED = json.loads((Path(__file__).parents[3] / "assets" / "markers.json").read_text("utf-8"))


class Rig(Settings):
    """The contents of a rig file."""

    cameras: dict[str, RigCamera] = Field(default_factory=dict)
    """The cameras, by the task's names for them."""
    objects: str = MARKERS
    """Where the poses of objects come from: "markers", or the http address of a tracker of your own."""
    tracked: dict[str, TrackedObject] = Field(default={k: TrackedObject(**x) for k, x in _PRINTED.items()})
    """The objects, by the task's names for them. By default, those that `footwork markers` prints."""

    @model_validator(mode="after")
    def _objects_have_a_source(self) -> Self:
        if self.objects != MARKERS and not self.objects.startswith(("http://", "https://")):
            raise ValueError(f'objects must be "{MARKERS}", or an address that starts with http://')
        if len({x.marker for x in self.tracked.values()}) < len(self.tracked):
            raise ValueError("each tracked object needs a marker of its own")
        return self

    def camera(self, name: str) -> RigCamera:
        """Find a camera by name, or raise `UserError`."""
        if name not in self.cameras:
            raise UserError(
                f"the rig lacks the camera {name!r}, and has {', '.join(self.cameras) or 'none'}; add it"
            )
        return self.cameras[name]


def read(path: Path) -> Rig:
    """Read and check a rig file, in TOML or JSON."""
    try:
        return Rig.model_validate(settings_file.read(path))
    except ValidationError as error:
        fault = settings_file.fault_of(error, Rig)
        raise UserError(f"{path} is not a rig file ({fault}); see docs/deploying-so101.md") from error


def write(path: Path, rig: Rig) -> None:
    """Write a rig file, without the values that are defaults."""
    settings_file.write(path, rig.model_dump(exclude_defaults=True))
