"""The settings of visual domain randomization."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat

from footwork.errors import unknown
from footwork.formats.settings import ORDERED, Factors, Formerly, Settings, overrides

_Fraction = Annotated[float, Field(ge=0, le=1), Formerly(0.0)]
_Size = Annotated[NonNegativeFloat, Formerly(0.0)]
_Zoom = Annotated[float, Field(ge=0, le=0.5), Formerly(0.0)]
_Count = Annotated[int, Field(ge=0, le=64)]
_Blur = Annotated[float, Field(ge=0, le=8)]


class VisualSettings(Settings):
    """Visual domain randomization. Each kind has random numbers of its own, drawn for each episode."""

    camera_m: NonNegativeFloat = 0.004
    """The largest error of a camera's position, along each axis."""
    camera_rad: NonNegativeFloat = 0.015
    """The largest error of a camera's orientation, about each axis."""
    light: NonNegativeFloat = 0.1
    """The largest change of brightness, which runs from 0 to 1."""
    colour: NonNegativeFloat = 0.05
    """The largest change of a body's red, green or blue, which run from 0 to 1."""
    fixed_camera_m: _Size = 0.02
    """The largest further error of the position of a camera that is fixed in the world."""
    fixed_camera_rad: _Size = 0.03
    """The largest further error of such a camera's orientation."""
    fixed_camera_fov: _Zoom = 0.05
    """The largest error of such a camera's field of view, as a fraction of it."""
    link_camera_fov: _Zoom = 0.02
    """The largest error of the field of view of a camera on a link, as a fraction of it."""
    table_colour: _Fraction = 0.85
    """The fraction of episodes in which the table has another colour."""
    table_texture: _Fraction = 0.65
    """The fraction of episodes in which the table has a texture, such as wood, checks or blotches."""
    background: _Fraction = 0.6
    """The fraction of episodes in which the table has edges, with walls and a room behind them."""
    distractors: Annotated[tuple[_Count, _Count], ORDERED, Formerly((0, 0))] = (0, 6)
    """The number of things on the table that are only drawn."""
    robot_colour: _Fraction = 0.8
    """The fraction of episodes in which the robot has other colours."""
    robot_shape: _Fraction = 0.8
    """The fraction of episodes in which the robot's parts are drawn in other sizes, with lumps and cables."""
    item_colour: _Fraction = 0.2
    """The largest change of an item's brightness and saturation, as a fraction. Its hue stays."""
    lighting: _Fraction = 0.85
    """The fraction of episodes with light from other directions, which may be uneven or glare."""
    brightness: Annotated[Factors, Formerly((1.0, 1.0))] = (0.5, 1.55)
    """Factor on all light. The middle of the range is the most likely."""
    colour_cast: _Fraction = 0.2
    """The largest change of the light's red against its blue, as a fraction of each."""
    shadows: _Fraction = 0.6
    """The fraction of episodes with shadows."""
    exposure: Annotated[Factors, Formerly((1.0, 1.0))] = (0.75, 1.3)
    """Factor on each camera's brightness. The middle of the range is the most likely."""
    tone: _Fraction = 0.7
    """The fraction of cameras with their own white balance, saturation, tone curve and vignetting."""
    blur_px: Annotated[tuple[_Blur, _Blur], ORDERED, Formerly((0.0, 0.0))] = (0.0, 0.9)
    """The standard deviation of each camera's blur, in pixels."""
    pixel_noise: Annotated[Factors, Formerly((0.0, 0.0))] = (0.0, 0.03)
    """The standard deviation of each camera's noise, where white is 1."""

    def only(self, *names: str, **values: Any) -> "VisualSettings":
        """Keep the named kinds as they are, give others `values`, and switch the rest off."""
        kinds = VisualSettings.model_fields
        for name in names:
            if name not in kinds:
                raise unknown("visual setting", name, kinds)
        off = dict.fromkeys(kinds, 0.0) | overrides.former_values(VisualSettings())
        return overrides.apply(VisualSettings(), off | {name: getattr(self, name) for name in names} | values)
