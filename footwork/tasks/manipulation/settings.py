"""Everything about the arm's tasks that can be set."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from footwork.formats.settings import Amounts, Delays, Factors, Settings


class ArmRandomization(Settings):
    """Ranges are uniform, and drawn for each episode. Factors are relative to the model."""

    enabled: bool = True
    link_mass: Factors = (0.85, 1.15)
    payload_kg: Amounts = (0.0, 0.04)
    """On the gripper, such as a camera."""
    kp: Factors = (0.7, 2.0)
    """Wide, since a servo's gain is a setting whose physical value is not published."""
    kd: Factors = (0.8, 1.4)
    strength: Factors = (0.9, 1.3)
    armature: Factors = (0.7, 1.3)
    damping: Factors = (0.5, 3.0)
    joint_friction: Factors = (0.5, 1.5)
    action_delay_s: Delays = (0.0, 0.04)
    """From reading the servos to their new goals."""
    encoder_offset_rad: NonNegativeFloat = 0.01
    joint_pos_noise: NonNegativeFloat = 0.001


class PickRandomization(ArmRandomization):
    cube_mass: Factors = (0.5, 2.0)
    """Factor on 15 g."""
    friction: Factors = (0.6, 1.4)
    """Factor on 0.8, for the fingers, the cubes and the table."""
    object_pos_noise: NonNegativeFloat = 0.003
    object_pos_bias: NonNegativeFloat = 0.002
    object_yaw_noise: NonNegativeFloat = 0.1
    object_dropout: float = Field(default=0.1, ge=0, le=1)
    """The share of the time for which the tracker has lost an object."""
    camera_m: NonNegativeFloat = 0.004
    camera_rad: NonNegativeFloat = 0.015
    light: NonNegativeFloat = 0.1
    colour: NonNegativeFloat = 0.05


class ReachSettings(Settings):
    randomization: ArmRandomization = ArmRandomization()
    reward: Literal["shaped", "sparse"] = "shaped"
    """The sparse one pays only while the fingers are within 2 cm of the goal."""
    episode_s: float = Field(default=6.0, gt=0, le=86_400)


class PickSettings(Settings):
    randomization: PickRandomization = PickRandomization()
    reward: Literal["shaped", "sparse"] = "shaped"
    """The sparse one pays only while the named cube lies on the target, alone and let go."""
    episode_s: float = Field(default=7.0, gt=0, le=86_400)
    instruction: str | None = Field(default=None, min_length=1, max_length=1000)
    """A wording in place of the stock ones. It names one colour, or has {colour} where a random one goes."""
    cube: Literal["red", "green", "blue"] | None = None
    """Always ask for this cube. It is needed for an instruction that does not say its colour by name."""
