"""Settings of a walking task. The defaults are for a quadruped."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat

from footwork.formats.settings import Formerly, Settings
from footwork.tasks.actuation import Control
from footwork.tasks.legged import LeggedRandomization
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.locomotion.gait import Gait
from footwork.tasks.locomotion.terrain import TerrainSettings
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.rewards import Width

_Newer = Annotated[float, Formerly(0.0)]


class Weights(Settings):
    """Reward weights, per second. A term whose weight is 0 is left out."""

    alive: float = 4.0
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
    """Foot forces beyond 1.3 times their share of the robot's weight."""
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
    touchdown: _Newer = -16.0
    """Squared speed at which feet land, over g times the base's height."""
    feet_clearance: _Newer = -25.0
    """Metres by which each sole stays below three quarters of the height that the gait clock asks for."""
    joint_vel_limits: _Newer = -3.0
    """How far joint speeds pass 55% of their motors' limits."""
    torque_limits: _Newer = -2.0
    """How far torques pass 80% of their motors' limits."""
    motion_at_rest: _Newer = 0.0
    """Angular speed of the base while the robot should stand."""
    track_mean_vel: _Newer = 0.0
    """Close tracking of the whole command, averaged over about a step."""
    capture_point: _Newer = 0.0
    """Metres from the middle of the feet to the capture point, which keeps a biped balanced."""
    arm_swing: _Newer = 0.0
    """Metres by which the hands miss swinging against the legs. It needs whole_body."""


class WalkSettings(Settings):
    """Settings of velocity tracking."""

    commands: VelocityCommands = VelocityCommands(standing_fraction=0.2)
    gait: Gait = Gait()
    rewards: Weights = Weights()
    randomization: LeggedRandomization = LeggedRandomization(push_speed=1.5, push_ramp_steps=(0, 700_000))
    control: Control = Control()
    whole_body: Annotated[bool, Formerly(False)] = False
    """Actions also move the joints that the robot otherwise holds still, such as its waist and arms."""
    on_terrain: Annotated[bool, Formerly(False)] = False
    """Train on generated terrain in place of flat ground. go2-rough always does."""
    terrain: Annotated[TerrainSettings, Formerly(TerrainSettings())] = TerrainSettings()
    jerk_ramp_steps: Annotated[NonNegativeInt, SCHEDULE] = 1_000_000
    """The action_jerk, touchdown and joint_vel_limits penalties grow from a fifth to their full weights over
    these steps, to allow exploring."""
    lin_vel_std: Width = 0.4
    """The velocity error at which track_lin_vel_xy has fallen to 1/e, in m/s."""
    ang_vel_std: Width = 0.55
    """The yaw rate error at which track_ang_vel_z has fallen to 1/e, in rad/s."""
    height_fraction: PositiveFloat = 0.9
    """The base's target height, as a fraction of that in the default pose; legs give a little under load."""
    fall_fraction: float = Field(default=0.45, ge=0, lt=1)
    """An episode terminates when the base sinks below this fraction of its target height."""
    history: int = Field(default=2, ge=1, le=100)
    """How many frames of observations the actor sees."""
    episode_s: float = Field(default=20.0, gt=0, le=86_400)
    """The length of an episode."""
    tilt_limit: float = Field(default=0.9, gt=0, le=3.14)
    """The tilt that terminates an episode, in rad."""


class RoughSettings(WalkSettings):
    """Settings of velocity tracking on generated terrain."""
