"""What has to be said about a base policy that footwork did not train."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, field_validator

from footwork.formats.lerobot_units import Units
from footwork.formats.settings import Settings

DEFAULT_RATE_HZ = 10.0
"""That of the SO-101's tasks, and so of their demonstrations."""
NO_CAMERA = "none"
_Pixels = Annotated[int, Field(ge=1, le=4096)]
_Key = Annotated[str, Field(min_length=1)]


class BaseSettings(Settings):
    """For LeRobot and remote bases. An exported base describes itself."""

    units: Units = "degrees"
    """The base's, for joints. range is -100 to 100; there and in degrees, the gripper is 0 to 100."""
    rate_hz: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Rows of a chunk per second. Unset: that of a LeRobot policy's dataset if it is found, or else 10."""
    cameras: tuple[str, ...] = ()
    """Which camera feeds each of the base's images, such as scene=top wrist=hand; none=side omits one."""
    device: str = "cpu"
    """Where a LeRobot policy runs, such as cuda."""
    noise_seed: Annotated[NonNegativeInt, Field(lt=2**63)] = 0
    """Chooses the noise from which a LeRobot flow or diffusion policy starts every chunk."""
    image_size: tuple[_Pixels, _Pixels] = (224, 224)
    """The height and width of the images sent to a server."""
    state_key: _Key = "observation/state"
    """The server's name for the joint positions."""
    prompt_key: _Key = "prompt"
    """The server's name for the instruction."""
    action_key: _Key = "actions"
    """The server's name for the action chunk."""
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] = 60.0
    """How long a server may take over one answer."""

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
