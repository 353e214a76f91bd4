"""Settings of motion tracking."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator, model_validator

from footwork import robots
from footwork.errors import UserError
from footwork.formats.motion.clip import Clip
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import Formerly, Settings, overrides
from footwork.robots.retargeting.humanoid import find_humanoid
from footwork.tasks.actuation import Control
from footwork.tasks.legged import LeggedRandomization
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.rewards import Width
from footwork.tasks.settings import FileName, TaskSettings
from footwork.tasks.tracking.clips import CONTROL_DT, can_track, read_clips, size_of, suits_routine

LONGEST_CONTROL_DT = 0.1
"""A clip's blends take steps, which need several rows each."""
_LIMBS = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")
# Motions are alike at equal Froude numbers, so each quantity goes with a power of the size.
_POWERS_OF_SIZE = {
    **dict.fromkeys(("widths.body_pos", "widths.feet_pos", "widths.root_pos", "lost_m"), 1.0),
    "lost_height_m": 1.0,
    **dict.fromkeys(("widths.root_lin_vel", "randomization.push_speed", "recovery_speed"), 0.5),
    "randomization.base_com_m": 1.0,
    "rewards.capture_point": -1.0,
}


class Weights(Settings):
    """Reward weights, per second. A term whose weight is 0 is left out."""

    alive: float = 6.0
    """Survival bonus."""
    track_body_pos: float = 3.0
    """Tracking of the links' positions relative to the root."""
    track_feet_pos: float = 1.5
    """Tracking of the feet's positions."""
    track_root_pos: float = 1.0
    """Tracking of the root's position."""
    track_root_orientation: float = 1.0
    """Tracking of the root's orientation."""
    track_root_lin_vel: float = 1.0
    """Tracking of the root's linear velocity."""
    track_root_ang_vel: float = 0.5
    """Tracking of the root's angular velocity."""
    track_joint_pos: float = 0.5
    """Tracking of the corrected joints' angles."""
    capture_point: Annotated[float, Formerly(0.0)] = -3.0
    """Error in where the capture point is from the feet, in m."""
    recovery_step: Annotated[float, Formerly(0.0)] = 2.5
    """Lifting a foot after a push, while the capture point is beyond the feet."""
    missed_step: Annotated[float, Formerly(0.0)] = -4.0
    """Lifting no foot while off balance, where the clip has no step coming."""
    swing_load: float = -2.0
    """Load on feet that should be in the air."""
    missed_flight: Annotated[float, Formerly(0.0)] = -4.0
    """Touching the floor while the clip has both feet off it."""
    contact_forces: float = -1.0
    """Foot forces beyond 1.3 times the robot's weight."""
    feet_slip: float = -0.5
    """Squared horizontal velocity of feet in contact."""
    action_rate: float = -0.07
    """Squared change of the action."""
    action_jerk: float = -0.05
    """Squared second difference of the action."""
    stand_still: float = -0.4
    """Squared change of the action while the clip is still."""
    motion_at_rest: Annotated[float, Formerly(0.0)] = -2.5
    """The root's angular speed while the clip is still."""
    torques: float = -0.1
    """Squared torques, each as a fraction of its limit."""
    collisions: float = -0.5
    """Number of bodies in contact that the clip does not have on the floor."""


class Widths(Settings):
    """Widths of the tracking kernels."""

    body_pos: Width = 0.06
    """The error at which track_body_pos has fallen to half, in m."""
    feet_pos: Width = 0.06
    """The error at which track_feet_pos has fallen to half, in m."""
    root_pos: Width = 0.15
    """The error at which track_root_pos has fallen to half, in m."""
    root_orientation: Width = 0.15
    """The error at which track_root_orientation has fallen to half, in rad."""
    root_lin_vel: Width = 0.3
    """The error at which track_root_lin_vel has fallen to half, in m/s."""
    root_ang_vel: Width = 1.0
    """The error at which track_root_ang_vel has fallen to half, in rad/s."""
    joint_pos: Width = 0.12
    """The error at which track_joint_pos has fallen to half, in rad."""


class Sampling(Settings):
    """Where training episodes start. The rest start anywhere along a clip."""

    standing_fraction: float = Field(default=0.12, ge=0, le=1)
    """The fraction that start standing, as on the robot."""
    failure_fraction: float = Field(default=0.3, ge=0, le=1)
    """The fraction that start shortly before a place where the policy has been failing."""
    noise: NonNegativeFloat = 1.0
    """A factor on how far a start is off the clip."""
    episode_s: PositiveFloat = 5.0
    """The longest training episode. Others last the whole clip."""

    @model_validator(mode="after")
    def _fractions_fit(self) -> Self:
        if self.standing_fraction + self.failure_fraction > 1:
            raise ValueError("standing_fraction and failure_fraction must add up to 1 at most")
        return self


class TrackSettings(TaskSettings):
    """The settings of motion tracking."""

    short_flags = ("motion",)

    motion: tuple[FileName, ...] = ()
    """Motion files: a robot's as CSV or NPZ, or a human's as BVH or SMPL, which are retargeted. With none,
    the clip is a squat, a few steps and a wave."""
    fps: PositiveFloat | None = None
    """In place of the motion files' own frame rate. A CSV file that states none counts as 30."""
    clips: tuple[Clip, ...] = Field(default=(), repr=False)
    """What was read from those files, so that a run needs them only once."""
    clips_dt: Annotated[PositiveFloat, Formerly(CONTROL_DT)] = Field(default=CONTROL_DT, repr=False)
    """The seconds between their rows."""
    joints: tuple[str, ...] = ("*",)
    """Shell patterns of the joints that the network corrects. The others follow the clip."""
    torque_fraction: PositiveFloat = 0.6
    """A full action moves a target by as much as gives this fraction of the motor's torque, unless
    control.action_scale says otherwise."""
    stepping_scales: Annotated[bool, Formerly(False)] = True
    """Whether the legs' action scales are at least those of walking, which a quick step needs."""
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
        push_speed=0.75,
        push_spin=0.3,
        push_interval_s=2.5,
        push_ramp_steps=(300_000, 2_000_000),
    )
    control: Control = Control()
    recovery_speed: Annotated[NonNegativeFloat, Formerly(0.0)] = 0.25
    """After a push faster than this, in m/s, the feet may leave the clip for a moment. With 0, never."""
    least_push_fraction: Annotated[float, Field(ge=0, le=1), Formerly(1.0)] = 0.5
    """In training, a robot that keeps falling gets weaker pushes, down to this fraction of their size."""
    leg_odometry: Annotated[bool, Formerly(False)] = True
    """Whether the actor sees where its feet are and how they move, by forward kinematics."""
    inertial_feedforward: Annotated[bool, Formerly(False)] = True
    """Whether the feed-forward targets accelerate the links too, and do not only bear their weight."""
    jerk_ramp_steps: Annotated[NonNegativeInt, SCHEDULE] = 3_000_000
    """The action_jerk penalty grows from a fifth to its full weight over these steps, to allow exploring.
    motion_at_rest sets in around their end."""
    lost_m: PositiveFloat = 0.8
    """An episode fails when a body is this far from its place around the root."""
    lost_height_m: Annotated[PositiveFloat | None, Formerly(None)] = 0.275
    """It also fails when the root's height is this far off. None means half of lost_m."""
    heading_slack_rad: Annotated[PositiveFloat | None, Formerly(None)] = 0.4
    """A robot that has turned farther than this from the clip takes the rest of the clip round with it."""
    tilt_margin: PositiveFloat = 0.6
    """An episode fails when the robot tilts by this much more than the clips ever do, in rad."""
    history: int = Field(default=1, ge=1, le=100)
    """How many frames of observations the actor sees."""

    @field_validator("motion", mode="before")
    @classmethod
    def _one_or_several(cls, files: Any) -> Any:
        return (files,) if isinstance(files, Path | str) else files

    def control_dt(self, robot: robots.Robot) -> float:
        """Return the control period, at which the clips are sampled too."""
        if self.control.decimation is None:
            return CONTROL_DT
        dt = round(self.control.decimation * float(robot.model.opt.timestep), 9)
        if dt > LONGEST_CONTROL_DT:
            raise UserError(
                f"tracking needs a control step of at most {LONGEST_CONTROL_DT} s, not {dt:g} s; "
                "lower control.decimation"
            )
        return dt

    def with_files_read(self, robot: robots.Robot | None, given: Collection[str]) -> Self:
        # The clips in an earlier run's settings file stand in only for files that have gone.
        gone = self.clips and "motion" not in given and not all(map(os.path.exists, self.motion))
        if "clips" in given or gone:
            return self
        if not self.motion:
            return self.model_copy(update={"clips": (), "clips_dt": CONTROL_DT})
        robot = robot or robots.load("g1")
        dt = self.control_dt(robot)
        return self.model_copy(update={"clips": read_clips(robot, self.motion, self.fps, dt), "clips_dt": dt})

    def for_policy_file(self) -> Self:
        return self.model_copy(update={"clips": (), "clips_dt": CONTROL_DT})

    def from_policy_file(self, info: PolicyInfo, changed: Collection[str], name: str) -> Self:
        if not info.clips:
            return self
        if {"motion", "fps", "clips"} & set(changed):
            raise UserError(f"{name} plays the clips that are inside it; train again for others")
        return self.model_copy(update={"clips": info.clips, "clips_dt": info.control_dt})


def settings_for(robot: robots.Robot) -> TrackSettings:
    """The default settings for a robot: its own links, and lengths and speeds to suit its size."""
    usual = TrackSettings()
    if suits_routine(robot):  # the 23-joint G1's arms end in other links
        links = {robot.model.body(i).name for i in range(robot.model.nbody)}
        hands = {name: name.replace("wrist_yaw_link", "wrist_roll_rubber_hand") for name in usual.bodies}
        return TrackSettings(bodies=tuple(hand if hand in links else name for name, hand in hands.items()))
    if not can_track(robot):
        return usual  # the task says what is wrong
    values, size = overrides.flatten(usual), size_of(robot)
    scaled = {key: float(f"{values[key] * size**power:.3g}") for key, power in _POWERS_OF_SIZE.items()}
    return overrides.apply(usual, scaled | {"bodies": _main_links(robot)})


def _main_links(robot: robots.Robot) -> tuple[str, ...]:
    """The chest, and the two bones and the last link of each limb."""
    model, humanoid = robot.model, find_humanoid(robot, {})
    bodies = [humanoid.chest]
    for chain in humanoid.limbs.values():
        bodies += [model.jnt_bodyid[chain.joints[i]] for i in (chain.middle - 1, chain.middle, -1)]
    return tuple(dict.fromkeys(model.body(x).name for x in bodies))
