"""Everything about the hand's task that can be set."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from footwork.formats.settings import ORDERED, Delays, Factors, Settings

_Size = Annotated[float, Field(ge=0.5, le=1.5)]


class SpinRandomization(Settings):
    """Ranges are uniform, and drawn for each episode. Factors are relative to the model."""

    enabled: bool = True
    object_size: Annotated[tuple[_Size, _Size], ORDERED] = (0.85, 1.15)
    """Factor on a ball of 74 mm or a cube of 60 mm."""
    object_mass: Annotated[tuple[PositiveFloat, PositiveFloat], ORDERED] = (0.4, 2.0)
    """Factor on 80 g."""
    object_com_m: NonNegativeFloat = 0.002
    """How far the object's centre of mass may lie from its middle, along each axis."""
    friction: Factors = (0.6, 2.0)
    """Factor on 0.3, between the object and the hand's plastic."""
    tip_friction: Factors = (0.7, 1.6)
    """Factor on 0.7, for each rubber fingertip."""
    link_mass: Factors = (0.9, 1.1)
    kp: Factors = (0.8, 1.2)
    strength: Factors = (0.85, 1.15)
    damping: Factors = (0.8, 1.2)
    joint_friction: Factors = (0.5, 2.0)
    action_delay_s: Delays = (0.0, 0.03)
    """From reading the servos to their new goals."""
    encoder_offset_rad: NonNegativeFloat = 0.02
    joint_pos_noise: NonNegativeFloat = 0.005


class SpinRewards(Settings):
    """Weights, per second."""

    turn: float = 1.0
    """For each rad/s about the vertical, up to `top_speed`."""
    tumble: float = -0.05
    """For each rad/s about level axes."""
    off_centre: float = -0.3
    """For the square of the object's distance from the cradle, in units of 3 cm."""
    drop: float = -40.0
    """Paid for the one step in which the object falls."""
    pose: float = -0.03
    """For the squared angles from the default pose."""
    pull: float = -0.3
    """For the squared distances from the joints to their targets."""
    action_rate: float = -0.02


class SpinSettings(Settings):
    object: Literal["ball", "cube"] = "ball"
    """What the hand turns."""
    clockwise: bool = False
    """Seen from above."""
    top_speed: PositiveFloat = 1.2
    """In rad/s. Turning faster earns no more."""
    stroke_hz: float = Field(default=0.8, gt=0, le=5)
    """The rate of the clock that the fingers time their strokes by."""
    history: int = Field(default=2, ge=1, le=100)
    """How many steps of readings the policy sees."""
    rewards: SpinRewards = SpinRewards()
    randomization: SpinRandomization = SpinRandomization()
    episode_s: float = Field(default=20.0, gt=0, le=86_400)
