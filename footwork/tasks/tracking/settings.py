"""Everything about motion tracking that can be set."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator, model_validator

from footwork import robots
from footwork.errors import UserError
from footwork.formats.clip import Clip
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import Settings
from footwork.tasks.legged import LeggedRandomization
from footwork.tasks.rewards import Width
from footwork.tasks.settings import FileName, TaskSettings
from footwork.tasks.tracking.clips import read_clips

_LIMBS = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")


class Weights(Settings):
    """Per second. A term whose weight is 0 is left out."""

    alive: float = 1.0
    bodies: float = 2.0
    feet: float = 1.5
    position: float = 1.5
    rotation: float = 1.0
    speed: float = 1.0
    spin: float = 0.5
    joints: float = 0.5
    swing_load: float = -2.0
    stamping: float = -1.0
    foot_slip: float = -0.5
    action_rate: float = -0.1
    action_jerk: float = -0.1
    fidgeting: float = -0.7
    effort: float = -0.1
    collisions: float = -0.5


class Widths(Settings):
    """The error at which each reward has fallen to half, in m, rad and s."""

    bodies: Width = 0.06
    feet: Width = 0.06
    position: Width = 0.15
    rotation: Width = 0.15
    speed: Width = 0.3
    spin: Width = 1.0
    joints: Width = 0.12


class Sampling(Settings):
    """Where training episodes start. Those that are left start anywhere along a clip."""

    standing: float = Field(default=0.12, ge=0, le=1)
    """The share that start standing, as on the robot."""
    failures: float = Field(default=0.4, ge=0, le=1)
    """The share that start shortly before a place where the policy has been failing."""
    noise: NonNegativeFloat = 1.0
    """A factor on how far a start is off the clip."""
    episode_s: PositiveFloat = 5.0
    """The longest training episode. Others last the whole clip."""

    @model_validator(mode="after")
    def _shares(self) -> Self:
        if self.standing + self.failures > 1:
            raise ValueError("standing and failures must add up to 1 at most")
        return self


class TrackSettings(TaskSettings):
    """The settings of motion tracking."""

    short_flags = ("motion",)

    motion: tuple[FileName, ...] = ()
    """Motion files, CSV or NPZ. With none, the clip is a squat, a few steps and a wave."""
    fps: PositiveFloat | None = None
    """In place of the motion files' own frame rate. A CSV file that states none counts as 30."""
    clips: tuple[Clip, ...] = Field(default=(), repr=False)
    """What was read from those files, so that a run needs them only once."""
    joints: tuple[str, ...] = ("*hip*", "*knee*", "*ankle*", "waist*")
    """Shell patterns of the joints that the network corrects; '*' for all. The others follow the clip."""
    torque_share: PositiveFloat = 0.6
    """A full action moves a target by as much as gives this share of the motor's torque."""
    bodies: tuple[str, ...] = Field(
        default=("torso_link", *(f"{side}_{limb}_link" for side in ("left", "right") for limb in _LIMBS)),
        min_length=1,
    )
    """The links whose positions are tracked."""
    rewards: Weights = Weights()
    widths: Widths = Widths()
    sampling: Sampling = Sampling()
    randomization: LeggedRandomization = LeggedRandomization(
        friction=(0.5, 1.7),
        spin_friction_m=0.0,
        link_mass=(0.9, 1.1),
        payload=(-0.03, 0.1),
        armature=(0.4, 1.5),
        steady_force=0.01,
        encoder_offset_rad=0.015,
        joint_vel_noise=0.5,
        tilt_noise=0.02,
        tilt_bias=0.015,
        push_speed=0.3,
        push_spin=0.3,
        push_interval_s=3.0,
        push_ramp_steps=(1_500_000, 5_000_000),
    )
    jerk_ramp_steps: NonNegativeInt = 5_000_000
    """The cost of jerk grows from a fifth to the whole over these steps, so as not to stifle exploring."""
    lost_m: PositiveFloat = 0.4
    """An episode fails when a body is this far from its place around the root, or the root half as far in
    height."""
    tilt_margin: PositiveFloat = 0.3
    """It also fails when the robot tilts by this much more than the clips ever do, in rad."""
    history: int = Field(default=1, ge=1, le=100)
    """How many frames of readings the actor sees."""

    @field_validator("motion", mode="before")
    @classmethod
    def _one_or_several(cls, files: Any) -> Any:
        return (files,) if isinstance(files, Path | str) else files

    def with_files_read(self, robot: robots.Robot | None, given: Collection[str]) -> Self:
        # The clips in an earlier run's settings file stand in only for files that have gone.
        gone = self.clips and "motion" not in given and not all(map(os.path.exists, self.motion))
        if "clips" in given or gone:
            return self
        clips = read_clips(robot or robots.load("g1"), self.motion, self.fps) if self.motion else ()
        return self.model_copy(update={"clips": clips})

    def for_policy_file(self) -> Self:
        return self.model_copy(update={"clips": ()})

    def from_policy_file(self, info: PolicyInfo, changed: Collection[str], name: str) -> Self:
        if not info.clips:
            return self
        if {"motion", "fps", "clips"} & set(changed):
            raise UserError(f"{name} plays the clips that are inside it; train again for others")
        return self.model_copy(update={"clips": info.clips})
