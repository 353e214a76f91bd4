"""Where the built-in walking tasks differ from a quadruped on flat ground."""

import math

import numpy as np

from footwork.formats.settings import overrides
from footwork.robots import Robot
from footwork.tasks.legged import LeggedRandomization
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.locomotion.gait import Gait, has_wheels
from footwork.tasks.locomotion.settings import RoughSettings, WalkSettings, Weights
from footwork.tasks.locomotion.terrain import TerrainSettings

HUMANOID = WalkSettings(
    commands=VelocityCommands(forward=1.0, backward=0.7, sideways=0.45, turn=0.9, standing_fraction=0.22),
    gait=Gait(
        hz=1.5,
        hz_per_speed=0.3,
        lift_m=0.08,
        lift_per_speed=0.02,
        swing_fraction=0.45,
        peak_fraction=0.5,
        recovery_speed=0.4,
        recovery="learned",
    ),
    rewards=Weights(
        alive=4.5,
        track_lin_vel_xy=2.0,
        track_ang_vel_z=1.5,
        feet_swing_height=-30.0,
        swing_load=-4.0,
        contact_forces=-1.0,
        feet_slip=-0.3,
        feet_orientation=-1.0,
        feet_too_close=-10.0,
        flat_orientation=-6.0,
        lin_vel_z=-0.3,
        ang_vel_xy=-0.05,
        base_height=-20.0,
        pose=-0.15,
        action_rate=-0.1,
        action_jerk=-0.06,
        stand_still=-0.5,
        torques=-0.1,
        touchdown=-100.0,
        feet_clearance=0.0,
        motion_at_rest=-1.0,
        track_mean_vel=0.7,
        capture_point=-4.0,
        arm_swing=-3.0,
    ),
    randomization=LeggedRandomization(
        spin_friction_m=0.0,  # a sole with four corners resists turning by itself
        payload=(-0.03, 0.15),
        armature=(0.4, 1.5),
        steady_force=0.01,
        encoder_offset_rad=0.015,
        joint_vel_noise=0.5,
        tilt_noise=0.02,
        tilt_bias=0.015,
        push_speed=0.7,
        push_spin=0.3,
        push_interval_s=3.5,
        push_ramp_steps=(2_500_000, 7_000_000),
    ),
    terrain=TerrainSettings(
        kinds=("stairs_up", "stairs_down", "slope_up", "slope_down", "steps", "rough", "rough", "flat"),
        stair_m=0.06,
        slope_deg=15.0,
        step_m=0.06,
        rough_m=0.05,
    ),
    jerk_ramp_steps=6_000_000,
    ang_vel_std=0.7,
    height_fraction=0.98,
    fall_fraction=0.7,
    tilt_limit=0.8,
)

# Left to learn when to step from a standstill, many seeds only ever lean against a shove.
_REFLEX = {"recovery": "reflex", "recovery_speed": 0.3}

G1 = overrides.apply(
    HUMANOID,
    {
        "whole_body": True,
        "commands": {"forward": 1.7, "standing_fraction": 0.3},
        "gait": {
            **_REFLEX,
            "hz_per_speed": 0.4,
            "lift_m": 0.07,
            "peak_fraction": 0.42,
            "touchdown_spread_s": 0.08,
        },
        "lin_vel_std": 0.5,
        "rewards": {
            "alive": 5.0,
            "track_lin_vel_xy": 3.0,
            "track_ang_vel_z": 2.2,
            "track_mean_vel": 3.5,
            "feet_swing_height": -45.0,
            "motion_at_rest": -2.0,
            "touchdown": -175.0,
            "feet_clearance": -25.0,
        },
        "randomization": {"push_speed": 1.6, "push_interval_s": 3.5},
    },
)

T1 = overrides.apply(
    HUMANOID,
    {
        "commands": {"standing_fraction": 0.25},
        "gait": {**_REFLEX, "hz": 1.6, "peak_fraction": 0.45},
        "rewards": {
            "alive": 5.0,
            "track_lin_vel_xy": 2.5,
            "track_mean_vel": 1.5,
            "feet_swing_height": -40.0,
            "feet_clearance": -45.0,
            "feet_orientation": -4.0,  # or a long sole shuffles on its toes
            "touchdown": -35.0,
        },
        "randomization": {"push_speed": 0.95},
    },
)
"""A biped that walks with its legs alone."""

QUADRUPED_ON_TERRAIN = RoughSettings(
    commands=VelocityCommands(
        forward=1.1, backward=0.7, sideways=0.5, turn=1.1, standing_fraction=0.05, mean_interval_s=8.0
    ),
    gait=Gait(
        hz=2.0, lift_m=0.14, lift_per_speed=0.02, swing_fraction=0.48, peak_fraction=0.45, recovery_speed=0.0
    ),
    rewards=Weights(
        alive=2.5,
        track_lin_vel_xy=2.5,
        feet_swing_height=-10.0,
        swing_load=0.0,
        flat_orientation=-1.0,
        lin_vel_z=-0.15,
        base_height=-15.0,
        pose=-0.06,
        action_jerk=-0.12,
        collisions=-0.5,
        touchdown=-2.5,
        feet_clearance=0.0,
        joint_vel_limits=-1.5,
        torque_limits=-0.5,
    ),
    randomization=LeggedRandomization(
        friction=(0.45, 1.25), push_speed=0.7, push_interval_s=5.0, push_ramp_steps=(0, 1_500_000)
    ),
    terrain=TerrainSettings(kinds=(*TerrainSettings().kinds, "slope_up", "slope_up"), slope_deg=24.0),
    jerk_ramp_steps=2_500_000,
    height_fraction=0.97,
    history=3,
    episode_s=9.0,
    tilt_limit=1.1,
)

RUNNING = WalkSettings(
    commands=VelocityCommands(forward=3.4, backward=1.0, sideways=0.6, turn=1.2, mean_interval_s=5.0),
    gait=Gait(hz=2.0, hz_per_speed=0.45, lift_per_speed=0.008, swing_fraction=0.5, swing_per_speed=0.035),
    rewards=Weights(
        alive=5.0,
        track_lin_vel_xy=4.5,
        track_mean_vel=1.5,
        action_rate=-0.06,
        action_jerk=-0.1,
        touchdown=-8.0,
        joint_vel_limits=-1.0,
        torque_limits=-3.0,
    ),
    randomization=LeggedRandomization(friction=(0.5, 1.7), push_speed=0.9, push_interval_s=5.0),
    jerk_ramp_steps=2_250_000,
    lin_vel_std=0.9,  # with a narrower kernel, it gives up on a fast turn that it is far behind on
    height_fraction=0.92,
)

_ON_WHEELS = {
    "commands": {"sideways": 0.4, "turn": 1.0},  # a wheel rolls neither way, so these take steps
    "gait": {"recovery": "learned", "hz_per_speed": 0.0, "lift_per_speed": 0.0},
    # A wheel turns, so it has no sole to keep level; and it creeps unless a small steady error counts.
    "rewards": {"feet_orientation": 0.0, "feet_slip": 0.0, "track_mean_vel": 2.0},
    "randomization": {"spin_friction_m": 0.0, "push_speed": 1.0},
}

_HEIGHTS_M = {"biped": 0.66, "other": 0.32}
"""Base heights of the robots that these settings were tuned on."""
# Gaits are alike at equal Froude numbers, so each quantity goes with a power of the size.
_POWERS_OF_SIZE = {
    **dict.fromkeys(("commands.forward", "commands.backward", "commands.sideways", "lin_vel_std"), 0.5),
    **dict.fromkeys(("randomization.push_speed", "gait.recovery_speed"), 0.5),
    **dict.fromkeys(("gait.lift_m", "randomization.base_com_m", "randomization.spin_friction_m"), 1.0),
    **dict.fromkeys(("rewards.feet_swing_height", "rewards.feet_too_close"), -1.0),
    **dict.fromkeys(("terrain.stair_m", "terrain.step_m", "terrain.rough_m"), 1.0),
    **dict.fromkeys(
        ("rewards.lin_vel_z", "rewards.feet_clearance", "rewards.capture_point", "rewards.arm_swing"), -1.0
    ),
    "gait.hz_per_speed": -1.0,
    "gait.lift_per_speed": 0.5,
    "rewards.base_height": -2.0,
    "gait.hz": -0.5,
}
_PACED = (*(f"commands.{x}" for x in ("forward", "backward", "sideways", "turn")), "randomization.push_speed")
_MARGINS = {
    "commands.forward": 0.85,
    "commands.backward": 0.7,
    "commands.sideways": 0.6,
    "commands.turn": 0.75,
}
"""The Go2's commands are at the edge of what its short recipe learns, which was tuned on it alone."""
_ENOUGH = (0.45, 0.7, 3.0)
"""The torque limit and kp over weight times height, and the speed limit over sqrt(g / height), that the Go2's
settings need."""


def humanoid(robot: Robot) -> WalkSettings:
    """The settings of g1-walk: a whole body for revision 1.0, and a plain walk for any other biped."""
    return G1 if robot.name == "g1" and "rev_1_0" in robot.variant else HUMANOID


def scaled_to(robot: Robot) -> WalkSettings:
    """Walking settings scaled to a robot's size: the T1's for two feet, and the Go2's for more."""
    if len(robot.feet) < 2:
        return WalkSettings()  # the task says what is wrong
    kind, settings = ("biped", T1) if len(robot.feet) == 2 else ("other", WalkSettings())
    settings = overrides.apply(settings, _ON_WHEELS) if has_wheels(robot) else settings
    size, values = max(float(robot.default_qpos[2]), 0.01) / _HEIGHTS_M[kind], overrides.flatten(settings)
    factors = {key: math.pow(size, power) for key, power in _POWERS_OF_SIZE.items()}
    if kind == "other":
        factors["commands.turn"] = min(size**-0.5, 1.0)
        factors |= {key: factors[key] * x for key, x in _MARGINS.items() if not has_wheels(robot)}
    pace = _pace(robot)
    factors |= {key: factors.get(key, 1.0) * pace for key in _PACED}
    return overrides.apply(settings, {key: float(f"{values[key] * x:.3g}") for key, x in factors.items()})


def _pace(robot: Robot) -> float:
    """The fraction of the usual agility that a robot's motors allow, by the weakest of three measures."""
    height_m, moved = max(float(robot.default_qpos[2]), 0.01), (robot.action_scale > 0) & ~robot.is_velocity
    weight_nm, swing_rad_s = 9.81 * robot.model.body_mass.sum() * height_m, math.sqrt(9.81 / height_m)
    measures = (robot.effort_limit / weight_nm, robot.kp / weight_nm, robot.velocity_limit / swing_rad_s)
    if not moved.any():
        return 1.0
    torque, stiffness, speed = (float(np.median(x[moved])) / enough for x, enough in zip(measures, _ENOUGH))
    # A biped's straighter legs carry it with far less torque, so only the speed of its motors counts.
    strength = 1.0 if len(robot.feet) == 2 else min(torque, stiffness)
    return float(min(1.0, strength**0.5, speed**0.75))
