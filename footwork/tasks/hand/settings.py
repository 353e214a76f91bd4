"""Settings of in-hand rotation."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from footwork.formats.settings import ORDERED, Delays, Factors, Settings
from footwork.tasks.actuation import Control
from footwork.tasks.randomization import MotorRandomization
from footwork.tasks.recipe import SCHEDULE

_Size = Annotated[float, Field(ge=0.5, le=1.5)]
_Change = Annotated[float, Field(ge=-0.006, le=0.006)]


class SpinRandomization(MotorRandomization):
    """Domain randomization of a hand and its object. Ranges are uniform, and drawn for each episode."""

    object_size: Annotated[tuple[_Size, _Size], ORDERED] = (0.85, 1.15)
    """Factor on a ball of 74 mm or a cube of 60 mm."""
    object_mass: Annotated[tuple[PositiveFloat, PositiveFloat], ORDERED] = (0.4, 2.0)
    """Factor on 80 g."""
    object_com_m: NonNegativeFloat = 0.002
    """How far the object's centre of mass may lie from its middle, along each axis."""
    rolling_nm: Factors = (0.0002, 0.002)
    """A dry friction against the object's turning, about each of its axes."""
    tilt_rad: NonNegativeFloat = 0.08
    """How far gravity on the object may lean along x and y, as from a mount that is askew."""
    nudge_m_s: NonNegativeFloat = 0.15
    """The largest velocity kick to the object, about every 3 s."""
    friction: Factors = (0.6, 2.0)
    """Factor on 0.3, between the object and the hand's plastic."""
    tip_friction: Factors = (0.7, 1.6)
    """Factor on 0.7, for each rubber fingertip."""
    tip_radius_m: Annotated[tuple[_Change, _Change], ORDERED] = (-0.001, 0.003)
    """Added to 12 mm, for each fingertip."""
    link_mass: Factors = (0.9, 1.1)
    """Factor on each link's mass and inertia."""
    kp: Factors = (0.8, 1.2)
    kd: Factors = (1.0, 1.0)
    armature: Factors = (1.0, 1.0)
    strength: Factors = (0.85, 1.15)
    damping: Factors = (0.8, 1.2)
    joint_friction: Factors = (0.5, 2.0)
    action_delay_s: Delays = (0.0, 0.04)
    encoder_offset_rad: NonNegativeFloat = 0.02
    joint_pos_noise: NonNegativeFloat = 0.005


class SpinRewards(Settings):
    """Reward weights, per second."""

    object_ang_vel_z: float = 1.0
    """For each rad/s about the vertical, up to `top_speed`."""
    object_ang_vel_xy: float = -0.35
    """For each rad/s about level axes."""
    object_offset: float = -0.5
    """For each 25 mm that the object strays from the cradle, beyond the first."""
    drop: float = -30.0
    """For the one step in which the object falls."""
    fingertip_distance: float = -0.3
    """For each 25 mm from the object to the average fingertip's middle, beyond the first."""
    finger_collisions: float = -0.2
    """For each pair of links of two fingers that touch, and less as they part."""
    pose: float = 0.0
    """For the squared angles from the default pose."""
    target_error: float = -0.5
    """For the squared distances from the joints to their targets."""
    action_rate: float = -0.005
    """For the squared change of the action."""


class SpinSettings(Settings):
    """Settings of in-hand rotation."""

    object: Literal["ball", "cube"] = "ball"
    """What the hand turns."""
    clockwise: bool = False
    """Turn clockwise, as seen from above."""
    top_speed: PositiveFloat = 1.5
    """The angular velocity past which the reward stops growing, in rad/s."""
    stroke_hz: float = Field(default=0.7, gt=0, le=5)
    """The rate of the clock that the fingers time their strokes by."""
    history: int = Field(default=1, ge=1, le=100)
    """How many frames of observations the actor sees."""
    rewards: SpinRewards = SpinRewards()
    tumble_ramp_steps: Annotated[NonNegativeInt, SCHEDULE] = 300_000
    """The object_ang_vel_xy penalty grows over these steps; at first it would keep the fingers away."""
    randomization: SpinRandomization = SpinRandomization()
    control: Control = Control()
    episode_s: float = Field(default=20.0, gt=0, le=86_400)
    """The length of an episode."""
