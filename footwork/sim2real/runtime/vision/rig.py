"""The rig file: which cameras there are, and where the poses of objects come from."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from footwork.errors import UserError
from footwork.formats import settings_file
from footwork.formats.settings import Settings
from footwork.sim2real.runtime.vision.pinhole import Pinhole

MARKERS = "markers"
_Pixels = Annotated[int, Field(ge=16, le=8192)]


class RigCamera(Settings):
    source: Annotated[int, Field(ge=0, le=999)] | Annotated[str, Field(min_length=1)]
    """An index, a device, a stream's address, or the address of a .jpg that is always current."""
    size: tuple[_Pixels, _Pixels] | None = None
    """Width and height. Another size may be another crop of the sensor, so a pose holds only for this one."""
    zoom: float = Field(default=1.0, ge=1, le=10)
    """Narrows a lens that is wider than the one in training, for a camera without a `pose`."""
    pose: Pinhole | None = None
    trained: Pinhole | None = None
    """The camera of training. With `pose`, pictures are redrawn as that one would see the table."""

    @field_validator("source", mode="before")
    @classmethod
    def _index_in_quotes(cls, source: object) -> object:
        return int(source) if isinstance(source, str) and source.strip().isdecimal() else source


class Rig(Settings):
    cameras: dict[str, RigCamera] = Field(default_factory=dict)
    """By the task's names for them."""
    objects: str = MARKERS
    """Or the http address of a tracker of your own."""

    @model_validator(mode="after")
    def _objects_have_a_source(self) -> Self:
        if self.objects != MARKERS and not self.objects.startswith(("http://", "https://")):
            raise ValueError(f'objects must be "{MARKERS}", or an address that starts with http://')
        return self

    def camera(self, name: str) -> RigCamera:
        if name not in self.cameras:
            raise UserError(
                f"the rig lacks the camera {name!r}, and has {', '.join(self.cameras) or 'none'}; add it"
            )
        return self.cameras[name]


def read(path: Path) -> Rig:
    try:
        return Rig.model_validate(settings_file.read(path))
    except ValidationError as error:
        fault = settings_file.fault_of(error, Rig)
        raise UserError(f"{path} is not a rig file ({fault}); see docs/deploying-so101.md") from error


def write(path: Path, rig: Rig) -> None:
    settings_file.write(path, rig.model_dump(exclude_defaults=True))
