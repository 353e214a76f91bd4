"""Everything about a walking task that can be set. The defaults are for a quadruped."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from footwork.formats.settings import ORDERED, Amounts, Delays, Factors, Settings
from footwork.tasks.locomotion.commands import VelocityCommands

Width = Annotated[float, Field(ge=1e-3)]


class Gait(Settings):
    hz: float = Field(default=2.0, gt=0, le=25)
    """Strides per second."""
    lift_m: NonNegativeFloat = 0.09
    """How high a foot swings."""
    swing_share: float = Field(default=0.5, gt=0, le=0.5)
    """The share of a stride that a foot is in the air."""
    recovery_speed: NonNegativeFloat = 0.0
    """After a push faster than this, in m/s, a standing robot is paid to step to the clock for a moment. At 0
    it is not, and the clock is silent at rest."""


class Weights(Settings):
    """Per second. A term whose weight is 0 is left out."""

    alive: float = 2.3
    speed: float = 2.3
    turn: float = 1.3
    foot_timing: float = -15.0
    swing_load: float = -2.0
    stamping: float = 0.0
    foot_slip: float = 0.0
    foot_tilt: float = 0.0
    feet_too_close: float = 0.0
    tilt: float = -3.0
    bounce: float = -0.3
    wobble: float = -0.03
    height: float = -30.0
    pose: float = -0.1
    action_rate: float = -0.1
    action_jerk: float = -0.12
    fidgeting: float = -0.5
    effort: float = -0.1
    near_limits: float = 0.0
    collisions: float = -2.0


class Randomization(Settings):
    """Ranges are uniform, and drawn for each episode. Factors and amounts are relative to the model."""

    enabled: bool = True
    friction: Factors = (0.35, 1.7)
    """Factor on the ground's friction of 0.8."""
    spin_friction_m: NonNegativeFloat = 0.02
    """The most torque with which twisting feet resist a turn, over the robot's weight."""
    link_mass: Factors = (0.85, 1.15)
    inertia: Factors = (0.8, 1.2)
    payload: Amounts = (-0.05, 0.2)
    """Added to the base, as a share of the robot's mass."""
    base_com_m: NonNegativeFloat = 0.03
    kp: Factors = (0.9, 1.1)
    kd: Factors = (0.8, 1.2)
    strength: Factors = (0.85, 1.1)
    """Factor on all motors' torque, as from a low battery."""
    armature: Factors = (0.6, 1.5)
    damping: Factors = (0.3, 2.0)
    joint_friction: Factors = (0.0, 2.0)
    steady_force: NonNegativeFloat = 0.02
    """On the base, as a share of the robot's weight."""
    action_delay_s: Delays = (0.0, 0.025)
    sensor_delay_s: Delays = (0.0, 0.005)
    encoder_offset_rad: NonNegativeFloat = 0.03
    joint_pos_noise: NonNegativeFloat = 0.01
    joint_vel_noise: NonNegativeFloat = 0.7
    tilt_noise: NonNegativeFloat = 0.025
    tilt_bias: NonNegativeFloat = 0.02
    gyro_noise: NonNegativeFloat = 0.15
    gyro_bias: NonNegativeFloat = 0.02
    push_speed: NonNegativeFloat = 0.9
    push_spin: NonNegativeFloat = 0.5
    push_interval_s: PositiveFloat = 3.0
    push_ramp_steps: Annotated[tuple[NonNegativeInt, NonNegativeInt], ORDERED] = (
        0,
        1_500_000,
    )
    """Pushes grow from nothing to their full size between these step counts."""


class WalkSettings(Settings):
    commands: VelocityCommands = VelocityCommands()
    gait: Gait = Gait()
    rewards: Weights = Weights()
    randomization: Randomization = Randomization()
    jerk_ramp_steps: NonNegativeInt = 2_500_000
    """The cost of jerk grows from a fifth to the whole over these steps, so as not to stifle exploring."""
    speed_width: Width = 0.4
    """The speed error at which its reward has fallen to 1/e, in m/s."""
    turn_width: Width = 0.55
    """The same for the yaw rate, in rad/s."""
    height_share: PositiveFloat = 0.94
    """The base's height to hold, as a share of that in the default pose; legs give a little under load."""
    fall_share: float = Field(default=0.45, ge=0, lt=1)
    """An episode ends when the base sinks below this share of that height."""
    history: int = Field(default=2, ge=1, le=100)
    """How many frames of readings the actor sees."""
    episode_s: float = Field(default=20.0, gt=0, le=86_400)
    tilt_limit: float = Field(default=0.9, gt=0, le=3.14)
    """The tilt that ends an episode, in rad."""
