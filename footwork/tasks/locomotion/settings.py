"""Settings of a walking task. The defaults are for a quadruped."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from footwork.formats.settings import Settings
from footwork.tasks.legged import LeggedRandomization
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.rewards import Width


class Gait(Settings):
    """The gait clock, which times each foot's swing."""

    hz: float = Field(default=2.0, gt=0, le=25)
    """Strides per second."""
    lift_m: NonNegativeFloat = 0.09
    """How high a foot swings."""
    swing_fraction: float = Field(default=0.5, gt=0, le=0.5)
    """The fraction of a stride that a foot is in the air."""
    recovery_speed: NonNegativeFloat = 0.0
    """After a push faster than this, in m/s, a standing robot is rewarded for stepping to the clock for a
    moment. At 0 it is not, and the clock is silent at rest."""


class Weights(Settings):
    """Reward weights, per second. A term whose weight is 0 is left out."""

    alive: float = 3.5
    """Survival bonus. If it is too small, the penalties of exploration sink early rewards to zero."""
    track_lin_vel_xy: float = 3.0
    """Tracking of the commanded linear velocity."""
    track_ang_vel_z: float = 1.3
    """Tracking of the commanded yaw rate."""
    feet_swing_height: float = -15.0
    """Distance of each sole from the height that the gait clock asks for."""
    swing_load: float = -2.0
    """Load on feet that should be in the air."""
    contact_forces: float = 0.0
    """Foot forces beyond 1.3 times the robot's weight."""
    feet_slip: float = 0.0
    """Squared horizontal velocity of feet in contact."""
    feet_orientation: float = 0.0
    """Squared tilt of the soles."""
    feet_too_close: float = 0.0
    """Metres by which the left and right feet are too close sideways."""
    flat_orientation: float = -3.0
    """Squared sine of the base's tilt."""
    lin_vel_z: float = -0.3
    """Squared vertical velocity of the base."""
    ang_vel_xy: float = -0.03
    """Squared roll and pitch rates of the base."""
    base_height: float = -30.0
    """Squared error of the base's height."""
    pose: float = -0.1
    """Squared joint angles from the default pose, each over its action scale."""
    action_rate: float = -0.1
    """Squared change of the action."""
    action_jerk: float = -0.2
    """Squared second difference of the action."""
    stand_still: float = -0.5
    """Squared change of the action while the robot should stand."""
    torques: float = -0.1
    """Squared torques, each as a fraction of its limit."""
    joint_pos_limits: float = 0.0
    """Radians by which joints come within 0.05 rad of their limits."""
    collisions: float = -2.0
    """Number of bodies in contact, other than the feet."""


class WalkSettings(Settings):
    """Settings of velocity tracking on flat ground."""

    commands: VelocityCommands = VelocityCommands()
    gait: Gait = Gait()
    rewards: Weights = Weights()
    randomization: LeggedRandomization = LeggedRandomization()
    jerk_ramp_steps: Annotated[NonNegativeInt, SCHEDULE] = 1_000_000
    """The action_jerk penalty grows from a fifth to its full weight over these steps, to allow exploring."""
    lin_vel_std: Width = 0.4
    """The velocity error at which track_lin_vel_xy has fallen to 1/e, in m/s."""
    ang_vel_std: Width = 0.55
    """The yaw rate error at which track_ang_vel_z has fallen to 1/e, in rad/s."""
    height_fraction: PositiveFloat = 0.94
    """The base's target height, as a fraction of that in the default pose; legs give a little under load."""
    fall_fraction: float = Field(default=0.45, ge=0, lt=1)
    """An episode terminates when the base sinks below this fraction of its target height."""
    history: int = Field(default=2, ge=1, le=100)
    """How many frames of observations the actor sees."""
    episode_s: float = Field(default=20.0, gt=0, le=86_400)
    """The length of an episode."""
    tilt_limit: float = Field(default=0.9, gt=0, le=3.14)
    """The tilt that terminates an episode, in rad."""
